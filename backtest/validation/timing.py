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
from dataclasses import replace
from statistics import NormalDist, fmean, pstdev
from typing import NamedTuple

import numpy as np

from backtest.markets import Markets
from backtest.simulation.job import Job
from backtest.simulation.simulator import Simulator
from backtest.simulation.trades import Fills, count_trades, exposure, holding_costs
from backtest.validation.splits import Legs, legs_in
from features.arrays import Floats, Ints
from features.indicators.custom import already_checked
from features.series import TIME

SHUFFLES = 100
_PRICES = ("open", "high", "low", "close")
_BLOCKS = 100


class Timing(NamedTuple):
    p_value: float
    """The chance of so large a lead without an edge."""
    gain: float
    """The mean return of a trade before costs, less that of a randomly timed one."""
    holding: float = 0.0
    """The mean share of its value that a trade paid in funding and interest; negative if more was received."""


class Calendar:
    """Where the bars of each market's span, after its first, lie on the markets' common clock."""

    def __init__(self, markets: Markets) -> None:
        own = [markets.times.searchsorted(test._times[test._job.first + 1 :]) for test in markets.tests]
        is_open = np.zeros((len(own), len(markets.times)), dtype=bool)
        for row, positions in zip(is_open, own, strict=True):
            row[positions] = True
        used = is_open.any(axis=0)
        self._places = [used.cumsum()[positions] - 1 for positions in own]
        self._ranks = is_open[:, used].cumsum(axis=1) - 1
        self._kinds = np.zeros(used.sum(), dtype=np.int64)  # equal where the same markets are open
        for row in is_open[:, used]:
            self._kinds = np.unique(2 * self._kinds + row, return_inverse=True)[1]
        self._by_kind = np.argsort(self._kinds, kind="stable")

    def shuffle(self, rng: np.random.Generator) -> list[Ints]:
        """A new order for each market's bars. A time trades places only with others at which the same are open."""
        drawn = rng.permutation(len(self._kinds))
        source = np.empty_like(drawn)
        source[self._by_kind] = drawn[np.argsort(self._kinds[drawn], kind="stable")]
        return [ranks[source[places]] for ranks, places in zip(self._ranks, self._places, strict=True)]

    def spread_out(self, values: Sequence[Floats]) -> Floats:
        """[market, time], with 0 where a market is closed."""
        table = np.zeros(self._ranks.shape)
        for row, places, each in zip(table, self._places, values, strict=True):
            row[places] = each
        return table


def compare_with_random_timing(markets: Markets, legs: Legs, rng: np.random.Generator) -> Timing | None:
    """`legs` make up the markets' span. None if there is no trade."""
    calendar, jobs = Calendar(markets), [test._job for test in markets.tests]
    own_legs = [legs_in(markets, test, legs) for test in markets.tests]

    def trade(jobs: Sequence[Job]) -> tuple[list[Fills], Floats]:
        logs = list(map(_trade, jobs, own_legs))
        return logs, calendar.spread_out(list(map(_leads, jobs, logs)))

    logs, leads = trade(jobs)
    trades = sum(map(count_trades, logs))
    if not trades:
        return None
    by_luck = []
    for _ in range(SHUFFLES):
        with already_checked():
            other_logs, other_leads = trade(list(map(shuffled, jobs, calendar.shuffle(rng))))
        if any(map(len, other_logs)):
            by_luck.append(_in_errors(other_leads))
    # Shuffling also evens out volatility, which may change how a strategy trades. So it only ever raises the bar.
    head_start, spread = (max(fmean(by_luck), 0.0), max(pstdev(by_luck), 1.0)) if by_luck else (0.0, 1.0)
    lead = float(leads.sum())
    errors = _in_errors(leads, _lagged_covariance(leads) if lead > 0 else 0.0)
    holding = sum(holding_costs(fills, job.costs) for job, fills in zip(jobs, logs, strict=True))
    return Timing(NormalDist().cdf((head_start - errors) / spread), lead / trades, holding / trades)


def shuffled(job: Job, order: Ints) -> Job:
    """The span's bars after its first in that order, each relative to the close before it. The last close stays."""
    start = job.first + 1
    order = start + order
    columns = {name: np.concatenate((values[:start], values[order])) for name, values in job.columns.items()}
    columns[TIME] = job.columns[TIME]
    closes = job.columns["close"]
    is_positive = bool((job.columns["low"][job.first :] > 0).all())
    relate, apply = (np.divide, np.multiply) if is_positive else (np.subtract, np.add)
    old_bases = closes[order - 1]
    new_bases = apply.accumulate(np.concatenate(([closes[job.first]], relate(closes[order], old_bases)[:-1])))
    for name in _PRICES:
        columns[name][start:] = apply(new_bases, relate(columns[name][start:], old_bases))
    return replace(job, columns=columns)


def _trade(job: Job, legs: Legs) -> Fills:
    logs = []
    for span, params in legs:
        columns = {name: values[: span.last + 1] for name, values in job.columns.items()}
        logs.append(Simulator(replace(job, columns=columns, first=span.first)).record(params).fills)
    return np.concatenate(logs)


def _leads(job: Job, fills: Fills) -> Floats:
    """The trades' lead over random timing, as a return, in each bar of the span after its first.

    A trade counts from the first open at which it is known to be on to the first at which it is known to be over. So
    one that an order began inside a bar counts from the next, and one that a level ended counts to the end of that bar.
    Random trades have no orders or levels, and this way neither gains from a price inside a bar.
    """
    start = job.first + 1  # nothing can be bought at the span's first open
    prices = np.append(job.columns["open"][start:], job.columns["close"][-1])
    returns = np.divide(np.diff(prices), np.abs(prices[:-1]), out=np.zeros(len(prices) - 1), where=prices[:-1] != 0)
    position = np.sign(exposure(fills, job.bars)[start:])
    leads: Floats = (position - position.mean()) * (returns - returns.mean())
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
