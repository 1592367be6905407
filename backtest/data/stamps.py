"""Moves times that mark the end of each bar to its start."""

from datetime import UTC, tzinfo

import numpy as np
import pandas as pd

from backtest.data.bars import DAY, frame_of, times_of
from backtest.data.findings import Findings, moment
from backtest.data.zones import start_of, to_wall
from backtest.errors import InputError
from features.arrays import Ints
from features.durations import commonest_gap
from features.trading_dates import trading_dates

_SECOND = 10**9
_MINUTE = 60 * _SECOND
_SHORTEST_DAY = DAY - 60 * _MINUTE  # when the clocks go forward


def stamped_at_start(
    bars: pd.DataFrame, zone: tzinfo | None, source: str, findings: Findings, *, states_zone: bool
) -> pd.DataFrame:
    ends = times_of(bars)
    step = commonest_gap(ends)
    if step is None:
        raise InputError(f"{source} has one bar, which does not show how long it is. Leave --stamps end out.")
    if step < _SHORTEST_DAY:
        starts = _starts(_rounded_up(ends, _MINUTE if step >= _MINUTE else _SECOND))
    else:
        zone = zone or UTC
        is_east = bool((trading_dates(ends, step) > ends).any())  # midnights of a zone that --tz need not name
        last_days = _last_days(to_wall(ends, zone), source, findings, states_zone=states_zone, is_east=is_east)
        starts = start_of(_starts((last_days + 1) * DAY), zone)
    findings.notes.append(f"{source}: its times are read as ends, so the first bar starts at {moment(starts[0])}.")
    return frame_of(starts, {str(name): column.to_numpy() for name, column in bars.items()})


def _starts(ends: Ints) -> Ints:
    """One timeframe earlier, also after a gap. A short bar, as a session's last may be, starts where the last ended."""
    starts = ends - (commonest_gap(ends) or 0)
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    return starts


def _rounded_up(ends: Ints, unit: int) -> Ints:
    """09:59:59 and 09:59:59.999 stand for 10:00, if every time is like that."""
    short = -ends % unit
    return ends + short if ((short > 0) & (short <= unit // 60)).all() else ends


def _last_days(wall: Ints, source: str, findings: Findings, *, states_zone: bool, is_east: bool) -> Ints:
    """The day on which each bar of a day or more ends, counted from 1970."""
    is_midnight = not (wall % DAY).any()
    if is_midnight and not states_zone:  # a date includes its day: moved to the day before, a bar would show the future
        findings.warnings.append(f"{source} has dates and no times, so --stamps end takes each as its bar's last day.")
        return wall // DAY
    if is_midnight or is_east:
        findings.warnings.append(
            f"{source}: --stamps end makes each bar end at its midnight, on the day before its date. If those dates "
            "are the days of trading, leave it out."
        )
    days = (wall - 1) // DAY
    if len(twice := np.flatnonzero(np.diff(days) == 0)):
        day = pd.Timestamp(int(days[twice[0]]) * DAY).date()
        raise InputError(f"{source} has two daily bars that end on {day}. Name the zone of its days with --tz.")
    return days
