"""Did the trades beat randomly timed ones of the same sides and lengths, by more than luck would?

A randomly timed trade earns the span's mean return for each of its bars, so the trades' lead is what their bars
returned beyond that mean. It is measured in standard errors, from the volatility of the very bars that were held:
otherwise a strategy that trades only in wild hours would often look skilled.

That measure is about normal without an edge, but not for every strategy. One that buys after long falls is long just
when the mean is low, and so leads by construction. So the strategy is also run on the same bars in shuffled order,
where no edge can exist, and whatever head start or extra spread it shows there is taken off.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist, fmean, pstdev
from typing import NamedTuple

import numpy as np

from backtest.simulation import trade_loop as loop
from backtest.simulation.job import Job
from backtest.simulation.simulator import Simulator
from backtest.strategy.base import Params
from backtest.validation.splits import Span
from features.backend import Floats
from features.series import TIME

SHUFFLES = 100
_PRICES = ("open", "high", "low", "close")

Legs = Sequence[tuple[Span, Params]]
"""Consecutive spans that make up a job's span, each traded with its own parameters."""


class Timing(NamedTuple):
    p_value: float
    """The chance of so large a lead without an edge."""
    gain: float
    """The mean return of a trade before costs, less that of a randomly timed one."""


def compare_with_random_timing(job: Job, legs: Legs, rng: np.random.Generator) -> Timing | None:
    """None if there is no trade."""
    log = _trade(job, legs)
    if not len(log):
        return None
    lead, errors = _lead(job, log)
    by_luck = []
    for _ in range(SHUFFLES):
        other = shuffled(job, rng)
        if len(other_log := _trade(other, legs)):
            by_luck.append(_lead(other, other_log)[1])
    # Shuffling also evens out volatility, which may change how a strategy trades. So it only ever raises the bar.
    head_start, spread = (max(fmean(by_luck), 0.0), max(pstdev(by_luck), 1.0)) if by_luck else (0.0, 1.0)
    return Timing(NormalDist().cdf((head_start - errors) / spread), lead / len(log))


def shuffled(job: Job, rng: np.random.Generator) -> Job:
    """The span's bars after its first in random order, each relative to the close before it. The last close stays."""
    start = job.first + 1
    order = start + rng.permutation(job.bars - start)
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


def _trade(job: Job, legs: Legs) -> Floats:
    logs = []
    for span, params in legs:
        columns = {name: values[: span.last + 1] for name, values in job.columns.items()}
        logs.append(Simulator(replace(job, columns=columns, first=span.first)).record(params).log)
    return np.concatenate(logs)


def _lead(job: Job, log: Floats) -> tuple[float, float]:
    """The trades' summed lead over random timing, as a return and in standard errors.

    A trade counts from its entry's open to the next open after it is known to be over, so one that a level ended counts
    to the end of that bar. Random trades have no levels, and this way neither gains from a price inside a bar.
    """
    start = job.first + 1  # nothing can be bought at the span's first open
    prices = np.append(job.columns["open"][start:], job.columns["close"][-1])
    returns = np.divide(np.diff(prices), np.abs(prices[:-1]), out=np.zeros(len(prices) - 1), where=prices[:-1] != 0)
    changes = np.zeros(len(prices))
    ends = log[:, loop.EXIT_BAR] + ~np.isin(log[:, loop.REASON], (loop.SIGNAL, loop.TIME))
    np.add.at(changes, log[:, loop.ENTRY_BAR].astype(np.int64) - start, log[:, loop.SIGN])
    np.add.at(changes, ends.astype(np.int64) - start, -log[:, loop.SIGN])
    position = changes.cumsum()[:-1]
    leads = (position - position.mean()) * (returns - returns.mean())
    lead, error = float(leads.sum()), math.sqrt((leads * leads).sum())
    return lead, lead / error if error else 0.0
