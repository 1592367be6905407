import json
import os
import subprocess
import sys
from pathlib import Path

import distributed
import pytest

from tests.execution.support import ROOT, wait_until

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    """A real `dask scheduler` and `dask worker` processes, in a folder that holds none of the test's files."""

    def __init__(self, folder):
        self._folder, self._processes = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(file))
        wait_until(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler listens")
        self.address = json.loads(file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def add_worker(self, path=ROOT):
        """Its process, once it has joined. It imports from `path` first."""
        before = set(self.client.nthreads())
        worker = self._start("worker", self.address, "--nthreads", "1", "--no-nanny", path=path)
        wait_until(lambda: set(self.client.nthreads()) - before, "the worker joins")
        return worker

    def close(self):
        self.client.close()
        for process in self._processes:
            process.kill()
            process.wait()

    def _start(self, role, *options, path=""):
        path = os.pathsep.join(filter(None, [str(path), os.environ.get("PYTHONPATH")]))
        with Path(self._folder, f"{len(self._processes)}.log").open("w") as log:
            command = [sys.executable, "-m", "dask", role, *options, *LOCAL]
            environment = os.environ | {"PYTHONPATH": path}
            self._processes.append(subprocess.Popen(command, cwd=self._folder, env=environment, stderr=log))
        return self._processes[-1]


def _cluster(tmp_path_factory, workers):
    dask = Dask(tmp_path_factory.mktemp("dask"))
    try:
        dask.workers = [dask.add_worker() for _ in range(workers)]
        yield dask
    finally:
        dask.close()


@pytest.fixture
def empty_cluster(tmp_path_factory):
    yield from _cluster(tmp_path_factory, 0)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """One worker, which the module's tests must leave alive."""
    yield from _cluster(tmp_path_factory, 1)
