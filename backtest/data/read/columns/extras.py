"""Columns besides the time, the prices and the volume: a user's own series are kept, a vendor's bookkeeping is not."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow.compute as pc

from backtest.data.findings import Findings, counted
from backtest.data.read.names import RESERVED, is_bookkeeping, meaning
from backtest.data.read.numbers import looks_like_number, parse_numbers
from backtest.data.read.table import PADDING, Cells, Roles, Table, blanks, is_blank, is_text, mask_of
from backtest.data.read.times.numeric import looks_like_epoch
from backtest.errors import InputError
from features.arrays import Floats

MarkOf = Callable[[Cells, int, str], str | None]  # finds the decimal mark of the column at a position, with a name

_TRUTHS = ("false", "true")
_ALSO_NUMBERS = (*_TRUTHS, "inf", "-inf", "infinity", "-infinity")


def find_extras(table: Table, roles: Roles, findings: Findings, *, keep_all: bool) -> tuple[dict[str, int], set[str]]:
    """The further columns that their names and first cells speak for, and the names of those that cannot be kept."""
    if table.labels is None or roles.by_order:
        return {}, set()
    taken = {*roles.prices.values(), *roles.extras.values()} if keep_all else set(roles.positions)
    of_prices = meaning(table.label(roles.prices["open"])).others
    names = {
        at: label.strip(PADDING).strip().lower()
        for at, label in enumerate(table.labels[: table.width])
        if at not in taken and (keep_all or not is_bookkeeping(label, of_prices))
    }
    found, refused, counts = {}, set(), Counter(names.values())
    for at, name in names.items():
        texts = [text for text in table.head(at) if not is_blank(text)]
        is_time = meaning(table.label(at)).role == "time" and texts and all(map(looks_like_epoch, texts))
        if not name or name in refused or name in roles.extras or (is_time and not keep_all):
            continue
        if name in RESERVED:
            why = "that name is reserved. Give it another with --columns NAME=NUMBER"
        elif counts[name] > 1:
            why = f"{counts[name]} columns have that name. Keep one with --columns NAME=NUMBER"
        elif word := next((text for text in texts if not _may_be_number(text)), None):
            why = f"{word!r:.40} is not a number"
        else:
            found[name] = at
            continue
        refused.add(name)
        if at not in roles.positions:
            findings.notes.append(f"{table.source}: the column {table.label(at)!r} is left out: {why}.")
    return found, refused


def _may_be_number(text: str) -> bool:
    return looks_like_number(text.removesuffix("%")) or text.lower() in _ALSO_NUMBERS


def read_extras(
    cells: Cells, positions: Mapping[str, int], asked_for: Collection[str], mark_of: MarkOf, findings: Findings
) -> dict[str, Floats]:
    """One that cannot be read for certain is left out, unless it was asked for."""
    extras = {}
    for name, position in sorted(positions.items(), key=lambda each: each[1]):
        try:
            extras[name] = _read(cells, position, name, mark_of, findings)
        except InputError as error:
            if name in asked_for:
                raise
            findings.notes.append(f"The column {name!r} is left out. {error}")
    return extras


def _read(cells: Cells, position: int, name: str, mark_of: MarkOf, findings: Findings) -> Floats:
    column, told = cells.columns[position], f"{cells.source}: in the column {name!r},"
    filled = ~blanks(column)
    first = cells.text(position, int(np.argmax(filled))).lower()
    if is_text(column) and first in _TRUTHS:
        false, true = (mask_of(pc.equal(pc.ascii_lower(column), word)) for word in _TRUTHS)
        if ((false | true) == filled).all():
            findings.notes.append(f"{told} true is read as 1 and false as 0.")
            return np.where(filled, true, np.nan)
    in_percent = first.endswith("%") and (mask_of(pc.ends_with(column, "%")) == filled).all()
    if in_percent:
        cells = replace(cells, columns={position: pc.utf8_rtrim(column, f"%{PADDING}")})
    values = parse_numbers(cells, position, name, mark_of(cells, position, name), finite=False)
    if (infinite := np.isinf(values)).any():
        findings.notes.append(f"{told} {counted(infinite.sum(), 'infinite value')} became missing.")
        values = np.where(infinite, np.nan, values)
    if in_percent:
        findings.notes.append(f"{told} percentages are read as fractions: 1% is 0.01.")
        distinct, codes = np.unique(values, return_inverse=True)  # dividing by 100 would miss the nearest float
        return np.array([float(Decimal(repr(each)).scaleb(-2)) for each in distinct.tolist()])[codes]
    return values
