"""Finds the bars between a start and an end."""

import re
from datetime import date, datetime

import numpy as np
import pandas as pd

from backtest.errors import InputError

Moment = str | date | np.datetime64 | None


def find_span(index: pd.DatetimeIndex, start: Moment, end: Moment) -> tuple[int, int]:
    """The positions of the first and last bar. An end without a time of day includes all of its day, month or year."""
    first = 0 if start is None else int(np.count_nonzero(index < bounds(start, "start")[0]))
    last = (len(index) if end is None else int(np.count_nonzero(index <= bounds(end, "end")[1]))) - 1
    if last <= first:
        raise InputError(
            f"The span from {start or 'the first bar'} to {end or 'the last bar'} "
            f"{'holds only one bar, and a backtest needs two' if last == first else 'is empty'}. "
            f"The bars run from {index[0]:%Y-%m-%d %H:%M} to {index[-1]:%Y-%m-%d %H:%M} UTC."
        )
    return first, last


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
