"""The checked arguments of the classes in rules.py, as the engine reads them.

In what `rules_for` returns, every window is a number of bars.
"""

from dataclasses import dataclass
from typing import Any

from features.series import Operand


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
    session: Any
    max_entries: int | None
    fills_at_close: bool
    add: AddSpec | None

    @property
    def level_values(self) -> list[Operand]:
        """Of the levels that it has, in the order in which an order is placed with them."""
        target, trail = self.targets[0].level if self.targets else None, self.trail and self.trail.level
        levels = self.limit, self.trigger, self.stop, target, trail, self.break_even
        return [level.value for level in levels if level]


@dataclass(slots=True)
class RulesSpec:
    long: SideSpec | None
    short: SideSpec | None
    require: bool
    plot: dict[str, Operand]
    bracket: bool
