"""What trading costs."""

from dataclasses import dataclass
from datetime import timedelta

from backtest.errors import InputError, finite_number
from features.durations import format_duration, parse_duration
from features.series import TIME

NOT_RATES = ("open", "high", "low", "close", "volume", TIME)
"""The columns that `funding` cannot name."""


@dataclass(frozen=True, kw_only=True)
class Costs:
    """What trading costs. The fee and slippage are paid on every fill, in basis points: 5 is 0.05%."""

    fee_bps: float = 5.0
    slippage_bps: float = 5.0
    funding: float | str = 0.0
    """The share of its value that a long pays, and a short receives, in each `funding_period`; or a column's name."""
    funding_period: str = "8h"
    borrow_rate: float = 0.0
    """Yearly, on what is borrowed: 0.05 is 5%."""

    def __post_init__(self) -> None:
        for name in ("fee_bps", "slippage_bps"):
            value = finite_number(getattr(self, name), name)
            if not 0 <= value < 10_000:
                raise InputError(f"{name} must be at least 0 and below 10,000 (which is 100%), not {value:g}.")
            object.__setattr__(self, name, value)
        object.__setattr__(self, "borrow_rate", finite_number(self.borrow_rate, "borrow_rate"))
        if self.borrow_rate < 0:
            raise InputError(f"borrow_rate must be at least 0, not {self.borrow_rate:g}.")
        if not isinstance(self.funding, str):
            object.__setattr__(self, "funding", finite_number(self.funding, "funding, unless it names a column,"))
            if not abs(self.funding) < 1:
                raise InputError(f"funding must lie between -1 and 1, not {self.funding:g}. Write 0.01% as 0.0001.")
        elif self.funding.strip().lower() in ("", *NOT_RATES):
            raise InputError(f"funding must be a number or the name of an extra column, not {self.funding!r}.")
        else:
            object.__setattr__(self, "funding", self.funding.strip().lower())  # as the bars' columns are named
        try:
            if not isinstance(self.funding_period, str | timedelta):
                raise InputError
            period = format_duration(parse_duration(self.funding_period))
        except InputError:
            raise InputError(f"funding_period must be a duration such as '8h', not {self.funding_period!r}.") from None
        object.__setattr__(self, "funding_period", period)
