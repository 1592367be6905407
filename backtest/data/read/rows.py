"""Turns a table's rows into times and numbers. A row is read, or counted as left out, or it is an error."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from backtest.data.bars import ADJUSTED, PRICES, is_traded
from backtest.data.findings import Findings, counted
from backtest.data.options import ReadOptions
from backtest.data.read.columns import find_roles
from backtest.data.read.columns.extras import find_extras, read_extras
from backtest.data.read.columns.volume import UP_AND_DOWN, quantities, tradestation_volumes, unswapped, volumes_in_units
from backtest.data.read.names import meaning
from backtest.data.read.numbers import (
    assumed_decimal_mark,
    find_decimal_mark,
    looks_like_number,
    names_suggest_commas,
    numbers_in,
    parse_numbers,
    shown_decimal_mark,
)
from backtest.data.read.symbols import (
    columns_of_symbol,
    owners_of_rows,
    require_symbols,
    rows_of_symbol,
    symbols_of_columns,
    symbols_of_rows,
)
from backtest.data.read.table import (
    FRAME,
    PADDING,
    TICKER_ROW,
    Cells,
    Mask,
    Roles,
    Table,
    blanks,
    is_text,
    mask_of,
)
from backtest.data.read.times import Times, read_times
from backtest.data.read.times.dates import looks_like_date
from backtest.data.read.warnings import warn_of_misleading_layout
from backtest.errors import InputError
from features.arrays import Floats, Ints

_MOST_EDGE_ROWS = 100


@dataclass(frozen=True)
class Dialect:
    """How the other files of a set are written, for a file that does not show it itself."""

    date_order: str | None = None
    decimal: str | None = None


@dataclass
class Rows:
    """The bars of one source, in its own order. `places` names their rows, and holds no cells."""

    times: Ints
    values: dict[str, Floats]
    places: Cells
    findings: Findings = field(default_factory=Findings)
    description: dict[str, Any] = field(default_factory=dict)
    guessed: bool = False
    symbols: tuple[str, ...] = ()
    extras: dict[str, Floats] = field(default_factory=dict)
    refused: frozenset[str] = frozenset()  # extra columns that it has, but that cannot be read
    point_assumed: bool = False  # its prices are all like 72.264, and were taken for fractions
    turnover: str | None = None  # the label that names a volume, if another column was found to be it
    unused_adjusted: Floats | None = None  # the adjusted close, without --adjust

    def by_symbol(self) -> dict[str, "Rows"]:
        """For rows that were read with `every_symbol`. The findings stay with the whole."""
        owners = self.places.owners
        assert owners is not None
        groups = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
        return {symbol: self._of(symbol, rows) for symbol, rows in zip(self.symbols, groups, strict=True)}

    def _of(self, symbol: str, rows: Ints) -> "Rows":
        return replace(
            self,
            times=self.times[rows],
            values={name: each[rows] for name, each in self.values.items()},
            places=Cells(f"{self.places.source} ({symbol:.40})", {}, self.places.numbers[rows], self.places.unit),
            findings=Findings(),
            symbols=(symbol,),
            extras={name: each[rows] for name, each in self.extras.items()},
            unused_adjusted=None if self.unused_adjusted is None else self.unused_adjusted[rows],
        )


def read_rows(
    table: Table, options: ReadOptions, dialect: Dialect, *, keep_all: bool = False, every_symbol: bool = False
) -> Rows:
    """With `keep_all`, every named column of numbers is kept, bookkeeping too, and `volume` is the volume."""
    table, roles = _market_columns(table, options)
    findings = Findings()
    named, mark = _price_columns(table, roles, options), options.decimal or dialect.decimal
    if table.title_rows:
        message = f"{table.source}: skipped {counted(table.title_rows, 'row')} of titles above the table."
        findings.repaired("text_rows", table.title_rows, message, warn=False)
    by_name, turnover, rivals = table.label(roles.volumes[0]) if roles.volumes else "", None, []
    if roles.volumes and not roles.volume_given and not (keep_all and by_name.lower() == "volume"):
        roles.volumes, rivals = volumes_in_units(table, roles, mark, findings), quantities(table, roles)
        turnover = by_name if table.label(roles.volumes[0]) != by_name else None
    further, refused = find_extras(table, roles, findings, keep_all=keep_all)
    positions = {*roles.positions, *roles.other_dates, *rivals, *further.values()}
    cells = _market_rows(table, table.read(sorted(positions)), roles, options.symbol, findings)
    if every_symbol and roles.symbol is not None:
        cells = replace(cells, owners=owners_of_rows(cells, roles.symbol))
    time, times = read_times(table, cells, roles, options, dialect.date_order, findings)

    numeric = {at: name for name, at in named.items()} | dict.fromkeys(roles.volumes[:1], "volume")
    mark, point_assumed = (mark, False) if mark else find_decimal_mark(table, cells, numeric, roles, time[0], findings)
    values = {name: _prices(cells, named[name], name, mark) for name in (*PRICES, ADJUSTED) if name in named}
    if roles.volumes:
        named["volume"], values["volume"] = _first_volume_with_trades(cells, roles.volumes, mark)
        others = {at: numbers_in(cells.columns[at], mark) for at in rivals if at != named["volume"]}
        values["volume"] = unswapped(table, cells, named["volume"], others, values, findings)

    def mark_of(own: Cells, position: int, name: str) -> str | None:
        """An extra column may have been pasted in from elsewhere, so what it shows itself comes first."""
        known = options.decimal or shown_decimal_mark(own, [position]) or dialect.decimal or mark_of_prices()
        return known or assumed_decimal_mark(own, {position: name}, may_use_commas=names_suggest_commas(table, numeric))

    mark_of_prices = cache(lambda: shown_decimal_mark(cells, named.values()))
    further = {name: at for name, at in further.items() if at not in (*time, *named.values())}
    further = {name: at for name, at in further.items() if keep_all or not blanks(cells.columns[at]).all()}
    extras = read_extras(cells, further | roles.extras, roles.extras, mark_of, findings)

    warn_of_misleading_layout(table, time[0], times, values, options.stamps, findings)
    if roles.guessed:
        findings.notes.append(f"{table.source} has no header, so its columns are taken in their usual order.")
    kept = {name: (named | further | roles.extras)[name] for name in (*values, *extras)}
    description = _describe(table, time, times, kept, mark)
    if not roles.volumes and tradestation_volumes(table) == UP_AND_DOWN and set(UP_AND_DOWN) <= set(extras):
        values["volume"] = extras["up"] + extras["down"]
        description["columns"]["volume"] = " + ".join(table.label(kept[name]) for name in UP_AND_DOWN)
    unused = None if options.adjust else roles.adjusted
    return Rows(
        times.values,
        values,
        Cells(cells.source, {}, cells.numbers, cells.unit, owners=cells.owners),
        findings,
        description,
        guessed=roles.guessed,
        symbols=_symbols(table, cells, roles.symbol, times.values),
        extras=extras,
        refused=frozenset({*refused, *further} - set(extras)),
        point_assumed=point_assumed,
        turnover=turnover,
        unused_adjusted=None if unused is None else numbers_in(cells.columns[unused], mark),
    )


def _market_columns(table: Table, options: ReadOptions) -> tuple[Table, Roles]:
    """With --symbol, only its columns, unless a column of symbols picks its rows."""
    if options.symbol is None or table.is_picked:
        return table, find_roles(table, options.columns)
    if len(symbols_of_columns(table)) < 2 and (roles := find_roles(table, options.columns)).symbol is not None:
        return table, roles
    table = columns_of_symbol(table, options.symbol)
    return table, find_roles(table, options.columns)


def _market_rows(table: Table, cells: Cells, roles: Roles, symbol: str | None, findings: Findings) -> Cells:
    if symbol is None or table.is_picked or roles.symbol is None:
        return _only_bars(table, cells, roles, findings)
    cells = _only_bars(table, rows_of_symbol(cells, roles.symbol, table.label(roles.symbol), symbol), roles, findings)
    require_symbols(cells, roles.symbol)
    return cells


def _symbols(table: Table, cells: Cells, position: int | None, times: Ints) -> tuple[str, ...]:
    """A column that only may hold symbols is believed where times repeat."""
    if position is None:
        return ()
    is_believed = meaning(table.label(position)).role == "symbol" or not np.diff(np.sort(times)).all()
    return tuple(symbols_of_rows(cells.columns[position])) if is_believed else ()


def _price_columns(table: Table, roles: Roles, options: ReadOptions) -> dict[str, int]:
    if not options.adjust:
        return dict(roles.prices)
    if roles.adjusted is None:
        raise InputError(
            f"--adjust needs an adjusted close, and {table.source} has none. Leave it out, or name that column with "
            f"--columns {ADJUSTED}=NAME."
        )
    return roles.prices | {ADJUSTED: roles.adjusted}


def _describe(
    table: Table, time: tuple[int, ...], times: Times, kept: dict[str, int], mark: str | None
) -> dict[str, Any]:
    labels = [*(table.labels or ()), *[""] * table.width]
    filled = [at for at in range(table.width) if labels[at].strip() or any(row[at].strip() for row in table.sample)]
    return {
        "name": table.source,
        **dict.fromkeys(("format", "encoding", "separator", "sheet")),
        **table.form,
        "decimal": mark,
        "dates": times.written,
        "zone": times.zone,
        "columns": {"time": " + ".join(map(table.label, time))} | {name: table.label(at) for name, at in kept.items()},
        "unused_columns": [table.label(at) for at in filled if at not in (*time, *kept.values())],
        "rows": len(times.values),
    }


def _only_bars(table: Table, cells: Cells, roles: Roles, findings: Findings) -> Cells:
    """Leaves out empty rows, text above and below the bars, repeated headers, and times without prices."""
    source = cells.source
    no_prices = _all_blank(cells, roles.prices.values(), np.ones(len(cells.numbers), dtype=bool))
    misshapen = np.isin(cells.numbers, list(cells.misshapen))
    empty = _all_blank(cells, roles.times[0][:1], no_prices & ~misshapen)
    text = _repeated_headers(table, cells, roles)
    filled = np.flatnonzero(~empty & ~text)
    above = _edge(cells, roles, filled[:_MOST_EDGE_ROWS], totals=False)
    below = _edge(cells, roles, filled[len(above) :][::-1][:_MOST_EDGE_ROWS], totals=True)
    text[above + below] = True
    if (misshapen := misshapen & ~text).any():
        row = int(np.argmax(misshapen))
        raise cells.error(row, f"{cells.misshapen[int(cells.numbers[row])]}. Correct or remove that row.")

    for kind, rows, what, warn in (
        ("blank_rows", empty, "with nothing in it" if empty.sum() == 1 else "with nothing in them", False),
        ("text_rows", text, "of headings, totals or notes", _has_numbers(cells, roles, below)),
        ("rows_without_prices", no_prices & ~empty & ~text, "without prices", True),
    ):
        if count := int(rows.sum()):
            first = cells.place(int(np.argmax(rows)))
            message = f"{source}: left out {counted(count, 'row')} {what} (first at {first})."
            findings.repaired(kind, count, message, warn=warn)
    keep = ~(no_prices | text)
    if not keep.any():
        raise InputError(f"{source} holds no bars: no row has a time and prices.")
    return cells.keep(keep)


def _all_blank(cells: Cells, positions: Iterable[int], among: Mask) -> Mask:
    for position in positions:
        if among.any():
            among = among & blanks(cells.columns[position])
    return among


def _repeated_headers(table: Table, cells: Cells, roles: Roles) -> Mask:
    """As files joined end to end have. A header in another order is not among them, and so is refused."""
    same: Mask = np.full(len(cells.numbers), table.labels is not None)
    for position, column in cells.columns.items():
        if not (is_text(column) and same.any()):
            return np.zeros_like(same)
        label = table.labels[position] if table.labels and position < len(table.labels) else ""
        same &= mask_of(pc.equal(column, label.strip(PADDING)))
    return same & ~blanks(cells.columns[roles.prices["open"]])


def _edge(cells: Cells, roles: Roles, rows: Ints, *, totals: bool) -> list[int]:
    """The rows, up to the first bar, that are plainly not bars. With `totals`, a word may have numbers beside it."""
    found = []
    for row in rows.tolist():
        time = cells.text(roles.times[0][0], row)
        if looks_like_date(time) or looks_like_number(time):
            break
        is_total = totals and any(map(str.isalpha, time)) and not any(map(str.isdigit, time))
        is_total |= totals and not time and not all(cells.text(at, row)[-1:].isdigit() for at in roles.prices.values())
        if _has_numbers(cells, roles, [row]) and not is_total and time != TICKER_ROW:
            break
        found.append(row)
    return found


def _has_numbers(cells: Cells, roles: Roles, rows: list[int]) -> bool:
    return any(looks_like_number(cells.text(at, row)) for row in rows for at in roles.prices.values())


def _prices(cells: Cells, position: int, name: str, mark: str | None) -> Floats:
    values = parse_numbers(cells, position, name, mark)
    if (missing := np.isnan(values)).any():
        problem = f"the {name} is missing. Correct or remove that bar ({missing.sum():,} in all are like it)."
        raise cells.error(int(np.argmax(missing)), problem)
    return values


def _first_volume_with_trades(cells: Cells, positions: list[int], mark: str | None) -> tuple[int, Floats]:
    for position in positions:
        if is_traded(volume := _volume(cells, position, mark)):
            return position, volume
    return positions[0], _volume(cells, positions[0], mark)


def _volume(cells: Cells, position: int, mark: str | None) -> Floats:
    values = parse_numbers(cells, position, "volume", mark)
    if (values == -1).all():  # Interactive Brokers' word for none, as in currencies
        return np.full(len(values), np.nan)
    if (negative := values < 0).any() and cells.source != FRAME:
        row = int(np.argmax(negative))
        raise cells.error(row, f"the volume is {values[row]:g}, below zero. Correct it, or check --columns.")
    return values
