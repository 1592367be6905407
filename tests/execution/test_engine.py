"""The engine's arguments, and the CPU pool when nothing goes wrong."""

import gc
import multiprocessing.connection
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from backtest import Backtest, DeviceError, Engine, InputError, WorkerError
from backtest.diagnosis.benchmark import random_candidates
from backtest.execution.engine import usable_cores
from backtest.strategy.loading import builtin_names
from tests.execution.support import CANDIDATES, assert_same_bits, backtest_with, needs_proc, on_cpu, start_script
from tests.support.bars import random_bars
from tests.support.internals import job_of

pytestmark = needs_proc


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers must be at least 1"),
        ({"workers": 1.5}, "whole number"),
        ({"workers": 10_000}, "at most"),
        ({"device": "cdua"}, "Did you mean 'cuda'"),
        ({"timeout": 0}, "timeout must be above 0"),
        ({"timeout": 1e9}, "at most"),
        ({"timeout": float("nan")}, "finite"),
        ({"workers_per_gpu": 2}, "no gpus"),
        ({"gpus": "0", "workers_per_gpu": 0}, "at least 1"),
        ({"gpus": "all", "device": "cpu"}, "one of the two"),
        ({"gpus": "0,0"}, "twice"),
        ({"gpus": "first"}, "gpus"),
        ({"gpus": ""}, "gpus"),
        ({"gpus": []}, "gpus"),
        ({"gpus": [-1]}, "at least 0"),
        ({"gpus": 2}, "such as '0,1'"),
    ],
)
def test_bad_arguments_are_refused_at_construction(options, message):
    with pytest.raises(InputError, match=message):
        Engine(**options)


@pytest.mark.parametrize("options", [{"device": "cuda"}, {"gpus": "all"}])
def test_insisting_on_a_gpu_without_cupy_names_the_extras(options, monkeypatch, new_children):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match=r"CuPy is not installed.*cuda12 or cuda13"):
        Engine(workers=2, **options)


def test_auto_without_cupy_says_why_and_starts_nothing(monkeypatch, new_children):
    monkeypatch.setitem(sys.modules, "cupy", None)
    engine = Engine()
    assert (engine.device, engine.workers) == ("cpu", usable_cores())
    assert "CuPy is not installed" in str(engine)
    assert new_children() == set()


def test_one_worker_is_no_child_at_all(new_children):
    with Engine(workers=1, device="cpu") as engine:
        assert backtest_with().run_many(CANDIDATES, engine=engine)["trades"].min() > 0
        assert new_children() == set()
        assert str(engine) == "in process on the CPU, 1 worker. The device is set to 'cpu'."


def test_workers_start_once_for_many_calls_and_jobs_and_give_the_same_bits(start_method, new_children):
    bars = random_bars(1, 2_001, price=500.0, freq="4h")
    tests = [Backtest(name, bars, start=bars.index[300]) for name in builtin_names()]
    counts = (2, 3) if start_method == "fork" else (2,)  # each spawned worker takes seconds
    with ExitStack() as stack:
        engines = [stack.enter_context(Engine(workers=count, device="cpu")) for count in counts]
        assert str(engines[0]).startswith(f"CPU pool ({start_method}), 2 workers")
        seen = set()
        for seed, test in enumerate(tests * 2):
            candidates = random_candidates(job_of(test), 37, seed=seed)
            expected = on_cpu(test, candidates)
            for engine in engines:
                assert_same_bits(test.run_many(candidates, engine=engine), expected)
            seen |= new_children()
        assert len(seen) == sum(counts)


@pytest.mark.parametrize("count", [0, 1, 3, 1_100])
def test_any_number_of_candidates_gets_a_row_each_in_order(count):
    test, candidates = backtest_with(), [{"level": 1 + 7 * each % 99} for each in range(count)]
    with Engine(workers=2, device="cpu") as engine:
        assert_same_bits(test.run_many(candidates, engine=engine), on_cpu(test, candidates))


