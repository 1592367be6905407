"""What is traded: the worth of a point, the steps of price and quantity, and the margin."""

import os
import tomllib
from dataclasses import dataclass, fields
from itertools import combinations
from pathlib import Path

from backtest.errors import InputError, finite_number, unknown


@dataclass(frozen=True, kw_only=True)
class Instrument:
    """Quantities count units: shares, coins or contracts. By default any fraction of one trades, at any price."""

    point_value: float = 1.0
    """The money that one unit makes when the price rises by 1."""
    tick: float | None = None
    lot: float | None = None
    """Quantities are rounded down to a multiple of it."""
    margin: float | None = None
    """The equity that each unit needs."""

    def __post_init__(self) -> None:
        for name in (each.name for each in fields(self)):
            if (value := getattr(self, name)) is not None or name == "point_value":
                if finite_number(value, name) <= 0:
                    raise InputError(f"{name} must be above zero, not {value!r}.")
                object.__setattr__(self, name, float(value))


InstrumentLike = Instrument | str | os.PathLike[str] | None

# CME Group's point values and ticks. Margins change from week to week, so none is given. Grains are priced in cents.
_FUTURES = {
    "ES": (50, 0.25),
    "MES": (5, 0.25),
    "NQ": (20, 0.25),
    "MNQ": (2, 0.25),
    "YM": (5, 1),
    "MYM": (0.5, 1),
    "RTY": (50, 0.1),
    "M2K": (5, 0.1),
    "CL": (1_000, 0.01),
    "MCL": (100, 0.01),
    "NG": (10_000, 0.001),
    "GC": (100, 0.1),
    "MGC": (10, 0.1),
    "SI": (5_000, 0.005),
    "HG": (25_000, 0.0005),
    "ZB": (1_000, 1 / 32),
    "ZN": (1_000, 1 / 64),
    "ZF": (1_000, 1 / 128),
    "ZC": (50, 0.25),
    "ZS": (50, 0.25),
    "ZW": (50, 0.25),
    "6E": (125_000, 0.00005),
    "M6E": (12_500, 0.0001),
    "6B": (62_500, 0.0001),
    "6J": (12_500_000, 0.0000005),
}
_CURRENCIES = ("EUR", "GBP", "AUD", "NZD", "USD", "CAD", "CHF", "JPY")  # of two, the earlier is a pair's base
KNOWN = {name: Instrument(point_value=point, tick=tick, lot=1) for name, (point, tick) in _FUTURES.items()} | {
    base + quote: Instrument(tick=0.001 if quote == "JPY" else 0.00001, lot=1_000)
    for base, quote in combinations(_CURRENCIES, 2)
}


def as_instrument(given: InstrumentLike) -> Instrument:
    """From a known name, such as "MES" or "EUR/USD", or a TOML file of Instrument's arguments."""
    if given is None or isinstance(given, Instrument):
        return given or Instrument()
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"instrument must be an Instrument, a name such as 'MES' or a TOML file, not {given!r:.60}.")
    text = os.fspath(given)
    if text.lower().endswith(".toml"):
        return _read(Path(text))
    if (name := text.strip().upper().replace("/", "")) not in KNOWN:
        near = str(unknown("instrument", text.upper(), KNOWN))
        raise InputError(f"{near} For another, give its point value, tick and lot, or a .toml file of those.")
    return KNOWN[name]


def _read(path: Path) -> Instrument:
    names = [each.name for each in fields(Instrument)]
    try:
        values = tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
        if others := [key for key in values if key not in names]:
            raise unknown("key", others[0], names)
        return Instrument(**values)
    except OSError as error:
        raise InputError(f"Cannot read the instrument {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"Cannot use the instrument {path}: {error}") from error
