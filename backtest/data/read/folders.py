"""Reads a file, or those of a folder, a glob or an archive, so that together they make one series."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from backtest.data.bars import is_traded
from backtest.data.options import ReadOptions
from backtest.data.read import limits
from backtest.data.read.files import Source
from backtest.data.read.formats import open_table
from backtest.data.read.rows import Dialect, Rows, read_rows
from backtest.data.read.table import UndecidedError
from backtest.data.read.times.dates import DAY_FIRST, MONTH_FIRST
from backtest.errors import InputError


def read_files(sources: list[Source], name: str, options: ReadOptions, *, keep_all: bool = False) -> list[Rows]:
    """A short file may not show its order of dates or its decimal mark. It is read last, in the way of the others."""

    def read(at: int, dialect: Dialect) -> Rows:
        with open_table(sources[at], options.encoding) as table:
            return read_rows(table, options, dialect, keep_all=keep_all)

    def read_those_that_show(dialect: Dialect) -> None:
        total = sum(len(part.times) for part in parts.values())
        for at in sorted(set(range(len(sources))) - set(parts)):
            try:
                parts[at] = read(at, dialect)
            except UndecidedError:
                if len(sources) == 1:
                    raise
            else:
                limits.check_limit(name, total := total + len(parts[at].times), limits.MAX_ROWS, "rows")

    parts: dict[int, Rows] = {}
    read_those_that_show(Dialect())
    dialect = Dialect(_sole({part.description["dates"] for part in parts.values()} & {DAY_FIRST, MONTH_FIRST}))
    if dialect.date_order:
        read_those_that_show(dialect)
    marks = {part.description["decimal"] for part in parts.values() if not part.point_assumed}
    dialect = replace(dialect, decimal=_sole(marks - {None}))
    found = [parts.get(at) or read(at, dialect) for at in range(len(sources))]
    with_commas = [part for part in found if part.description["decimal"] == ","]
    for at, part in enumerate(found):
        if part.point_assumed and with_commas and _is_in_thousands(part, with_commas):
            found[at] = read(at, replace(dialect, decimal=","))
            found[at].findings.notes.append(
                f"{sources[at].name}: the '.' in its prices marks thousands, to judge by the other files."
            )
    _require_one_volume(found)
    return found


def _sole(values: set[str]) -> str | None:
    return values.pop() if len(values) == 1 else None


def _is_in_thousands(part: Rows, others: Collection[Rows]) -> bool:
    """Whether a thousand times its prices lie nearer than they do to those of the file that is closest in time."""
    nearest = min(others, key=lambda other: abs(int(other.times[0]) - int(part.times[0])))
    own, known = (np.median(np.abs(each.values["close"])) for each in (part, nearest))
    return bool(known > own * 1000**0.5)


def _require_one_volume(parts: Collection[Rows]) -> None:
    swaps = {(part.turnover, part.description["columns"]["volume"]): part for part in parts if part.turnover}
    for (turnover, units), swapped in swaps.items():
        for part in parts:
            columns = part.description["columns"]
            has_both = units in (*columns.values(), *part.description["unused_columns"])
            if columns.get("volume") == turnover and has_both and is_traded(part.values["volume"]):
                raise InputError(
                    f"In {swapped.places.source}, {turnover!r} is {units!r} times the price, so {units!r} is the "
                    f"volume. {part.places.source} does not show that. Say which it is with --columns volume=NAME."
                )
