"""The cluster mode: chunks of candidates as tasks on dask.distributed."""
