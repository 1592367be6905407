"""Joins rows into checked bars: refuses what is mixed up, repairs what is certain, and warns of the rest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from backtest.data.bars import ADJUSTED, DAY, PRICES, frame_of, is_traded, times_of
from backtest.data.findings import Findings, counted, iso_time, moment
from backtest.data.read.columns.option import BY_POSITION
from backtest.data.read.rows import Rows
from backtest.data.read.symbols import listed, several_symbols
from backtest.data.read.table import FRAME, Cells
from backtest.errors import InputError
from features.arrays import Floats, Ints
from features.durations import commonest_gap, format_duration
from features.trading_dates import trading_dates

_ADJUSTMENT_THAT_MATTERS = 0.01  # of what buy-and-hold ends with
_MOST_WIDENED = 0.05  # of a file's bars; more than that means that its columns are mixed up
_ROUNDING = 1e-6  # of a price: adjusted prices and 32-bit floats miss their own high by this much
_GAPS_LISTED = 5
_LONGEST_CLOSURE = 5 * DAY  # from the Thursday before Easter to the Tuesday after


def checked_bars(parts: Sequence[Rows], source: str, findings: Findings, *, strict: bool) -> pd.DataFrame:
    """One frame of all the parts. With `strict`, prices that look mixed up are refused instead of widened."""
    for part in parts:
        findings.extend(part.findings)
        if strict:
            _check_order_of_prices(part, findings)
    symbols = {symbol for part in parts for symbol in part.symbols}
    times = np.concatenate([part.times for part in parts])
    names = [name for name in (*PRICES, "volume", ADJUSTED) if any(name in part.values for part in parts)]
    columns = {name: _joined(parts, [part.values.get(name) for part in parts]) for name in names}
    extras = _joined_extras(parts, source, findings)
    if not (np.diff(times) > 0).all():
        rows = _in_order(times, columns, parts, source, findings, symbols)
        extras = _extras_in_order(times, rows, extras, parts, findings)
        times, columns = times[rows], {name: values[rows] for name, values in columns.items()}
    if len(symbols) > 1:
        findings.warnings.append(f"{source} is read as one market. It holds {listed(symbols)}; --symbol picks one.")
    _widen(times, columns, source, findings)
    if ADJUSTED in columns:
        _adjust(times, columns, source, findings)
    else:
        _warn_of_unused_adjustment(parts, source, findings)
    _check_volume(times, columns, source, findings, warn=strict)
    return frame_of(times, columns | extras)


def _joined(parts: Sequence[Rows], pieces: Sequence[Floats | None]) -> Floats:
    pairs = zip(parts, pieces, strict=True)
    return np.concatenate([np.full(len(part.times), np.nan) if piece is None else piece for part, piece in pairs])


def _joined_extras(parts: Sequence[Rows], source: str, findings: Findings) -> dict[str, Floats]:
    """One that cannot be read in one file is left out of all, or that file's values would pass for missing."""
    refused, extras = {name for part in parts for name in part.refused}, {}
    for name in dict.fromkeys(name for part in parts for name in part.extras if name not in refused):
        extras[name] = _joined(parts, [part.extras.get(name) for part in parts])
        if lacking := [part.places.source for part in parts if name not in part.extras]:
            files = f"{counted(len(lacking), 'file')} (first {lacking[0]})"
            findings.notes.append(f"{source}: {name!r} is missing for the bars of {files}.")
    return extras


