"""Turns the readings of a local clock into UTC."""

from collections.abc import Callable
from datetime import UTC, tzinfo

import numpy as np
import pandas as pd

from backtest.errors import InputError
from features.arrays import Ints

DAY = 86_400 * 10**9
_NAT = np.iinfo(np.int64).min


def to_wall(times: Ints, zone: tzinfo) -> Ints:
    return _nanoseconds(_index(times).tz_localize(UTC).tz_convert(zone).tz_localize(None))


def start_of(wall: Ints, zone: tzinfo) -> Ints:
    """The first instant at which the clock shows each reading, or has passed it."""
    return np.minimum(*_both_readings(wall, zone, "shift_forward"))


def to_utc(wall: Ints, zone: tzinfo, fail: Callable[[int, str], InputError]) -> tuple[Ints, list[int]]:
    """The times, and the rows that had to be assumed to be the earlier of two.

    When the clocks go back an hour comes twice, and the order of the rows tells which is which.
    """
    if zone is UTC:
        return wall, []
    if not (wall % DAY).any():  # dates: some places skip or repeat midnight
        return start_of(wall, zone), []
    one, other = _both_readings(wall, zone, "NaT")
    if (one == _NAT).any():
        row = int(np.argmax(one == _NAT))
        raise fail(row, f"there was no {pd.Timestamp(int(wall[row]))} in {zone}: the clocks went forward. Check --tz.")
    times, late = np.minimum(one, other), np.maximum(one, other)
    doubled = np.flatnonzero(times != late)
    if np.sign(np.diff(wall)).sum() < 0:  # newest first
        doubled = doubled[::-1]
    assumed: list[int] = []
    nights = (wall[doubled] + DAY // 2) // DAY
    for night in np.unique(nights):
        rows = doubled[nights == night]
        steps = np.diff(wall[rows])
        backs = np.flatnonzero(steps < 0 if (steps < 0).any() else steps == 0)
        if len(backs) > 1:
            raise fail(
                int(rows[0]),
                f"this hour came twice in {zone}, and the rows are not in an order that tells which is which. "
                "Put them in order of time, or write their offsets.",
            )
        if len(backs):
            second = rows[backs[0] + 1 :]
            times[second] = late[second]
        else:
            assumed += rows.tolist()
    return times, assumed


def _both_readings(wall: Ints, zone: tzinfo, skipped: str) -> tuple[Ints, Ints]:
    one, other = (
        _nanoseconds(_index(wall).tz_localize(zone, ambiguous=np.full(len(wall), summer), nonexistent=skipped))  # type: ignore[arg-type]
        for summer in (True, False)
    )
    return one, other


def _index(times: Ints) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(times.view("datetime64[ns]"))


def _nanoseconds(index: pd.DatetimeIndex) -> Ints:
    return index.to_numpy("datetime64[ns]", copy=True).view(np.int64)
