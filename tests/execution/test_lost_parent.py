"""Nothing is left when the parent is interrupted or killed while its workers are busy."""

import os
import signal
from contextlib import suppress

import pytest

from tests.execution.support import needs_proc, start_script
from tests.support.processes import children, is_running, until

pytestmark = needs_proc

_SCRIPT = """
import ctypes, os, pathlib, signal, sys, threading, time
from backtest import Engine
from backtest.execution import worker_group
from tests.execution.support import CANDIDATES, backtest_with

signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background inherits it ignored
worker_group.can_fork = lambda: {fork}

def stay_busy(*_):
    pathlib.Path({folder!r}, str(os.getpid())).touch()
    {sleep}(3600)

def search():
    with Engine(workers=2, device="cpu") as engine:
        backtest_with(stay_busy).run_many(CANDIDATES, engine=engine)

try:
    {run}
except KeyboardInterrupt:
    sys.exit(130)
"""
_HOLDING_THE_GIL = "ctypes.PyDLL(None).sleep"
_IN_A_THREAD = "thread = threading.Thread(target=search); thread.start(); thread.join()"


@pytest.mark.parametrize(
    ("fork", "sleep", "run", "stop"),
    [
        pytest.param(True, _HOLDING_THE_GIL, "search()", signal.SIGKILL, id="fork, killed, holding the GIL"),
        pytest.param(False, _HOLDING_THE_GIL, "search()", signal.SIGKILL, id="spawn, killed, holding the GIL"),
        pytest.param(True, "time.sleep", _IN_A_THREAD, signal.SIGKILL, id="forked in a thread, killed"),
        pytest.param(True, "time.sleep", "search()", signal.SIGINT, id="Ctrl-C"),
    ],
)
def test_no_worker_or_shared_file_outlives_the_parent(fork, sleep, run, stop, tmp_path):
    busy, temporary = tmp_path / "busy", tmp_path / "temporary"
    busy.mkdir()
    temporary.mkdir()
    source = _SCRIPT.format(fork=fork, sleep=sleep, run=run, folder=str(busy))
    script = start_script(source, start_new_session=True, env=os.environ | {"TMPDIR": str(temporary)})
    try:
        until(lambda: len(list(busy.iterdir())) == 2 or script.poll() is not None, "both workers are busy")
        workers = children(script.pid)
        assert len(workers) == 2
        for pid in workers:
            with open(f"/proc/{pid}/maps") as maps:
                assert "/memfd:evoback-bars (deleted)" in maps.read()  # it has no name that could be left behind
        (os.killpg if stop == signal.SIGINT else os.kill)(script.pid, stop)  # a terminal signals the whole group
        until(lambda: not any(map(is_running, workers)), "the workers are gone")
        assert script.communicate() == ("", "")
        assert script.returncode == (130 if stop == signal.SIGINT else -stop)
        assert list(temporary.iterdir()) == []
    finally:
        with suppress(ProcessLookupError):
            os.killpg(script.pid, signal.SIGKILL)
