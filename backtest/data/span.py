"""Finds the bars between a start and an end."""

import re
from datetime import date, datetime

import numpy as np
import pandas as pd

from backtest.errors import InputError
from features.trading_dates import date_index

Moment = str | date | np.datetime64 | None


def find_span(index: pd.DatetimeIndex, start: Moment, end: Moment) -> tuple[int, int]:
    """The positions of the first and last bar. An end without a time of day includes all of its day, month or year.

    Daily bars lie in such a period by their trading dates. An instant is compared with their own.
    """
    first, last = 0, len(index) - 1
    if start is not None:
        earliest, latest = bounds(start, "start")
        first = int(np.count_nonzero((index if earliest == latest else date_index(index)) < earliest))
    if end is not None:
        earliest, latest = bounds(end, "end")
        last = int(np.count_nonzero((index if earliest == latest else date_index(index)) <= latest)) - 1
    if last <= first:
        dates = date_index(index)
        raise InputError(
            f"The span from {start or 'the first bar'} to {end or 'the last bar'} "
            f"{'holds only one bar, and a backtest needs two' if last == first else 'is empty'}. "
            f"The bars run from {dates[0]:%Y-%m-%d %H:%M} to {dates[-1]:%Y-%m-%d %H:%M} UTC."
        )
    return first, last


def midnight_as_date(moment: Moment, name: str) -> Moment:
    """For a clock of trading dates, on which midnight in UTC stands for the whole day."""
    if moment is None:
        return None
    first, last = bounds(moment, name)
    return first.date() if first == last == first.normalize() else moment


def bounds(moment: Moment, name: str) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first and last instant that the moment stands for."""
    problem = f"Cannot read the span's {name} {moment!r}. Write it like 2024-12-01 or 2024-12-01T09:30."
    text = moment.isoformat() if isinstance(moment, date) else str(moment).strip()
    if not isinstance(moment, str | date | np.datetime64) or not re.match(r"\d{4}", text):
        raise InputError(problem)
    try:
        first = pd.to_datetime(text, format="ISO8601", utc=True)
    except ValueError as error:
        raise InputError(problem) from error
    if isinstance(moment, datetime) or re.search("[T ]", text):
        return first, first
    unit = "Y" if len(text) == 4 else "M" if re.fullmatch(r"\d{4}\D\d\d?", text) else "D"
    return first, first.tz_localize(None).to_period(unit).end_time.tz_localize("UTC")
