"""How a search scales with workers, bars and population, what it needs of memory, and how soon a command answers.

python -m benchmarks.scaling BARS.csv [--parts workers share command growth memory start]

Times are the best of the rounds. It exits with 1 if a target is missed.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from backtest import Backtest, Engine, InputError, load_bars, optimize
from backtest.backtester import backtester_of
from backtest.execution.engine import dispatcher_of
from backtest.runs import Holdout, Runner, SearchSettings
from backtest.simulation.job import Job
from backtest.strategy.base import Params
from benchmarks.commands import POPULATION, Setup, command, memory, repeated, start
from benchmarks.figures import judge, positive, seconds
from benchmarks.workloads import WORKLOADS
from features.arrays import Floats


def _search(test: Backtest, workers: int, population: int, generations: int) -> None:
    with Engine(workers=workers, device="cpu") as engine:
        optimize(test, population=population, generations=generations, seed=1, engine=engine)


def _run_many(test: Backtest, workers: int, *, candidates: Sequence[Params]) -> None:
    with Engine(workers=workers, device="cpu") as engine:
        test.run_many(candidates, engine=engine)


def _compiled(setup: Setup) -> Backtest:
    test = WORKLOADS[setup.workload].backtest(setup.bars)
    _search(test, 1, 100, 2)
    return test


def _best(rounds: int, *works: partial[None]) -> list[float]:
    """They take turns, so that a slow spell of the machine falls on all."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def workers(setup: Setup) -> bool:
    """Two workers against one, starting them included"""
    test, (size, generations) = _compiled(setup), setup.shapes()[0]
    candidates = WORKLOADS[setup.workload].draw(test, setup.evaluations, seed=0)
    cases = {
        f"optimize, {size:,} x {generations}": partial(_search, test, population=size, generations=generations),
        f"run_many, {len(candidates):,} random candidates": partial(_run_many, test, candidates=candidates),
    }
    met = []
    for (name, work), target in zip(cases.items(), (1.6, 1.7), strict=True):
        one, two = _best(setup.rounds, partial(work, 1), partial(work, 2))
        met.append(
            judge(f"{name}: {one:.2f} s against {two:.2f} s, {one / two:.2f} times", str(target), one / two >= target)
        )
    return all(met)


class _TimedEngine(Engine):
    waited = busy = 0.0
    """The seconds spent in simulation, and those of them in which this process was using a core."""

    def __init__(self, *, workers: int, device: str) -> None:
        super().__init__(workers=workers, device=device)
        tally = dispatcher_of(self).tally

        def timed(job: Job, candidates: Sequence[Params], in_turn: int = 1) -> Floats:
            started, used = time.perf_counter(), time.process_time()
            tallies = tally(job, candidates, in_turn)
            self.waited += time.perf_counter() - started
            self.busy += time.process_time() - used
            return tallies

        dispatcher_of(self).tally = timed  # type: ignore[method-assign]


def _main_share(setup: Setup, test: Backtest, population: int, generations: int) -> tuple[float, float]:
    """Microseconds for each evaluation, up to the verdict: outside the engine, and working inside it."""
    runner = Runner(
        backtester_of(test), SearchSettings(population=population, generations=generations, seed=1), Holdout()
    )
    with _TimedEngine(workers=2, device="cpu") as engine, runner.store_in(setup.new_store()):
        started = time.perf_counter()
        runner.advance(engine)
        seconds, evaluations = time.perf_counter() - started, runner.searches[0].evolution.evaluations
    assert engine.waited, "the search no longer simulates through Dispatcher.tally"
    return (seconds - engine.waited) * 1e6 / evaluations, engine.busy * 1e6 / evaluations


def share(setup: Setup) -> bool:
    """The main process's share of an evaluation: selection, variation, bookkeeping and storing, with two workers"""
    test = _compiled(setup)
    for population, generations in setup.shapes():
        own, handing = min(_main_share(setup, test, population, generations) for _ in range(setup.rounds))
        print(f"  {population:,} x {generations}: {own:.1f} µs, beside {handing:.1f} µs to deal with the workers")
    return True  # it has no target


def growth(setup: Setup) -> bool:
    """Ten times the bars, and ten times the population: a whole search in one process, with its verdict"""
    _compiled(setup)
    count, generations = len(setup.bars), max(2, setup.evaluations // (10 * POPULATION))
    short, long = (WORKLOADS[setup.workload].backtest(repeated(setup.bars, each)) for each in (count, 10 * count))
    cases = ((short, POPULATION), (long, POPULATION), (short, 10 * POPULATION))
    base, *grown = _best(setup.rounds, *(partial(_search, test, 1, size, generations) for test, size in cases))
    print(f"  {count:,} bars, {POPULATION:,} x {generations}: {base:.2f} s")
    met = [
        judge(f"ten times the {name}: {taken:.2f} s, {taken / base:.1f} times", "at most 13", taken <= 13 * base)
        for name, taken in zip(("bars", "population"), grown, strict=True)
    ]
    return all(met)


PARTS = {part.__name__: part for part in (workers, share, command, growth, memory, start)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="bars with volume, as load_bars reads them")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--workload", choices=WORKLOADS, default="seller_exhaustion")
    parser.add_argument("--evaluations", type=positive, default=50_000, help="in a search")
    parser.add_argument("--many-bars", type=positive, default=5_000_000, help="for `memory`: the file's, repeated")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--folder", type=Path, default=".", help="where the temporary stores go; use a real disk")
    options = parser.parse_args()
    try:
        file, bars = options.file.resolve(), load_bars(options.file)
    except InputError as error:
        parser.error(str(error))
    print(f"{options.workload}, {len(bars):,} bars, best of {options.rounds}; a search is population x generations")
    met = []
    with tempfile.TemporaryDirectory(dir=options.folder.resolve()) as folder:
        setup = Setup(
            file, bars, options.workload, options.evaluations, options.many_bars, options.rounds, Path(folder)
        )
        for name in options.parts:
            print(f"\n{name}: {PARTS[name].__doc__}", flush=True)
            met.append(PARTS[name](setup))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
