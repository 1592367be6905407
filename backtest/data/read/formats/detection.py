"""Tells a file's format from its content, whatever it is called."""

import re

from backtest.data.read.files import ZIP_MAGIC, Source
from backtest.data.read.formats.delimited import read_delimited
from backtest.data.read.formats.documents import read_json, read_workbook
from backtest.data.read.formats.frames import read_arrow
from backtest.data.read.formats.text import HEAD_BYTES, find_encoding
from backtest.data.read.table import Table
from backtest.errors import InputError

_JSON_START = re.compile(r'\s*(?:(?:```|//)[^\r\n]*\s+){0,20}(?:\{\s*["}]|\[\s*[\[\]{\d"])')


def read_table(source: Source, encoding: str | None) -> Table:
    head = source.content(HEAD_BYTES)
    if head.startswith(b"PAR1"):
        return read_arrow(source, "parquet")
    if head.startswith(b"ARROW1"):
        return read_arrow(source, "feather")
    if head.startswith(ZIP_MAGIC):
        return read_workbook(source)
    encoding = encoding or find_encoding(source.name, head)
    text = head.decode(encoding, errors="replace")
    if not text.strip():
        raise InputError(f"{source.name} is empty. Export or download it again.")
    if re.match(r"\s*<(?:!doctype|html|\?xml)", text, re.IGNORECASE):
        raise InputError(f"{source.name} is a web page or XML, as a failed download leaves. Export the bars as CSV.")
    if _JSON_START.match(text):
        return read_json(source, encoding)
    return read_delimited(source, text, encoding)