def _extras_in_order(
    times: Ints, rows: Ints, extras: dict[str, Floats], parts: Sequence[Rows], findings: Findings
) -> dict[str, Floats]:
    """Of a bar's duplicates, a value counts before a blank. Two values cost the column, and not the bars."""
    if len(rows) == len(times) or not extras:
        return {name: values[rows] for name, values in extras.items()}
    bars, ordered = np.searchsorted(times[rows], times), {}
    for name, values in extras.items():
        known = np.flatnonzero(~np.isnan(values))
        merged = np.full(len(rows), np.nan)
        merged[bars[known]] = values[known]
        if len(differing := known[merged[bars[known]] != values[known]]):
            twins = known[(bars[known] == bars[differing[0]]) & (values[known] != values[differing[0]])]
            (one, at_one), (other, at_other) = _locate(parts, int(differing[0])), _locate(parts, int(twins[0]))
            findings.warnings.append(
                f"The column {name!r} is left out: one bar has two values of it, at {one.source}, {one.place(at_one)} "
                f"and {other.source}, {other.place(at_other)}. Keep one."
            )
        else:
            ordered[name] = merged
    return ordered


def _in_order(
    times: Ints, columns: dict[str, Floats], parts: Sequence[Rows], source: str, findings: Findings, symbols: set[str]
) -> Ints:
    """The rows, oldest first and one for each time."""
    order = np.argsort(times, kind="stable")
    repeats = np.flatnonzero(np.diff(times[order]) == 0)
    earlier, later = order[repeats], order[repeats + 1]
    differ = np.zeros(len(repeats), dtype=bool)
    for values in columns.values():
        differ |= (values[earlier] != values[later]) & ~(np.isnan(values[earlier]) & np.isnan(values[later]))
    if differ.any() and len(symbols) > 1:
        raise several_symbols(source, symbols)
    if differ.any():
        (one, at_one), (other, at_other) = (_locate(parts, int(rows[differ][0])) for rows in (earlier, later))
        remedy = (
            "Keep one bar for each time. If these are local times on the night that the clocks went back, give "
            "--tz; if the time of day is in another column, give --columns date=NAME,time=NAME."
        )
        if len(times) > 10 and (columns["high"] == columns["low"]).all():
            remedy = "Every row has a single price, so these are ticks, not bars. Export bars instead."
        raise one.error(
            at_one,
            f"the bar at {moment(times[later[differ][0]])} is also at {'' if other is one else f'{other.source}, '}"
            f"{other.place(at_other)}, with other values ({counted(differ.sum(), 'conflict')} in all). {remedy}",
        )
    if len(repeats):
        places, row = _locate(parts, int(later.min()))
        where = f"{places.source}, {places.place(row)}" if len(parts) > 1 else places.place(row)
        message = f"{source}: dropped {counted(len(repeats), 'identical duplicate row')} (first at {where})."
        findings.repaired("duplicates", len(repeats), message)
    for part in parts:
        steps = np.diff(part.times)
        forward, back = np.flatnonzero(steps > 0), np.flatnonzero(steps < 0)
        if len(back) and (len(repeats) or not len(forward) or part.places.source == FRAME):
            how = "are out of order" if len(forward) else "run newest first"
            findings.notes.append(f"{part.places.source}: its rows {how}, and were sorted.")
        elif len(back):  # as when a spreadsheet has swapped day and month in the dates that allow it
            first = part.places.place(int(min(back, forward, key=len)[0]) + 1)
            message = f"its rows are out of order (first at {first}), and were sorted. Check its dates."
            findings.warnings.append(f"{part.places.source}: {message}")
    return np.delete(order, repeats + 1)


def _locate(parts: Sequence[Rows], row: int) -> tuple[Cells, int]:
    starts = np.cumsum([0, *(len(part.times) for part in parts)])
    at = int(np.searchsorted(starts, row, side="right")) - 1
    return parts[at].places, row - int(starts[at])


def _overflowing(columns: dict[str, Floats]) -> tuple[Ints, Floats, Floats]:
    """The bars whose high and low do not hold the other prices, with the high and low that would."""
    open_, high, low, close = (columns[name] for name in PRICES)
    rows = np.flatnonzero((high < open_) | (high < close) | (low > open_) | (low > close))
    prices = np.stack([columns[name][rows] for name in PRICES])
    return rows, prices.max(axis=0), prices.min(axis=0)


