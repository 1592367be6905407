"""Decides which column is the volume: by its name, and by telling it from its value in the quote currency."""

import re
from collections.abc import Mapping

import numpy as np

from backtest.data.bars import PRICES
from backtest.data.findings import Findings, counted
from backtest.data.read.names import Name, meaning, words
from backtest.data.read.numbers import sampled_numbers
from backtest.data.read.table import Cells, Mask, Roles, Table
from features.arrays import Floats

UP_AND_DOWN = ("up", "down")
_QUOTE_CURRENCIES = {"usd", "usdt", "usdc", "busd", "eur", "gbp", "jpy", "quote"}
_KINDS_OF_VOLUME = frozenset(words("real base asset total traded trade share shares from candle acc 株 手"))
_UNITS_TRADED = {"stuck", "stucke", "stuecke"}  # beside these, a German `Volumen` is money
_INDICATORS = {"ma", "sma", "ema", "avg", "osc", "rsi", "buy", "sell", "up", "down", "bid", "ask", "adj", "pct"}
_QUANTITIES = {"amount", "amt", "qty", "quantity", "size", "notional", "turnover"}
_PARTS = _INDICATORS | {"taker", "maker"}  # about half the volume, which at a price of 2 would pass for it
_ROUNDING = 1.002  # how far past its bar's range a quotient of rounded numbers may lie
_MOST = 0.8  # of the bars with trades


def named_volumes(labels: list[str], names: dict[int, Name], of_prices: tuple[str, ...]) -> list[int]:
    """What was traded, in units of the market itself; else its value; else a count of ticks."""
    ranked = []
    for at, name in names.items():
        others = set(name.others) - set(of_prices) - _KINDS_OF_VOLUME
        is_unit = (
            len(others) == 1 and re.search(r"[\s_][A-Z]{2,6}\W*$|\(\w+\)", labels[at]) and not others & _INDICATORS
        )
        if name.role == "volume" and (not others or others == {"tick"} or is_unit or others <= _QUOTE_CURRENCIES):
            rank = 3 if others == {"tick"} else 2 if others & _QUOTE_CURRENCIES else 1 if others else 0
            said = set(words(labels[at]))
            ranked.append((rank, name.others != of_prices, not said & _UNITS_TRADED, "volume" not in said, at))
    return [at for *_, at in sorted(ranked)]


@np.errstate(all="ignore")
def volumes_in_units(table: Table, roles: Roles, mark: str | None, findings: Findings) -> list[int]:
    """The candidates for the volume. If the first is another column times the price, that column goes before it."""
    named, prices = roles.volumes[0], roles.prices
    rivals = [at for at in quantities(table, roles) if at != named]
    if not rivals:
        return roles.volumes
    low, high, volume, *others = sampled_numbers(table, [prices["low"], prices["high"], named, *rivals], mark)
    its_values = {at for at, other in zip(rivals, others, strict=True) if _fit(other, volume, low, high) >= _MOST}
    for at, other in zip(rivals, others, strict=True):
        if its_values - {at} or (fit := _fit(volume, other, low, high)) < _MOST:
            continue
        # The other way round fits too if the price is near 1, or near 3.16 with lots of 100 and money in thousands.
        scale = 10 ** np.round(np.log10(np.median((volume / other * low)[_traded(volume, other, low)])))
        first, second = table.label(named), table.label(at)
        if fit > _fit(scale * other, volume, low, high):
            findings.warnings.append(
                f"{table.source}: {first!r} is {second!r} times the price, a value in the quote currency, so "
                f"{second!r} is read as the volume. Confirm or change that with --columns volume=NAME."
            )
            return [at, *(each for each in roles.volumes if each != at)]
        if scale != 1:  # at a price of 1, the two are the same
            findings.warnings.append(
                f"{table.source}: {first!r} is read as the volume, but could be the value of {second!r} in the quote "
                "currency. Say which is the volume with --columns volume=NAME."
            )
    return roles.volumes


@np.errstate(all="ignore")
def unswapped(
    table: Table,
    cells: Cells,
    position: int,
    rivals: Mapping[int, Floats],
    values: Mapping[str, Floats],
    findings: Findings,
) -> Floats:
    """The volume, taken from another column in the rows where it has changed places with its value."""
    volume, low, high = values["volume"], values["low"], values["high"]
    for at, other in rivals.items():
        straight, swapped = _within(other / volume, low, high), _within(volume / other, low, high)
        traded = _traded(volume, other, low)
        rows = traded & swapped & ~straight
        if rows.any() and (traded & straight & ~swapped).any() and (straight | swapped)[traded].mean() >= _MOST:
            first, second = table.label(position), table.label(at)
            findings.warnings.append(
                f"{table.source}: {first!r} and {second!r} change places in {counted(rows.sum(), 'bar')} (first at "
                f"{cells.place(int(np.argmax(rows)))}): there {first!r} is {second!r} times the price, so {second!r} "
                "is read as the volume. To read one column throughout, give --columns volume=NAME."
            )
            return np.where(rows, other, volume)
    return volume


def tradestation_volumes(table: Table) -> tuple[str, ...]:
    """The two names beside the prices, if the header is TradeStation's. Within a day, its volume is Up + Down."""
    names = {table.label(at).lower() for at in range(8)}
    return next((pair for pair in (UP_AND_DOWN, ("vol", "oi")) if names == {"date", "time", *PRICES, *pair}), ())


def quantities(table: Table, roles: Roles) -> list[int]:
    """The columns that may hold the volume or its value."""
    taken = {*roles.prices.values(), *roles.extras.values()}
    return [at for at in range(table.width) if at not in taken and _is_quantity(table.label(at))]


def _is_quantity(label: str) -> bool:
    said = words(label)
    return _PARTS.isdisjoint(said) and (meaning(label).role == "volume" or not _QUANTITIES.isdisjoint(said))


def _traded(value: Floats, units: Floats, low: Floats) -> Mask:
    return (value > 0) & (units > 0) & (low > 0)


def _fit(value: Floats, units: Floats, low: Floats, high: Floats) -> float:
    """The share of the bars with trades in which `value` is `units` times a price within the bar."""
    traded = _traded(value, units, low)
    return float(_within(value / units, low, high)[traded].mean()) if traded.any() else 0.0


def _within(price: Floats, low: Floats, high: Floats) -> Mask:
    return (price >= low / _ROUNDING) & (price <= high * _ROUNDING)
