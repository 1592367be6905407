"""Which blocks the training bars of a search can support."""

from collections.abc import Mapping

import numpy as np

from backtest.backtester import Backtester
from backtest.simulation.job import Job
from backtest.strategy.conditions.blocks import Support
from features.arrays import Floats
from features.series import TIME


def support_of(tester: Backtester) -> Support:
    markets = [market for job in tester.jobs for market in job.markets]
    names = [name for name in markets[0].columns if all(name in market.columns for market in markets)]
    extras = [name for name in names if name not in (TIME, "open", "high", "low", "close", "volume")]
    return Support(
        timeframe=int(tester.timeframe),
        bars=len(tester.markets.span_times),
        has_volume="volume" in names,
        has_gaps=all(map(_has_gaps, tester.jobs)),
        columns=extras,
        price_columns=[name for name in extras if any(_follows_the_price(job, name) for job in tester.jobs)],
        references=[each.name for each in tester.markets.references],
        has_ranks=len(tester.jobs[0].markets) > 2,
    )


def _longest(job: Job) -> Mapping[str, Floats]:
    return max(job.markets, key=lambda each: each.bars).columns


def _has_gaps(job: Job) -> bool:
    """Where trading never stops, a gap is a tick or two, and says more of the price's level than of its moves."""
    bars = _longest(job)
    gaps, ranges = np.abs(bars["open"][1:] - bars["close"][:-1]), (bars["high"] - bars["low"])[1:]
    return bool((gaps > 0.3 * ranges).mean() > 0.03)


def _follows_the_price(job: Job, column: str) -> bool:
    values, closes = _longest(job)[column], _longest(job)["close"]
    known = np.isfinite(values)
    if not known.any() or not (np.ptp(values[known]) and np.ptp(closes[known])):
        return False
    return bool(abs(np.corrcoef(values[known], closes[known])[0, 1]) > 0.9)
