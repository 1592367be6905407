"""Prices at which nobody traded: bars that were filled in, opens that are stale, and candles that were smoothed."""

from collections.abc import Mapping

import numpy as np

from backtest.data.bars import PRICES
from backtest.data.quality.flaw import BLOCK, Flaw, Mask, Prices, earlier
from backtest.data.quality.stretches import ERRORS_OF_ONE, related
from features.arrays import Floats
from features.series import TIME

_FEWEST_FILLED = 5
_FLAT_SHARE, _FLAT_RUN = 0.02, 8  # an outage of a few bars is no flaw of the file
_UNDONE, _WEAKEST_UNDOING = 0.75, 0.1  # a bounce between bid and ask undoes half of a gap
_OPEN_AT_AN_END = 0.05
_PERSISTENCE = 0.1  # averaging the prices within each bar gives about 0.25, and a liquid market about 0
_PULL = 0.3
_LONGEST_DELAY, _FADED = 500, 0.05


def filled_bars(prices: Prices, volume: Floats | None) -> Flaw | None:
    """Bars that repeat their neighbour, lie on the line between their neighbours, or stand still for long."""
    has_range, (distance, bend) = prices.high > prices.low, np.zeros((2, len(prices.close)))
    for each in prices[:4]:  # the largest of the four
        steps = np.diff(each, prepend=np.nan)
        np.maximum(distance, np.abs(steps), out=distance)
        np.maximum(bend, np.abs(np.diff(steps, append=np.nan)), out=bend)
    rounding = 1.5 * np.minimum(prices.tick, prices.move / 3) + 1e-12 * np.abs(prices.close)

    is_same = distance == 0
    if volume is not None:
        is_same &= (volume == earlier(volume)) | ~(volume > 0)
    # On a coarse grid both happen by chance, but then near misses are commoner still.
    repeats = _beyond_chance(is_same & has_range, has_range & (distance > 0) & (distance <= 1.5 * prices.tick))
    moves = distance > 2 * rounding
    is_nearly_straight = (bend > rounding) & (bend <= 2.5 * np.maximum(rounding, prices.tick))
    on_a_line = _beyond_chance(moves & (bend <= rounding), moves & is_nearly_straight)
    where = repeats | np.roll(repeats, -1) | on_a_line  # of two equal bars, either may be the copy
    still = _in_runs(is_same & ~has_range, 2 if volume is not None else _FLAT_RUN)
    if still.mean() >= _FLAT_SHARE and (prices.tick < prices.move).sum() > (prices.move > 0).sum() / 2:
        where |= still  # prices that seldom move by a whole tick stand still by themselves
    return Flaw("filled", where, float(where.sum()), _FEWEST_FILLED) if where.sum() >= _FEWEST_FILLED else None


def without_filled(columns: Mapping[str, Floats], where: Mask) -> dict[str, Floats]:
    """Those bars stand at the last real close, and know nothing newer. Of equal bars, the last stays as it is."""
    repeats = np.all([columns[name] == earlier(columns[name]) for name in PRICES], axis=0)
    is_blank = where & ~(repeats & ~np.roll(repeats, -1))
    known = np.maximum.accumulate(np.where(is_blank, 0, np.arange(len(where))))
    return {
        name: values
        if name == TIME
        else np.where(is_blank, columns["close" if name in PRICES else name][known], values)
        for name, values in columns.items()
    }


def stale_opens(prices: Prices, bounces: Mask) -> Flaw | None:
    """A bar undoes the gap that it opens with, so the market never was at its open. Heikin-Ashi candles do."""
    gap, body = prices.in_moves(prices.open - prices.before), prices.in_moves(prices.close - prices.open)
    gap[bounces] = np.nan
    found = related(gap, body, lambda fit: (fit.slope <= -_UNDONE) & (fit.correlation <= -_WEAKEST_UNDOING))
    if found is None:
        return None
    return Flaw("stale_opens", found.where, -found.correlation, _WEAKEST_UNDOING, delay=_memory(prices, found.where))


def copied_opens(prices: Prices, follows_a_break: Mask) -> Flaw | None:
    """Opens that are their bar's own close, or the close before a break in trading.

    A market that really opens at its last close ends a bar at its high or low as often as it starts one there. Where a
    gap is hidden, the open is far more often the high or the low.
    """
    has_range = prices.high > prices.low
    is_own_close = has_range & (prices.open == prices.close) & (prices.high - prices.low > 8 * prices.tick)
    where = _in_runs(is_own_close, _FLAT_RUN)

    reopenings = np.flatnonzero(follows_a_break & has_range)
    copied = reopenings[_in_runs((prices.open == prices.before)[reopenings], 2 * _FLAT_RUN)]
    opens, closes = (((each == prices.high) | (each == prices.low))[copied] for each in (prices.open, prices.close))
    surplus, error = int(opens.sum() - closes.sum()), int((opens != closes).sum()) ** 0.5
    if surplus > max(_OPEN_AT_AN_END * len(copied), ERRORS_OF_ONE * error):
        where[copied] = True
    return Flaw("copied_opens", where, float(where.sum()), _FLAT_RUN, delay=1) if where.any() else None


def smoothed_prices(prices: Prices, bounces: Mask) -> Flaw | None:
    """A bar foretells the next: by its move, as in averaged prices and Renko bricks, or by its high and low."""
    change = prices.in_moves(prices.close - prices.before)
    found, least = related(earlier(change), change, lambda fit: fit.correlation >= _PERSISTENCE), _PERSISTENCE
    if found is None:  # a close at the bid or ask is pulled back to the bar's middle too, but that is a spread
        middle = np.where(bounces, np.nan, prices.in_moves((prices.high + prices.low) / 2 - prices.close))
        found, least = related(earlier(middle), change, lambda fit: fit.correlation >= _PULL), _PULL
    if found is None:
        return None
    return Flaw("smoothed", found.where, found.correlation, least, delay=_memory(prices, found.where))


def _memory(prices: Prices, where: Mask) -> int:
    """Twice the lags at which moves are clearly correlated, since a weak tail can still be traded."""
    change = np.nan_to_num(prices.in_moves(prices.close - prices.before)[where])
    change -= change.mean()
    chance = float((change * change).sum()) * max(2 / len(change) ** 0.5, _FADED)
    lags = range(1, min(_LONGEST_DELAY // 2, len(change) // 4))
    first_free = next((lag for lag in lags if (change[lag:] * change[:-lag]).sum() <= chance), len(lags) + 1)
    return max(2 * (first_free - 1), 1)


def _beyond_chance(hits: Mask, near_misses: Mask) -> Mask:
    """The hits that outnumber the near misses around them."""
    starts = np.arange(0, len(hits), 16 * BLOCK)
    exact, near = (np.add.reduceat(each, starts, dtype=np.int64) for each in (hits, near_misses))
    are_many: Mask = np.repeat(exact > 2 * near + 2, np.diff(starts, append=len(hits)))
    return hits & are_many


def _in_runs(marks: Mask, shortest: int) -> Mask:
    """The marks that belong to so many in a row, or more."""
    if marks.sum() < shortest:
        return np.zeros_like(marks)
    runs = np.cumsum(~marks)
    is_long: Mask = np.bincount(runs, marks)[runs] >= shortest
    return marks & is_long
