"""Hands a job to workers: its bars as one file that each maps, and the rest by cloudpickle."""

import os
import sys
import tempfile
from dataclasses import dataclass, replace
from pickle import PickleBuffer

import cloudpickle
import numpy as np

from backtest.errors import InputError, WorkerError
from backtest.execution.tasks import Shared

_ALIGNMENT = 64  # bytes


@dataclass(frozen=True)
class JobHandle:
    """What is sent to a worker. Its size does not depend on the number of bars."""

    number: int
    pickled_job: bytes
    import_path: list[str]
    file: str
    arrays: list[tuple[int, int]]
    """Where each of the job's arrays starts and stops in the file."""

    def open(self) -> Shared:
        sys.path += [folder for folder in self.import_path if folder not in sys.path]
        # Copy-on-write, though nothing writes: read-only arrays would make Numba compile every kernel again.
        memory = np.memmap(self.file, dtype=np.uint8, mode="c")
        job: Shared = cloudpickle.loads(self.pickled_job, buffers=[memory[start:stop] for start, stop in self.arrays])
        return job


def pickle_job(job: Shared, arrays: list[PickleBuffer] | None = None) -> bytes:
    """The job's arrays are left out, and added to that list.

    Without a list it is for another machine: whole, and with the strategy's code even if it could be imported here.
    """
    whole = arrays is None
    module = sys.modules.get(job.strategy.__module__)
    is_theirs = module is not None and not module.__name__.startswith("backtest.")
    is_added = whole and is_theirs and job.strategy.__module__ not in cloudpickle.list_registry_pickle_by_value()
    if is_added:
        cloudpickle.register_pickle_by_value(module)
    try:
        bare = replace(job)  # without what it has worked out and cached
        return bytes(cloudpickle.dumps(bare, protocol=5, buffer_callback=None if arrays is None else arrays.append))
    except Exception as error:
        raise InputError(
            f"The strategy {job.strategy.__name__} cannot be sent to workers: {error}. "
            "Keep open files, locks and connections out of it, or use one worker."
        ) from error
    finally:
        if is_added:
            cloudpickle.unregister_pickle_by_value(module)


class SharedJob:
    """Owns the file. On Linux it lives in memory and has no name, so not even a killed process leaves it behind."""

    def __init__(self, job: Shared, number: int) -> None:
        arrays: list[PickleBuffer] = []
        pickled = pickle_job(job, arrays)
        self._on_disk = not (hasattr(os, "memfd_create") and os.path.isdir("/proc/self/fd"))
        if self._on_disk:
            self._descriptor, file = tempfile.mkstemp(prefix="evoback-", suffix=".bars")
        else:
            self._descriptor = os.memfd_create("evoback-bars")
            file = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        self.handle = JobHandle(number, pickled, list(sys.path), file, [])
        try:
            with open(self._descriptor, "wb", closefd=False) as stream:
                for array in arrays:
                    start = stream.tell()
                    stop = start + stream.write(array.raw())
                    stream.write(bytes(-stop % _ALIGNMENT))
                    self.handle.arrays.append((start, stop))
        except OSError as error:
            self.close()
            raise WorkerError(f"Cannot share the bars with workers: {error}. Free some space, or use one.") from error

    def close(self) -> None:
        os.close(self._descriptor)
        if self._on_disk:
            os.unlink(self.handle.file)
