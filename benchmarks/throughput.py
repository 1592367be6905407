"""Times `run_many` on one core beside the baseline, once both have been shown to make the same trades.

python -m benchmarks.throughput BARS.csv
"""

import argparse
import math
import os
import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

from backtest import Backtest, Engine, load_bars
from backtest.diagnosis.timing import random_candidates
from backtest.strategy.base import Params
from benchmarks.baseline import Baseline

TARGET = 2.0


def check_same_trades(test: Backtest, baseline: Baseline, times: pd.Index, candidates: list[Params]) -> int:
    """Exits unless both sides agree on every trade, and `run_many` on the metrics. Returns the number of trades."""
    table = test.run_many(candidates)
    annual = math.sqrt((len(times) - 1) / test._years)
    for params, row in zip(candidates, table.to_dict("records"), strict=True):
        theirs, sharpe, drawdown = baseline.run(params)
        trades = test.run(params).trades
        entries, exits = (times.get_indexer(pd.Index(trades[name])) for name in ("entry_time", "exit_time"))
        ours = np.column_stack([entries, exits, trades["pnl"].to_numpy()])
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=0, atol=1e-6):
            sys.exit(f"The trades differ for {params}")
        expected = [len(theirs), sharpe * annual, drawdown]
        if not np.allclose([row["trades"], row["sharpe"], row["max_drawdown"]], expected, atol=1e-9, equal_nan=True):
            sys.exit(f"The metrics differ for {params}")
    return int(table["trades"].sum())


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="bars, as load_bars reads them")
    parser.add_argument("--candidates", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    bars = load_bars(options.file)
    test, baseline = Backtest("seller_exhaustion", bars), Baseline(bars)
    candidates = random_candidates(test._job, options.candidates, seed=0)
    trades = check_same_trades(test, baseline, bars.index, candidates)
    print(f"{len(bars):,} bars, {len(candidates)} random candidates: both sides make the same {trades:,} trades")

    ours, theirs = [], []
    for _ in range(options.rounds):  # a new engine each time, so every cache of series starts empty
        ours.append(seconds(lambda: test.run_many(candidates, engine=Engine(workers=1, device="cpu"))))
        theirs.append(seconds(lambda: [baseline.run(params)[1:] for params in candidates]))
    for name, times in (("baseline", theirs), ("run_many", ours)):
        print(f"{name}: {min(times) * 1e9 / len(bars) / len(candidates):5.2f} ns a bar a candidate")
    ratio = min(theirs) / min(ours)
    print(f"run_many runs at {ratio:.1f} times the baseline's speed (best of {options.rounds}; target {TARGET:g})")
    sys.exit(0 if ratio >= TARGET else 1)


if __name__ == "__main__":
    main()
