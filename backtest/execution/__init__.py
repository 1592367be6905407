"""Where candidates are simulated: in this process, or in a pool of workers.

Workers are plain processes with pipes, not a library's pool: only so can a dead, hung or orphaned one be noticed and
replaced. CPU workers fork before CUDA starts. GPU workers, and all on Windows and macOS, are fresh interpreters.
In hybrid mode the workers also run `rules`, so that the card does not wait for one process's Python.
"""
