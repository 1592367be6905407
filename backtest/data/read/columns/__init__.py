"""Decides which columns hold the time, the prices and the volume."""

import re
from collections.abc import Collection

import numpy as np

from backtest.data.bars import ADJUSTED, PRICES
from backtest.data.read.columns.option import BY_POSITION, chosen_columns, labels_of
from backtest.data.read.columns.volume import named_volumes
from backtest.data.read.names import Name, meaning, words
from backtest.data.read.numbers import looks_like_number
from backtest.data.read.symbols import several_symbols, symbols_of_columns
from backtest.data.read.table import PADDING, Roles, Table, is_blank
from backtest.data.read.times.dates import looks_like_date, parse_clock
from backtest.data.read.times.numeric import looks_like_epoch
from backtest.errors import InputError

_NOT_THE_BARS_TIME = {"close", "closing", "end", "high", "low", "last", "zone", "frame", "expiry", "expiration", "of"}
_SYMBOL_NAMES = ("name", "sym", "tic", "stock", "asset", "coin")
_SYMBOL_CODES = ("code", "ts code", "代码", "股票代码")  # these may be digits
_EPOCH_NAMES = {"ticks", "times", "timestamps"}  # times only if they look it, and no column has a plainer name
_STARTS = {"start", "begin"}
_OF_THE_BAR = {"open", "opening", "utc", "gmt", "local", "stamp", "ms", "trade", "trading", "bar", "candle", "period"}


def find_roles(table: Table, columns: str | None) -> Roles:
    by_order = columns is not None and "=" not in columns
    given, extras = ({}, {}) if columns is None else chosen_columns(table, columns)
    if by_order:
        roles = Roles(by_order=True)
    elif table.labels is not None:
        roles = _from_names(table, labels_of(table), given)
    else:
        roles = Roles() if set(PRICES) <= set(given) else _from_order(table, extras.values(), "volume" not in given)
        roles.times = roles.times or _unnamed_times(table, set(given.values()))
    roles.prices |= {name: given[name] for name in PRICES if name in given}
    roles.volumes = [given["volume"]] if "volume" in given else [at for at in roles.volumes if at not in given.values()]
    roles.adjusted = given.get(ADJUSTED, roles.adjusted)
    if chosen := tuple(given[name] for name in ("date", "time") if name in given):
        clock = next((each[1:] for each in roles.times if each[0] == chosen[0]), ())
        roles.times, roles.other_dates = [chosen + clock if len(chosen) == 1 else chosen], []
    if roles.symbol is None and not by_order:
        roles.symbol = _likely_symbols(table, {*roles.positions, *extras.values()})
    roles.guessed &= not given
    roles.extras, roles.volume_given = extras, "volume" in given

    labels = ", ".join(map(table.label, range(table.width)))
    if missing := [name for name in PRICES if name not in roles.prices]:
        if len(missing) >= 3 and (ticks := _kind_of_ticks(labels)):
            raise InputError(
                f"{table.source} holds {ticks}, not bars. Its columns are: {labels:.200}. Export bars instead, or make "
                "them with pandas: prices.resample('1min').ohlc()."
            )
        raise InputError(
            f"{table.source} has no {' or '.join(map(repr, missing))} column. Its columns are: {labels:.200}. Name "
            f"them, or say which is which, with --columns {missing[0]}=NAME or with {BY_POSITION}."
        )
    if len(set(roles.prices.values())) < len(PRICES) and not set(PRICES) <= set(given):
        raise InputError(f"{table.source}: one column would be two of the prices. Name all four with --columns.")
    if not roles.times:
        raise InputError(
            f"{table.source} has no times. Its columns are: {labels:.200}. Name the one that holds them with "
            "--columns time=NAME, or give a DataFrame a DatetimeIndex."
        )
    return roles


def _kind_of_ticks(labels: str) -> str | None:
    said = set(words(labels))
    if {"bid", "ask"} <= said:
        return "quotes"
    return "single trades" if "price" in said and said & {"side", "size", "qty", "amount"} else None


def _likely_symbols(table: Table, taken: set[int]) -> int | None:
    """A column with a name that symbols often have, or a first column of words without a name."""
    for at in sorted(set(range(table.width)) - taken):
        name = " ".join(words(table.labels[at])) if table.labels and at < len(table.labels) else ""
        is_named = name in _SYMBOL_NAMES or not (at or name)
        if name in _SYMBOL_CODES or (is_named and table.head(at)[0] and _column_kind(table, at) is None):
            return at
    return None


