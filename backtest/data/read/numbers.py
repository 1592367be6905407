"""Finds the decimal mark, and reads numbers as people and programs write them, each to the nearest float."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backtest.data.findings import Findings
from backtest.data.read.names import is_east_asian, meaning
from backtest.data.read.table import (
    PADDING,
    Cells,
    Column,
    Roles,
    Table,
    UndecidedError,
    blanks,
    is_text,
    matches,
    try_cast,
)
from features.arrays import Floats

# These patterns serve both Python's engine and Arrow's.
_CURRENCY = (
    "(?:[A-Z]{0,3}[$€£¥₹₽₩₺₿฿₫₪￥]|USD[TC]?|EUR|GBP|JPY|CHF|CAD|AUD|NZD|CNY|HKD|INR|BRL|SEK|NOK|DKK|PLN|BTC|"
    "zł|kr|Kč|元|円|원)"
)
_SPACES = " \u00a0\u202f\u2009"
_POWERS = {"Mio": 6, "Mrd": 9, "bn": 9, "K": 3, "k": 3, "M": 6, "B": 9, "T": 12, "万": 4, "亿": 8, "億": 8}
_EXACT = r"^[+-]?\d+\.\d+e0$"  # a true number among text: see table.column_of
_OTHER = {".": ",", ",": "."}
_EVIDENCE_ROWS = 2_000


def _pattern(mark: str) -> str:
    gap, group = f"[{_SPACES}]?", f"[{_OTHER[mark]}'\u2019{_SPACES}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"  # last: 1,23,456
    sign, money = "[+\u2212-]", f"{_CURRENCY}{gap}"
    return (
        rf"^(?:{sign}?(?:{money})?|{money}{sign})(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)"
        rf"(?:[eE][+-]?\d+|{gap}(?:{'|'.join(_POWERS)}))?(?:{gap}{_CURRENCY})?$"
    )


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER}
_ANY_NUMBER = re.compile("|".join(_PATTERNS.values()), re.ASCII)


def looks_like_number(text: str) -> bool:
    return len(text) < 400 and _ANY_NUMBER.match(text.strip(PADDING)) is not None


def parse_numbers(cells: Cells, position: int, name: str, mark: str | None, *, finite: bool = True) -> Floats:
    """The column as floats, with NaN for a blank. Anything else that is not a number is an error."""
    column = cells.columns[position]
    values = numbers_in(column, mark)
    bad = ~np.isfinite(values) if finite else np.isnan(values)
    if bad.any() and (bad := bad & ~blanks(column)).any():
        row = int(np.argmax(bad))
        text = cells.text(position, row)
        misfit = mark and is_text(column) and looks_like_number(text) and np.isnan(values[row])
        why = f"but the decimal mark here is {mark!r} (--decimal)" if misfit else "not a finite number"
        raise cells.error(
            row, f"the {name} is {text!r:.40}, {why}. Correct or remove that bar ({bad.sum():,} in all are like it)."
        )
    return values


def numbers_in(column: Column, mark: str | None) -> Floats:
    """NaN for any cell that is no number."""
    if is_text(column):
        return np.concatenate([_parse(chunk, mark or ".") for chunk in column.chunks])
    if pa.types.is_timestamp(column.type):
        return np.full(len(column), np.nan)
    return np.array(column.cast(pa.float64(), safe=False), dtype=np.float64)


def sampled_numbers(table: Table, positions: Iterable[int], mark: str | None) -> list[Floats]:
    """The first cells of these columns, before the table is read, with NaN for any that is no number."""
    columns = [_sampled(table, position) for position in positions]
    mark = mark or max(votes := _votes(columns), key=votes.__getitem__)
    return [_parse(column, mark) for column in columns]


def _sampled(table: Table, position: int) -> Column:
    return pa.array([text.strip(f"%{PADDING}") for text in table.head(position)], pa.string())


def _parse(chunk: Column, mark: str) -> Floats:
    """NaN where the text is no number. Plain digits go straight to Arrow's parser, which rounds correctly."""
    pointed = chunk if mark == "." else _marks_swapped(chunk)
    plain = try_cast(pointed, pa.float64())
    if plain is None and (blank := blanks(chunk)).any():
        plain = try_cast(pc.if_else(blank, None, pointed), pa.float64())
    if plain is not None:
        return np.array(plain, dtype=np.float64)
    text = pc.if_else(pc.match_substring_regex(chunk, _PATTERNS[mark]), chunk, None)
    if pc.any(pc.match_substring_regex(text, _CURRENCY)).as_py():
        text = pc.replace_substring_regex(text, _CURRENCY, "")
    swaps = {**dict.fromkeys(f"{_OTHER[mark]}'\u2019{_SPACES}", ""), "\u2212": "-", ",": "." if mark == "," else ""}
    swaps |= {suffix: f"e{power}" for suffix, power in _POWERS.items()}
    present = b"".join(buffer.to_pybytes() for buffer in text.buffers()[2:] if buffer)
    for old, new in swaps.items():
        if old.encode() in present:
            text = pc.replace_substring(text, old, new)
    text = pc.if_else(pc.match_substring_regex(chunk, _EXACT), chunk, text)
    return np.array(text.cast(pa.float64()), dtype=np.float64)


