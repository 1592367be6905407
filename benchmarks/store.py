"""What the store adds to a run, and how long a very large run takes to open.

python -m benchmarks.store BARS.csv
"""

import argparse
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

from backtest import Backtest, Engine, load_bars, optimize
from backtest.runs import Store, reopen
from benchmarks.figures import seconds

MOST_OVERHEAD, MOST_SECONDS_TO_OPEN = 0.15, 2.0
_LARGE_POPULATION, _BARS_OF_THE_LARGE_RUN = 10_000, 2_000


def overhead(bars: pd.DataFrame, folder: Path, engine: Engine, rounds: int) -> float:
    """A default `optimize` into a new store, bars and verdict included, against the same without one."""

    def time_a_run(store: Path | None) -> float:
        return seconds(partial(optimize, Backtest("seller_exhaustion", bars), seed=1, engine=engine, store=store))

    time_a_run(None)  # compiles, and starts the workers
    plain, stored = [], []
    for number in range(rounds):
        plain.append(time_a_run(None))
        stored.append(time_a_run(folder / f"{number}.db"))
    extra = statistics.median(one / other for one, other in zip(stored, plain, strict=True)) - 1
    print(f"{len(bars):,} bars, 100 candidates, 50 generations, {engine}")
    print(f"Best without a store {min(plain):.3f} s, with one {min(stored):.3f} s")
    print(f"Storing adds {extra:.1%} (median of {rounds} pairs; target under {MOST_OVERHEAD:.0%})")
    return extra


def time_to_open(bars: pd.DataFrame, store: Path, engine: Engine, trials: int, rounds: int) -> float:
    """Everything that a run holds is read, every trial included. The run is a real search, on few bars."""
    test, generations = Backtest("seller_exhaustion", bars[:_BARS_OF_THE_LARGE_RUN]), -(-trials // _LARGE_POPULATION)
    made = optimize(
        test, population=_LARGE_POPULATION, generations=generations, min_trades=1, seed=1, engine=engine, store=store
    )

    def read() -> list[object]:
        run = Store(store).run("last")
        results = [run.result(part) for part in ("training", "holdout")]
        return [run.summary(), run.history(), run.population(), run.bars(), run.trials(), *results]

    if not Store(store).run("last").trials().equals(made.trials):
        sys.exit("The stored trials differ from those of the run.")
    opening = statistics.median(seconds(read) for _ in range(rounds))
    resuming = seconds(lambda: reopen(Store(store).run("last")).close())
    print(f"{len(made.trials):,} trials take {store.stat().st_size / 1e6:,.0f} MB")
    print(f"They open in {opening:.2f} s (median of {rounds}; target under {MOST_SECONDS_TO_OPEN:g} s)")
    print(f"Checking the store and taking the search up again takes {resuming:.2f} s")
    return opening


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="bars, as load_bars reads them")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--trials", type=int, default=1_000_000)
    parser.add_argument("--folder", default=".", help="where the temporary stores go; use a real disk")
    options = parser.parse_args()
    bars = load_bars(options.file)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, Engine(workers=options.workers) as engine:
        extra = overhead(bars, Path(folder), engine, options.rounds)
        opening = time_to_open(bars, Path(folder, "large.db"), engine, options.trials, options.rounds)
    sys.exit(0 if extra < MOST_OVERHEAD and opening < MOST_SECONDS_TO_OPEN else 1)


if __name__ == "__main__":
    main()