def _from_names(table: Table, labels: list[str], given: dict[str, int]) -> Roles:
    names = {at: meaning(label) for at, label in enumerate(labels)}
    names |= {at: Name(None, ()) for at, label in enumerate(labels) if label.strip(PADDING) == "@time"}
    if table.time_index:
        names[0] = Name("time", ())
    if names[0][:2] == ("last", ()) and _column_kind(table, 0) in ("date", "datetime"):  # "Price" over yfinance's dates
        names[0] = Name(None, ())
    free = {at: name for at, name in names.items() if at not in given.values()}
    prices, others = _prices(table, free, [name for name in PRICES if name not in given])
    adjusted = [at for at, name in names.items() if name.role == "close" and {*name.others} == {*others, "adj"}]
    taken = {at for at, name in names.items() if name.role and not name.others} | set(prices.values())
    return Roles(
        prices=prices,
        times=[(0,)] if table.time_index else _named_times(table, names) or _unnamed_times(table, taken),
        other_dates=[
            at
            for at, name in names.items()
            if name.role == "time" and set(name.others) <= _OF_THE_BAR and _column_kind(table, at) == "datetime"
        ],
        volumes=named_volumes(labels, names, others),
        adjusted=adjusted[0] if len(adjusted) == 1 else None,
        symbol=next((at for at, name in names.items() if name[:2] == ("symbol", ())), None),
    )


def _prices(table: Table, names: dict[int, Name], wanted: list[str]) -> tuple[dict[str, int], tuple[str, ...]]:
    """The four must share their other words, so that an adjusted close or an ask never joins a plain open."""
    sets: dict[tuple[str, ...], dict[str, list[int]]] = {(): {}}
    for at, name in names.items():
        if name.role in (*PRICES, "last"):
            sets.setdefault(name.others, {}).setdefault(name.role, []).append(at)
    for found in sets.values():
        for role, twins in found.items():  # beside `high`, a `max` or an `h` is something else
            found[role] = [at for at in twins if role in words(table.label(at))] or twins
        if "last" in found:
            found.setdefault("close", found["last"])
    whole = [others for others, found in sets.items() if set(wanted) <= set(found)]
    is_unclear = len(whole) > 1 and () not in whole
    has_twins = any(len(sets[whole[0]][role]) > 1 for role in wanted) if whole else False
    if (is_unclear or has_twins) and len(symbols := symbols_of_columns(table)) > 1:
        raise several_symbols(table.source, symbols)
    if is_unclear:
        raise InputError(
            f"{table.source} has prices for {' and '.join(' '.join(others) for others in whole):.200}. Keep one set, "
            "or choose it with --columns open=NAME,high=NAME,low=NAME,close=NAME."
        )
    others = whole[0] if whole else max(sets, key=lambda others: len(sets[others]))
    for role in wanted:
        if len(twins := sets[others].get(role, [])) > 1:
            shown = " and ".join(f"{table.label(at)!r} (number {at + 1})" for at in twins[:2])
            raise InputError(f"{table.source} has two {role!r} columns: {shown}. Choose with --columns {role}=NUMBER.")
    return {role: sets[others][role][0] for role in wanted if role in sets[others]}, others


def _column_kind(table: Table, position: int) -> str | None:
    """What most of a column's first cells look like."""
    kinds = [_kind_of(text) for text in table.head(position)[:30] if not is_blank(text)]
    return max(kinds, key=kinds.count, default=None)


def _kind_of(text: str) -> str | None:
    if looks_like_date(text):
        return "datetime" if re.search(r"\d:\d\d|\d{8}\D\d{4}| \d\d?[.-](?:\d\d|[AP]M)(?:\.\d\d)?$", text) else "date"
    if ":" in text and parse_clock(text):
        return "clock"
    return "epoch" if looks_like_epoch(text) else "number" if looks_like_number(text) else None


def _named_times(table: Table, names: dict[int, Name]) -> list[tuple[int, ...]]:
    """Best first: a number since 1970 has no zone to mistake, and a date alone says the least."""
    positions = [at for at, name in names.items() if name.role == "time" and not _NOT_THE_BARS_TIME & set(name.others)]
    kinds = {at: _column_kind(table, at) for at in positions}
    plain = [at for at in positions if set(names[at].others) <= _STARTS | _OF_THE_BAR]
    if not plain and not words(labels_of(table)[0]) and _column_kind(table, 0) in ("date", "datetime"):
        return []  # an index without a name, and not the `earnings_date` beside it
    positions = [at for at in positions if at in plain or kinds[at] not in (None, "number")]
    positions.sort(
        key=lambda at: (at not in plain, *(not each & set(names[at].others) for each in (_STARTS, {"utc", "gmt"})))
    )
    days = [at for at in positions if kinds[at] in ("date", "datetime")]
    days = days or [at for at in positions if kinds[at] in ("number", None)][:1]
    # Dates that are all different need no `funding_time` to tell them apart.
    is_daily = bool(days) and len({row[days[0]] for row in table.sample}) == len(table.sample) > 2
    clocks = [at for at in positions if kinds[at] == "clock" and (at in plain or not is_daily)]
    clocks = clocks or [at for at in plain if kinds[at] == "number" and at not in days and _is_time_of_day(table, at)]
    epochs = {at: _seconds(table, at) for at in positions if kinds[at] == "epoch" and (at in plain or not days)}
    if not clocks and any(kinds[at] == "datetime" for at in days):
        # With fractions of a second, it is a last trade or a bar's end.
        epochs = {at: seconds for at, seconds in epochs.items() if all(each.is_integer() for each in seconds)}
    # Of a `t` and a `T`, the earlier is the bar's start.
    ranked: list[tuple[int, ...]] = [(at,) for at in sorted(epochs, key=lambda at: (at not in plain, epochs[at]))]
    if days and clocks:
        return [*ranked, (days[0], clocks[0])]
    return ranked + [(at,) for at in sorted(days, key=lambda at: (at not in plain, kinds[at] != "datetime"))[:1]]


