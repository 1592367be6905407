import json
import logging
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections import Counter
from logging.handlers import BufferingHandler

import pytest
from pandas.testing import assert_frame_equal
from typer.testing import CliRunner

import cli
import features as f
from backtest import Backtest, Engine, InputError, Int, Portfolio, Rules, Side, Strategy, WorkerError
from backtest.execution import worker_process
from backtest.execution.dask import remote, scheduler
from backtest.simulation.parity import SAMPLE_CANDIDATES, EveryPortfolioRule
from backtest.store.reading import Store
from tests.execution.support import (
    CANDIDATES,
    ROOT,
    assert_same_bits,
    at_level,
    backtest_with,
    hang,
    needs_proc,
    on_cpu,
)
from tests.gpu.support import using_stand_in
from tests.store.common import SEARCH, STORE, answer, generations_stored, write_inputs
from tests.support.bars import random_bars
from tests.support.mixed import assert_finds_what_one_process_does
from tests.support.panels import RANKED, ranked_portfolio
from tests.support.processes import children, until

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


def test_a_run_that_loses_one_of_two_workers_ends_as_one_left_alone(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_inputs()
    victim = cluster.add_worker()
    search = f"optimize {SEARCH} --generations 70 --device cpu"
    line = [sys.executable, cli.__file__, *search.split(), "--cluster", cluster.address, "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as command:
        until(lambda: generations_stored() >= 5 or command.poll() is not None, "the run is under way")
        victim.kill()
        printed, told = command.communicate()
    assert command.returncode == 0, told
    assert "has gone" in told
    assert "Traceback" not in told
    alone = CliRunner().invoke(cli.app, f"{search} --workers 1 --store alone.db --json")
    assert answer(json.loads(printed)) == answer(json.loads(alone.stdout))
    assert_frame_equal(*(Store(each).run("last").trials() for each in (STORE, "alone.db")), check_exact=True)


def test_a_portfolio_travels_with_its_references(cluster):
    test = ranked_portfolio()
    with Engine(cluster=cluster.address, device="cpu") as engine:
        assert_same_bits(test.run_many(RANKED, engine=engine), on_cpu(test, RANKED))


@pytest.mark.filterwarnings("ignore:The (cluster has no|Dask) worker")
def test_workers_come_and_go_and_each_is_sent_each_markets_bars_once(cluster, monkeypatch):
    sent, submit = [], scheduler.Scheduler.submit

    def spy(self, worker, function, *args):
        sent.append((worker, len(pickle.dumps(args))))
        return submit(self, worker, function, *args)

    monkeypatch.setattr(scheduler.Scheduler, "submit", spy)
    monkeypatch.setattr("backtest.execution.dask.cluster._MOST_LOSSES", 2)
    markets = [TEST, Backtest(Moody, random_bars(1, len(BARS), price=1000))]
    expected = list(map(on_cpu, markets))

    def agrees(workers):
        for test, table in zip(markets, expected, strict=True):
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), table)
        return engine.workers == workers

    with cluster.paused():
        engine = Engine(cluster=cluster.address, device="cpu")
    with engine:
        assert engine.workers == 0
        assert agrees(1)
        late = cluster.add_worker()
        until(lambda: agrees(2), "the late joiner works")
        assert agrees(2)
        late.kill()
        assert agrees(1)
    carried = [worker for worker, size in sent if size > BARS.to_numpy().nbytes]
    assert list(Counter(carried).values()) == [2, 2]
    assert len(sent) >= 10


@needs_proc
def test_a_search_on_several_markets(cluster):
    with Engine(cluster=cluster.address, device="cpu") as engine:
        assert_finds_what_one_process_does(engine)


def test_a_portfolio(cluster):
    markets = {"A": random_bars(1, 400), "late": random_bars(2, 400)[99:], "ended": random_bars(3, 300)}
    test = Portfolio(EveryPortfolioRule, markets)
    expected = on_cpu(test, SAMPLE_CANDIDATES)
    with Engine(cluster=cluster.address, device="cpu") as engine:
        assert_same_bits(test.run_many(SAMPLE_CANDIDATES, engine=engine), expected)
    assert expected["trades"].min() > 0


def test_a_worker_keeps_no_pool_for_an_engine_that_is_closed_or_silent(cluster):
    worker = cluster.worker
    until(lambda: not children(worker.pid), "earlier tests' pools have ended")
    with Engine(cluster=cluster.address, device="cpu") as engine:
        assert "1 worker" in str(engine)
        assert_same_bits(TEST.run_many(CANDIDATES, engine=engine), on_cpu(TEST))
        (pool,) = children(worker.pid)

        cluster.run_on_worker(f"import {remote.__name__} as r; r.IDLE_SECONDS = 0")
        until(lambda: pool not in children(worker.pid), "the idle pool ends")
        cluster.run_on_worker(f"import {remote.__name__} as r; r.IDLE_SECONDS = 1e9")
        assert_same_bits(TEST.run_many(CANDIDATES, engine=engine), on_cpu(TEST))
    until(lambda: not children(worker.pid), "the pool ends with its engine")


