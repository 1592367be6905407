"""Turns a file into a table of cells. Its content tells the format, whatever it is called."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from backtest.data.read.files import ZIP_MAGIC, Source, reading
from backtest.data.read.formats.delimited import read_delimited
from backtest.data.read.formats.frames import read_arrow
from backtest.data.read.formats.json import read_json
from backtest.data.read.formats.workbook import read_workbook
from backtest.data.read.table import Table
from backtest.errors import InputError

_HEAD_BYTES = 2**19
_JSON_START = re.compile(r'\s*(?:(?:```|//)[^\r\n]*\s+){0,20}(?:\{\s*["}]|\[\s*[\[\]{\d"])')
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1254", "gb18030", "cp932", "cp949", "big5hkscs", "mac-roman")
_WORDS = re.compile(rb"[a-z\x80-\xff][@-\xff]*")  # the second byte of an East Asian letter may be ASCII


@contextmanager
def open_tables(
    source: Source, encoding: str | None, symbol: str | None, *, every_symbol: bool = False
) -> Iterator[dict[str, Table]]:
    """One under the key "", unless `every_symbol` asks for those that JSON has under theirs.

    While they are in use, an error that may come from a wrong guess of the encoding says so.
    """
    guess = None
    try:
        with reading(source.name):
            head = source.content(_HEAD_BYTES)
            if head.startswith(ZIP_MAGIC):
                tables = {"": read_workbook(source)}
            elif head.startswith((b"PAR1", b"ARROW1")):
                tables = {"": read_arrow(source, "parquet" if head.startswith(b"PAR1") else "feather")}
            else:
                encoding = encoding or (guess := _detect_encoding(source.name, head))
                if _JSON_START.match(text := _decoded(source, head, encoding)):
                    tables = read_json(source, encoding, symbol, every_symbol=every_symbol)
                else:
                    tables = {"": read_delimited(source, text, encoding)}
        yield tables
    except InputError as error:
        if guess in _CODE_PAGES or (guess and "\ufffd" in str(error)):
            error.args = (f"{error} It was read as {guess}; if that is wrong, give --encoding.",)
        raise


def _decoded(source: Source, head: bytes, encoding: str) -> str:
    text = head.decode(encoding, errors="replace").removeprefix("\ufeff")
    if not text.strip():
        raise InputError(f"{source.name} is empty. Export or download it again.")
    if re.match(r"\s*<(?:!doctype|html|\?xml)", text, re.IGNORECASE):
        raise InputError(f"{source.name} is a web page or XML, as a failed download leaves. Export the bars as CSV.")
    return text


def _detect_encoding(name: str, head: bytes) -> str:
    """Statistics drown in digits, so chardet is shown each word once: mostly the header.

    They are in lower case: it guesses better so, and would take a text that begins with BMW for a bitmap.
    UTF-16 has zero bytes and cannot be cut into words, so there the digits are made letters.
    """
    import chardet  # few files need it

    is_wide = b"\0" in head[:4000]
    text = re.sub(rb"[0-9]", b"x", head[:4000]) if is_wide else b";".join(dict.fromkeys(_WORDS.findall(head.lower())))
    found = chardet.detect(text, include_encodings=("ascii", *_UNICODE, *_CODE_PAGES), compat_names=False)["encoding"]
    if found is None:
        raise InputError(
            f"{name} is not a CSV, JSON, Parquet, Feather or xlsx file. Export the bars as one of those, or if it is "
            "text, give --encoding."
        )
    return "utf-8" if found == "ascii" else found  # other letters may come later
