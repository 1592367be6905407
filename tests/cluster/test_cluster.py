import json
import pickle
import shutil
import socket
import subprocess
import sys
from collections import Counter

import pytest
from pandas.testing import assert_frame_equal

import cli
import features as f
from backtest import Backtest, Engine, InputError, Int, Rules, Side, Strategy, WorkerError
from backtest.execution.cluster import remote, scheduler
from backtest.runs.store.reading import Store
from tests.execution.support import CANDIDATES, ROOT, assert_same_bits, children, needs_proc, on_cpu, wait_until
from tests.gpu.support import using_stand_in
from tests.store.common import SEARCH, STORE, answer, generations_stored, write_inputs
from tests.support.bars import random_bars

BARS = random_bars(0, 20_000, price=1000)


class Moody(Strategy):
    """Workers cannot import this module, so its code has to travel."""

    level = Int(-3, 99, default=50)

    def rules(self, bars):
        import os
        import time

        if self.level == -1:
            os._exit(9)
        if self.level == -2:
            time.sleep(3600)
        return Rules(long=Side(f.sma(bars.volume, 2) < self.level, max_hold=3, size=1 / (self.level != -3)))


TEST = Backtest(Moody, BARS)


def start_command(line):
    command = [sys.executable, cli.__file__, *line.split(), "--json"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_a_run_that_loses_one_of_two_workers_ends_as_one_left_alone(empty_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs()
    victim, _ = empty_cluster.add_worker(), empty_cluster.add_worker()
    search = f"optimize {SEARCH} --generations 150 --device cpu"
    with start_command(f"{search} --cluster {empty_cluster.address}") as command:
        wait_until(lambda: generations_stored() >= 20 or command.poll() is not None, "the run is under way")
        victim.kill()
        printed, told = command.communicate()
    assert command.returncode == 0, told
    assert "has gone" in told
    assert "Traceback" not in told
    with start_command(f"{search} --workers 1 --store alone.db") as alone:
        assert answer(json.loads(printed)) == answer(json.loads(alone.communicate()[0]))
    assert_frame_equal(*(Store(each).run("last").trials() for each in (STORE, "alone.db")), check_exact=True)


@pytest.mark.filterwarnings("ignore:The (cluster has no|Dask) worker")
def test_workers_come_and_go_and_each_is_sent_each_markets_bars_once(empty_cluster, monkeypatch):
    sent, submit = [], scheduler.Scheduler.submit

    def spy(self, worker, function, *args):
        sent.append((worker, len(pickle.dumps(args))))
        return submit(self, worker, function, *args)

    monkeypatch.setattr(scheduler.Scheduler, "submit", spy)
    monkeypatch.setattr("backtest.execution.cluster.mode._MOST_LOSSES", 2)
    markets = [TEST, Backtest(Moody, random_bars(1, len(BARS), price=1000))]
    expected = list(map(on_cpu, markets))

    def agrees(workers):
        for test, table in zip(markets, expected, strict=True):
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), table)
        return engine.workers == workers

    with Engine(cluster=empty_cluster.address, device="cpu") as engine:
        assert engine.workers == 0
        first = empty_cluster.add_worker()
        assert agrees(1)
        empty_cluster.add_worker()
        wait_until(lambda: agrees(2), "the late joiner works")
        assert agrees(2)
        first.kill()
        assert agrees(1)
    carried = [worker for worker, size in sent if size > BARS.to_numpy().nbytes]
    assert list(Counter(carried).values()) == [2, 2]
    assert len(sent) >= 10


@needs_proc
def test_a_worker_keeps_no_pool_for_an_engine_that_is_closed_or_silent(cluster):
    (worker,) = cluster.workers
    with Engine(cluster=cluster.address, device="cpu") as engine:
        assert "1 worker" in str(engine)
        assert_same_bits(TEST.run_many(CANDIDATES, engine=engine), on_cpu(TEST))
        (pool,) = children(worker.pid)

        cluster.client.run(exec, f"import {remote.__name__} as r; r.IDLE_SECONDS = 0")
        wait_until(lambda: pool not in children(worker.pid), "the idle pool ends")
        cluster.client.run(exec, f"import {remote.__name__} as r; r.IDLE_SECONDS = 1e9")
        assert_same_bits(TEST.run_many(CANDIDATES, engine=engine), on_cpu(TEST))
    wait_until(lambda: not children(worker.pid), "the pool ends with its engine")


@pytest.mark.parametrize(
    ("level", "error", "message"),
    [
        (-3, InputError, r"line \d+(?s:.*)ZeroDivisionError(?s:.*)level=-3"),
        (-2, WorkerError, "keep being lost on the candidate with level=-2"),
        (-1, WorkerError, "keep being lost on the candidate with level=-1"),
    ],
)
def test_a_candidate_that_raises_hangs_or_crashes_is_named_and_the_dask_worker_lives(cluster, level, error, message):
    engine = Engine(cluster=cluster.address, device="cpu", timeout=1 if level == -2 else None)
    with engine, pytest.raises(error, match=message):
        TEST.run_many([{"level": level}], engine=engine)
    assert cluster.workers[0].poll() is None


def test_a_worker_with_a_gpu_uses_it(empty_cluster, tmp_path_factory):
    with using_stand_in(tmp_path_factory) as machine:
        machine.set(cards=1)
        empty_cluster.add_worker()
        with Engine(cluster=empty_cluster.address) as engine:
            assert engine.device == "cuda"
            machine.forget()
            assert_same_bits(TEST.run_many(CANDIDATES, engine=engine), on_cpu(TEST))
        assert machine.events("launch")


def test_a_worker_with_other_code_or_none_is_refused(empty_cluster, tmp_path):
    for package in ("backtest", "features"):
        shutil.copytree(ROOT / package, tmp_path / "edited" / package, ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "edited/features/indicators.py").open("a") as file:
        file.write("# edited\n")
    (tmp_path / "backtest.py").touch()
    for path, message in ((tmp_path / "edited", "other versions.*evoback's code"), (tmp_path, "needs this version")):
        worker = empty_cluster.add_worker(path)
        with pytest.raises(WorkerError, match=message):
            Engine(cluster=empty_cluster.address)
        worker.kill()
        wait_until(lambda: not empty_cluster.client.nthreads(), "it has left")


def test_a_cluster_without_workers_or_without_its_scheduler_is_an_error(empty_cluster, monkeypatch):
    monkeypatch.setattr(scheduler, "PATIENCE", 3.0)
    with pytest.warns(RuntimeWarning, match="no worker"), pytest.raises(WorkerError, match="no free worker"):
        TEST.run_many(CANDIDATES, engine=Engine(cluster=empty_cluster.address, timeout=0.5))
    empty_cluster.add_worker()
    with Engine(cluster=empty_cluster.address, device="cpu") as engine:
        empty_cluster.client.close()
        empty_cluster.scheduler.kill()
        empty_cluster.scheduler.wait()
        with pytest.raises(WorkerError, match="Lost the Dask scheduler"):
            TEST.run_many(CANDIDATES, engine=engine)


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr(scheduler, "PATIENCE", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        with pytest.raises(WorkerError, match="Cannot reach the Dask scheduler"):
            Engine(cluster=f"tcp://127.0.0.1:{ours.getsockname()[1]}")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"cluster": "no address"}, "such as tcp://"), ({"cluster": "no address", "workers": 2}, "its own workers")],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        Engine(**options)