@np.errstate(over="ignore", invalid="ignore")
def _check_order_of_prices(part: Rows, findings: Findings) -> None:
    values, source, count = part.values, part.places.source, len(part.times)
    rows, high, low = _overflowing(values)
    outside = rows[np.maximum(high - values["high"][rows], values["low"][rows] - low) > _ROUNDING * np.abs(high)]
    if len(outside) > min(max(2, _MOST_WIDENED * count), count / 2):
        raise InputError(
            f"{source} has {len(outside):,} of {count:,} bars whose high and low do not hold the other prices (first "
            f"at {part.places.place(int(outside[0]))}). So many mean that the columns are mixed up: check the "
            f"header, or give {BY_POSITION}."
        )
    # High and low hold a swapped open and close too. But a bar opens near the last close, not the other way about.
    order = np.argsort(part.times[:10_000], kind="stable")
    open_, close = values["open"][order], values["close"][order]
    onward, backward = np.abs(open_[1:] - close[:-1]), np.abs(close[1:] - open_[:-1])
    if count > 8 and np.count_nonzero(backward < onward / 2) > max(4 * int(np.sum(onward < backward)), 6):
        problem = f"{source}: each bar closes where the one before opened, so open and close look swapped."
        if part.guessed:
            raise InputError(f"{problem} It has no header: say which is which with {BY_POSITION}.")
        findings.warnings.append(f"{problem} Check the header and the dates, or give --columns.")


def _widen(times: Ints, columns: dict[str, Floats], source: str, findings: Findings) -> None:
    rows, high, low = _overflowing(columns)
    if count := len(rows):
        columns["high"][rows], columns["low"][rows] = high, low  # in the joined copy, never in the source
        findings.repaired(
            "widened",
            count,
            f"{source} has {count:,} of {len(times):,} bars whose high and low do not hold the other prices (first at "
            f"{moment(times[rows[0]])}); they were widened.",
        )


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def _adjust(times: Ints, columns: dict[str, Floats], source: str, findings: Findings) -> None:
    adjusted, close = columns.pop(ADJUSTED), columns["close"]
    for name in PRICES:
        columns[name] = columns[name] / close * adjusted  # in this order, a price equal to the close stays equal to it
    if not (good := (adjusted > 0) & (close > 0) & np.isfinite(columns["high"] - columns["low"])).all():
        raise InputError(
            f"{source}: --adjust needs a close and an adjusted close above zero, and the bar at "
            f"{moment(times[np.argmin(good)])} has none. Correct it, or leave --adjust out."
        )
    count = int(np.count_nonzero(adjusted != close))
    findings.repaired("adjusted", count, f"Scaled {counted(count, 'bar')} to the adjusted close.", warn=False)


def _warn_of_unused_adjustment(parts: Sequence[Rows], source: str, findings: Findings) -> None:
    having = [part for part in parts if part.unused_adjusted is not None]
    if not having:
        return
    times = np.concatenate([part.times for part in having])
    close = _joined(having, [part.values["close"] for part in having])
    adjusted = _joined(having, [part.unused_adjusted for part in having])
    if not len(rows := np.flatnonzero((close > 0) & (adjusted > 0) & np.isfinite(adjusted))):
        return
    first, last = rows[np.argmin(times[rows])], rows[np.argmax(times[rows])]
    plain, total = close[last] / close[first], adjusted[last] / adjusted[first]
    if abs(total / plain - 1) > _ADJUSTMENT_THAT_MATTERS:
        findings.warnings.append(
            f"{source} has an adjusted close, which is not used. From its first close to its last, buy-and-hold makes "
            f"{plain - 1:+.1%} on these prices and {total - 1:+.1%} with dividends and splits. To count those, give "
            "--adjust (adjust=True in load_bars)."
        )


