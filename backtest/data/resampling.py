"""Joins bars into longer ones."""

from datetime import UTC

import numpy as np
import pandas as pd

from backtest.data.bars import DAY, frame_of, times_of
from backtest.data.findings import Findings, counted, moment
from backtest.data.hours import is_shut_until
from backtest.data.options import ReadOptions
from backtest.data.zones import start_of, to_wall
from backtest.errors import InputError
from features.clock import Period, last_known
from features.durations import Timeframe, commonest_gap, format_duration, parse_duration, whole_months
from features.trading_dates import trading_dates
from features.trading_time import on_calendar


def resample(
    bars: pd.DataFrame, options: ReadOptions, calendar: str | None, source: str, findings: Findings
) -> pd.DataFrame:
    """A bar is stamped with its start. Days start at midnight in --tz, weeks on Monday, and shorter bars by UTC."""
    assert options.timeframe is not None
    times, length = times_of(bars), parse_duration(options.timeframe)
    step, wanted = commonest_gap(times), format_duration(length)
    if step is None:
        raise InputError(f"{source} has one bar, which cannot be resampled. Leave --timeframe out.")
    if length % step and not whole_months(options.timeframe)[0]:
        raise InputError(
            f"{source} has {format_duration(step)} bars, which cannot be made into {wanted} bars. "
            f"--timeframe must be a whole multiple of {format_duration(step)}."
        )
    if length == step and not (np.diff(times) < step / 2).any():
        return bars
    period = Period.of(options.timeframe, step)
    zone = options.zone if options.zone and period.is_whole_days else UTC
    wall = to_wall(times, zone)
    if step >= DAY and (wall % DAY).any() and (times % DAY).any():  # not plain dates, in that zone or in UTC
        wall = trading_dates(times, step)
    slots = np.maximum.accumulate(period.number(wall // 1000))  # a clock that goes back does not reopen a day
    firsts = np.flatnonzero(np.diff(slots, prepend=slots[0] - 1))
    starts = start_of(period.start(slots[firsts]) * 1000, zone)
    columns = {
        "open": bars["open"].to_numpy()[firsts],
        "high": np.maximum.reduceat(bars["high"].to_numpy(), firsts),
        "low": np.minimum.reduceat(bars["low"].to_numpy(), firsts),
        "close": bars["close"].to_numpy()[np.append(firsts[1:], len(times)) - 1],
    }
    if "volume" in bars:
        columns["volume"] = np.add.reduceat(bars["volume"].to_numpy(), firsts)  # missing if any part of it is
    for name in bars.columns.drop(list(columns)):
        columns[name] = last_known(bars[name].to_numpy(), firsts)
    joined = frame_of(starts, columns)

    ends = period.start(slots + 1) * 1000
    overrun = wall + step - ends
    if astride := int(np.count_nonzero(overrun > 0)):
        findings.warnings.append(
            f"{source}: {counted(astride, 'bar')} of {format_duration(step)} run past the end of the {wanted} bar "
            "that they start in, and are counted wholly in it."
        )
    if starts[0] < times[0] and period.start(slots[:1])[0] * 1000 < wall[0]:
        findings.notes.append(f"The first {wanted} bar holds only what came from {moment(times[0])} on.")
    if isinstance(known := on_calendar(calendar, times, step), Timeframe) and not known.misfit:
        resumes = known.calendar.resumes((trading_dates(times, step)[-1:] + step) // 1000) * 1000
        is_shut = (resumes if step >= DAY else to_wall(resumes, zone))[0] >= ends[-1]
    else:
        is_shut = is_shut_until(np.maximum.accumulate(wall), step, int(ends[-1]))
    if overrun[-1] >= 0 or is_shut:
        return joined
    if len(joined) == 1:
        raise InputError(f"{source} does not reach the end of one {wanted} bar. Choose a shorter --timeframe.")
    message = f"Dropped the last {wanted} bar, at {moment(starts[-1])}: the data ends before it does."
    findings.repaired("unfinished", 1, message, warn=False)
    return joined.iloc[:-1]
