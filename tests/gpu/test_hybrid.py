"""The card in the main process, beside a pool that forks."""

import multiprocessing
import os
import signal

import pytest

import features as f
from backtest import Backtest, DeviceError, Engine, Int, WorkerError
from backtest.execution import tasks, worker_group
from backtest.execution.engine import dispatcher_of
from backtest.execution.worker_process import WorkerProcess
from backtest.simulation.gpu import HybridSimulator
from backtest.simulation.parity import SAMPLE_CANDIDATES, sample_job
from backtest.simulation.simulator import Simulator
from features.gpu.parity import same_bits
from features.gpu.runtime import start_gpu
from tests.execution.support import CANDIDATES, assert_same_bits, at_level, backtest_with, die, hang, on_cpu
from tests.support.bars import random_bars
from tests.support.internals import job_of
from tests.support.strategies import strategy_of

pytestmark = pytest.mark.skipif(not worker_group.can_fork(), reason="this system does not fork")


def use_our_gpu(*_):
    return f.build_features(random_bars(0, 9), lambda bars: {"x": bars.close}, device="cuda")


def use_cupy(*_):
    import cupy

    array = cupy.empty((1,))
    array.get()  # the memory may come from CuPy's pool without a call to CUDA
    return array


def test_the_pool_forks_before_cuda_starts_and_no_worker_touches_it(stand_in, monkeypatch):
    fork, started_at_forks = os.fork, []
    monkeypatch.setattr(os, "fork", lambda: (started_at_forks.append(stand_in.events("start")), fork())[1])
    test = backtest_with()
    with Engine(workers=2, device="cuda") as engine:
        assert str(engine) == "hybrid: features on GPU 0 (Stand-in 0), CPU pool (fork), 2 workers"
        stand_in.forget()
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))
    assert started_at_forks == [[], []]
    assert {event["pid"] for event in stand_in.events()} == {os.getpid()}
    assert "mark" in {event["name"] for event in stand_in.events("launch")}


@pytest.mark.parametrize("forks", [True, False])
def test_it_works_when_the_caller_has_used_the_gpu_already(card, monkeypatch, forks):
    monkeypatch.setattr(worker_group, "can_fork", lambda: forks)
    held, test = use_cupy(), backtest_with()
    with Engine(workers=2, device="cuda") as engine:
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))
    assert held.get().shape == (1,)


def test_the_card_prepares_the_next_batch_before_any_result_is_awaited(card, monkeypatch):
    order = []

    def noting(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: (order.append(name), method(*args))[1])

    test = backtest_with()
    with Engine(workers=2, device="cuda") as engine:
        test.run_many(CANDIDATES, engine=engine)
        for owner, name in [(HybridSimulator, "chunks"), (WorkerProcess, "send"), (WorkerProcess, "receive")]:
            noting(owner, name)
        test.run_many(CANDIDATES, engine=engine)
    assert order[:5] == ["chunks", "send", "send", "chunks", "receive"]


@pytest.mark.parametrize("reach", [use_our_gpu, use_cupy])
@pytest.mark.parametrize("started", [False, True])
def test_a_forked_worker_that_reaches_for_the_device_gets_our_error(card, reach, started):
    if started:
        use_our_gpu()
    with Engine(workers=2, device="cpu") as engine, pytest.raises(DeviceError, match=r"on the CPU only.*--gpus"):
        backtest_with(reach).run_many(CANDIDATES, engine=engine)


@pytest.mark.parametrize("use", [use_our_gpu, use_cupy])
def test_a_users_own_fork_after_cuda_started_gets_our_error(card, use):
    def in_child():
        with pytest.raises(DeviceError, match="forked after CUDA had started"):
            use_our_gpu()

    use()
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_worker_lost_after_cuda_started_is_replaced(card):
    test = backtest_with()
    with Engine(workers=2, device="cuda") as engine:
        test.run_many(CANDIDATES, engine=engine)
        os.kill(dispatcher_of(engine).mode.pool._group.workers[0].pid, signal.SIGKILL)
        with pytest.warns(RuntimeWarning, match="Another takes its place"):
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))


@pytest.mark.filterwarnings("ignore:Worker .* takes its place")
@pytest.mark.parametrize(("action", "cause"), [(die, "signal 9"), (lambda _: 1 / 0, "ZeroDivisionError")])
def test_signals_that_keep_failing_are_narrowed_to_their_candidate(card, monkeypatch, action, cause):
    run = tasks.Trade.run
    monkeypatch.setattr(tasks.Trade, "run", lambda task, on: action(None) if 32 in task.members else run(task, on))
    with Engine(workers=2, device="cuda") as engine, pytest.raises(WorkerError, match=rf"(?s)with level=33\..*{cause}"):
        backtest_with().run_many(CANDIDATES, engine=engine)


def test_rules_that_hang_beside_the_card_are_named(card):
    with Engine(workers=2, device="cuda", timeout=1) as engine:
        with pytest.raises(WorkerError, match=r"(?s)with level=33\..*timeout of 1 s"):
            backtest_with(at_level(33, hang), in_parent=True).run_many(CANDIDATES, engine=engine)
        assert engine.device == "cuda"


def test_parts_of_a_chunk_of_signals_trade_as_the_whole_does(card):
    simulator = HybridSimulator(sample_job(701), start_gpu())
    (whole,) = map(tasks.Trade, simulator.chunks(SAMPLE_CANDIDATES))
    assert b"".join(part.run(simulator).tobytes() for part in tasks.split(whole, 4)) == whole.run(simulator).tobytes()


@pytest.mark.parametrize("shapes", [1, 50])
def test_the_workers_run_the_rules_of_a_large_batch_but_for_those_with_python_operators(card, shapes):
    here, parent = [], os.getpid()

    def define(kit, bars, n):
        here.extend([n] * (os.getpid() == parent))
        entry = bars.close < f.ema(bars.close, 2 + n % 7)
        for lag in range(n % shapes % 9):
            entry &= (bars.close > bars.low.shift(lag)) | (bars.volume > float(n))
        entry = entry & (f.hour(bars) > 3) if n % 10 == 3 else entry
        side = kit.Side(entry, stop=kit.Level.distance(f.atr(bars, 2 + n % 3)), max_hold=1 + n % 11)
        return kit.Rules(long=side, require=n % 13 != 0)

    test = Backtest(strategy_of(define, n=Int(0, 200, default=1)), random_bars(0, 200))
    candidates = [{"n": n} for n in range(130)]
    expected = on_cpu(test, candidates)
    with Engine(workers=2, device="cuda") as engine:
        here.clear()
        tallies = dispatcher_of(engine).tally(job_of(test), candidates)
        assert here == [n for n in range(130) if n % 10 == 3 and n % 13]
        assert same_bits(tallies, Simulator(job_of(test)).tally(candidates))
    assert expected["trades"].min() > 0
