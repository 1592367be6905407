"""Finds the table in a JSON document."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from backtest.data.read import limits
from backtest.data.read.files import Source
from backtest.data.read.formats.grid import Grid, grid_table, holds_bars, row_texts
from backtest.data.read.names import prices_named
from backtest.data.read.symbols import no_such_symbol
from backtest.data.read.table import Table
from backtest.errors import InputError

_DEEPEST = 6  # levels of JSON around the bars
_SYMBOL_IN_KEY = re.compile(r"/([^a-z/]*[A-Z][^a-z]*)(?:/|$)")  # /bars/BTC/USD
_PREAMBLE = 2_000  # characters


def read_json(source: Source, encoding: str, symbol: str | None, *, every_symbol: bool) -> dict[str, Table]:
    """With `every_symbol`, tables that are keyed by symbols come under those. A lone table has no key."""
    limits.check_limit(source.name, source.size, limits.MAX_DOCUMENT_BYTES, "bytes")
    text = source.content().decode(encoding, errors="replace").removeprefix("\ufeff")
    found = dict(_tables(_parse_json(source.name, text), "", 0))
    tables = {key: rows for key, rows in found.items() if holds_bars(rows)} or found
    picked = {key: rows for key, rows in tables.items() if symbol and f"/{symbol}/".casefold() in f"{key}/".casefold()}
    if not tables:
        raise InputError(f"{source.name} holds no bars. It needs a list of them.")
    symbols = dict.fromkeys(named[1] for key in tables if (named := _SYMBOL_IN_KEY.search(key)))
    if symbol and symbols and not picked:
        raise no_such_symbol(source.name, symbol, symbols)

    def table(name: str, rows: Grid, *, is_picked: bool) -> Table:
        first = 0 if rows and prices_named(row_texts(rows[0])) else 1  # names are not an item
        grid = grid_table(name, rows, first, "item", {"format": "json", "encoding": encoding})
        return replace(grid, preamble=text[:_PREAMBLE], is_picked=is_picked)

    if every_symbol and len(symbols) == len(tables) > 1:
        pairs = zip(symbols, tables.values(), strict=True)
        return {each: table(f"{source.name} ({each:.40})", rows, is_picked=True) for each, rows in pairs}
    if len(picked or tables) > 1:
        keys = ", ".join(picked or tables)
        raise InputError(f"{source.name} holds several tables ({keys:.200}). Keep one, or give its key as --symbol.")
    return {"": table(source.name, next(iter((picked or tables).values())), is_picked=bool(picked))}


def _parse_json(name: str, text: str) -> object:
    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        merged = dict(pairs)
        if len(merged) < len(pairs) and (twice := [key for key, value in pairs if merged[key] != value]):
            raise InputError(f"{name} gives {twice[0]!r:.60} two different values in one object. Keep one.")
        return merged

    # A code fence and whole-line comments are blanked, which keeps the line numbers.
    text = re.sub(r"(?m)^[ \t]*(?:```|//).*", "", text.replace("\r\n", "\n").replace("\r", "\n"))
    decoder, space = json.JSONDecoder(object_pairs_hook=unique), re.compile(r"\s*")
    values, at = [], 0
    try:
        while (gap := space.match(text, at)) and gap.end() < len(text):  # JSON Lines is one value after another
            value, at = decoder.raw_decode(text, gap.end())
            values.append(value)
    except json.JSONDecodeError as error:
        problem = f"{name}, line {error.lineno}, column {error.colno}: not valid JSON ({error.msg})."
        raise InputError(f"{problem} Correct it, or export the file again.") from error
    except RecursionError as error:
        raise InputError(f"{name} is JSON that is nested too deeply to be a table of bars.") from error
    return values[0] if len(values) == 1 else values


def _tables(value: object, key: str, depth: int) -> Iterator[tuple[str, Grid]]:
    """Every table in the value, as rows under their names if it has names."""
    rows = _as_rows(value)
    if rows is not None and holds_bars(rows):
        yield key or "the document", rows
        return
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    inner = [(name, member) for name, member in members if isinstance(member, dict | list) and depth < _DEEPEST]
    found = [table for name, member in inner for table in _tables(member, f"{key}/{name}", depth + 1)]
    if rows is not None and not any(holds_bars(each) for _, each in found):
        found = [(key or "the document", rows)]
    yield from found


def _as_rows(value: object) -> Grid | None:
    if isinstance(value, list) and value:
        if all(isinstance(item, dict | None) for item in value):
            return _records([_flat(item or {}) for item in value])
        if all(isinstance(item, list | None) for item in value):
            return [item or [] for item in value]
    if not isinstance(value, dict) or not value:
        return None
    names = value.get("columns") or value.get("column_names") or value.get("fields")
    data, index = value.get("data", value.get("items")), value.get("index")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data):
        if isinstance(index, list) and len(index) == len(data):
            return [["", *names], *([label, *row] for label, row in zip(index, data, strict=True))]
        return [names, *data]
    lists = {name: each for name, each in value.items() if isinstance(each, list)}
    match value:
        case {"timestamp": list(times), "indicators": {"quote": [dict(quote)], **others}}:  # Yahoo's chart
            lists = {"timestamp": times} | {name: each for name, each in quote.items() if isinstance(each, list)}
            match others:
                case {"adjclose": [{"adjclose": list(adjusted)}]}:
                    lists["adjclose"] = adjusted
    if prices_named(list(lists)) >= 3 and len(set(map(len, lists.values()))) == 1:
        return [list(lists), *zip(*lists.values(), strict=True)]
    if not all(isinstance(each, dict) for each in value.values()):
        return None
    if prices_named(list(value)) >= 3:  # columns, each keyed by time
        keys = dict.fromkeys(key for column in value.values() for key in column)
        return [["", *value], *([key, *(column.get(key) for column in value.values())] for key in keys)]
    if all(key[:1].isdigit() for key in value):  # bars, keyed by time
        return _records([{"": key, **_flat(bar)} for key, bar in value.items()])
    return None


def _flat(record: dict[str, Any]) -> dict[str, Any]:
    """{"bid": {"open": 1}} has the column `bid open`."""
    if dict not in map(type, record.values()):
        return record
    nested = {name: each if isinstance(each, dict) else {"": each} for name, each in record.items()}
    return {f"{name} {inner}".strip(): value for name, each in nested.items() for inner, value in each.items()}


def _records(records: list[dict[str, Any]]) -> Grid | None:
    names = list(dict.fromkeys(name for record in records for name in record))
    if len(names) > 1_000:  # no table, and too sparse to be laid out as one
        return None
    return [names, *([record.get(name) for name in names] for record in records)]