@pytest.mark.parametrize(
    ("level", "error", "message"),
    [
        (-3, InputError, r"line \d+(?s:.*)ZeroDivisionError(?s:.*)level=-3"),
        (-2, WorkerError, "keep being lost on the candidate with level=-2"),
        (-1, WorkerError, "keep being lost on the candidate with level=-1"),
    ],
)
def test_a_candidate_that_raises_hangs_or_crashes_is_named_and_the_dask_worker_lives(cluster, level, error, message):
    cluster.run_on_worker(
        f"import {worker_process.__name__} as p; p._MOST_DEATHS = p._MOST_HANGS = 2"
    )  # each costs a spawn
    engine = Engine(cluster=cluster.address, device="cpu", timeout=1 if level == -2 else None)
    with engine, pytest.raises(error, match=message):
        TEST.run_many([{"level": level}], engine=engine)


@needs_proc
def test_a_hanging_chunk_ends_when_its_client_is_interrupted(cluster, tmp_path):
    hanging = tmp_path / "hanging"
    test = backtest_with(at_level(1, hang, once=hanging))

    def interrupt():
        until(hanging.exists, "the chunk hangs")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a run in the background inherits it ignored
    try:
        with Engine(cluster=cluster.address, device="cpu") as engine:
            threading.Thread(target=interrupt).start()
            with pytest.raises(KeyboardInterrupt):
                test.run_many(CANDIDATES, engine=engine)
    finally:
        signal.signal(signal.SIGINT, before)
    until(lambda: not children(cluster.worker.pid), "the pool has ended, long before the timeout")


def test_a_worker_with_a_gpu_uses_it(cluster, tmp_path_factory):
    with using_stand_in(tmp_path_factory) as machine, cluster.paused():
        machine.set(cards=1)
        cluster.add_worker()
        with Engine(cluster=cluster.address) as engine:
            assert engine.device == "cuda"
            machine.forget()
            assert_same_bits(TEST.run_many(CANDIDATES, engine=engine), on_cpu(TEST))
        assert machine.events("launch")


def test_a_worker_with_other_code_or_none_is_refused(cluster, tmp_path):
    for package in ("backtest", "features"):
        shutil.copytree(ROOT / package, tmp_path / "copy" / package)
    (tmp_path / "backtest.py").touch()
    with cluster.paused():
        worker = cluster.add_worker(tmp_path / "copy")
        cluster.run_on_worker(f"import {remote.__name__} as r; r.fingerprint()", worker)
        with (tmp_path / "copy/features/indicators/basic.py").open("a") as file:
            file.write("# edited under a running worker\n")
        with pytest.raises(WorkerError, match=r"A Dask worker has other versions.*evoback's code"):
            Engine(cluster=cluster.address)
        cluster.run_on_worker(f"import {remote.__name__} as r; r.fingerprint.cache_clear()", worker)
        with pytest.raises(WorkerError, match=rf"{worker.address} has other versions.*evoback's code"):
            Engine(cluster=cluster.address)
        cluster.remove(worker)
        cluster.add_worker(tmp_path)
        with pytest.raises(WorkerError, match="needs this version"):
            Engine(cluster=cluster.address)


@pytest.mark.filterwarnings("ignore:The cluster has no worker")
def test_a_paused_worker_is_not_waited_for(cluster):
    engine = Engine(cluster=cluster.address, device="cpu", timeout=0.5)
    with cluster.paused(), pytest.warns(RuntimeWarning, match="is paused"), pytest.raises(WorkerError, match="no free"):
        TEST.run_many(CANDIDATES, engine=engine)


def test_a_cluster_without_workers_or_without_its_scheduler_is_an_error_and_no_log(empty_cluster):
    with pytest.warns(RuntimeWarning, match="no worker"), pytest.raises(WorkerError, match="no free worker"):
        TEST.run_many(CANDIDATES, engine=Engine(cluster=empty_cluster.address, timeout=0.5))
    with pytest.warns(RuntimeWarning, match="no worker"):
        engine = Engine(cluster=empty_cluster.address)
    empty_cluster.client.close()
    empty_cluster.scheduler.kill()
    empty_cluster.scheduler.wait()
    log, logger = BufferingHandler(100), logging.getLogger("distributed")
    logger.addHandler(log)
    try:
        with pytest.raises(WorkerError, match="Lost the Dask scheduler"):
            TEST.run_many(CANDIDATES, engine=engine)
    finally:
        logger.removeHandler(log)
    assert [record.getMessage() for record in log.buffer if record.levelno >= logging.WARNING] == []


def test_an_unreachable_scheduler_is_an_error(monkeypatch):
    monkeypatch.setattr(scheduler, "CONNECT_SECONDS", 0.5)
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
