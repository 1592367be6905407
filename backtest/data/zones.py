"""Time zones by name, and between a local clock and UTC."""

import re
from collections.abc import Callable
from datetime import UTC, timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from backtest.data.bars import DAY
from backtest.errors import InputError
from features.arrays import Ints
from features.clock import instants

_NAT = np.iinfo(np.int64).min


def find_zone(name: str) -> tzinfo | None:
    """The zone of a place or an offset. UTC+3 and GMT+3 are three hours ahead, as traders mean it."""
    name = name.strip()
    if name.upper() in ("UTC", "GMT", "Z"):
        return UTC
    if offset := re.fullmatch(r"(?:UTC|GMT)? ?([+-])(1[0-4]|0?\d)(?::?([0-5]\d))?", name, re.IGNORECASE):
        ahead = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(ahead if offset[1] == "+" else -ahead)
    # Abbreviations are left out: EST means New York's summer time as often as not, and CST or IST several places.
    known = zone_names().get(name.lower())
    return ZoneInfo(known) if known else None


@lru_cache(maxsize=1)
def zone_names() -> dict[str, str]:
    return {name.lower(): name for name in sorted(available_timezones()) if "/" in name}


def to_wall(times: Ints, zone: tzinfo) -> Ints:
    return pd.to_datetime(times, unit="ns", utc=True).tz_convert(zone).tz_localize(None).to_numpy().view(np.int64)


def start_of(wall: Ints, zone: tzinfo) -> Ints:
    """`instants`, in nanoseconds."""
    return instants(wall // 1000, zone) * 1000


def to_utc(
    wall: Ints, zone: tzinfo, fail: Callable[[int, str], InputError], owners: Ints | None = None
) -> tuple[Ints, list[int]]:
    """The times, and the rows that had to be assumed to be the earlier of two.

    When the clocks go back an hour comes twice, and the order of the rows tells which is which: among those of
    each symbol, if `owners` numbers several.
    """
    if not (wall % DAY).any():  # dates: some places skip or repeat midnight
        return start_of(wall, zone), []
    one, other = _both_readings(wall, zone)
    if (one == _NAT).any():
        row = int(np.argmax(one == _NAT))
        raise fail(row, f"there was no {pd.Timestamp(int(wall[row]))} in {zone}: the clocks went forward. Check --tz.")
    times, late = np.minimum(one, other), np.maximum(one, other)
    doubled = np.flatnonzero(times != late)
    if np.sign(np.diff(wall)).sum() < 0:  # newest first
        doubled = doubled[::-1]
    assumed: list[int] = []
    nights = (wall[doubled] + DAY // 2) // DAY
    if owners is not None:
        nights = nights * (owners.max() + 1) + owners[doubled]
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


def _both_readings(wall: Ints, zone: tzinfo) -> list[Ints]:
    """As summer time and as winter time."""
    index = pd.to_datetime(wall, unit="ns")
    both = [index.tz_localize(zone, np.full(len(wall), summer), "NaT") for summer in (True, False)]
    return [each.to_numpy("datetime64[ns]").view(np.int64) for each in both]