def _seconds(table: Table, position: int) -> list[float]:
    """The first of a column's times since 1970, in whichever unit they are."""
    sizes = [float(text) for text in table.head(position)[:30] if looks_like_epoch(text)]
    return [round(size / 1000 ** max((len(f"{abs(size):.0f}") - 9) // 3, 0), 4) for size in sizes]


def _is_time_of_day(table: Table, position: int) -> bool:
    return not {"day", "date", "t", "dt", "ts"} & set(words(table.label(position)))


def _unnamed_times(table: Table, taken: set[int]) -> list[tuple[int, ...]]:
    """The first column that looks like times, as an index that was written without a name does."""
    starts = [at for at in range(table.width) if _STARTS & set(words(table.label(at)))]
    epochs = [at for at in range(table.width) if table.label(at).lower() in _EPOCH_NAMES]
    for at in (*starts, *range(table.width)):
        kind = None if at in taken else _column_kind(table, at)
        is_named = table.labels is not None and meaning(table.label(at)).role is not None
        if (kind in ("date", "datetime") or (kind == "epoch" and (at < 2 or at in starts + epochs))) and not (
            is_named and at
        ):
            return [(at, at + 1) if kind == "date" and _is_clock(table, at + 1) else (at,)]
    return []


def _is_clock(table: Table, position: int) -> bool:
    """Digits such as 0930 or 093000 are a time of day if five more columns follow, and one has a leading zero."""
    if position >= table.width:
        return False
    texts = table.head(position)
    is_digits = all(text.isdecimal() and parse_clock(text) for text in texts) and any(text[0] == "0" for text in texts)
    return _column_kind(table, position) == "clock" or (is_digits and position + len(PRICES) < table.width)


def _from_order(table: Table, extras: Collection[int], check_volume: bool) -> Roles:
    """Time, open, high, low, close and volume. The prices themselves are checked against that later."""
    times = _unnamed_times(table, set())
    first = times[0][-1] + 1 if times else table.width
    numeric = [at for at in range(first, table.width) if _column_kind(table, at) not in (None, "clock", "datetime")]
    if len(numeric) < len(PRICES):
        raise InputError(
            f"{table.source} has no header, and its rows are not a time and then four prices; the first is "
            f"{table.sample[0]!r:.120}. Add a header, or give {BY_POSITION}."
        )
    first = numeric[0]
    if any(first <= at < first + 4 for at in extras):
        raise InputError(f"{table.source} has no header, and an extra column is among its prices. Give {BY_POSITION}.")
    roles = Roles(dict(zip(PRICES, range(first, first + 4), strict=True)), times, guessed=True)
    if first + 4 in extras or first + 4 >= table.width:
        return roles
    if first + 4 in numeric or not all(row[first + 4].strip() for row in table.sample):
        roles.volumes = [first + 4]
        if check_volume and _follows(table, first + 4, roles.prices["close"]):
            raise InputError(
                f"{table.source} has no header, and column {first + 5} looks like a fifth price, not a volume. "
                f"Say which is which with {BY_POSITION}."
            )
    return roles


def _follows(table: Table, position: int, close: int) -> bool:
    """Whether a column keeps step with the close, as an adjusted close or an average price does."""
    pairs = zip(table.head(position), table.head(close), strict=True)
    plain = [[float(text.replace(",", ".")) for text in pair] for pair in pairs if all(map(_is_plain, pair))]
    ratios = np.array([value / price for value, price in plain if value and price])
    if len(ratios) < 3 or len({value for value, _ in plain}) < 3:
        return False
    return bool(0.02 < np.median(ratios) < 1.1 and np.median(np.abs(np.diff(np.log(ratios)))) < 0.02)


def _is_plain(text: str) -> bool:
    return re.fullmatch(r"\d{1,20}(?:[.,]\d{1,20})?", text, re.ASCII) is not None
