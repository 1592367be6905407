"""Indicators across the markets of a portfolio: those that are listed and have a value, each at its latest bar."""

from operator import is_

from features.cpu.operators import POINTWISE
from features.errors import InputError
from features.series import Operand, Series, as_series, on_base

_ACROSS = ("rank", "market_mean", "market_sum")
_DEEPEST = 100  # operators; what lies deeper is computed at every bar


def _across(op: str, x: Series) -> Series:
    x = as_series(on_base(as_series(x)))
    if x.timeline.panel and x.timeline.panel.apart:
        raise InputError(
            f"f.{op}() compares the markets of one account, and these are each traded apart. "
            "Give them with --universe, or as a Portfolio in Python."
        )
    return Series(op, (x,), x.timeline)


def rank(x: Series) -> Series:
    """1 for the market with the highest value, then 2 and so on, with ties in order of name; missing where `x` is."""
    return _across("rank", x)


def market_mean(x: Series) -> Series:
    """The mean over the markets. For a condition, the share of them on which it is true."""
    return _across("market_mean", x)


def market_sum(x: Series) -> Series:
    """The sum over the markets. For a condition, the number of them on which it is true."""
    return _across("market_sum", x)


def read_when(condition: Operand, x: Operand) -> tuple[Operand, Operand]:
    """A query for `x` on each market's latest bar, at the times when the condition is true for any market.

    Whether a bar is picked can depend on later times, so the query's condition must never be traded on.
    """
    condition = on_base(condition)
    if not isinstance(condition, Series):
        return condition, x
    picked = Series("seen_when", (condition,), condition.timeline, True)
    done: dict[int, Series] = {}

    def narrowed(series: Operand, depth: int) -> Operand:
        """What is across markets, and is read at no other bar than its own, is computed for the picked bars alone."""
        if not isinstance(series, Series) or depth == _DEEPEST:
            return series
        if id(series) not in done:
            args = series.args
            if series.op in _ACROSS:
                args = (*args, picked)
            elif series.op in POINTWISE:
                args = tuple(narrowed(arg, depth + 1) for arg in args)
            is_same = len(args) == len(series.args) and all(map(is_, args, series.args))
            done[id(series)] = series if is_same else Series(series.op, args, series.timeline, series.is_condition)
        return done[id(series)]

    return picked, narrowed(x, 0)
