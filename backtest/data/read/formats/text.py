"""Finds the encoding of a text file."""

import codecs
import re

from backtest.data.read.names import prices_named
from backtest.errors import InputError

HEAD_BYTES = 2**19
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1254", "gb18030", "cp932", "cp949", "cp950", "mac-roman")


def find_encoding(name: str, head: bytes) -> str:
    """Bars are nearly all digits, too few letters for statistics: the code page is the one that reads the header."""
    marked = next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)
    if marked:
        return marked
    even, odd = head[0:4000:2], head[1:4000:2]
    if odd.count(0) > len(odd) / 2 > even.count(0):
        return "utf-16-le"
    if even.count(0) > len(even) / 2 > odd.count(0):
        return "utf-16-be"
    if b"\x00" in head[:4000]:
        raise InputError(f"{name} is not a CSV, JSON, Parquet, Feather or xlsx file. Export the bars as one of those.")
    try:
        codecs.getincrementaldecoder("utf-8")().decode(head)
    except UnicodeDecodeError:
        return max(_CODE_PAGES, key=lambda page: _names_read(head[:8000].decode(page, errors="replace")))
    return "utf-8"


def _names_read(text: str) -> int:
    return prices_named(re.split(r"[\s,;|]+", text))
