import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import distributed
import pytest
from distributed.core import Status

from backtest.simulation.simulator import load_kernels
from tests.execution.support import ROOT
from tests.support.processes import until

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Dask:
    """A real `dask scheduler` and `dask worker` processes, in a folder that holds none of the test's files."""

    def __init__(self, folder):
        self._folder, self._processes = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", str(file))
        until(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler listens")
        self.address = json.loads(file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)

    def add_worker(self, path=ROOT):
        """Its process, once it has joined. It imports from `path` first."""
        before = self._running()
        worker = self._start("worker", self.address, "--nthreads", "1", "--no-nanny", "--memory-limit", "0", path=path)
        until(lambda: self._running() - before, "the worker joins")
        (worker.address,) = self._running() - before
        return worker

    def remove(self, worker):
        worker.kill()
        worker.wait()
        until(lambda: worker.address not in self.client.nthreads(), "it has left")

    def run_on_worker(self, code, worker=None):
        self.client.run(exec, code, {}, workers=[(worker or self.worker).address])

    @contextmanager
    def paused(self):
        """The lasting worker, as if it were short of memory."""
        self._set_status("paused")
        try:
            yield
        finally:
            self._set_status("running")

    def _set_status(self, status):
        address = self.worker.address
        self.client.run(lambda dask_worker: setattr(dask_worker, "status", Status[status]), workers=[address])
        until(lambda: (address in self._running()) == (status == "running"), f"the worker is {status}")

    def _running(self):
        known = self.client.sync(self.client.scheduler.identity)["workers"]
        return {address for address, facts in known.items() if facts["status"] == "running"}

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


@pytest.fixture
def empty_cluster(tmp_path_factory):
    with closing(Dask(tmp_path_factory.mktemp("dask"))) as dask:
        yield dask


@pytest.fixture(scope="module")
def _lasting_cluster(tmp_path_factory):
    load_kernels()  # or each worker would compile them, while a test waits
    with closing(Dask(tmp_path_factory.mktemp("dask"))) as dask:
        dask.worker = dask.add_worker()
        yield dask


@pytest.fixture
def cluster(_lasting_cluster):
    """It has one worker, which a test must leave alive. Those that a test adds end with it."""
    yield _lasting_cluster
    for worker in _lasting_cluster._processes[2:]:
        _lasting_cluster.remove(worker)
    assert _lasting_cluster.worker.poll() is None
