"""Indicators across the markets of a portfolio: those that are listed and have a value, each at its latest bar."""

from features.errors import InputError
from features.series import Series, as_series, on_base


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
