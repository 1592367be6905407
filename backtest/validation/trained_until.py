"""A strategy whose rules were chosen on some bars gets no evidence from those, with or without a store."""

import pandas as pd

from backtest.backtester import Backtester
from backtest.errors import InputError
from backtest.market.market import Span
from backtest.strategy.base import Strategy


def trained_until(strategy: type[Strategy]) -> pd.Timestamp | None:
    given: object = strategy.trained_until
    if not isinstance(given, str):  # a parameter may have that name
        return None
    time = pd.to_datetime(given, utc=True, format="ISO8601", errors="coerce")
    if pd.isna(time):
        raise InputError(f"trained_until of {strategy.__name__} must be a time such as 2024-12-31, not {given!r:.40}.")
    return time


def trained_on(tester: Backtester, span: Span) -> str | None:
    """The beginning of a sentence, if its rules were chosen on bars of that span."""
    until = trained_until(tester.strategy)
    if until is None or until < tester.markets.times[span.first]:
        return None
    return f"The rules were chosen on bars up to {until:%Y-%m-%d} (`trained_until`)"