def _marks_swapped(chunk: Column) -> Column:
    """Commas for points and points for commas. No cell changes its length, so all bytes are swapped at once."""
    *layout, content = chunk.buffers()
    swapped = content and pa.py_buffer(content.to_pybytes().translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(chunk.type, len(chunk), [*layout, swapped], offset=chunk.offset)


def find_decimal_mark(
    table: Table, cells: Cells, names: Mapping[int, str], roles: Roles, time: int, findings: Findings
) -> tuple[str | None, bool]:
    """The mark of the prices and the volume, and whether it is a point only because nothing speaks against that."""
    if mark := shown_decimal_mark(cells, names):
        return mark, False
    if is_east_asian(table.label(roles.prices["open"])):  # their commas mark thousands
        return ".", False
    mark = assumed_decimal_mark(cells, names, may_use_commas=names_suggest_commas(table, names))
    return mark, _may_be_thousands(cells, roles.prices.values()) and _check_points(table, cells, roles, time, findings)


def names_suggest_commas(table: Table, positions: Iterable[int]) -> bool:
    return any(meaning(table.label(at)).from_decimal_comma_language for at in positions)


def shown_decimal_mark(cells: Cells, positions: Iterable[int]) -> str | None:
    """The mark that the numbers themselves prove, as 0,5 and 1.2345 do."""
    texts = [column for position in positions if is_text(column := cells.columns[position])]
    votes = _votes(column[:_EVIDENCE_ROWS] for column in texts)
    if not any(votes.values()):
        votes = _votes(pc.unique(column) for column in texts if _may_hold(column, ".") or _may_hold(column, ","))
    # Cells that disagree are refused when they are parsed.
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def assumed_decimal_mark(cells: Cells, names: Mapping[int, str], *, may_use_commas: bool) -> str | None:
    """The mark of columns that show none, or None if they hold no text.

    1,234 alone settles nothing. 1.234 alone is a fraction, unless `may_use_commas`, or it stands beside a bare 987.
    """
    texts = {position: cells.columns[position] for position in names if is_text(cells.columns[position])}
    if not texts:
        return None
    bare = {at for at, column in texts.items() if _has_bare(column)}
    for position, column in texts.items():
        beside_bare = any((names[at] == "volume") == (names[position] == "volume") for at in bare)
        for mark in ",." if may_use_commas or beside_bare else ",":
            if not _may_hold(column, mark):
                continue
            marked = matches(column, _PATTERNS["."]) & ~matches(column, _EXACT) & matches(column, f"[{mark}]")
            if marked.any():
                row = int(np.argmax(marked))
                raise UndecidedError(
                    f"{cells.source}, {cells.place(row)}: the {mark!r} in the {names[position]} "
                    f"{cells.text(position, row)!r} could mark decimals or thousands, and no other number shows which. "
                    f"Give --decimal '{mark}' for decimals, or --decimal '{_OTHER[mark]}' for thousands."
                )
    return "."


def _may_be_thousands(cells: Cells, positions: Iterable[int]) -> bool:
    """Whether the first cells of these columns are all text like 72.264, apart from blanks."""
    heads = [cells.columns[position][:_EVIDENCE_ROWS] for position in positions]
    filled = [head.filter(~blanks(head)) for head in heads]
    return all(len(each) and is_text(each) and matches(each, r"\d\.\d{3}\D*$").all() for each in filled)


def _sampled_decimal_mark(table: Table, position: int) -> str | None:
    """The mark that a column's first cells prove, if they agree."""
    shown = [mark for mark, count in _votes([_sampled(table, position)]).items() if count]
    return shown[0] if len(shown) == 1 else None


def _check_points(table: Table, cells: Cells, roles: Roles, time: int, findings: Findings) -> bool:
    """Prices that are all like 72.264 are fractions, as the yen's are, unless the rest of the table says otherwise.

    False if another column proves that they are.
    """
    problem = f"{table.source}: the '.' in prices such as {cells.text(roles.prices['open'], 0)!r} could mark thousands"
    remedy = "Give --decimal '.' for decimals, or --decimal ',' for thousands."
    known = {*roles.prices.values(), *(at for each in roles.times for at in each)}
    shown = {_sampled_decimal_mark(table, at): at for at in range(table.width) if at not in known}
    if "," in shown:
        raise UndecidedError(f"{problem}, since {table.label(shown[','])!r} is written for a decimal comma. {remedy}")
    if "." in shown:
        return False
    found = {
        "semicolons": table.form.get("separator") == ";",
        "dates": re.match(r"\d\d?\.\d\d?\.\d\d", cells.text(time, 0)),
        "volumes": roles.volumes and _may_be_thousands(cells, roles.volumes[:1]),
    }
    signs = [name for name, is_found in found.items() if is_found]
    # Whoever marks thousands in the prices seldom leaves them unmarked in the volume: that outweighs one sign.
    unmarked = any(re.fullmatch(r"\d{4,}", text) for at in roles.volumes[:1] for text in table.head(at))
    if len(signs) > unmarked:
        findings.warnings.append(
            f"{problem}, since its {' and '.join(signs)} are like those of a country with decimal commas. It is read "
            f"as a decimal point. {remedy}"
        )
    return True


def _has_bare(column: Column) -> bool:
    return bool(matches(column.filter(pc.less(pc.binary_length(column), 4)), r"^[1-9]\d{0,2}$").any())


def _may_hold(column: Column, sign: str) -> bool:
    """A search of the bytes, which is far quicker than one cell by cell. They may include those of other rows."""
    return any(sign.encode() in content.to_pybytes() for chunk in column.chunks if (content := chunk.buffers()[2]))


def _votes(columns: Iterable[Column]) -> dict[str, int]:
    """For each mark, how many cells are numbers with it and not with the other."""
    votes = dict.fromkeys(_OTHER, 0)
    for column in columns:
        fits = {mark: matches(column, pattern) for mark, pattern in _PATTERNS.items()}
        written = ~matches(column, _EXACT)
        for mark, other in _OTHER.items():
            votes[mark] += int(np.count_nonzero(fits[mark] & ~fits[other] & written))
    return votes
