"""Finds the header and the bars in a grid of cells: the lines of a text file, a sheet, or lists in JSON."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from backtest.data.bars import PRICES
from backtest.data.findings import counted
from backtest.data.read import limits
from backtest.data.read.names import meaning, prices_named
from backtest.data.read.numbers import looks_like_number
from backtest.data.read.table import (
    SAMPLE_ROWS,
    TICKER_ROW,
    Cells,
    Table,
    cell_text,
    column_of,
    filled_width,
    is_blank,
    tidy,
)
from backtest.data.read.times.dates import looks_like_date
from backtest.errors import InputError

Grid = Sequence[Sequence[object]]


@dataclass(frozen=True)
class Layout:
    labels: list[str] | None
    start: int  # the first row that may be a bar
    title_rows: int  # those that hold something, and stand above the header
    sample: list[list[str]]  # bars of the usual width
    levels: list[list[str]]  # the header and the rows beside it


def grid_table(name: str, rows: Grid, first_number: int, unit: str, form: dict[str, str]) -> Table:
    limits.check_limit(name, len(rows), limits.MAX_ROWS, "rows")
    layout = find_layout(name, [row_texts(row) for row in rows[:SAMPLE_ROWS]])
    body, width, first = rows[layout.start :], len(layout.sample[0]), first_number + layout.start

    def read(positions: Collection[int]) -> Cells:
        columns = {at: tidy(column_of([row[at] if at < len(row) else None for row in body])) for at in positions}
        misshapen = {
            number: f"it has {counted(len(row), 'value')}, and other rows have {width}"
            for number, row in enumerate(body, first)
            if len(row) != width and filled_width(row_texts(row))
        }
        return Cells(name, columns, np.arange(first, first + len(body)), unit, misshapen)

    return Table(name, layout.labels, layout.sample, read, form, layout.title_rows, levels=layout.levels)


def row_texts(row: Sequence[object]) -> list[str]:
    return [f"<{type(cell).__name__}>" if isinstance(cell, list | dict) else cell_text(cell) for cell in row]


def holds_bars(rows: Grid) -> bool:
    return any(looks_like_bar(row_texts(row)) for row in rows[:SAMPLE_ROWS])


def looks_like_bar(row: list[str]) -> bool:
    has_numbers = len(list(islice(filter(looks_like_number, row[:200]), 3))) == 3
    return has_numbers and prices_named(row) < 3 and row[0] != TICKER_ROW


def find_layout(name: str, rows: list[list[str]]) -> Layout:
    bars = [at for at, row in enumerate(rows) if looks_like_bar(row) and (at or not _numbers_columns(row))]
    above = rows[: bars[0]] if bars else rows
    header = _header(above, has_bars=bool(bars))
    if header is None and rows and _numbers_columns(rows[0]):
        start = 1
    elif header is None:  # rows such as `2024-01-01,null,null` are bars too
        start = next((at for at, row in enumerate(above) if row and row[0].strip()[:1].isdigit()), len(above))
    else:
        start = header + 1
    sample = [rows[at] for at in bars] or [row for row in rows[start:] if filled_width(row)]
    if not sample:
        raise InputError(f"{name} holds no bars.")
    usual = Counter(map(len, sample)).most_common(1)[0][0]
    sample = [row for row in sample if len(row) == usual]
    labels = None if header is None else rows[header]
    if labels and _leaves_out_index(labels, sample[0]):
        labels = ["", *labels]
    if labels and above[start : start + 1] and above[start][:1] == [TICKER_ROW]:
        labels = _unmerged(labels)
    title_rows = sum(filled_width(row) > 0 for row in rows[: start if header is None else header])
    levels = [] if header is None else above[max(header - 1, 0) : header + 2]
    return Layout(labels, start, title_rows, sample, [_unmerged(row) for row in levels[:1]] + levels[1:])


def _unmerged(row: list[str]) -> list[str]:
    """In a sheet, a name in a header's upper row stands only over the first of its columns."""
    filled = list(row)
    for at in range(2, len(row)):
        filled[at] = row[at] or filled[at - 1]
    return filled


def _numbers_columns(row: list[str]) -> bool:
    """0,1,2,3,4 is the header that pandas writes for columns without names."""
    cells = row[1:] if row[:1] == [""] else row
    return len(cells) >= 5 and cells == list(map(str, range(len(cells))))


def _leaves_out_index(labels: list[str], bar: list[str]) -> bool:
    """R writes no name, not even an empty one, over the dates that name its rows."""
    is_one_short = len(labels) == len(bar) - 1 == filled_width(bar) - 1 and all(map(str.strip, labels))
    return is_one_short and looks_like_date(bar[0]) and meaning(labels[0]).role in (*PRICES, "volume")


def _header(rows: list[list[str]], *, has_bars: bool) -> int | None:
    """The row that names most columns, or else a row of words in a language that is not known."""
    scores = [
        (prices_named(row), sum(meaning(cell).role is not None for cell in row), at) for at, row in enumerate(rows)
    ]
    if scores and max(scores)[1] >= (2 if has_bars else 1) and (max(scores)[0] or not has_bars):
        return max(scores)[2]
    wordy = [at for at, row in enumerate(rows) if sum(map(_is_word, row)) >= 4]
    return wordy[-1] if wordy else None


def _is_word(cell: str) -> bool:
    return not is_blank(cell) and not looks_like_number(cell)
