"""Metrics from tallies. docs/trading-rules.md defines them."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from backtest.simulation.job import Job
from backtest.simulation.records import TALLY_FIELDS
from features.arrays import Floats


class _Span:
    """What metrics are computed from. Each of the tally's sums, and each array here, has a value for each candidate."""

    def __init__(self, tally: Mapping[str, Floats], cash: float, closes: Floats, years: float) -> None:
        self.tally, self.closes = tally, closes
        self.bars = len(closes) - 1
        self.annual = math.sqrt(self.bars / years)
        self.growth = tally["equity"] / cash
        self.cagr = np.array([_compound(each, 1 / years) for each in self.growth.tolist()]) - 1.0
        self.mean = tally["returns"] / self.bars
        squares = np.maximum(tally["squared_returns"] - tally["returns"] * self.mean, 0.0)
        self.deviation = np.sqrt(_ratio(squares, self.bars - 1))
        self.downside = np.sqrt(tally["squared_losses"] / self.bars)


class _Metric(NamedTuple):
    compute: Callable[[_Span], Floats]
    lower_is_better: bool = False
    is_count: bool = False


def _buy_and_hold(span: _Span) -> Floats:
    return _ratio(np.where(np.isnan(span.growth), np.nan, span.closes[-1]), span.closes[0]) - 1.0


_OF_THE_CURVE = {
    "final_equity": _Metric(lambda span: span.tally["equity"]),
    "total_return": _Metric(lambda span: span.growth - 1.0),
    "cagr": _Metric(lambda span: span.cagr),
    "volatility": _Metric(lambda span: span.deviation * span.annual, lower_is_better=True),
    "sharpe": _Metric(lambda span: _ratio(span.mean, span.deviation) * span.annual),
    "sortino": _Metric(lambda span: _ratio(span.mean, span.downside) * span.annual),
    "max_drawdown": _Metric(lambda span: span.tally["drawdown"], lower_is_better=True),
    "calmar": _Metric(lambda span: _ratio(span.cagr, span.tally["drawdown"])),
}
_ALL = _OF_THE_CURVE | {
    "trades": _Metric(lambda span: span.tally["trades"], is_count=True),
    "win_rate": _Metric(lambda span: _ratio(span.tally["wins"], span.tally["trades"])),
    "expectancy": _Metric(lambda span: _ratio(span.tally["trade_returns"], span.tally["trades"])),
    "profit_factor": _Metric(lambda span: _ratio(span.tally["gains"], span.tally["losses"])),
    "fees": _Metric(lambda span: span.tally["fees"], lower_is_better=True),
    "exposure": _Metric(lambda span: span.tally["bars_held"] / span.bars, lower_is_better=True),
    "buy_and_hold_return": _Metric(_buy_and_hold),
    "ambiguous_bars": _Metric(lambda span: span.tally["ambiguous"], lower_is_better=True, is_count=True),
}
METRICS = tuple(_ALL)
LOWER_IS_BETTER = tuple(name for name, metric in _ALL.items() if metric.lower_is_better)
COUNTS = tuple(name for name, metric in _ALL.items() if metric.is_count)


def compute_metrics(tallies: Floats, job: Job, years: float) -> Floats:
    """[candidate, metric], in the order of METRICS. A tally of NaN gives metrics of NaN."""
    closes = job.buy_and_hold if len(job.markets) > 1 else job.columns["close"][job.first :]
    span = _Span(dict(zip(TALLY_FIELDS, tallies.T, strict=True)), job.cash, closes, years)
    return np.column_stack([metric.compute(span) for metric in _ALL.values()])


def metrics_dict(row: Floats) -> dict[str, float]:
    """One candidate's metrics by name, the counts as ints."""
    pairs = zip(METRICS, row.tolist(), strict=True)
    return {name: int(value) if name in COUNTS and not math.isnan(value) else value for name, value in pairs}


def same_metrics(now: ArrayLike, stored: ArrayLike) -> bool:
    """Not to the bit: `cagr` comes from the system's pow, whose last one varies between machines."""
    return np.allclose(now, stored, rtol=1e-9, atol=1e-12, equal_nan=True)


def curve_metrics(equity: Floats, years: float) -> dict[str, float]:
    """The metrics that follow from an equity curve alone. Its first value is the cash."""
    tally = {name: np.array([value]) for name, value in curve_sums(equity).items()}
    span = _Span(tally, float(equity[0]), equity, years)
    return {name: float(metric.compute(span)[0]) for name, metric in _OF_THE_CURVE.items()}


def curve_sums(equity: Floats) -> dict[str, float]:
    """The part of a tally that follows from an equity curve."""
    returns = bar_returns(equity)
    return {
        "equity": equity[-1],
        "drawdown": 1 - (equity / np.maximum.accumulate(equity)).min(),
        "returns": returns.sum(),
        "squared_returns": (returns**2).sum(),
        "squared_losses": (np.minimum(returns, 0) ** 2).sum(),
    }


def bar_returns(equity: Floats) -> Floats:
    """After ruin they are 0."""
    return np.divide(equity[1:], equity[:-1], out=np.ones(len(equity) - 1), where=equity[:-1] > 0) - 1


def _ratio(top: Floats, bottom: Floats | float) -> Floats:
    with np.errstate(over="ignore"):  # a growth rate compounded from a few bars can be near the largest float
        return top / np.where(bottom == 0, np.nan, bottom)


def _compound(growth: float, times: float) -> float:
    # Python's pow, a value at a time: NumPy's depends on the processor's vector instructions.
    try:
        return math.pow(growth, times)
    except OverflowError:
        return math.inf
