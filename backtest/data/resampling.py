"""Joins bars into longer ones."""

from datetime import UTC, tzinfo

import numpy as np
import pandas as pd

from backtest.data.bars import DAY, frame_of, times_of
from backtest.data.findings import Findings, counted, moment
from backtest.data.hours import is_shut_until
from backtest.data.zones import start_of, to_wall
from backtest.errors import InputError
from features.clock import last_known
from features.durations import commonest_gap, format_duration
from features.trading_dates import trading_dates

_MONDAY = 4 * DAY  # the first of 1970


def resample(bars: pd.DataFrame, length: int, zone: tzinfo | None, source: str, findings: Findings) -> pd.DataFrame:
    """A bar is stamped with its start. Days start at midnight in `zone`, weeks on Monday, and shorter bars by UTC."""
    times = times_of(bars)
    step, wanted = commonest_gap(times), format_duration(length)
    if step is None:
        raise InputError(f"{source} has one bar, which cannot be resampled. Leave --timeframe out.")
    if length % step:
        raise InputError(
            f"{source} has {format_duration(step)} bars, which cannot be made into {wanted} bars. "
            f"--timeframe must be a whole multiple of {format_duration(step)}."
        )
    if length == step and not (np.diff(times) < step / 2).any():
        return bars
    zone = zone if zone and length % DAY == 0 else UTC
    origin = _MONDAY if length % (7 * DAY) == 0 else 0
    wall = to_wall(times, zone)
    if step >= DAY and (wall % DAY).any() and (times % DAY).any():  # not plain dates, in that zone or in UTC
        wall = trading_dates(times, step)
    slots = np.maximum.accumulate((wall - origin) // length)  # a clock that goes back does not reopen a day
    firsts = np.flatnonzero(np.diff(slots, prepend=slots[0] - 1))
    starts = start_of(slots[firsts] * length + origin, zone)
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

    ends = (slots + 1) * length + origin
    overrun = wall + step - ends
    if astride := int(np.count_nonzero(overrun > 0)):
        findings.warnings.append(
            f"{source}: {counted(astride, 'bar')} of {format_duration(step)} run past the end of the {wanted} bar "
            "that they start in, and are counted wholly in it."
        )
    if starts[0] < times[0] and ends[0] - length < wall[0]:
        findings.notes.append(f"The first {wanted} bar holds only what came from {moment(times[0])} on.")
    if overrun[-1] >= 0 or is_shut_until(np.maximum.accumulate(wall), step, int(ends[-1])):
        return joined
    if len(joined) == 1:
        raise InputError(f"{source} does not reach the end of one {wanted} bar. Choose a shorter --timeframe.")
    message = f"Dropped the last {wanted} bar, at {moment(starts[-1])}: the data ends before it does."
    findings.repaired("unfinished", 1, message, warn=False)
    return joined.iloc[:-1]
