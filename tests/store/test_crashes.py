"""Real processes and real signals: whatever happens, the run ends as one that was left alone."""

import itertools
import os
import random
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import cli
from backtest.store import looks, recording
from backtest.store.reading import Store
from tests.store.common import SEARCH, STORE, STRATEGY, answer, fork_command, generations_stored
from tests.support.processes import children, is_running, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, sends POSIX signals and reads /proc")

ENDLESS = "--generations 1000000"  # so that no signal can come too late


@pytest.fixture
def assert_ends_as_if_left_alone(run_json):
    def check(resume="optimize --resume last"):
        generations = f"--generations {generations_stored() + 2}"
        resumed = run_json(f"{resume} {generations}")
        alone = run_json(f"optimize {SEARCH} {generations} --store alone.db")
        assert (answer(resumed), resumed["looks"]) == (answer(alone), alone["looks"])
        assert_frame_equal(*(Store(each).run("last").trials() for each in (STORE, "alone.db")), check_exact=True)

    return check


@contextmanager
def killed_afterwards(line):
    process = fork_command(line)
    try:
        yield process
    finally:
        process.kill()
        until(lambda: process.exitcode is not None)  # `join` would wait for its workers too
    assert process.exitcode == -signal.SIGKILL, Path("errors.txt").read_text()


def wait_for_generations(more):
    target = generations_stored() + more
    until(lambda: generations_stored() >= target)


def workers_of(parent):
    return sorted(filter(is_running, children(parent)))


def test_a_run_killed_at_twenty_random_moments(assert_ends_as_if_left_alone):
    draw, stored = random.Random(0), []
    for _ in range(20):
        start = "--resume last" if Store(STORE).runs() else f"{SEARCH} {ENDLESS}"
        with killed_afterwards(f"optimize {start} --workers {draw.choice([1, 2, 3])}"):
            wait_for_generations(draw.choice([0, 1, 1, 2]))  # with 0, it dies while starting or resuming
            time.sleep(draw.uniform(0, 0.04))
        stored.append(generations_stored())
    assert stored == sorted(stored)
    assert len(set(stored)) > 10
    assert_ends_as_if_left_alone()


def test_a_run_killed_inside_each_of_its_transactions(run_json):
    def die_after(writes):
        put, count = recording.put, itertools.count(1)

        def fatal(*arguments, **keys):
            put(*arguments, **keys)
            if next(count) == writes:
                os.kill(os.getpid(), signal.SIGKILL)

        recording.put = looks.put = fatal

    line = f"optimize {SEARCH} --generations 2 --workers 1"
    alone = run_json(line)
    for writes in itertools.count(1):
        store = f"{writes}.db"
        process = fork_command(f"{line} --store {store}", lambda writes=writes: die_after(writes))
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        assert [each.status() for each in Store(store).runs()] in ([], ["unfinished"])
        again = run_json(f"{line} --store {store} {'--resume last' if Store(store).runs() else ''}")
        assert (answer(again), again["looks"]) == (answer(alone), alone["looks"])
    assert writes > 10


def test_a_run_whose_workers_are_killed(assert_ends_as_if_left_alone):
    draw = random.Random(0)
    with killed_afterwards(f"optimize {SEARCH} {ENDLESS} --workers 2") as process:
        for _ in range(20):
            wait_for_generations(2)
            time.sleep(draw.uniform(0, 0.01))
            until(lambda: workers_of(process.pid))
            os.kill(draw.choice(workers_of(process.pid)), signal.SIGKILL)
        wait_for_generations(2)
    assert_ends_as_if_left_alone()


def test_the_lock_holds_against_other_processes_and_dies_with_its_own(run):
    with killed_afterwards(f"optimize {SEARCH} {ENDLESS} --workers 2") as process:
        wait_for_generations(1)
        assert Store(STORE).run("last").status() == "running"
        assert "already running" in run("optimize --resume last", 2).stderr
        assert "already running" in run("runs delete last", 2).stderr
        workers = workers_of(process.pid)
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)  # so that they outlive their parent
    try:
        assert len(workers) == 2
        assert Store(STORE).run("last").status() == "unfinished"
    finally:
        for pid in workers:
            os.kill(pid, signal.SIGCONT)
    until(lambda: not any(map(is_running, workers)))


def test_several_processes_make_and_fill_one_store_at_once(run_json):
    line = f"optimize {SEARCH} --generations 10 --workers 1"
    alone = run_json(f"{line} --store alone.db")
    processes = [fork_command(line) for _ in range(4)]
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4, Path("errors.txt").read_text()
    summaries = [each.summary() for each in Store(STORE).runs()]
    assert [(answer(each), each["looks"]["runs"]) for each in summaries] == [(answer(alone), 4)] * 4


@pytest.mark.parametrize(("send", "number"), [("killpg", signal.SIGINT), ("kill", signal.SIGTERM)])
def test_a_signal_stops_the_run_and_prints_what_resumes_it(assert_ends_as_if_left_alone, send, number):
    command = [sys.executable, cli.__file__, *f"optimize {SEARCH} {ENDLESS} --workers 2".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            wait_for_generations(1)
            getattr(os, send)(process.pid, number)
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    assert (process.returncode, "Traceback" in errors) == (130, False), errors
    words = shlex.split(errors.rpartition("Interrupted. To carry on: ")[2])
    assert words == [*command[:3], "--resume", Store(STORE).run("last").id, "--workers", "2"]
    assert_ends_as_if_left_alone(shlex.join(words[2:]))


def test_a_signal_stops_even_code_that_swallows_it():
    stubborn = """
        while True:
            with contextlib.suppress(BaseException):
                open("stuck", "w").close()
                time.sleep(1000)
"""
    Path("mine.py").write_text("import contextlib, time\n" + STRATEGY.replace("bars):\n", f"bars):{stubborn}"))
    process = fork_command(f"optimize {SEARCH} --workers 1")
    try:
        until(Path("stuck").exists)
        process.terminate()
        until(lambda: process.exitcode is not None)
    finally:
        process.kill()
    assert process.exitcode == 130


def test_a_disk_that_takes_no_more_gives_a_clear_error_and_a_store_that_opens(assert_ends_as_if_left_alone):
    import resource

    limit = resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)
    process = fork_command(f"optimize {SEARCH} {ENDLESS} --workers 1", lambda: resource.setrlimit(*limit))
    process.join()
    errors = Path("errors.txt").read_text()
    assert (process.exitcode, "disk is full" in errors, "--resume" in errors) == (2, True, True), errors
    assert generations_stored() > 0
    assert_ends_as_if_left_alone()
