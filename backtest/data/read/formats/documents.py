"""Finds the table in a JSON document or a workbook."""

import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from backtest.data.read import limits
from backtest.data.read.files import Source
from backtest.data.read.formats.header import filled_width, find_layout, looks_like_bar
from backtest.data.read.names import prices_named
from backtest.data.read.table import SAMPLE_ROWS, Cells, Table, cell_text, column_of, counted, tidy
from backtest.errors import InputError

Rows = Sequence[Sequence[object]]

_DEEPEST = 6  # levels of JSON around the bars
_PREAMBLE = 2_000  # characters


def read_json(source: Source, encoding: str) -> Table:
    limits.check_limit(source.name, source.size, limits.MAX_DOCUMENT_BYTES, "bytes")
    text = source.content().decode(encoding, errors="replace")
    found = dict(_tables(_parse_json(source.name, text), "", 0))
    tables = {key: rows for key, rows in found.items() if _holds_bars(rows)} or found
    if len(tables) != 1:
        what = f"several tables ({', '.join(tables):.200}). Keep one" if tables else "no bars. It needs a list of them"
        raise InputError(f"{source.name} holds {what}.")
    rows = next(iter(tables.values()))
    first = 0 if rows and prices_named(_texts(rows[0])) else 1  # names are not an item
    table = _grid(source.name, rows, first, "item", {"format": "json", "encoding": encoding})
    return replace(table, preamble=text[:_PREAMBLE])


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


def _tables(value: object, key: str, depth: int) -> Iterator[tuple[str, Rows]]:
    """Every table in the value, as rows under their names if it has names."""
    rows = _as_rows(value)
    if rows is not None and _holds_bars(rows):
        yield key or "the document", rows
        return
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    inner = [(name, member) for name, member in members if isinstance(member, dict | list) and depth < _DEEPEST]
    found = [table for name, member in inner for table in _tables(member, f"{key}/{name}", depth + 1)]
    if rows is not None and not any(_holds_bars(each) for _, each in found):
        found = [(key or "the document", rows)]
    yield from found


def _as_rows(value: object) -> Rows | None:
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


def _records(records: list[dict[str, Any]]) -> Rows | None:
    names = list(dict.fromkeys(name for record in records for name in record))
    if len(names) > 1_000:  # no table, and too sparse to be laid out as one
        return None
    return [names, *([record.get(name) for name in names] for record in records)]


def read_workbook(source: Source) -> Table:
    from python_calamine import CalamineWorkbook

    limits.check_limit(source.name, source.size, limits.MAX_DOCUMENT_BYTES, "bytes")
    content = source.content()
    _check_extent(source.name, content)
    with _workbook_errors(source.name), CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
        grids = {name: sheet.to_python(skip_empty_area=False) for name, sheet in sheets.items()}
    full = {name: rows for name, rows in grids.items() if _holds_bars(rows)}
    named = {name: rows for name, rows in full.items() if any(prices_named(_texts(row)) >= 3 for row in rows[:50])}
    chosen = named or full or dict(list(grids.items())[:1])
    if len(chosen) != 1:
        raise InputError(f"{source.name} has bars on {len(chosen)} sheets ({', '.join(chosen):.200}). Keep one.")
    name, rows = chosen.popitem()
    return _grid(source.name, rows, 1, "row", {"format": "xlsx", "sheet": name})


def _check_extent(name: str, content: bytes) -> None:
    """A sheet is laid out whole in memory, so one stray cell in a far corner would take hundreds of gigabytes."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for member in archive.namelist():
            if "worksheets/" in member and member.endswith(".xml"):
                xml = archive.read(member)
                letters = set(re.findall(rb' r="([A-Z]{2,9})\d', xml))
                width = max((reduce(lambda at, code: 26 * at + code - 64, each, 0) for each in letters), default=26)
                height = max(map(int, re.findall(rb' r="[A-Z]*(\d{6,12})"', xml)), default=xml.count(b"<row"))
                limits.check_limit(name, width * height, limits.MAX_SHEET_CELLS, "cells in a sheet")


@contextmanager
def _workbook_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the library's Rust is no Exception
        raise InputError(f"Cannot read {name} as a workbook: {error!s:.200}. Save it again, or as CSV.") from error


def _texts(row: Sequence[object]) -> list[str]:
    return [f"<{type(cell).__name__}>" if isinstance(cell, list | dict) else cell_text(cell) for cell in row]


def _holds_bars(rows: Rows) -> bool:
    return any(looks_like_bar(_texts(row)) for row in rows[:SAMPLE_ROWS])


def _grid(name: str, rows: Rows, first_number: int, unit: str, form: dict[str, str]) -> Table:
    limits.check_limit(name, len(rows), limits.MAX_ROWS, "rows")
    layout = find_layout([_texts(row) for row in rows[:SAMPLE_ROWS]])
    if not layout.sample:
        raise InputError(f"{name} holds no bars.")
    body, width, first = rows[layout.start :], len(layout.sample[0]), first_number + layout.start

    def read(positions: Collection[int]) -> Cells:
        columns = {at: tidy(column_of([row[at] if at < len(row) else None for row in body])) for at in positions}
        misshapen = {
            number: f"it has {counted(len(row), 'value')}, and other rows have {width}"
            for number, row in enumerate(body, first)
            if len(row) != width and filled_width(_texts(row))
        }
        return Cells(name, columns, np.arange(first, first + len(body)), unit, misshapen)

    return Table(name, layout.labels, layout.sample, read, form, layout.title_rows)
