"""Durations count bars as if the market never closed. This finds where that gives many more than were meant."""

from collections.abc import Iterable

import numpy as np

from features.arrays import Ints
from features.durations import DAY, HOUR, WEEK, Conversion, format_duration, parse_duration

_WORTH_A_WARNING = 1.1  # times the bars that were meant
_DURATIONS_NAMED = 3


def closes(times: Ints, timeframe: int) -> bool:
    """Whether some part of the week never has a bar. Outages and quiet minutes leave no such part."""
    part = HOUR if timeframe <= HOUR else min(timeframe, DAY)
    is_open = np.bincount(times % WEEK // part, minlength=WEEK // part) > 0
    return timeframe < WEEK and times[-1] - times[0] >= WEEK and bool(is_open.mean() < 1 / _WORTH_A_WARNING)


def overlong_durations(conversions: Iterable[Conversion], times: Ints) -> str | None:
    """One line about them all, for a market that closes and has bars at these times."""
    found = []
    for each in sorted(dict.fromkeys(conversions), key=lambda each: -each.bars):
        length = parse_duration(each.duration)
        meant = _bars_meant(length, each.timeframe, times)
        if meant is not None and each.bars > _WORTH_A_WARNING * meant:
            name = each.duration if isinstance(each.duration, str) else format_duration(length)
            found.append(f"{name} is {each.bars:,} bars, where about {meant:,} were probably meant")
    if not found:
        return None
    if len(found) > _DURATIONS_NAMED:
        found[_DURATIONS_NAMED:] = [f"and {len(found) - _DURATIONS_NAMED:,} more"]
    return (
        f"This market closes, but a duration counts bars as if it never did: {'; '.join(found)}. "
        "Give a number of bars instead."
    )


def _bars_meant(length: int, timeframe: int, times: Ints) -> int | None:
    """Hours are taken as trading hours, a few days as trading days, and a week or more as calendar time."""
    starts = np.unique(times // timeframe) * timeframe  # the window may be on longer bars than the data's
    if length < DAY or timeframe >= WEEK or len(starts) < 2:
        return None
    if length < WEEK:
        per_day = float(np.median(np.unique(starts // DAY, return_counts=True)[1]))
        return max(1, round(length / max(DAY, timeframe) * per_day))
    gaps = np.minimum(np.diff(starts), WEEK)  # a longer one is a hole in the data
    return max(1, round(length / float(gaps.mean())))
