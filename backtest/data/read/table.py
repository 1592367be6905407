"""The cells of any source before they mean anything, and which column has which role."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from backtest.errors import InputError
from features.arrays import Ints

Column: TypeAlias = Any  # a pyarrow ChunkedArray, which has no annotations
Mask: TypeAlias = NDArray[np.bool_]

FRAME = "The DataFrame"  # as a source's name
SAMPLE_ROWS = 300
TICKER_ROW = "Ticker"  # begins a row of yfinance's header, whose symbols may look like numbers: 7203.T
PADDING = " \t\"'\u00a0\u202f\ufeff\x1a"
_BLANKS = ("", "null", "nan", "na", "n/a", "#n/a", "none", "nat", "<na>", "-", "--", "\u2013", "\u2014")
_LONGEST_BLANK = max(len(word.encode()) for word in _BLANKS)
_BLANK_SET = pa.array(sorted({form(word) for word in _BLANKS for form in (str, str.upper, str.title)} | {"NaN", "NaT"}))


class UndecidedError(InputError):
    """The source alone does not settle how it is written, though another file of the same set may."""


@dataclass(frozen=True)
class Cells:
    """Some columns of a table, by position, and where each row stands in its source."""

    source: str
    columns: dict[int, Column]
    numbers: Ints
    unit: str = "line"
    misshapen: dict[int, str] = field(default_factory=dict)  # by number: why that row's cells may be out of place
    owners: Ints | None = None  # where several symbols are read at once, the number of each row's

    def place(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]}"

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.place(row)}: {problem}")

    def text(self, position: int, row: int) -> str:
        cell = self.columns[position][int(row) : int(row) + 1]
        return as_text(cell)[0].as_py() or ""

    def keep(self, rows: Mask) -> Self:
        if rows.all():
            return self
        mask = pa.array(rows)
        columns = {position: column.filter(mask) for position, column in self.columns.items()}
        owners = None if self.owners is None else self.owners[rows]
        return replace(self, columns=columns, numbers=self.numbers[rows], owners=owners)


@dataclass(frozen=True)
class Table:
    """`sample` holds the first bars as text. It decides which columns `read` is asked for."""

    source: str
    labels: list[str] | None
    sample: list[list[str]]
    read: Callable[[Collection[int]], Cells]
    form: dict[str, str]  # such as its format, encoding and separator
    title_rows: int = 0
    time_index: bool = False  # the first column is a DataFrame's index of times
    preamble: str = ""  # the text that the source begins with, where it may say something of its bars
    levels: Sequence[Sequence[str]] = ()  # the rows of a header that may have a row of symbols
    is_picked: bool = False  # it is the part of its source that --symbol names

    @property
    def width(self) -> int:
        return len(self.sample[0])

    def label(self, position: int) -> str:
        named = self.labels[position].strip() if self.labels and position < len(self.labels) else ""
        return named or f"column {position + 1}"

    def head(self, position: int) -> list[str]:
        """The first cells of a column, trimmed."""
        return [row[position].strip(PADDING) for row in self.sample]


@dataclass
class Roles:
    """The positions of a table's columns. Times and volumes are lists of candidates, best first."""

    prices: dict[str, int] = field(default_factory=dict)
    times: list[tuple[int, ...]] = field(default_factory=list)  # one column, or a date and a time of day
    other_dates: list[int] = field(default_factory=list)  # they should agree with the times
    volumes: list[int] = field(default_factory=list)
    adjusted: int | None = None
    symbol: int | None = None
    guessed: bool = False  # from the order of columns without names
    extras: dict[str, int] = field(default_factory=dict)  # those that --columns names
    by_order: bool = False  # --columns lists them all, so the header says nothing
    volume_given: bool = False  # by --columns

    @property
    def positions(self) -> list[int]:
        times = [position for each in self.times for position in each]
        every = {*self.prices.values(), *times, *self.volumes, self.adjusted, self.symbol, *self.extras.values()}
        return sorted(position for position in every if position is not None)


def filled_width(row: list[str]) -> int:
    return next((len(row) - at for at, cell in enumerate(reversed(row)) if cell.strip()), 0)


def is_text(column: Column) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_number(column: Column) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def as_text(column: Column) -> Column:
    if is_text(column):
        return column
    if pa.types.is_timestamp(column.type):  # its zone may be one that Arrow cannot print
        column = column.cast(pa.timestamp(column.type.unit))
    try:
        return column.cast(pa.string())
    except pa.ArrowException:  # lists, records and bytes: shown by their type in the message that refuses them
        return pa.chunked_array([pa.repeat(f"<{column.type}>", len(column))])


def mask_of(flags: Column) -> Mask:
    return np.array(pc.fill_null(flags, False), dtype=np.bool_)


def matches(column: Column, pattern: str) -> Mask:
    return mask_of(pc.match_substring_regex(column, pattern))


def try_cast(column: Column, kind: object) -> Column | None:
    try:
        column[:20].cast(kind)  # a cast is slow to fail, so it is tried on a few cells first
        return column.cast(kind)
    except pa.ArrowInvalid:
        return None


def is_blank(text: str) -> bool:
    return text.strip(PADDING).lower() in _BLANKS


def blanks(column: Column) -> Mask:
    """Where a cell is empty, or a word for that."""
    missing = mask_of(pc.is_null(column, nan_is_null=True))
    if is_text(column) and (short := mask_of(pc.less_equal(pc.binary_length(column), _LONGEST_BLANK))).any():
        missing[short] = mask_of(pc.is_in(column.filter(pa.array(short)), _BLANK_SET))
    return missing


def tidy(column: Column) -> Column:
    """The column as numbers, times or trimmed text."""
    if is_number(column) or pa.types.is_timestamp(column.type):
        return column
    if pa.types.is_dictionary(column.type):
        return tidy(column.cast(column.type.value_type))
    if pa.types.is_decimal(column.type):
        return column.cast(pa.string()).cast(pa.float64())
    return pc.utf8_trim(as_text(column), PADDING)


def cell_text(value: object) -> str:
    if value is None or value is pd.NaT or value is pd.NA:
        return ""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool | np.bool_) or not isinstance(value, float | int | Real):
        return str(value).encode(errors="replace").decode()
    if isinstance(value, Integral) or float(value).is_integer():
        return str(int(value))  # type: ignore[arg-type]
    return repr(float(value))


def column_of(values: Sequence[object]) -> Column:
    """A column of Python values, as a spreadsheet, JSON or a DataFrame holds them."""
    values = [None if isinstance(value, str) and not value else value for value in values]
    if set(map(type, values)) <= {int, float, type(None)}:
        try:
            return pa.chunked_array([pa.array(values)])
        except (pa.ArrowException, OverflowError):
            pass  # whole numbers too large for that type; as text, they lose nothing
    return pa.chunked_array([pa.array([_mixed_text(value) for value in values], pa.large_string())])


def _mixed_text(value: object) -> str:
    """Among text, a true number gets an exponent, which keeps its point from being taken for a thousands mark."""
    text = cell_text(value)
    return f"{text}e0" if isinstance(value, float | np.floating) and "." in text and "e" not in text else text
