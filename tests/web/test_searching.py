"""The life of a search process, and of the server."""

import asyncio
import os
import signal
import socket
import subprocess
import sys

import pytest

from backtest import InputError
from backtest.runs import BacktestRequest, DataSource, Holdout, Request, SearchSettings, Store, Terms
from tests.support.processes import is_running, until
from tests.web.driver import CLI, serving
from ui.web import server
from ui.web.searching.supervisor import Process, Searches

MACHINE = {"workers": 1, "device": "cpu"}


def asked(strategy="strategies/stuck.py", **search):
    backtest = BacktestRequest.on([DataSource.of("bars.csv", {})], Terms(), strategy=strategy)
    return Request(backtest, SearchSettings(**{"population": 6} | search), Holdout())


def simulating(folder):
    return {int(each.stem) for each in folder.glob("*.pid")}


@pytest.fixture
def searches(folder):
    started = Searches(folder / "runs.db")
    yield started
    for process in started._processes.values():
        process.end()


def finish(searches, run, action):
    process = searches.order(run, action, MACHINE)
    process.wait()
    return process


def test_one_process_stays_warm_and_keeps_the_strategy_that_a_run_began_with(searches, folder):
    for _ in range(2):  # as a second click would
        searches.start("ticket", asked(generations=2), MACHINE, previous=None, and_run=True)
    searches.of(first := searches.started("ticket")).wait()
    assert "nothing left to run" in finish(searches, first, "run").reply["error"]
    (folder / "strategies" / "stuck.py").write_text("raise SystemExit")
    assert "error" not in finish(searches, first, "step").reply
    second = searches.initialize(asked("ema_cross"), MACHINE, previous=first)
    assert simulating(folder) == {finish(searches, second, "step").pid}
    assert [len(run.history()) for run in Store("runs.db").runs()] == [1, 3]
    warm = finish(searches, second, "validate")  # it then holds no run, and so is free for any other
    third = searches.initialize(asked("ema_cross"), MACHINE)
    assert (searches.of(second), searches.of(third)) == (None, warm)


def test_stop_ends_permutations_and_the_next_validation_carries_on(searches):
    run = searches.initialize(asked("ema_cross", generations=1, min_trades=1, seed=1), MACHINE)
    finish(searches, run, "run")
    stored = Store("runs.db").run(run)
    process = searches.order(run, "validate", MACHINE, permutations=10_000)
    process.stop(patience=300)
    assert ("error" in process.reply, process.has_ended) == (False, False)
    searches.order(run, "validate", MACHINE, permutations=1).wait()
    assert stored.summary()["evidence"]["permutations"]["count"] == 1


def test_a_search_that_hangs_or_dies_loses_only_its_generation(searches, folder):
    run = searches.initialize(asked(), MACHINE)
    finish(searches, run, "step")
    (folder / "stuck").touch()
    hung = searches.order(run, "run", MACHINE)
    with pytest.raises(InputError, match="still busy"):
        searches.order(run, "step", MACHINE)
    hung.stop(patience=0)
    assert not is_running(hung.pid)
    assert "error" not in hung.reply

    killed = searches.order(run, "step", MACHINE)
    os.kill(killed.pid, signal.SIGKILL)
    killed.wait()
    assert "died with status -9" in killed.reply["error"]

    (folder / "stuck").unlink()
    finish(searches, run, "step")
    assert len(Store("runs.db").run(run).history()) == 2


def test_an_idle_process_ends(folder):
    process = Process(idle_seconds=0)
    order = {"do": "initialize", "store": "runs.db", "machine": MACHINE, "request": asked(population=1).as_json()}
    assert process.offer(order)
    until(lambda: not is_running(process.pid))
    assert "at least 2" in process.reply["error"]
    assert not process.offer(order)


def test_a_busy_process_and_its_workers_end_when_the_server_is_killed(folder):
    (folder / "stuck").touch()
    script = f"""
import sys
sys.path.insert(0, {str(CLI.parent)!r})
from backtest.runs import Terms, Request
from ui.web.searching.supervisor import Searches
searches, machine = Searches("runs.db"), {{"workers": 2, "device": "cpu"}}
run = searches.initialize(Request.from_json({asked().as_json()!r}), machine)
print(searches.order(run, "run", machine).pid, flush=True)
input()
"""
    with subprocess.Popen(
        [sys.executable, "-P", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        search = int(parent.stdout.readline())
        workers = until(lambda: simulating(folder) - {search})
        parent.kill()
    until(lambda: not any(map(is_running, {search, *workers})))
    assert Store("runs.db").run("last").status() == "unfinished"


def test_the_server_is_private_whatever_streamlits_own_settings_say(folder):
    (folder / ".streamlit").mkdir()
    (folder / ".streamlit" / "config.toml").write_text('[server]\naddress = "127.0.0.2"\n')
    with serving(folder) as started:
        if sys.platform == "linux":  # where all of 127.* is this machine
            socket.create_server(("127.0.0.2", started.port)).close()  # it fails if the server listens there too
        started.process.terminate()
        assert started.process.wait() == 130
        assert "Traceback" not in started.log
    assert server.options("127.0.0.1", 1)["browser.gatherUsageStats"] is False


@pytest.mark.parametrize(("origin", "is_let_in"), [("http://127.0.0.1:8501", True), ("http://127.0.0.1:9", False)])
def test_another_sites_page_cannot_connect(origin, is_let_in):
    events = []

    async def note(first, *_):
        events.append(first["type"])

    headers = [(b"host", b"127.0.0.1:8501"), (b"origin", origin.encode())]
    asyncio.run(server.SameOrigin(note)({"type": "websocket", "headers": headers}, None, note))
    assert events == ["websocket" if is_let_in else "websocket.close"]


def test_ui_refuses_what_it_cannot_serve(command):
    assert "must name a folder" in command("ui --strategies nowhere", status=2).stderr
    assert "not an evoback store" in command("ui --store bars.csv", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Try another --port" in command(f"ui --port {taken.getsockname()[1]}", status=2).stderr
