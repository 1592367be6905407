"""Reads a file, or those of a folder, a glob or an archive, so that together they make one series."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from backtest.data.bars import is_traded
from backtest.data.options import ReadOptions
from backtest.data.read import limits
from backtest.data.read.files import Source
from backtest.data.read.formats import open_tables
from backtest.data.read.rows import Dialect, Rows, read_rows
from backtest.data.read.symbols import (
    NoSuchSymbolError,
    files_of_symbol,
    no_such_symbol,
    several_symbols,
    symbol_of_file,
)
from backtest.data.read.table import UndecidedError
from backtest.data.read.times.dates import DAY_FIRST, MONTH_FIRST
from backtest.errors import InputError


def read_files(sources: list[Source], name: str, options: ReadOptions, *, keep_all: bool = False) -> list[Rows]:
    """A short file may not show its order of dates or its decimal mark. It is read last, in the way of the others."""
    named = files_of_symbol([source.name for source in sources], options.symbol) if options.symbol else []
    sources = [sources[at] for at in named] or sources

    def read(at: int, dialect: Dialect) -> Rows:
        return _read_file(sources[at], options, dialect, is_named=bool(named), keep_all=keep_all)

    def read_those_that_show(dialect: Dialect) -> None:
        total = sum(len(part.times) for part in parts.values())
        for at in sorted(set(range(len(sources))) - set(parts) - set(lacking)):
            try:
                parts[at] = read(at, dialect)
            except NoSuchSymbolError as error:
                lacking[at] = error.present
            except UndecidedError:
                if len(sources) == 1:
                    raise
            else:
                limits.check_limit(name, total := total + len(parts[at].times), limits.MAX_ROWS, "rows")
                earlier = [parts[each] for each in (0, at - 1) if each in parts]
                if not options.symbol and any(_are_two_markets(parts[at], each) for each in earlier):
                    raise several_symbols(name, of_files)

    of_files = {symbol_of_file(source.name) for source in sources}
    parts: dict[int, Rows] = {}
    lacking: dict[int, Collection[str]] = {}  # the symbols of each file that is without the one wanted
    read_those_that_show(Dialect())
    if options.symbol and len(lacking) == len(sources):
        inside = {symbol for each in lacking.values() for symbol in each}
        raise no_such_symbol(name, options.symbol, inside or (of_files if len(of_files) > 1 else ()))
    if date_order := dialect_of(parts.values()).date_order:
        read_those_that_show(Dialect(date_order))
    dialect = dialect_of(parts.values())
    found = {at: parts.get(at) or read(at, dialect) for at in range(len(sources)) if at not in lacking}
    with_commas = [part for part in found.values() if part.description["decimal"] == ","]
    for at, part in found.items():
        if part.point_assumed and with_commas and _is_in_thousands(part, with_commas):
            found[at] = read(at, replace(dialect, decimal=","))
            found[at].findings.notes.append(
                f"{sources[at].name}: the '.' in its prices marks thousands, to judge by the other files."
            )
    require_one_volume(found.values())
    return list(found.values())


def dialect_of(parts: Collection[Rows]) -> Dialect:
    """What they show, and agree on."""
    orders = {part.description["dates"] for part in parts} & {DAY_FIRST, MONTH_FIRST}
    marks = {part.description["decimal"] for part in parts if not part.point_assumed}
    return Dialect(_sole(orders), _sole(marks - {None}))


def _read_file(source: Source, options: ReadOptions, dialect: Dialect, *, is_named: bool, keep_all: bool) -> Rows:
    """A file that is named for the symbol may write it otherwise inside, or not at all."""
    try:
        with open_tables(source, options.encoding, options.symbol) as tables:
            return read_rows(tables[""], options, dialect, keep_all=keep_all)
    except NoSuchSymbolError as error:
        if not is_named or len(error.present) > 1:
            raise
    return _read_file(source, replace(options, symbol=None), dialect, is_named=False, keep_all=keep_all)


def _are_two_markets(one: Rows, other: Rows) -> bool:
    """Whether files of different names have other closes at the same times, for most of the shorter one."""
    if symbol_of_file(one.places.source) == symbol_of_file(other.places.source):
        return False
    if one.times.min() > other.times.max() or other.times.min() > one.times.max():
        return False
    _, in_one, in_other = np.intersect1d(one.times, other.times, return_indices=True)
    differing = np.count_nonzero(one.values["close"][in_one] != other.values["close"][in_other])
    return bool(differing > max(2, min(len(one.times), len(other.times)) / 2))


def _sole(values: set[str]) -> str | None:
    return values.pop() if len(values) == 1 else None


def _is_in_thousands(part: Rows, others: Collection[Rows]) -> bool:
    """Whether a thousand times its prices lie nearer than they do to those of the file that is closest in time."""
    nearest = min(others, key=lambda other: abs(int(other.times[0]) - int(part.times[0])))
    own, known = (np.median(np.abs(each.values["close"])) for each in (part, nearest))
    return bool(known > own * 1000**0.5)


def require_one_volume(parts: Collection[Rows]) -> None:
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
