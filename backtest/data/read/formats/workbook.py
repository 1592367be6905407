"""Finds the sheet of bars in an xlsx workbook."""

import io
import re
import zipfile
from functools import reduce

from backtest.data.read import limits
from backtest.data.read.files import Source
from backtest.data.read.formats.grid import grid_table, holds_bars, row_texts
from backtest.data.read.names import prices_named
from backtest.data.read.table import Table
from backtest.errors import InputError


def read_workbook(source: Source) -> Table:
    from python_calamine import CalamineWorkbook

    limits.check_limit(source.name, source.size, limits.MAX_DOCUMENT_BYTES, "bytes")
    content = source.content()
    _check_extent(source.name, content)
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            grids = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names}
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in the library's Rust is no Exception
        problem = f"Cannot read {source.name} as a workbook: {error!s:.200}."
        raise InputError(f"{problem} Save it again, or as CSV.") from error
    full = {name: rows for name, rows in grids.items() if holds_bars(rows)}
    named = {name: rows for name, rows in full.items() if any(prices_named(row_texts(row)) >= 3 for row in rows[:50])}
    chosen = named or full or dict(list(grids.items())[:1])
    if len(chosen) != 1:
        raise InputError(f"{source.name} has bars on {len(chosen)} sheets ({', '.join(chosen):.200}). Keep one.")
    name, rows = chosen.popitem()
    return grid_table(source.name, rows, 1, "row", {"format": "xlsx", "sheet": name})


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
