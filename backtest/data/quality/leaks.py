"""Extra columns that know the future."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from backtest.data.quality.flaw import Flaw, Mask, Prices, earlier
from backtest.data.quality.stretches import ERRORS, Fit, related
from features.arrays import Floats

_HORIZONS = (1, 2, 4, 8, 16, 32, 64, 128)
_NEXT_BAR, _ANY_HORIZON = 0.25, 0.6  # correlations. On daily bars, the first would be a Sharpe ratio of 4
_RARE, _ALWAYS_RIGHT = 0.05, 0.95


def leaks(prices: Prices, extras: Mapping[str, Floats]) -> Iterator[Flaw]:
    moves_ahead = {
        bars: prices.in_moves(earlier(prices.close, -bars) - earlier(prices.open, -1), bars)
        for bars in (_HORIZONS if extras else ())
    }
    for name, values in extras.items():
        if flaw := _marks_turns(name, values, moves_ahead) or _predicts(name, _views(prices, values), moves_ahead):
            yield flaw


def _views(prices: Prices, values: Floats) -> list[Floats]:
    """The column as it is, its change, and if it may be a price, its distance from the close."""
    views = [values, values - earlier(values)]
    if (np.abs(values - prices.close) < np.abs(prices.close) / 2).sum() > np.isfinite(values).sum() / 2:
        views.append(prices.in_moves(values - prices.close))
    return [_without_outliers(each) for each in views if np.isfinite(each).any()]


def _without_outliers(values: Floats) -> Floats:
    known = values[np.isfinite(values)]
    low, middle, high = np.quantile(known[:: len(known) // 10_000 + 1], [0.005, 0.5, 0.995])
    return np.asarray(np.clip(values, low, high) - middle)


def _predicts(name: str, views: list[Floats], moves_ahead: Mapping[int, Floats]) -> Flaw | None:
    def is_strong(fit: Fit, least: float) -> Mask:
        return np.abs(fit.correlation) >= least

    found, wheres = [], []
    for bars, ahead in moves_ahead.items():
        least = min(_NEXT_BAR * bars**0.5, _ANY_HORIZON)
        for view in views:  # at every so many bars, since moves that overlap are not independent
            if each := related(view[::bars], ahead[::bars], partial(is_strong, least=least), ERRORS):
                found.append((abs(each.correlation), least))
                wheres.append(np.repeat(each.where, bars)[: len(view)])
    return Flaw("leak", np.any(wheres, axis=0), *max(found), column=name) if found else None


def _marks_turns(name: str, values: Floats, moves_ahead: Mapping[int, Floats]) -> Flaw | None:
    """Rare marks, such as those of swing lows, that are nearly always followed by the same direction."""
    for marks in (np.flatnonzero(values > 0), np.flatnonzero(values < 0)):
        for bars, ahead in moves_ahead.items() if ERRORS**2 <= len(marks) <= _RARE * len(values) else ():
            after = ahead[marks[np.diff(marks, prepend=-bars) >= bars]]
            rises, usual = (np.divide((each > 0).sum(), (np.abs(each) > 0).sum()) for each in (after, ahead))
            share = float(max(rises, 1 - rises))
            if share >= _ALWAYS_RIGHT and 2 * abs(rises - usual) * np.isfinite(after).sum() ** 0.5 >= ERRORS:
                return Flaw("leak", np.ones(len(values), dtype=bool), share, _ALWAYS_RIGHT, column=name)
    return None
