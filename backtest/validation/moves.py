"""The markets' returns as one table, and their drift: the part that anybody who is in the market gets.

A bar makes two moves: the gap from the close before it to its open, and its body from there to its close. Each kind of
move has its own drift, and gaps over a night are a kind of their own, since many markets do their rising while closed.

A market that is traded alone drifts by its own mean return. One in a basket drifts by its beta times the mean return of
the equal-weight basket, so that choosing among markets counts as skill, and choosing the most volatile does not.
A member that hardly moves, such as a fund of Treasury bills, drifts by its own mean: its yield is no skill.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.market.market import Market
from backtest.market.markets import common_clock
from features.arrays import Floats
from features.durations import DAY
from features.series import TIME

BODY, GAP, NIGHT = range(3)
_LIKE_CASH = 0.2  # of the members' mean volatility


class Pair(NamedTuple):
    """A value for both moves of each bar that a market has in the span, but its first."""

    gaps: Floats
    bodies: Floats


class Moves:
    """Its tables are [kind of move, market, time], with 0 where there is no such move."""

    def __init__(self, markets: Sequence[Market], *, is_basket: bool) -> None:
        self._is_basket = is_basket
        self.clock = common_clock(market.span_clock[1:] for market in markets)
        self.places = [self.clock.searchsorted(market.span_clock[1:]) for market in markets]
        self.units = list(map(_unit, markets))
        """None where returns are shares of the price. Where that reaches zero, they are changes in this unit."""
        self._present = np.zeros((3, len(markets), len(self.clock)), dtype=bool)
        for at, (market, places) in enumerate(zip(markets, self.places, strict=True)):
            is_night = _after_a_night(market)
            self._present[:, at, places] = np.ones_like(is_night), ~is_night, is_night
        returns = self.returns(markets)
        volatilities = np.sqrt((returns * returns).sum(axis=(0, 2)) / np.maximum(self._present[BODY].sum(axis=1), 1))
        is_traded = self._present[BODY].any(axis=1)
        usual = volatilities[is_traded].mean() if is_basket and is_traded.any() else 0.0
        self._is_like_cash = (is_traded & (volatilities < _LIKE_CASH * usual))[:, None]
        self._shares = self._present / np.maximum(self._with_peers(self._present), 1)
        self._betas = self._fit_betas(returns)

    def table(self, pairs: Iterable[Pair]) -> Floats:
        table = np.zeros(self._present.shape)
        for at, (places, pair) in enumerate(zip(self.places, pairs, strict=True)):
            table[BODY, at, places], table[GAP, at, places] = pair.bodies, pair.gaps
        table[NIGHT] = table[GAP]
        table *= self._present
        return table

    def pairs(self, table: Floats) -> Iterator[Pair]:
        for at, places in enumerate(self.places):
            yield Pair((table[GAP, at] + table[NIGHT, at])[places], table[BODY, at, places])

    def bases(self, markets: Sequence[Market]) -> Iterator[Pair]:
        """What each move is a share of. The markets are those that it was made from, or a copy of them."""
        for market, unit in zip(markets, self.units, strict=True):
            closes, opens = market.columns["close"][market.first : -1], market.columns["open"][market.first + 1 :]
            yield Pair(closes, opens) if unit is None else Pair(*np.full((2, len(opens)), unit))

    def returns(self, markets: Sequence[Market]) -> Floats:
        def pair(market: Market, bases: Pair) -> Pair:
            closes, opens = market.columns["close"][market.first :], market.columns["open"][market.first + 1 :]
            return Pair((opens - closes[:-1]) / bases.gaps, (closes[1:] - opens) / bases.bodies)

        return self.table(map(pair, markets, self.bases(markets)))

    def drift(self, returns: Floats) -> Floats:
        return self._betas * self._total(self._shares * returns)

    def neutral(self, weights: Floats) -> Floats:
        """The constant holding of the market, or of the basket, that earns as much of the drift as these weights."""
        return self._shares * self._total(self._betas * weights)

    def pooled(self, table: NDArray[np.float64 | np.bool_]) -> Floats:
        """Summed over the markets that share an account."""
        return np.asarray(table.sum(axis=1, keepdims=True) if self._is_basket else table, dtype=float)

    def _with_peers(self, table: NDArray[np.float64 | np.bool_]) -> Floats:
        """Summed over the markets that share a drift."""
        if not self._is_like_cash.any():
            return self.pooled(table)
        return np.where(self._is_like_cash, table, self.pooled(table * ~self._is_like_cash))

    def _total(self, table: Floats) -> Floats:
        return self._with_peers(table.sum(axis=2, keepdims=True))

    def _fit_betas(self, returns: Floats) -> Floats:
        """Scaled so that the basket's drift adds up to the basket's return."""
        basket = self._with_peers(self._shares * returns) * self._present
        covariance, variance = ((basket * each).sum(axis=2, keepdims=True) for each in (returns, basket))
        betas = np.divide(covariance, variance, out=np.ones_like(variance), where=variance > 0) * self._present
        total = self._total(self._shares * betas)
        return np.asarray(np.divide(betas, total, out=np.zeros_like(betas), where=total != 0))


def _unit(market: Market) -> float | None:
    if (market.columns["low"][market.first :] > 0).all():
        return None
    return float(np.abs(market.columns["close"][market.first :]).mean()) or 1.0


def _after_a_night(market: Market) -> NDArray[np.bool_]:
    """Or after any other time without bars. Between daily bars all gaps are alike."""
    nanoseconds = 1000 * np.diff(market.columns[TIME][market.first :])
    return np.greater(nanoseconds, 1.5 * market.timeframe if market.timeframe < DAY else np.inf)
