"""Puts the stand-in for CuPy in place, and reads what it logs."""

import json
import os
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from backtest.execution import device_choice, modes
from features.gpu import runtime

STAND_IN = Path(__file__).with_name("stand_in")


def lack(tool):
    """Skips for want of a compiler, except in CI, where a skipped test would pass unseen."""
    if os.environ.get("CI"):
        pytest.fail(f"{tool} is missing, and CI must run this test")
    pytest.skip(f"needs {tool}")


class StandIn:
    def __init__(self, patch, log):
        self._patch, self._log = patch, log

    def set(self, **settings):
        """The settings that the stand-in's docstring lists, in lower case and without their prefix."""
        for name, value in settings.items():
            self._patch.setenv(f"STAND_IN_{name.upper()}", str(value))

    def events(self, kind=None):
        """What has happened in any process since `forget`, in order."""
        events = map(json.loads, self._log.read_text().splitlines())
        return [event for event in events if kind in (None, event["event"])]

    def forget(self):
        self._log.write_text("")


def made_up_clock(patch, seconds):
    """`auto` finds that a candidate takes `seconds(device, job)`. Returns a list that gets (device, job, count)."""
    done = []

    def noting(tally):
        def run(mode, job, candidates):
            if "Automatic" in sys._getframe(1).f_code.co_qualname:
                done.append((mode.device, job, len(candidates)))
            return tally(mode, job, candidates)

        return run

    for mode in (modes.Cpu, modes.Hybrid):
        patch.setattr(mode, "tally", noting(mode.tally))
    patch.setattr(device_choice, "perf_counter", lambda: sum(seconds(*each) * count for *each, count in done))
    return done


def _cupy_modules():
    return [name for name in sys.modules if name.partition(".")[0] == "cupy"]


@contextmanager
def using_stand_in(tmp_path_factory):
    """A machine with two cards on which CUDA has not started, for this process and those that it starts."""
    if shutil.which("g++") is None:
        lack("g++")
    base = tmp_path_factory.getbasetemp()
    compiled = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "kernels"  # one for the whole test run
    compiled.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        for name in _cupy_modules():
            patch.delitem(sys.modules, name)
        for name in ("CUDA_VISIBLE_DEVICES", "CUPY_GPU_MEMORY_LIMIT"):
            patch.delenv(name, raising=False)
        patch.syspath_prepend(STAND_IN)
        patch.setenv("PYTHONPATH", str(STAND_IN), prepend=os.pathsep)
        log = tmp_path_factory.mktemp("stand_in") / "log"
        stand_in = StandIn(patch, log)
        stand_in.set(folder=compiled, log=log)
        stand_in.forget()
        runtime._first_gpu.cache_clear()
        try:
            yield stand_in
        finally:
            runtime._first_gpu.cache_clear()
            for name in _cupy_modules():
                del sys.modules[name]