def test_bars_are_not_pickled_for_workers(monkeypatch):
    sizes, send = [], multiprocessing.connection.Connection._send_bytes
    monkeypatch.setattr(
        multiprocessing.connection.Connection,
        "_send_bytes",
        lambda self, data: (sizes.append(len(data)), send(self, data)),
    )
    with Engine(workers=2, device="cpu") as engine:
        backtest_with(bars=50_000).run_many(CANDIDATES, engine=engine)
    assert 0 < sum(sizes) < 50_000  # one column alone is eight times that


def test_closing_or_dropping_an_engine_ends_its_workers(new_children):
    test, engine = backtest_with(), Engine(workers=2, device="cpu")
    test.run_many(CANDIDATES, engine=engine)
    engine.close()
    assert new_children() == set()
    assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))
    assert len(new_children()) == 2
    del engine
    gc.collect()
    assert new_children() == set()


def test_workers_outlive_the_thread_that_started_them_and_serve_others(new_children):
    test = backtest_with()
    with Engine(workers=2, device="cpu") as engine:
        starter = threading.Thread(target=test.run_many, args=(CANDIDATES,), kwargs={"engine": engine})
        starter.start()
        starter.join()
        workers = new_children()
        with ThreadPoolExecutor(3) as threads:
            for table in threads.map(lambda _: test.run_many(CANDIDATES, engine=engine), range(6)):
                assert_same_bits(table, on_cpu(test))
        assert new_children() == workers


def test_a_forked_child_can_neither_use_nor_close_its_parents_workers(new_children):
    test = backtest_with()
    with Engine(workers=2, device="cpu") as engine:
        test.run_many(CANDIDATES, engine=engine)
        workers = new_children()

        def trespass():
            with pytest.raises(WorkerError, match="belongs to another process"):
                test.run_many(CANDIDATES, engine=engine)
            engine.close()

        child = multiprocessing.get_context("fork").Process(target=trespass)
        child.start()
        child.join()
        assert child.exitcode == 0
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))
        assert new_children() == workers


def test_a_strategy_that_cannot_be_pickled_is_bad_input():
    lock = threading.Lock()
    with Engine(workers=2, device="cpu") as engine, pytest.raises(InputError, match="cannot be sent to workers"):
        backtest_with(lambda *_: lock.locked()).run_many(CANDIDATES, engine=engine)


def test_a_strategy_in_a_script_on_stdin_works_and_its_prints_stay_off_stdout(start_method):
    script = start_script(f"""
import os
import features as f
from backtest import *
from backtest.execution import worker_group
from tests.support.bars import random_bars

worker_group.can_fork = lambda: {start_method == "fork"}
PARENT = os.getpid()

class Notebook(Strategy):
    window = Window(2, 50, default=5)

    def rules(self, bars):
        if os.getpid() != PARENT:
            print("from a worker")
        return Rules(long=Side(bars.close > f.ema(bars.close, self.window), max_hold=4))

test, candidates = Backtest(Notebook, random_bars(0, 500)), [{{"window": each}} for each in range(2, 12)]
engine = Engine(workers=2, device="cpu")
expected = test.run_many(candidates, engine=Engine(workers=1, device="cpu"))
print(test.run_many(candidates, engine=engine).equals(expected))
print(engine)
""")
    out, err = script.communicate()
    assert (script.returncode, err.count("from a worker")) == (0, 10), err
    assert out == f"True\nCPU pool ({start_method}), 2 workers. The device is set to 'cpu'.\n"


def test_more_workers_than_one_wait_takes(monkeypatch):
    """As on Windows, with a limit of 2 in place of 63."""
    sizes = []

    def wait(channels, seconds):
        sizes.append(len(channels))
        return multiprocessing.connection.wait(channels, seconds)

    monkeypatch.setattr("backtest.execution.pool.wait", wait)
    monkeypatch.setattr("backtest.execution.pool._MOST_IN_ONE_WAIT", 2)
    test = Backtest("ema_cross", random_bars(1, 500))
    candidates = [{"fast": fast, "slow": 50} for fast in range(5, 15)]
    with Engine(workers=5, device="cpu") as engine:
        assert test.run_many(candidates, engine=engine).equals(test.run_many(candidates))
    assert max(sizes) == 2
