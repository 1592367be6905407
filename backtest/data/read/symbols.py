"""Picks one market from a source that holds several: by its columns, by its rows, or by the names of its files."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backtest.data.bars import PRICES
from backtest.data.findings import counted
from backtest.data.read.names import is_bookkeeping, meaning, prices_named
from backtest.data.read.table import Cells, Column, Table, as_text, blanks, mask_of
from backtest.errors import InputError
from features.arrays import Ints

_LISTED = 12
_FIELD = r"(?P<field>(?:adj[ ._]?)?close|open|high|low|volume)"
_JOINED_NAMES = (rf"(?i)(?P<symbol>.+?)[ ._-]{_FIELD}", rf"(?i){_FIELD}[ ._-](?P<symbol>.+)")  # AAA.Open, Open_AAA
_SUFFIXES = re.compile(r"(?i)(?:\.(?:us|txt|[ct]sv|jsonl?|ndjson|parquet|pq|feather|arrow|xls[xm]|gz|bz2|xz|zip))+$")
_PERIOD = re.compile(  # but 1925.T is a stock
    r"(?i)(?:^(?!\d+\.[a-z]{1,3}(?![a-z]))|[-_ ,.]+)"
    r"(?:\d{1,3}(?:min|[smhdw])|(?:19|20)\d\d(?:[-_]?\d\d){0,2})(?![a-z\d])"
)


class NoSuchSymbolError(InputError):
    """The source lacks the symbol, though another file of the same set may have it."""

    present: Collection[str] = ()


class SeveralSymbolsError(InputError):
    """The source holds several markets, where one is wanted."""


def no_such_symbol(source: str, symbol: str, present: Collection[str]) -> NoSuchSymbolError:
    holds = f"It holds {listed(present)}" if present else "It names no symbols, so leave --symbol out"
    error = NoSuchSymbolError(f"{source} has no symbol {symbol!r:.40}. {holds}.")
    error.present = present
    return error


def several_symbols(source: str, present: Collection[str]) -> SeveralSymbolsError:
    return SeveralSymbolsError(
        f"{source} holds {listed(present)}. Choose one with --symbol, or trade them all with --universe."
    )


def listed(symbols: Collection[str], noun: str = "symbol") -> str:
    shown = ", ".join(f"{symbol:.40}" for symbol in sorted(symbols)[:_LISTED])
    rest = f" and {len(symbols) - _LISTED:,} more" * (len(symbols) > _LISTED)
    return f"{counted(len(symbols), noun)} ({shown}{rest})"


def _find(source: str, symbol: str, present: Collection[str]) -> str:
    """As the source writes it. Case counts only where it tells two apart."""
    found = [symbol] if symbol in present else [each for each in present if each.casefold() == symbol.casefold()]
    if len(found) != 1:
        raise no_such_symbol(source, symbol, present)
    return found[0]


def symbols_of_columns(table: Table) -> list[str]:
    """Those that have four prices of their own."""
    return _with_prices(_fields_and_symbols(table))


def columns_of_symbol(table: Table, symbol: str) -> Table:
    """The table without the other symbols' columns, and with plain names over this one's."""
    pairs = _fields_and_symbols(table)
    present = _with_prices(pairs)
    return _columns_of(table, _find(table.source, symbol, present), pairs, set(present))


def split_columns(table: Table) -> dict[str, Table]:
    """`columns_of_symbol` for each, if there are several. The source is parsed once."""
    pairs = _fields_and_symbols(table)
    if len(present := set(_with_prices(pairs))) < 2:
        return {}
    cells = table.read(range(table.width))
    parsed = replace(table, read=lambda _: cells)
    return {symbol: _while_listed(_columns_of(parsed, symbol, pairs, present), symbol) for symbol in sorted(present)}


def _while_listed(table: Table, symbol: str) -> Table:
    """Without the rows before its first price and after its last, which are there for the other symbols."""
    source = f"{table.source} ({symbol:.40})"
    prices = [at for at in range(table.width) if meaning(table.label(at)).role in PRICES]
    own = list(table.read(prices).columns.values())
    headings = np.all([mask_of(pc.equal(as_text(each[:2]), symbol)) for each in own], axis=0)  # the row of symbols

    def read(positions: Collection[int]) -> Cells:
        priced = ~np.all([blanks(each) for each in own], axis=0)
        priced[: len(headings)] &= ~headings
        between = np.logical_or.accumulate(priced) & np.logical_or.accumulate(priced[::-1])[::-1]
        cells = replace(table.read(positions), source=source)
        return cells.keep(between | np.isin(cells.numbers, list(cells.misshapen)) | ~priced.any())

    return replace(table, source=source, read=read)


def _columns_of(table: Table, symbol: str, pairs: list[tuple[str, str]], present: set[str]) -> Table:
    kept = [at for at, (_, own) in enumerate(pairs) if own == symbol or own not in present]

    def read(positions: Collection[int]) -> Cells:
        cells = table.read([kept[at] for at in positions])
        return replace(cells, columns={at: cells.columns[kept[at]] for at in positions})

    labels = [pairs[at][0] if pairs[at][1] == symbol else (table.labels or [])[at] for at in kept]
    sample = [[row[at] for at in kept] for row in table.sample]
    return replace(table, labels=labels, sample=sample, read=read, levels=(), is_picked=True)


def _fields_and_symbols(table: Table) -> list[tuple[str, str]]:
    """For each column, such as ("Close", "AAA"), by whichever reading of the header finds the most markets."""
    labels = (table.labels or [])[: table.width]
    levels = [[*level, *[""] * len(labels)][: len(labels)] for level in table.levels]
    readings = [list(zip(fields, symbols, strict=True)) for fields, symbols in permutations(levels, 2)]
    readings += [_split(labels, pattern) for pattern in _JOINED_NAMES]
    return max(readings, key=lambda pairs: len(_with_prices(pairs)))


def _split(labels: list[str], pattern: str) -> list[tuple[str, str]]:
    """The other word of `Bid Open` or `Open Price` is no symbol, though C and LOW are."""
    found = [re.fullmatch(pattern, label.strip()) for label in labels]
    pairs = [(parts["field"], parts["symbol"]) if parts else ("", "") for parts in found]
    symbols = {
        each
        for each in _with_prices(pairs)
        if not is_bookkeeping(f"open {each}", ()) or (each.isupper() and meaning(each).role not in (None, "last"))
    }
    return [pair if pair[1] in symbols else (label, "") for pair, label in zip(pairs, labels, strict=True)]


def _with_prices(pairs: Iterable[tuple[str, str]]) -> list[str]:
    fields: dict[str, list[str]] = {}
    for field, symbol in pairs:
        fields.setdefault(symbol, []).append(field)
    return [symbol for symbol, own in fields.items() if symbol and prices_named(own) == len(PRICES)]


def symbols_of_rows(column: Column) -> list[str]:
    return list(filter(None, pc.unique(as_text(column)).to_pylist()))


def require_symbols(cells: Cells, position: int) -> None:
    if (nameless := ~mask_of(pc.not_equal(as_text(cells.columns[position]), ""))).any():
        raise cells.error(int(np.argmax(nameless)), "the symbol is missing. Correct or remove that bar.")


def owners_of_rows(cells: Cells, position: int) -> Ints | None:
    """For each row, the position of its symbol among `symbols_of_rows`. None if that column is blank."""
    if not (symbols := symbols_of_rows(cells.columns[position])):
        return None
    require_symbols(cells, position)
    column = as_text(cells.columns[position])
    return np.array(pc.index_in(column, pa.array(symbols, column.type)), dtype=np.int64)


def rows_of_symbol(cells: Cells, position: int, label: str, symbol: str) -> Cells:
    """Rows that have no symbol, or may have it out of place, stay too: they must prove to be no bars."""
    column = pc.fill_null(as_text(cells.columns[position]), "")
    symbol = _find(cells.source, symbol, set(symbols_of_rows(column)) - {label})
    own = mask_of(pc.or_(pc.equal(column, symbol), pc.equal(column, "")))
    return cells.keep(own | np.isin(cells.numbers, list(cells.misshapen)))


def symbol_of_file(name: str) -> str:
    """Its name without suffixes, timeframe and dates; or its folder's, if nothing else is left."""
    return _own_name(name) or PurePath(name).parent.name


def symbols_of_files(names: Sequence[str]) -> list[str]:
    """`symbol_of_file` for each, except that 1925.csv beside 7203.csv is a symbol too, and no year."""
    paths = list(map(PurePath, names))
    of_symbols = {path.parent for path in paths if _own_name(path.name)}
    return [
        _own_name(path.name) or (_SUFFIXES.sub("", path.name) if path.parent in of_symbols else path.parent.name)
        for path in paths
    ]


def _own_name(name: str) -> str:
    return _PERIOD.sub("", _SUFFIXES.sub("", PurePath(name).name)).strip("-_ ")


def files_of_symbol(names: Sequence[str], symbol: str) -> list[int]:
    """The positions of those that are named for it, or else of those with it among their words: Binance_ADAUSDT_d."""
    wanted = symbol.casefold()
    stems = [_SUFFIXES.sub("", PurePath(name).name).casefold() for name in names]
    whole = [at for at, name in enumerate(names) if wanted in (stems[at], symbol_of_file(name).casefold())]
    return whole or [at for at, stem in enumerate(stems) if wanted in re.split("[_ ,]", stem)]
