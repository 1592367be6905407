"""Reads all the symbols that a source holds: in its rows, in its columns, under its keys, or in its files."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from backtest.data.findings import Findings, counted
from backtest.data.options import ReadOptions
from backtest.data.read import limits
from backtest.data.read.files import Source
from backtest.data.read.folders import dialect_of
from backtest.data.read.formats import open_tables
from backtest.data.read.rows import Dialect, Rows, read_rows
from backtest.data.read.symbols import split_columns, symbols_of_files
from backtest.data.read.table import Table, UndecidedError
from backtest.errors import InputError

Parts = dict[str, list[Rows]]
"""Each symbol's rows, from one file or several."""

_ERRORS_IN_FULL = 3


def read_basket_table(table: Table, options: ReadOptions, findings: Findings) -> Parts:
    return _by_symbol([("", _read_tables({"": table}, options, Dialect()))], findings)


def read_basket_files(sources: Sequence[Source], name: str, options: ReadOptions, findings: Findings) -> Parts:
    """A short file may not show its order of dates or its decimal mark. It is read last, in the way of the others."""
    symbols = symbols_of_files([source.name for source in sources])
    markets, total = len(set(symbols)), 0
    found: dict[int, dict[str, Rows]] = {}
    errors: dict[int, InputError] = {}

    def read(at: int, dialect: Dialect) -> None:
        nonlocal total
        try:
            with open_tables(sources[at], options.encoding, None, every_symbol=True) as tables:
                found[at] = _read_tables(tables, options, dialect)
        except InputError as error:
            errors[at] = error
            return
        for key, rows in found[at].items():
            limits.check_limit(name, total := total + len(rows.times), limits.MAX_ROWS, "rows")
            if not key and len(rows.symbols) < 2 and options.timeframe is None:
                limits.check_basket_size(markets, len(rows.times))

    for at in range(len(sources)):
        read(at, Dialect())
    dialect = dialect_of([rows for each in found.values() for rows in each.values()])
    for at in [at for at, error in errors.items() if isinstance(error, UndecidedError) and found]:
        del errors[at]
        read(at, dialect)
    folder = os.path.commonpath([source.name for source in sources])
    raise_all({os.path.relpath(sources[at].name, folder): errors[at] for at in sorted(errors)}, "file")
    return _by_symbol([(symbols[at], found[at]) for at in sorted(found)], findings)


def raise_all(errors: Mapping[str, InputError], noun: str) -> None:
    """So that a large universe is not mended one file a run."""
    if len(errors) == 1:
        raise next(iter(errors.values()))
    if errors:
        names, shown = list(errors), [str(error) for error in errors.values()][:_ERRORS_IN_FULL]
        others = [f"The others: {', '.join(names[len(shown) :])}."] * (len(names) > len(shown))
        raise InputError("\n".join([f"{counted(len(names), noun)} cannot be read.", *shown, *others]))


def _read_tables(tables: Mapping[str, Table], options: ReadOptions, dialect: Dialect) -> dict[str, Rows]:
    """Those of one file, by symbol, or under "" if it has a single table of prices."""
    if "" in tables:
        tables = split_columns(tables[""]) or tables

    def read(key: str, dialect: Dialect) -> Rows:
        return read_rows(tables[key], options, dialect, every_symbol=not key)

    return _in_one_dialect(tables, read, dialect) if len(tables) > 1 else {key: read(key, dialect) for key in tables}


def _in_one_dialect(keys: Iterable[str], read: Callable[[str, Dialect], Rows], dialect: Dialect) -> dict[str, Rows]:
    """The symbols of one file are written alike, though those with few bars or round prices may not show how."""
    found, open_keys = {}, []
    for key in keys:
        try:
            found[key] = read(key, dialect)
        except UndecidedError:
            open_keys.append(key)
    shown = dialect_of(found.values())
    dialect = Dialect(shown.date_order or dialect.date_order, shown.decimal or dialect.decimal)
    open_keys += [key for key, rows in found.items() if rows.point_assumed and dialect.decimal == ","]
    return found | {key: read(key, dialect) for key in open_keys}


def _by_symbol(files: Sequence[tuple[str, dict[str, Rows]]], findings: Findings) -> Parts:
    """Each file comes with the symbol that its name gives, which counts unless the files are tables of several.

    So a stock's own file stays one market, even if its symbol changed on the way.
    """
    are_tables = len(files) == 1 or any(_has_several_at_once(rows) for _, each in files for rows in each.values())
    parts: Parts = defaultdict(list)
    for symbol, each in files:
        for key, rows in each.items():
            if are_tables and rows.symbols and rows.places.owners is not None:
                findings.extend(rows.findings)
                for inner, own in rows.by_symbol().items():
                    parts[inner].append(own)
            else:
                parts[key or symbol].append(rows)
    return dict(sorted(parts.items()))


def _has_several_at_once(rows: Rows) -> bool:
    return len(rows.symbols) > 1 and not np.diff(np.sort(rows.times)).all()
