"""Everything that a simulation needs besides the parameters."""

from dataclasses import dataclass

from backtest.errors import InputError, finite_number
from backtest.strategy.base import Strategy
from features.backend import Floats


@dataclass(frozen=True, kw_only=True)
class Costs:
    """Paid on every fill, in basis points: 5 is 0.05%."""

    fee_bps: float = 5.0
    slippage_bps: float = 5.0

    def __post_init__(self) -> None:
        for name in ("fee_bps", "slippage_bps"):
            value = finite_number(getattr(self, name), name)
            if not 0 <= value < 10_000:
                raise InputError(f"{name} must be at least 0 and below 10,000 (which is 100%), not {value:g}.")
            object.__setattr__(self, name, value)


@dataclass(frozen=True, eq=False)
class Job:
    strategy: type[Strategy]
    columns: dict[str, Floats]
    """The bars up to the span's last, and none after it."""
    first: int
    """The span's first bar. Earlier ones only warm up the features."""
    timeframe: int
    costs: Costs
    cash: float

    @property
    def bars(self) -> int:
        return len(self.columns["close"])
