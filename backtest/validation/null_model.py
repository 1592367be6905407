"""The null model: copies of the markets that keep their drift, volatility, volume and clock, with nothing to predict.

Each move of the span is mirrored or not, on the toss of a coin, and the drift that this loses is put back. So every
bar keeps its size and its place, and with them clusters of volatility, the rhythm of a session, and missing bars. At
one time all markets and references get the same toss, and so still move together.

Returns are mirrored, and not their logarithms: those would make a volatile bar rise more than it falls.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from backtest.market.costs import NOT_RATES
from backtest.market.market import Market
from backtest.market.markets import Markets, on_one_clock
from backtest.validation.moves import Moves, Pair

_DEEPEST_FALL = -0.95  # a rise of 100% has no mirror image
_STEADIER = 0.5  # a column is a price if, relative to the close, it varies this much less than it does by itself


class NullModel:
    """Bars before the span stay as they are, and so does its first."""

    def __init__(self, markets: Markets) -> None:
        self._markets = markets
        self.moves = Moves(markets.members, is_basket=markets.is_basket)
        self._members = _Mirror(list(markets), self.moves)
        self._references = [_Reference(each, markets, self.moves) for each in markets.references]

    def copy(self, rng: np.random.Generator) -> Markets:
        signs = _tosses(rng, len(self.moves.clock))
        references = [each.copy(signs, rng) for each in self._references]
        return replace(self._markets, members=self._members.copy(signs), references=references)


class _Reference:
    """It gets the markets' toss where it has a bar at their time, or on their date, and its own elsewhere."""

    def __init__(self, reference: Market, markets: Markets, their_moves: Moves) -> None:
        clocks = [markets.times, reference.times]
        is_alike = reference.timeframe == markets.timeframe and len(reference.times) > 1
        theirs, ours = on_one_clock(clocks) if is_alike else clocks
        first = int(ours.searchsorted(theirs[markets.first]))
        spanned = [replace(reference, first=first)]
        self._mirror = _Mirror(spanned, Moves(spanned, is_basket=False))
        self._shared = theirs[markets.times.searchsorted(their_moves.clock)].get_indexer(ours[first + 1 :])

    def copy(self, their_signs: Pair, rng: np.random.Generator) -> Market:
        signs, is_shared = _tosses(rng, len(self._shared)), self._shared >= 0
        for ours, theirs in zip(signs, their_signs, strict=True):
            ours[is_shared] = theirs[self._shared[is_shared]]
        return replace(self._mirror.copy(signs)[0], first=0)


class _Mirror:
    """Copies markets that share a table of moves."""

    def __init__(self, markets: list[Market], moves: Moves) -> None:
        self._markets, self._moves = list(map(prices_in_columns_only, markets)), moves
        self._returns = moves.returns(markets)
        self._drift = moves.drift(self._returns)
        self._extra_prices = list(map(_extra_prices, markets, moves.units))

    def copy(self, signs: Pair) -> list[Market]:
        moves = self._moves
        returns = self._returns * np.stack([signs.bodies, signs.gaps, signs.gaps])[:, None]
        returns += self._drift - moves.drift(returns)
        is_mirrored = (signs.bodies[places] < 0 for places in moves.places)
        return list(map(_rebuilt, self._markets, moves.pairs(returns), is_mirrored, moves.units, self._extra_prices))


def prices_in_columns_only(market: Market) -> Market:
    """Without the frame's own copy of them, which no simulation reads."""
    return replace(market, bars=market.bars.iloc[:, :0])


def _tosses(rng: np.random.Generator, times: int) -> Pair:
    return Pair(*(1.0 - 2.0 * rng.integers(2, size=(2, times))))


def _rebuilt(
    market: Market, returns: Pair, is_mirrored: NDArray[np.bool_], unit: float | None, extra_prices: list[str]
) -> Market:
    if not len(returns.gaps):
        return market
    start = market.first + 1
    old = {name: values[start:] for name, values in market.columns.items()}
    steps, origin = np.column_stack(returns).ravel(), market.columns["close"][market.first]
    if unit is None:
        path = origin * np.cumprod(1 + np.maximum(steps, _DEEPEST_FALL))
    else:
        path = origin + unit * np.cumsum(steps)
    opens, closes = path[0::2], path[1::2]

    rise, fall = old["high"] - old["open"], old["open"] - old["low"]
    rise, fall = np.where(is_mirrored, fall, rise), np.where(is_mirrored, rise, fall)
    if unit is None:
        rise, fall = opens * (rise / old["open"]), opens * np.minimum(fall / old["open"], -_DEEPEST_FALL)
    new = {"open": opens, "high": np.maximum(opens + rise, closes), "low": np.minimum(opens - fall, closes)}
    new["close"] = closes
    for name in extra_prices:
        new[name] = old[name] * (closes / old["close"]) if unit is None else old[name] + (closes - old["close"])
    whole = {name: np.concatenate((market.columns[name][:start], values)) for name, values in new.items()}
    return replace(market, columns=market.columns | whole)


def _extra_prices(market: Market, unit: float | None) -> list[str]:
    """The extra columns that follow the close, such as a mark price. A copy keeps each one's distance from it."""
    closes, found = market.columns["close"][market.first :], []
    for name in market.columns.keys() - NOT_RATES:
        values = market.columns[name][market.first :]
        is_known = np.isfinite(values) & ((values > 0) | (unit is not None))
        if is_known.sum() > 1:
            own, close = (np.log(each[is_known]) if unit is None else each[is_known] for each in (values, closes))
            if (own - close).std() < _STEADIER * own.std():
                found.append(name)
    return found
