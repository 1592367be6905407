"""The date that a daily or longer bar belongs to. Times are nanoseconds since 1970.

Nothing but the bars' times is used, so files, DataFrames and stored bars all get the same dates.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from features.arrays import Ints
from features.durations import DAY, HOUR, commonest_gap

_FIRST_MIDNIGHT = 11 * HOUR  # in UTC: Auckland's, in summer
_SOUTH_ASIAN_MIDNIGHTS = (73 * HOUR // 4, 37 * HOUR // 2)  # Nepal's and India's
_NEW_YORK_CLOSES = (20 * HOUR, 21 * HOUR)
_DECIDING_BARS = 21  # whole weeks of a market that never closes. Later bars change no earlier date.
_FRIDAY, _SUNDAY = 1, 3  # 1970 began on a Thursday


def trading_dates(times: Ints, timeframe: int | None) -> Ints:
    """Each bar's date, as its midnight in UTC. Bars shorter than a day keep their times."""
    if timeframe is None or timeframe < DAY:
        return times
    days, time_of_day = np.divmod(times, DAY)
    may_be_midnight = (time_of_day >= _FIRST_MIDNIGHT) & (time_of_day % (HOUR // 4) == 0)
    if may_be_midnight.any() and _start_the_next_day(times[may_be_midnight][:_DECIDING_BARS], timeframe):
        days += may_be_midnight
    return days * DAY


def date_index(index: pd.Index) -> pd.DatetimeIndex:
    """`trading_dates` for the index of some bars."""
    times = index.to_numpy("M8[ns]").view(np.int64)
    dates = trading_dates(times, commonest_gap(times))
    return pd.DatetimeIndex(dates.view("M8[ns]"), tz="UTC", name=index.name)


def dates_by_time(indexes: Iterable[pd.Index]) -> dict[pd.Timestamp, pd.Timestamp]:
    """The date of each bar of some markets, unless they are stamped with their dates already."""
    found: dict[pd.Timestamp, pd.Timestamp] = {}
    known: pd.Index = pd.DatetimeIndex([], tz="UTC")  # the markets of a basket mostly have the same
    for index in indexes:
        dates = date_index(index)
        if not dates.equals(index) and dates.is_unique:
            is_new = ~index.isin(known)
            found.update(zip(index[is_new], dates[is_new], strict=True))
            known = known.append(index[is_new])
    return found


def _start_the_next_day(times: Ints, timeframe: int) -> bool:
    """Whether these times are midnights east of UTC or evening starts, and not the opens or closes of their own day."""
    weekdays = times // DAY % 7
    fridays, sundays = int(np.sum(weekdays == _FRIDAY)), int(np.sum(weekdays == _SUNDAY))
    # The weekend tells, since Monday then starts on Sunday, and nothing on Friday. A month starts on any weekday.
    if timeframe < 28 * DAY and max(fridays, sundays) > 2 * min(fridays, sundays):
        return sundays > fridays
    if timeframe >= 28 * DAY:
        for days_ahead in (0, 1):
            if pd.to_datetime(times + days_ahead * DAY).is_month_start.all():
                return days_ahead == 1
    time_of_day = int(times[0]) % DAY
    never_closes = timeframe == DAY and fridays > 0 and sundays > 0
    if time_of_day in _NEW_YORK_CLOSES:  # also midnight in Dubai, Moscow, and eastern Europe's summer
        return never_closes
    return time_of_day % HOUR == 0 or time_of_day in _SOUTH_ASIAN_MIDNIGHTS
