"""Several jobs on one engine: markets that take turns, and folds that follow each other."""

import os
import signal
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from backtest import Backtest, Engine
from backtest.backtester import backtester_of
from backtest.execution import job_cache, shared_job
from backtest.execution.engine import dispatcher_of
from backtest.execution.job_cache import MOST_JOBS, JobCache
from backtest.market.market import Span
from backtest.simulation.parity import sample_job
from backtest.simulation.simulator import Simulator
from features.cpu import backend
from tests.execution.support import assert_same_bits, needs_proc, on_cpu
from tests.support.bars import random_bars
from tests.support.internals import job_of

CANDIDATES = [{"fast": fast, "slow": 40 + fast} for fast in range(5, 13)]


def markets(count, bars=400):
    return [Backtest("ema_cross", random_bars(seed, bars)) for seed in range(count)]


def count_calls(monkeypatch, owner, name, file):
    """Returns a function that counts them by process. Forked workers are counted too."""
    method = getattr(owner, name)

    def counted(*args):
        with file.open("a") as stream:
            print(os.getpid(), file=stream)
        return method(*args)

    file.touch()
    monkeypatch.setattr(owner, name, counted)
    return lambda: list(Counter(file.read_text().split()).values())


@pytest.mark.parametrize(
    ("turns", "closed"),
    [
        ("abcabcabc", ""),
        ("aaabbbccc", "ab"),
        ("ababcdcdefef", "abcd"),
        ("aabbaabbaabbaabb", "ab"),
        ("abcdefghijklmnop" * 2, ""),
        ("abcdefghijklmnopqr", "ab"),
    ],
)
def test_jobs_stay_open_while_they_take_turns(turns, closed):
    jobs, cache = {name: sample_job(9) for name in set(turns)}, JobCache()
    assert [over for name in turns for over in cache.use(jobs[name])] == [jobs[name] for name in closed]


@needs_proc
@pytest.mark.parametrize("workers", [1, 2])
def test_markets_in_turn_are_shared_and_set_up_once(workers, monkeypatch, tmp_path):
    tests = markets(MOST_JOBS)
    expected = [on_cpu(test, CANDIDATES) for test in tests]
    with Engine(workers=workers, device="cpu") as engine:
        shared = count_calls(monkeypatch, shared_job.SharedJob, "__init__", tmp_path / "shared")
        opened = count_calls(monkeypatch, shared_job.JobHandle, "open", tmp_path / "opened")
        caches = count_calls(monkeypatch, backend.CpuBackend, "__init__", tmp_path / "caches")
        for test, table in list(zip(tests, expected, strict=True)) * 3:
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), table)
    assert (shared(), opened()) == (([MOST_JOBS], [MOST_JOBS] * 2) if workers == 2 else ([], []))
    assert caches()[-workers:] == [MOST_JOBS] * workers


@needs_proc
@pytest.mark.parametrize(("files", "sent_again"), [(100, 0), (18, 3)])
def test_the_many_markets_of_one_search_stay_open(files, sent_again, monkeypatch, tmp_path):
    tester = backtester_of({f"M{at}": test for at, test in enumerate(markets(20, 100))})
    monkeypatch.setattr(job_cache, "_most_files", lambda: files)
    with Engine(workers=2, device="cpu") as engine:
        shared = count_calls(monkeypatch, shared_job.SharedJob, "__init__", tmp_path / "shared")
        for _ in range(3):
            tester.measure([tester.complete({})], engine)
    assert 20 <= shared()[0] <= 20 + 2 * sent_again


@needs_proc
def test_a_replaced_worker_is_given_each_market_again(new_children):
    tests = markets(3)
    with Engine(workers=2, device="cpu") as engine:
        expected = [test.run_many(CANDIDATES, engine=engine) for test in tests]
        os.kill(min(new_children()), signal.SIGKILL)
        with pytest.warns(RuntimeWarning, match="takes its place"):
            found = [test.run_many(CANDIDATES, engine=engine) for test in tests]
    for pair in zip(found, expected, strict=True):
        assert_same_bits(*pair)


@needs_proc
def test_folds_that_are_over_are_unmapped_and_closed(new_children):
    def files():
        return sum("evoback-bars" in os.path.realpath(each) for each in Path("/proc/self/fd").iterdir())

    before = files()
    with Engine(workers=2, device="cpu") as engine:
        for first in range(0, 200, 50):
            folds = [backtester_of(test).between(Span(first, first + 200)) for test in markets(2)]
            for fold in folds * 2:
                candidates = list(map(fold.complete, CANDIDATES))
                (ours,), (alone,) = (
                    fold.measure(candidates, each) for each in (engine, Engine(workers=1, device="cpu"))
                )
                assert ours.tobytes() == alone.tobytes()
            assert [Path(f"/proc/{pid}/maps").read_text().count("evoback-bars") for pid in new_children()] == [2, 2]
            assert files() == before + 2
    assert files() == before


def test_the_caches_of_a_process_share_one_bound(monkeypatch):
    bound = int(3.5 * backend.cache_bytes(sample_job(400).panel))
    monkeypatch.setattr(job_cache, "CACHE_BYTES", bound)
    tests, kept = markets(6), job_cache.CpuSimulatorCache()
    held, hits = [], 0
    for test in tests * 3:
        simulator = kept.use(job_of(test))
        hits += simulator.evaluator is not None
        simulator.tally(list(map(backtester_of(test).complete, CANDIDATES)))
        caches = [each.evaluator._backend for each in kept._open.values() if each.evaluator]
        held.append(sum(slab.nbytes for each in caches for slab in each._slabs))
    assert bound / 2 < max(held) <= bound
    assert hits >= 4  # dropping the least recently used would give none


@dataclass(eq=False)
class Echo:
    strategy: type
    closes: object

    def __call__(self, items):
        return items


@needs_proc
@pytest.mark.parametrize("workers", [1, 2])
def test_a_searchs_caches_are_freed_for_the_verdicts_work(workers, monkeypatch, tmp_path):
    (test,) = markets(1)
    echo = Echo(job_of(test).strategy, job_of(test).columns["close"])
    with Engine(workers=workers, device="cpu") as engine:
        freed = count_calls(monkeypatch, Simulator, "close", tmp_path / "freed")
        table = test.run_many(CANDIDATES, engine=engine)
        assert freed() == []
        assert dispatcher_of(engine).compute(echo, CANDIDATES, print) == CANDIDATES
        assert freed() == [1] * workers
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), table)
