"""Shows that the baseline does the same work as the engine, and ends the benchmark if it does not."""

import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from backtest import Backtest
from backtest.backtester import backtester_of
from backtest.runs import plotted
from backtest.strategy.base import Params
from benchmarks.baseline import Baseline
from benchmarks.workloads import Indicators, Reversion
from features.arrays import Floats

METRICS = ["trades", "sharpe", "max_drawdown"]
_TIE = 1e-12  # of the price: well above rounding, and far below a tick


def check_trades(test: Backtest, baseline: Baseline, params: Params, row: Floats) -> None:
    """Every trade of one candidate, and `row`, its METRICS from `run_many`.

    A close can equal its own average exactly. Rounding then decides which is greater, and TA-Lib sums in another order
    than we do. At those bars alone the baseline is given our answer.
    """
    market, indicators = baseline.market, Indicators(baseline.market, keep=False)
    signals = baseline.workload.signals(indicators, params)
    if isinstance(signals, Reversion):
        tied = np.abs(indicators.sma(int(str(params["window"]))) / market.close - 1) < _TIE
        middle = plotted(backtester_of(test), test.run(params)).plots["middle"].to_numpy()
        signals.leave[tied] = (market.close > middle)[tied]
    theirs, expected = baseline.trade(signals)
    trades = test.run(params).trades
    entries, exits = (market.times.get_indexer(pd.Index(trades[name])) for name in ("entry_time", "exit_time"))
    ours = np.column_stack([entries, exits, trades["pnl"].to_numpy()])
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-10, atol=1e-6):
        sys.exit(f"The baseline's trades differ from ours for {params}")
    if not _same(row, np.array(expected)):
        sys.exit(f"The baseline's metrics differ from ours for {params}")


def check_rows(test: Backtest, baseline: Baseline, candidates: Sequence[Params], ours: Floats, theirs: Floats) -> int:
    """The METRICS that both gave while timed. Returns the number of candidates that differ by a tie alone."""
    tied = [number for number in range(len(candidates)) if not _same(ours[number], theirs[number])]
    for number in tied:
        check_trades(test, baseline, candidates[number], ours[number])
    return len(tied)


def _same(ours: Floats, theirs: Floats) -> bool:
    return np.allclose(ours, theirs, rtol=1e-7, atol=1e-9, equal_nan=True)
