"""The terms on which a market is traded."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from backtest.errors import InputError
from backtest.market.costs import Costs
from backtest.market.instruments import Instrument, as_instrument
from features.calendars import calendar_name


@dataclass(frozen=True)
class Terms:
    costs: Costs = field(default_factory=Costs)
    instrument: Instrument = field(default_factory=Instrument)
    calendar: str | None = None

    def __post_init__(self) -> None:
        if self.costs.slippage_ticks and self.instrument.tick is None:
            raise InputError("slippage_ticks needs the size of a tick. Name the instrument, or give its tick.")
        if self.calendar is not None:
            object.__setattr__(self, "calendar", calendar_name(self.calendar))

    @classmethod
    def of(cls, settings: Mapping[str, Any], usual: "Terms | None" = None) -> Self:
        """From any of `settings`, and an "instrument" that they refine. The rest are the `usual` ones, or defaults."""
        costs, sizes = (
            {name: settings[name] for name in vars(kind()) if name in settings} for kind in (Costs, Instrument)
        )
        instrument = as_instrument(settings.get("instrument", usual and usual.instrument))
        calendar = settings.get("calendar", usual and usual.calendar)
        return cls(_changed(usual.costs, costs) if usual else Costs(**costs), replace(instrument, **sizes), calendar)

    @property
    def is_proportional(self) -> bool:
        """Whether twice the cash makes the same trades at twice the size."""
        return not (self.instrument.lot or self.costs.minimum_fee)

    @property
    def settings(self) -> dict[str, Any]:
        """Side by side, each under the name of its flag."""
        return asdict(self.costs) | asdict(self.instrument) | {"calendar": self.calendar}


def _changed(usual: Costs, given: Mapping[str, Any]) -> Costs:
    """Rule 19: a default fee or slippage gives way to another kind that is newly given."""
    default = Costs()
    new = Costs(**{name: value for name, value in given.items() if value and not getattr(usual, name)})
    defaults = [name for name in ("fee_bps", "slippage_bps") if getattr(usual, name) == getattr(default, name)]
    return replace(usual, **{**{name: getattr(new, name) for name in defaults}, **given})
