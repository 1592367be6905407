"""Workers that die, hang, stop or raise."""

import os
import signal

import numpy as np
import pytest

from backtest import Engine, InputError, WorkerError
from backtest.execution import shared_job, tasks
from backtest.execution.engine import dispatcher_of
from backtest.execution.worker_process import WorkerLost, WorkerProcess
from tests.execution.support import (
    CANDIDATES,
    assert_same_bits,
    at_level,
    backtest_with,
    corrupt,
    die,
    hang,
    needs_proc,
    on_cpu,
)
from tests.support.internals import job_of
from tests.support.processes import is_running, until

pytestmark = [needs_proc, pytest.mark.usefixtures("new_children")]
quietly = pytest.mark.filterwarnings("ignore:Worker .* takes its place")


def test_a_dead_worker_is_replaced_and_its_chunk_retried(start_method, tmp_path, new_children):
    test = backtest_with(at_level(17, die, once=tmp_path / "died"))
    with Engine(workers=2, device="cpu") as engine:
        with pytest.warns(RuntimeWarning, match=r"died with signal 9 .*Another takes its place"):
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))
        assert len(new_children()) == 2


@quietly
def test_many_deaths_still_give_each_candidate_exactly_one_result(tmp_path):
    def hook(level, side):
        if level % 3 == 0:
            at_level(level, die, once=tmp_path / str(level))(level, side)

    test = backtest_with(hook)
    with Engine(workers=3, device="cpu") as engine:
        task = tasks.Simulate(np.arange(len(CANDIDATES)), CANDIDATES)
        results = dispatcher_of(engine).mode.pool.run(job_of(test), CANDIDATES, tasks.split(task, 4))
    assert len(list(tmp_path.iterdir())) == 13
    assert sorted(np.concatenate([each.members for each in results])) == list(range(len(CANDIDATES)))
    expected = dispatcher_of(Engine(workers=1, device="cpu")).tally(job_of(test), CANDIDATES)
    for members, rows in results:
        assert rows.tobytes() == expected[members].tobytes()


@quietly
def test_a_burst_of_deaths_is_not_blamed_on_a_candidate(tmp_path):
    def die_five_times(side):
        if (deaths := len(list(tmp_path.iterdir()))) < 5:
            (tmp_path / str(deaths)).touch()
            die(side)

    test = backtest_with(at_level(17, die_five_times))
    with Engine(workers=2, device="cpu") as engine:
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))
    assert len(list(tmp_path.iterdir())) == 5


@quietly
@pytest.mark.parametrize("next_job", ["same", "another"])
def test_workers_killed_while_idle_are_no_candidates_fault(next_job, new_children):
    test = backtest_with()
    with Engine(workers=4, device="cpu") as engine:
        test.run_many(CANDIDATES, engine=engine)
        victims = new_children()
        for pid in victims:
            os.kill(pid, signal.SIGKILL)
        until(lambda: not any(map(is_running, victims)), "the workers are dead")
        test = test if next_job == "same" else backtest_with(bars=300)
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))


@quietly
@pytest.mark.parametrize(
    ("action", "timeout", "cause"),
    [(die, None, "signal 9"), (lambda _: os._exit(0), None, "exit status 0"), (hang, 0.5, "timeout of 0.5 s")],
    ids=["killed", "exits quietly", "hangs"],
)
def test_a_candidate_that_keeps_losing_workers_is_named(action, timeout, cause, new_children):
    with Engine(workers=2, device="cpu", timeout=timeout) as engine:
        with pytest.raises(WorkerError, match=rf"(?s)lost on the candidate with level=23\..*{cause}"):
            backtest_with(at_level(23, action)).run_many(CANDIDATES, engine=engine)
        assert new_children() == set()
        healthy = backtest_with()
        assert_same_bits(healthy.run_many(CANDIDATES, engine=engine), on_cpu(healthy))


@pytest.mark.parametrize("action", [hang, lambda _: os.kill(os.getpid(), signal.SIGSTOP)], ids=["sleeps", "stopped"])
def test_a_hung_worker_is_killed_and_its_chunk_retried(action, tmp_path):
    test = backtest_with(at_level(5, action, once=tmp_path / "hung"))
    with Engine(workers=2, device="cpu", timeout=0.5) as engine, pytest.warns(RuntimeWarning, match="gave no answer"):
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))


def test_a_long_message_to_a_stopped_worker_does_not_block_for_ever():
    worker = WorkerProcess(fork=True, environment={})
    os.kill(worker.pid, signal.SIGSTOP)
    with pytest.raises(WorkerLost, match="gave no answer"):
        worker.send(bytes(2**24), 0.2)


def test_an_exception_arrives_with_its_traceback_and_its_candidate():
    with Engine(workers=2, device="cpu") as engine, pytest.raises(WorkerError) as raised:
        backtest_with(at_level(28, corrupt)).run_many(CANDIDATES, engine=engine)
    assert str(raised.value).startswith("A worker failed on the candidate with level=28.\nTraceback")
    assert "signals.py" in str(raised.value)
    assert "struct.error: required argument is not a float" in str(raised.value)


def test_an_exception_that_does_not_repeat_is_still_reported(tmp_path):
    test = backtest_with(at_level(2, corrupt, once=tmp_path / "raised"))
    with Engine(workers=2, device="cpu") as engine, pytest.raises(WorkerError, match=r"(?s)20 candidates.*not a float"):
        test.run_many(CANDIDATES, engine=engine)


def test_a_fault_in_the_strategy_stays_bad_input():
    with Engine(workers=2, device="cpu") as engine, pytest.raises(InputError, match=r"(?s)ZeroDivisionError.*level=9"):
        backtest_with(at_level(9, lambda _: 1 / 0)).run_many(CANDIDATES, engine=engine)


@pytest.mark.parametrize("reply", [None, [], np.zeros((1, 14))], ids=["None", "empty", "one row for all"])
def test_a_worker_cannot_return_too_little_without_an_error(reply, monkeypatch):
    monkeypatch.setattr(tasks.Simulate, "run", lambda *_: reply)
    with Engine(workers=2, device="cpu") as engine, pytest.raises(WorkerError, match=r"returned \d results for 20"):
        backtest_with().run_many(CANDIDATES, engine=engine)


@quietly
def test_workers_that_never_survive_their_start_end_the_run(monkeypatch):
    monkeypatch.setattr(shared_job.JobHandle, "open", die)
    with Engine(workers=2, device="cpu") as engine, pytest.raises(WorkerError, match="lost while starting"):
        backtest_with().run_many(CANDIDATES, engine=engine)
