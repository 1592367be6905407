"""The terms on which a market is traded."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from backtest.errors import InputError
from backtest.market.costs import Costs
from backtest.market.instruments import Instrument, as_instrument


@dataclass(frozen=True)
class Terms:
    costs: Costs = field(default_factory=Costs)
    instrument: Instrument = field(default_factory=Instrument)

    def __post_init__(self) -> None:
        if self.costs.slippage_ticks and self.instrument.tick is None:
            raise InputError("slippage_ticks needs the size of a tick. Name the instrument, or give its tick.")

    @classmethod
    def of(cls, settings: Mapping[str, Any], usual: "Terms | None" = None) -> Self:
        """From any of `settings`, and an "instrument" that they refine. The rest are the `usual` ones, or defaults."""
        costs, sizes = (
            {name: settings[name] for name in vars(kind()) if name in settings} for kind in (Costs, Instrument)
        )
        instrument = as_instrument(settings.get("instrument", usual and usual.instrument))
        return cls(replace(usual.costs, **costs) if usual else Costs(**costs), replace(instrument, **sizes))

    @property
    def settings(self) -> dict[str, Any]:
        """Side by side, each under the name of its flag."""
        return asdict(self.costs) | asdict(self.instrument)
