"""Reads a column of times, or a column of dates and one of times of day, into UTC."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from backtest.data.bars import DAY, EARLIEST, LATEST
from backtest.data.findings import Findings, counted, moment
from backtest.data.options import ReadOptions
from backtest.data.read.table import (
    Cells,
    Column,
    Mask,
    Roles,
    Table,
    UndecidedError,
    as_text,
    blanks,
    is_number,
    is_text,
    matches,
    try_cast,
)
from backtest.data.read.times import dates
from backtest.data.read.times.numeric import SERIAL, RoundedTimesError, parse_numeric_times
from backtest.data.zones import find_zone, to_utc
from backtest.errors import InputError
from features.arrays import Ints
from features.durations import commonest_gap

ASSUMED, STATED = "UTC (assumed)", "as the times state it"
_MINUTE = 60 * 10**9
_HOUR = 60 * _MINUTE
_SPACED = r"^[0-9][0-9./-]{5,9}(?: |$)"
_PARTS = rf"^(?P<date>\d{{8}}|.*?)(?:{dates.BEFORE_CLOCK}(?P<clock>\d{{1,2}}:\d\d.*|\d{{6}}(?:[.Z+-].*)?))?$"
_DASHED = r"^(\d{8})-(\d\d:\d\d:\d\d)"  # without the seconds, it could be a date and an offset
_NUMERIC = r"^-?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?$"
_ZONE_IN_NAME = re.compile(
    r"(?i:(?<![a-z])(?:UTC|GMT)(?: ?[+-][\d:]+)?(?![a-z]))|(?:Africa|America|Asia|Australia|Europe|Pacific|US)/[\w/]+"
    r"|(?<![A-Za-z])(?:[ECMP][SD]?T|[CEW]ES?T|BST|IST|JST|KST|HKT|SGT|MSK|AE[SD]T)(?![A-Za-z])|(?i:local|exchange)"
    r"|(?i:(?<![a-z])(?:[ecmp][sd]t|[cew]es?t|ist|jst|kst|msk)(?![a-z])|(?<=_)(?:et|ct|ny)$)"
)


class Times(NamedTuple):
    values: Ints  # nanoseconds since 1970, UTC
    written: str
    zone: str


class _Stamps(NamedTuple):
    """Readings of a clock. Row by row, `codes` points into `zones`: each as it was written, or empty."""

    values: Ints
    written: str
    zones: tuple[str, ...] = ("",)
    codes: Ints | None = None


def read_times(
    table: Table, cells: Cells, roles: Roles, options: ReadOptions, order: str | None, findings: Findings
) -> tuple[tuple[int, ...], Times]:
    """The first of the candidates that a spreadsheet has not ruined, and its times. The others should agree."""
    candidates = roles.times[-1:] if options.date_format else list(roles.times)  # a format is meant for the dates
    while True:
        positions = candidates.pop(0)
        label = " ".join(map(table.label, positions))
        try:
            times = _TimeReader(cells, positions, label, options, findings, order).read()
            break
        except RoundedTimesError:
            if not candidates:
                raise
            findings.notes.append(f"{cells.source}: the column {label!r} is rounded to a few digits, and is not used.")
    for other in (*candidates, *((at,) for at in roles.other_dates if at not in positions)):
        rival = _TimeReader(cells, other, " ".join(map(table.label, other)), ReadOptions(), Findings(), order)
        if (clock := rival.clock_readings()) is not None and (apart := _disagree(times.values, clock)).any():
            row = int(np.argmax(apart))
            findings.warnings.append(
                f"{cells.source}: {label!r} and {rival.label!r} disagree on {counted(apart.sum(), 'bar')} (first at "
                f"{cells.place(row)}: {moment(times.values[row])} and {rival.text(row)!r:.40}). The times are read "
                f"from {label!r}. Say which is right with --columns time=NAME."
            )
    return positions, times


def _disagree(times: Ints, clock: Ints) -> Mask:
    """The rows that are further apart than a zone, summer time, a date without its time or the bar's end explains."""
    step = max(commonest_gap(np.sort(times)) or DAY, _MINUTE)
    ahead = times - clock
    apart: Mask = (ahead < -1.15 * max(step, DAY)) | (ahead >= (step if step >= DAY else 1.5 * DAY))
    if step >= DAY or (clock % DAY).any():
        drift = np.abs(ahead - np.quantile(ahead, 0.5, method="lower"))
        apart |= (drift >= step) & (np.abs(drift - _HOUR) >= step)
    return apart


