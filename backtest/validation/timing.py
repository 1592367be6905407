"""Did the trades beat randomly timed ones of the same sides and lengths, by more than luck would?

A randomly timed trade earns the span's mean return for each of its bars, so the trades' lead is what their bars
returned beyond that mean. It is measured in standard errors, from the volatility of the very bars that were held:
otherwise a strategy that trades only in wild hours would often look skilled.

That measure is about normal without an edge, but not for every strategy. One that buys after long falls is long just
when the mean is low, and so leads by construction. So the strategy is also run on the same bars in shuffled order,
where no edge can exist, and whatever head start or extra spread it shows there is taken off.

Markets move together, so several are not that many independent tries. Their leads are added up time by time before the
standard error is taken, and bars that share a time stay together in a shuffle.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, pstdev

import numpy as np

from backtest.backtester import Backtester
from backtest.simulation.job import Job
from backtest.simulation.simulator import Simulator
from backtest.simulation.trades import (
    Fills,
    count_trades,
    exposure,
    further_costs,
    holding_costs,
    made_at_close,
    per_entry,
)
from backtest.validation.checks import Timing
from backtest.validation.null_model import Shuffler
from backtest.validation.splits import Legs, legs_in
from backtest.validation.stitching import job_between
from features.arrays import Floats
from features.indicators.custom import already_checked

SHUFFLES = 100
_BLOCKS = 100


def compare_with_random_timing(tester: Backtester, legs: Legs, rng: np.random.Generator) -> Timing | None:
    """`legs` make up the markets' span. None if there is no trade."""
    null_model, jobs = Shuffler(tester.markets), tester.jobs
    own_legs = [legs_in(tester.markets, market, legs) for market in tester.markets]

    def trade(jobs: Sequence[Job]) -> tuple[list[Fills], Floats]:
        logs = list(map(_trade, jobs, own_legs))
        return logs, null_model.on_clock(list(map(_leads, jobs, logs)))

    logs, leads = trade(jobs)
    trades = sum(map(count_trades, logs))
    if not trades:
        return None
    by_luck = []
    for _ in range(SHUFFLES):
        with already_checked():
            other_logs, other_leads = trade(null_model.draw(jobs, rng))
        if any(map(len, other_logs)):
            by_luck.append(_in_errors(other_leads))
    # Shuffling also evens out volatility, which may change how a strategy trades. So it only ever raises the bar.
    head_start, spread = (max(fmean(by_luck), 0.0), max(pstdev(by_luck), 1.0)) if by_luck else (0.0, 1.0)
    lead = float(leads.sum())
    errors = _in_errors(leads, _lagged_covariance(leads) if lead > 0 else 0.0)
    holding, further = (sum(map(costs, logs, jobs)) / trades for costs in (holding_costs, further_costs))
    return Timing(NormalDist().cdf((head_start - errors) / spread), lead / trades, holding, SHUFFLES, further)


def _trade(job: Job, legs: Legs) -> Fills:
    return np.concatenate([Simulator(job_between(job, span)).record(params).fills for span, params in legs])


def _leads(job: Job, fills: Fills) -> Floats:
    """The trades' lead over random timing, as a return, in each bar of the span after its first.

    A trade counts from the first open at which it is known to be on to the first at which it is known to be over. So
    one that an order began inside a bar counts from the next, and one that a level ended counts to the end of that bar.
    Random trades have no orders or levels, and this way neither gains from a price inside a bar.
    A fill at a close is the exception: it gains or avoids just the gap to the next open, which is counted on its own.
    A trade's weight is 1 at its entry, and follows its adds and partial exits.
    """
    start = job.first + 1  # nothing can be bought at the span's first open
    prices = np.append(job.columns["open"][start:], job.columns["close"][-1])
    opens, scaled = prices[:-1], per_entry(fills)

    def lead(weights: Floats, moves: Floats) -> Floats:
        returns = np.divide(moves, np.abs(opens), out=np.zeros(len(opens)), where=opens != 0)
        leads: Floats = (weights - weights.mean()) * (returns - returns.mean())
        return leads

    leads = lead(exposure(scaled, job.bars)[start:], np.diff(prices))
    if len(at_close := made_at_close(scaled)):
        bought = np.bincount(at_close["bar"], at_close["quantity"], job.bars).astype(float)
        leads += lead(bought[start:], prices[1:] - job.columns["close"][start:])
    return leads


def _in_errors(leads: Floats, more_variance: float = 0.0) -> float:
    """The whole lead in standard errors, from its parts by [market, time]."""
    joint = leads.sum(axis=0)
    error = math.sqrt((joint * joint).sum() + more_variance)
    return float(joint.sum()) / error if error else 0.0


def _lagged_covariance(leads: Floats) -> float:
    """What markets share at nearby times, beyond what they share at the same time; never below 0.

    One may open with a move that another made overnight, or a file's clock may be some hours off.
    """
    count = min(_BLOCKS, leads.shape[1])
    centred = leads - leads.mean(axis=1, keepdims=True)  # a steady lead on every market is no covariance
    blocks = np.add.reduceat(centred, np.arange(count) * leads.shape[1] // count, axis=1)
    nearby, at_once = ((each.sum(axis=0) ** 2 - (each**2).sum(axis=0)).sum() for each in (blocks, centred))
    return max(float(nearby - at_once), 0.0)
