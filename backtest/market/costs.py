"""What trading costs."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from backtest.errors import InputError, finite_number
from features.durations import format_duration, parse_duration
from features.series import TIME

NOT_RATES = ("open", "high", "low", "close", "volume", TIME)
"""The columns that `funding` and `spread` cannot name."""
_NOT_GIVEN: Any = ...


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What trading costs. The fee and slippage are paid on every fill, in basis points: 5 is 0.05%."""

    fee_bps: float = _NOT_GIVEN
    """5, or 0 where `fee_per_unit` is given."""
    slippage_bps: float = _NOT_GIVEN
    """5, or 0 where `slippage_ticks` or `spread` is given."""
    funding: float | str = 0.0
    """The share of its value that a long pays, and a short receives, in each `funding_period`; or a column's name."""
    funding_period: str = "8h"
    borrow_rate: float = 0.0
    """Yearly, on what is borrowed: 0.05 is 5%."""
    fee_per_unit: float = _NOT_GIVEN
    minimum_fee: float = 0.0
    """For each fill."""
    slippage_ticks: float = _NOT_GIVEN
    spread: float | str = _NOT_GIVEN
    """From bid to ask, in units of price; or a column's name. Each fill pays half."""
    swap_long: float = 0.0
    """Yearly, on the position's value. A positive one is paid."""
    swap_short: float = 0.0

    def __post_init__(self) -> None:
        defaults = {
            "fee_bps": 5.0 * (self.fee_per_unit is _NOT_GIVEN),
            "slippage_bps": 5.0 * (self.slippage_ticks is self.spread is _NOT_GIVEN),
            **dict.fromkeys(("fee_per_unit", "slippage_ticks", "spread"), 0.0),
        }
        for name, value in vars(self).items():
            value = defaults.get(name) if value is _NOT_GIVEN else value
            if name in ("funding", "spread") and isinstance(value, str):
                object.__setattr__(self, name, _column(name, value))
            elif name != "funding_period":
                object.__setattr__(self, name, _rate(name, value))
        try:
            if not isinstance(self.funding_period, str | timedelta):
                raise InputError
            period = format_duration(parse_duration(self.funding_period))
        except InputError:
            raise InputError(f"funding_period must be a duration such as '8h', not {self.funding_period!r}.") from None
        object.__setattr__(self, "funding_period", period)


def _column(name: str, label: str) -> str:
    if label.strip().lower() in ("", *NOT_RATES):
        raise InputError(f"{name} must be a number or the name of an extra column, not {label!r}.")
    return label.strip().lower()  # as the bars' columns are named


def _rate(name: str, given: object) -> float:
    value = finite_number(given, f"{name}, unless it names a column," if name in ("funding", "spread") else name)
    if name.endswith("_bps") and not 0 <= value < 10_000:
        raise InputError(f"{name} must be at least 0 and below 10,000 (which is 100%), not {value:g}.")
    if name in ("funding", "swap_long", "swap_short"):
        if not abs(value) < 1:
            example = "0.01% as 0.0001" if name == "funding" else "2% a year as 0.02"
            raise InputError(f"{name} must lie between -1 and 1, not {value:g}. Write {example}.")
    elif value < 0:
        raise InputError(f"{name} must be at least 0, not {value:g}.")
    return value