@dataclass(frozen=True)
class _TimeReader:
    cells: Cells
    positions: tuple[int, ...]
    label: str
    options: ReadOptions
    findings: Findings
    order: str | None  # of day and month, in the other files of the same set

    def read(self) -> Times:
        for position in self.positions:
            if (missing := blanks(self.cells.columns[position])).any():
                raise self.cells.error(int(np.argmax(missing)), "the time is missing. Correct or remove that bar.")
        stamps = self._stamps()
        self._require_in_range(stamps.values, 1)
        if stamps.written == SERIAL:
            self.findings.warnings.append(
                f"{self.cells.source}: the times are read as a spreadsheet's days since 1900, which makes "
                f"{self.cells.text(self.positions[0], 0)} {moment(stamps.values[0])}. Check that against the source."
            )
        return self._in_utc(stamps)

    def clock_readings(self) -> Ints | None:
        """The times in whichever zone they are, or None if they cannot be read, and so speak against no others."""
        if any(blanks(self.cells.columns[position]).any() for position in self.positions):
            return None
        try:
            return self._stamps().values
        except InputError:
            return None

    def text(self, row: int) -> str:
        return " ".join(self.cells.text(position, row) for position in self.positions)

    def _fail(self, row: int, why: str) -> InputError:
        return self.cells.error(
            row,
            f"cannot read the time {self.text(row)!r:.60}{why}. Correct it, describe the dates with --date-format "
            "(such as '%d/%m/%Y'), or name another column with --columns.",
        )

    def _require_in_range(self, values: Ints, unit: int) -> None:
        if (outside := (values < EARLIEST // unit) | (values >= LATEST // unit)).any():
            raise self._fail(int(np.argmax(outside)), ": it is not between 1700 and 2200")

    def _stamps(self) -> _Stamps:
        column, layout = self.cells.columns[self.positions[0]], self.options.date_format
        clock = _clock_text(self.cells.columns[self.positions[1]]) if len(self.positions) > 1 else None
        if layout and re.search("%[HIXTcR]", layout) and not pa.types.is_timestamp(column.type):
            return self._by_format(column, clock, layout)
        stamps = self._of_column(column)
        if clock is None or (stamps.values % DAY).any():  # then the first column has the time of day as well
            return stamps
        of_day = self._of_clocks(clock)
        zoned = stamps if any(stamps.zones) else of_day
        return _Stamps(stamps.values + of_day.values, stamps.written, zoned.zones, zoned.codes)

    def _of_column(self, column: Column) -> _Stamps:
        if pa.types.is_timestamp(column.type):
            return self._of_timestamps(column, "dates and times")
        if self.options.date_format:
            return self._of_text(_digits(column))
        if not is_number(column) and matches(column[:100], _NUMERIC).mean() > 0.5:
            column = self._as_numbers(column)
        if is_number(column):
            values, written, is_utc = parse_numeric_times(column, self._fail)
            return _Stamps(values, written, ("UTC",) if is_utc else ("",))
        for zone in (None, "UTC") if _has_years_in_range(column) else ():
            if (parsed := try_cast(column, pa.timestamp("ns", zone))) is not None:
                return self._of_timestamps(parsed, dates.YEAR_FIRST)
        return self._of_text(column)

    def _as_numbers(self, column: Column) -> Column:
        if (whole := try_cast(column, pa.int64())) is not None:
            return whole
        if not (numeric := matches(column, _NUMERIC)).all():
            raise self._fail(int(np.argmin(numeric)), "")
        return pc.replace_substring(column, ",", ".").cast(pa.float64())

    def _of_timestamps(self, column: Column, written: str) -> _Stamps:
        unit = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}[column.type.unit]
        values = np.array(column.cast(pa.int64()), dtype=np.int64)
        self._require_in_range(values, unit)
        return _Stamps(values * unit, written, ("UTC",) if column.type.tz else ("",))

    def _by_format(self, column: Column, clock: Column | None, layout: str) -> _Stamps:
        text = _digits(column).to_pandas()
        text = text if clock is None else text + " " + clock.to_pandas()
        try:
            parsed = pd.to_datetime(text, format=layout, errors="coerce", utc=True)
        except ValueError as error:
            raise InputError(f"Cannot use --date-format {layout!r}: {error}.") from error
        if parsed.isna().any():
            raise self._fail(int(np.argmax(parsed.isna())), f" as {layout!r}")
        stamps = self._of_timestamps(pa.array(parsed), layout)
        return stamps if re.search("%[zZ]|(?<!%)Z$", layout) else stamps._replace(zones=("",))

    def _of_text(self, column: Column) -> _Stamps:
        layout = self.options.date_format
        parts = [_date_and_clock(chunk) for chunk in column.chunks if len(chunk)]
        texts, codes = _distinct(pa.chunked_array([date for date, _ in parts]))

        def fail(at: int, why: str) -> InputError:
            return self._fail(int(np.argmax(codes == at)), why)

        readings = {layout: dates.parse_dates_as(texts, layout, fail)} if layout else dates.parse_dates(texts, fail)
        written = self._settle(readings, texts, codes)
        days = np.array(readings[written], dtype=np.int64)[codes]
        self._require_in_range(days, DAY)
        of_day = self._of_clocks(pa.chunked_array([clock for _, clock in parts]))
        return of_day._replace(values=days * DAY + of_day.values, written=written)

    def _settle(self, readings: dict[str, list[int]], texts: list[str], codes: Ints) -> str:
        if len(readings) == 1:
            return next(iter(readings))
        if self.order is not None and self.order in readings:
            return self.order
        at = next(at for at, days in enumerate(zip(*readings.values(), strict=True)) if len(set(days)) > 1)
        choices = " or ".join(f"--date-format '{dates.format_for(texts[at], order)}' ({order})" for order in readings)
        raise UndecidedError(
            f"{self.cells.source}, {self.cells.place(int(np.argmax(codes == at)))}: the date {texts[at]!r} is "
            f"ambiguous, and no other date in the column shows the order. Give {choices}."
        )

    def _of_clocks(self, column: Column) -> _Stamps:
        texts, codes = _distinct(column)
        clocks = []
        for at, text in enumerate(texts):
            if (clock := dates.parse_clock(text.strip().removeprefix("- "))) is None:
                raise self._fail(int(np.argmax(codes == at)), "")
            clocks.append(clock)
        zones = {zone: code for code, zone in enumerate(dict.fromkeys(clock.zone for clock in clocks))}
        values = np.array([clock.nanoseconds for clock in clocks], dtype=np.int64)[codes]
        by_row = np.array([zones[clock.zone] for clock in clocks])[codes] if len(zones) > 1 else None
        return _Stamps(values, "", tuple(zones), by_row)

    def _in_utc(self, stamps: _Stamps) -> Times:
        codes = np.zeros(len(stamps.values), np.int8) if stamps.codes is None else stamps.codes
        groups: dict[tzinfo, list[int]] = {}
        names = []
        for code, written in enumerate(stamps.zones):
            zone, name = self._zone(written, int(np.argmax(codes == code)), alone=len(stamps.zones) == 1)
            groups.setdefault(zone, []).append(code)
            names.append(name)
        if self.options.tz and "--tz" not in "".join(names):
            message = f"{self.cells.source}: its times state their own zone, so --tz did not move them."
            self.findings.warnings.append(message)
        values = stamps.values.copy()
        for zone, members in groups.items():
            if zone is not UTC:
                rows = np.flatnonzero(np.isin(codes, members))
                values[rows] = self._localize(values[rows], rows, zone)
        return Times(values, stamps.written, ", ".join(dict.fromkeys(names)))

    def _localize(self, wall: Ints, rows: Ints, zone: tzinfo) -> Ints:
        owners = None if self.cells.owners is None else self.cells.owners[rows]
        times, assumed = to_utc(wall, zone, lambda at, problem: self.cells.error(int(rows[at]), problem), owners)
        if assumed:
            self.findings.warnings.append(
                f"{self.cells.source}: {counted(len(assumed), 'bar')} in an hour that came twice in {zone} but is "
                f"listed once (first at {self.cells.place(int(rows[assumed[0]]))}) got the earlier of the two."
            )
        return times

    def _zone(self, written: str, row: int, *, alone: bool) -> tuple[tzinfo, str]:
        """The zone of the rows that write it so, and how that is known."""
        given, remedy = self.options.zone, "Name its place with --tz, such as --tz America/New_York."
        if written and (zone := find_zone(written)):
            return zone, STATED
        if written and not (given and written.upper() in _abbreviations(given)):
            problem = f"is not a zone of --tz {self.options.tz}" if given else "is not one certain time zone"
            raise self.cells.error(row, f"{written!r:.40} after the time {problem}. {remedy}")
        if given:
            return given, f"{self.options.tz} (--tz)"
        if not alone:
            raise self.cells.error(row, f"this time has no zone, though others have one. {remedy}")
        named = _ZONE_IN_NAME.findall(self.label)
        if not named:
            return UTC, ASSUMED
        for each in named:
            if zone := find_zone(each):
                return zone, f"{each} (from the column's name)"
        raise InputError(f"{self.cells.source}: the column {self.label!r} is not in one certain time zone. {remedy}")


def _abbreviations(zone: tzinfo) -> set[str]:
    names = {zone.tzname(datetime(2024, month, 15)) or "" for month in (1, 7)}
    return names | {name[0] + "T" for name in names if re.fullmatch("[ECMP]ST", name)}


def _has_years_in_range(column: Column) -> bool:
    """Older releases of PyArrow wrap a year that nanoseconds cannot hold around to another, without an error."""
    if not is_text(column):
        return True
    return all("1700" <= (each or "") < "2200" for each in pc.min_max(column).as_py().values())


def _digits(column: Column) -> Column:
    whole = try_cast(column, pa.int64()) if is_number(column) else None
    return as_text(column if whole is None else whole)


def _clock_text(column: Column) -> Column:
    """Times of day that are plain numbers have lost their leading zeros; the longest tells how many."""
    if pa.types.is_timestamp(column.type):
        return pc.utf8_slice_codeunits(as_text(column), 11)
    text = _digits(column)
    if not pc.all(pc.ascii_is_decimal(text)).as_py():
        return text
    longest = pc.max(pc.utf8_length(text)).as_py()
    return pc.utf8_rpad(pc.utf8_lpad(text, longest + longest % 2, "0"), 4, "0")


def _date_and_clock(chunk: Column) -> tuple[Column, Column]:
    chunk = chunk.cast(pa.string())
    # The quickest way that fits: cutting at one place, splitting at a space, or a pattern.
    if (first := re.match(_SPACED, chunk[0].as_py())) and len(pc.unique(pc.find_substring(chunk, " "))) == 1:
        if not first[0].endswith(" "):
            return chunk, pa.repeat("", len(chunk))
        content, end = chunk.cast(pa.binary()), first.end()
        date, clock = pc.binary_slice(content, 0, end - 1), pc.binary_slice(content, end, 2**30)
        return date.cast(pa.string()), clock.cast(pa.string())
    if pc.all(pc.match_substring_regex(chunk, _SPACED)).as_py():
        parts = pc.split_pattern(pc.binary_join_element_wise(chunk, "", " "), " ", max_splits=1)
        return pc.list_element(parts, 0), pc.list_element(parts, 1)
    if re.match(_DASHED, chunk[0].as_py()):
        chunk = pc.replace_substring_regex(chunk, _DASHED, r"\1 \2")
    parts = pc.extract_regex(chunk, f"(?s){_PARTS}")
    return parts.field("date"), parts.field("clock")


def _distinct(column: Column) -> tuple[list[str], Ints]:
    encoded = pc.dictionary_encode(column).combine_chunks()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
