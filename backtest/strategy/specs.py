"""The checked arguments of the classes in rules.py, as the engine reads them.

In what `rules_for` returns, every window is a number of bars.
"""

from dataclasses import dataclass
from typing import Any

from features.series import Operand, Series
from features.sessions import Session, end_of


@dataclass(slots=True)
class LevelSpec:
    kind: str
    value: Operand


@dataclass(slots=True)
class ExitSpec:
    condition: Operand
    min_profit: float | None = None
    min_hold: Any = None


@dataclass(slots=True)
class TargetSpec:
    level: LevelSpec
    share: float = 1.0
    after: Any = None


@dataclass(slots=True)
class TrailSpec:
    level: LevelSpec
    after: LevelSpec | None = None


@dataclass(slots=True)
class AddSpec:
    level: LevelSpec
    times: int
    against: bool
    scale: float


@dataclass(slots=True)
class SideSpec:
    entry: Operand
    exit: ExitSpec | None
    stop: LevelSpec | None
    targets: tuple[TargetSpec, ...]
    trail: TrailSpec | None
    max_hold: Any
    size: Operand
    limit: LevelSpec | None
    trigger: LevelSpec | None
    expires: Any
    risk: float | None
    leverage: float
    cooldown: Any
    break_even: LevelSpec | None
    quantity: "Operand | None"
    session: Session | None
    max_entries: int | None
    fills_at_close: bool
    add: AddSpec | None
    rank: "Operand | None"

    @property
    def amount(self) -> "Operand | None":
        """Its quantity, or a size that is a series."""
        return self.size if isinstance(self.size, Series) else self.quantity

    @property
    def signal_values(self) -> list[Operand]:
        """What is read at a signal, in the order in which an order is placed with it."""
        values: list[Operand] = [end_of(self.session)] if self.session else []
        trail = (self.trail.level, self.trail.after) if self.trail else ()
        for level in (self.limit, self.trigger, self.stop, *trail, self.break_even, self.add and self.add.level):
            if level:
                values.append(level.value)
        for target in self.targets:
            values.append(target.level.value)
        if (amount := self.amount) is not None:
            values.append(amount)
        return values if self.rank is None else [*values, self.rank]


@dataclass(slots=True)
class WeightsSpec:
    weights: Operand
    rebalance: Operand
    leverage: float


@dataclass(slots=True)
class RulesSpec:
    long: SideSpec | None
    short: SideSpec | None
    require: bool
    plot: dict[str, Operand]
    bracket: bool
    weights: WeightsSpec | None = None
    """It replaces the sides."""
