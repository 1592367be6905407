"""Copies of the markets in which there is nothing to predict: the same bars, in shuffled order."""

from collections.abc import Sequence

import numpy as np

from backtest.market.markets import Markets
from backtest.simulation.job import Job
from features.arrays import Floats, Ints
from features.series import TIME

_PRICES = ("open", "high", "low", "close")


class Shuffler:
    """Knows where the bars of each market's span, after its first, lie on the common clock."""

    def __init__(self, markets: Markets) -> None:
        own = [markets.times.searchsorted(market.span_clock[1:]) for market in markets]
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

    def draw(self, jobs: Sequence[Job], rng: np.random.Generator) -> list[Job]:
        """A copy of each market's job."""
        return list(map(shuffled, jobs, self.orders(rng)))

    def orders(self, rng: np.random.Generator) -> list[Ints]:
        """A new order for each market's bars. A time trades places only with others at which the same are open."""
        drawn = rng.permutation(len(self._kinds))
        source = np.empty_like(drawn)
        source[self._by_kind] = drawn[np.argsort(self._kinds[drawn], kind="stable")]
        return [ranks[source[places]] for ranks, places in zip(self._ranks, self._places, strict=True)]

    def on_clock(self, values: Sequence[Floats]) -> Floats:
        """[market, time] from a value for each of those bars, with 0 where a market is closed."""
        table = np.zeros(self._ranks.shape)
        for row, places, each in zip(table, self._places, values, strict=True):
            row[places] = each
        return table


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
    return job.with_market(columns=columns)
