"""When a market is shut, as far as its earlier bars show. This serves where no calendar is named."""

import numpy as np

from features.arrays import Ints
from features.durations import DAY, HOUR, WEEK

_PRECEDENTS = 5  # enough to outvote two early closes


def is_shut_until(times: Ints, step: int, end: int) -> bool:
    """Whether the market usually has no bar from the close of the last of these until `end`.

    The same hours of the last weeks decide, or those of the last days if there is less than a week of bars.
    """
    reopenings = times[np.append(True, np.diff(times) > DAY + step)]
    moments = np.array([times[-1] - DAY // 2, times[-1] + step, end])
    for cycle in (WEEK, DAY):
        was_shut = []
        for back in range(cycle, (_PRECEDENTS + 1) * cycle, cycle):
            shift = back + _clock_change(reopenings, int(times[-1]) - back)
            earlier, closed, ended = np.searchsorted(times, moments - shift)
            if earlier < closed:  # a holiday, or a day before the first bar, shows nothing
                was_shut.append(closed == ended)
        if was_shut:
            return 2 * sum(was_shut) > len(was_shut)
    return False


def _clock_change(reopenings: Ints, then: int) -> int:
    """How much later the market's day runs now than it did then. Clocks change by an hour, over a weekend."""
    before = reopenings[max(int(np.searchsorted(reopenings, then, side="right")) - 1, 0)]
    later = int(reopenings[-1] - before + DAY // 2) % DAY - DAY // 2
    return later if abs(later) == HOUR else 0
