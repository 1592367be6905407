"""Metrics from tallies. docs/trading-rules.md defines them."""

import math

import numpy as np

from backtest.simulation import trade_loop as loop
from backtest.simulation.job import Job
from features.arrays import Floats

METRICS = (
    *("final_equity", "total_return", "cagr", "volatility", "sharpe", "sortino", "max_drawdown", "calmar"),
    *("trades", "win_rate", "expectancy", "profit_factor", "fees", "exposure", "buy_and_hold_return", "ambiguous_bars"),
)
_COUNTS = ("trades", "ambiguous_bars")


def compute_metrics(tallies: Floats, job: Job, years: float) -> Floats:
    """[candidate, metric], in the order of METRICS. A tally of NaN gives metrics of NaN."""
    tally, bars = tallies.T, job.bars - 1 - job.first
    growth = tally[loop.EQUITY] / job.cash
    cagr = np.array([_compound(each, 1 / years) for each in growth.tolist()]) - 1.0
    mean, annual = tally[loop.RETURNS] / bars, math.sqrt(bars / years)
    deviation = np.sqrt(_ratio(np.maximum(tally[loop.SQUARED_RETURNS] - tally[loop.RETURNS] * mean, 0.0), bars - 1))
    closes = job.columns["close"]
    columns = {
        "final_equity": tally[loop.EQUITY],
        "total_return": growth - 1.0,
        "cagr": cagr,
        "volatility": deviation * annual,
        "sharpe": _ratio(mean, deviation) * annual,
        "sortino": _ratio(mean, np.sqrt(tally[loop.SQUARED_LOSSES] / bars)) * annual,
        "max_drawdown": tally[loop.DRAWDOWN],
        "calmar": _ratio(cagr, tally[loop.DRAWDOWN]),
        "trades": tally[loop.TRADES],
        "win_rate": _ratio(tally[loop.WINS], tally[loop.TRADES]),
        "expectancy": _ratio(tally[loop.TRADE_RETURNS], tally[loop.TRADES]),
        "profit_factor": _ratio(tally[loop.GAINS], tally[loop.LOSSES]),
        "fees": tally[loop.FEES],
        "exposure": tally[loop.BARS_HELD] / bars,
        "buy_and_hold_return": _ratio(np.where(np.isnan(growth), np.nan, closes[-1]), closes[job.first]) - 1.0,
        "ambiguous_bars": tally[loop.AMBIGUOUS],
    }
    return np.column_stack([columns[name] for name in METRICS])


def metrics_dict(row: Floats) -> dict[str, float]:
    """One candidate's metrics by name, the counts as ints."""
    pairs = zip(METRICS, row.tolist(), strict=True)
    return {name: int(value) if name in _COUNTS and not math.isnan(value) else value for name, value in pairs}


def _ratio(top: Floats, bottom: Floats | float) -> Floats:
    with np.errstate(over="ignore"):  # a growth rate compounded from a few bars can be near the largest float
        return top / np.where(bottom == 0, np.nan, bottom)


def _compound(growth: float, times: float) -> float:
    # Python's pow, a value at a time: NumPy's depends on the processor's vector instructions.
    try:
        return math.pow(growth, times)
    except OverflowError:
        return math.inf