def _check_volume(times: Ints, columns: dict[str, Floats], source: str, findings: Findings, *, warn: bool) -> None:
    volume = columns.get("volume")
    if volume is None or not (is_traded(volume) or (volume < 0).any()):
        why = "has no volume" if volume is None else "has a volume that is all zero or blank, so that is left out"
        findings.notes.append(f"{source} {why}. Only a strategy that reads bars.volume needs it.")
        columns.pop("volume", None)
    elif warn and (blank := np.isnan(volume)).any():
        first = moment(times[np.argmax(blank)])
        findings.warnings.append(f"{source} has {counted(blank.sum(), 'bar')} without a volume (first at {first}).")


def describe_gaps(times: Ints, source: str, findings: Findings) -> dict[str, Any]:
    """All gaps are counted. Those that are not a market's nights, weekends and holidays are also a warning."""
    step = commonest_gap(times) or 1
    dates = trading_dates(times, step)
    lengths = np.diff(dates)
    at = np.flatnonzero(lengths >= 1.5 * step)  # months differ in length
    missing = np.rint(lengths[at] / step).astype(np.int64) - 1
    hours = np.stack([dates[at] % DAY, dates[at + 1] % DAY], axis=1)
    _, kinds, counts = np.unique(hours, axis=0, return_inverse=True, return_counts=True)
    often = max(2, (int(times[-1]) - int(times[0])) / (28 * DAY))
    unusual = at[(counts[kinds.ravel()] < often) | (lengths[at] > _LONGEST_CLOSURE)]
    if len(unusual):
        worst = unusual[np.argmax(lengths[unusual])]
        besides = f" besides {len(at) - len(unusual):,} that recur, like nights and weekends" * (len(unusual) < len(at))
        findings.warnings.append(
            f"{source} has {counted(len(unusual), 'gap')}{besides}; the longest is from {moment(dates[worst])} to "
            f"{moment(dates[worst + 1])}. Gaps are never filled."
        )
    if len(short := np.flatnonzero(np.diff(times) < 0.7 * step)):
        findings.warnings.append(
            f"{source} has {counted(len(short), 'bar')} much closer to the next than its timeframe of "
            f"{format_duration(step)} (first at {moment(times[short[0]])}). Check that it does not mix timeframes."
        )
    longest = [
        {"from": iso_time(times[at[gap]]), "to": iso_time(times[at[gap] + 1]), "missing_bars": int(missing[gap])}
        for gap in np.argsort(-missing, kind="stable")[:_GAPS_LISTED]
    ]
    return {"count": len(at), "unusual": len(unusual), "missing_bars": int(missing.sum()), "longest": longest}


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def warn_of_odd_prices(bars: pd.DataFrame, source: str, findings: Findings) -> None:
    times, low = times_of(bars), bars["low"].to_numpy()
    if (worthless := low <= 0).any():
        findings.warnings.append(
            f"{source} has {counted(worthless.sum(), 'bar')} with a price of zero or less (first at "
            f"{moment(times[np.argmax(worthless)])}). Some vendors write 0 for a price that they lack."
        )
    if times[-1] > pd.Timestamp.now("UTC").value + 2 * DAY:
        findings.warnings.append(f"{source} runs to {moment(times[-1])}, in the future. Check how its dates are read.")
    before, after = bars["close"].to_numpy()[:-1], bars["open"].to_numpy()[1:]
    jump = np.maximum(before / after, after / before)
    # A split shows between two bars, as 3 for 2 or as 2 or more for 1, give or take an ordinary night's move.
    splits = np.flatnonzero((before > 0) & (after > 0) & ((jump > 1.9) | (np.abs(jump - 1.5) < 0.06)))
    if len(splits):
        first = splits[0]
        findings.warnings.append(
            f"{source} has {counted(len(splits), 'jump')} like an unadjusted split: the first from a close of "
            f"{before[first]:g} to an open of {after[first]:g} at {moment(times[first + 1])}. A backtest takes that "
            "for a real move. Use adjusted prices, or --adjust if the file has an adjusted close."
        )
