"""What a strategy says. These take the product's arguments, with series from `reference_features`, and whole bars."""

from dataclasses import dataclass

import pandas as pd

from tests.support.reference_features import Series


def value_at(x, bar):
    return float(x.values[bar] if isinstance(x, Series) else x)


def fires(condition, bar):
    return condition is not None and value_at(condition, bar) == 1


@dataclass
class Level:
    kind: str
    value: object

    price = staticmethod(lambda x: Level("price", x))
    distance = staticmethod(lambda x: Level("distance", x))
    fraction = staticmethod(lambda x: Level("fraction", x))
    risk = staticmethod(lambda x: Level("risk", x))


@dataclass
class Exit:
    condition: object
    min_profit: float | None = None
    min_hold: int | None = None


@dataclass
class Target:
    level: Level
    share: float = 1.0
    after: int | None = None


@dataclass
class Trail:
    level: Level
    after: Level | None = None


@dataclass
class Add:
    level: Level
    times: int = 1
    against: bool = False
    scale: float = 1.0


@dataclass(frozen=True)
class Session:
    hours: str
    tz: str

    def ends(self, times):
        """For each time, the end of the session in which it lies, or None. No clock may change within the hours."""
        start, end = (pd.Timedelta(f"{each}:00") for each in self.hours.split("-"))
        day, clock = pd.Timedelta(days=1), times.tz_convert(self.tz).tz_localize(None)
        since_start, length = (clock - clock.normalize() - start) % day, (end - start) % day or day
        ends = times + length - since_start
        return [each if inside else None for each, inside in zip(ends, since_start < length, strict=True)]


@dataclass
class Side:
    entry: object
    exit: object = None
    stop: Level | None = None
    target: Level | Target | list | None = None
    trail: Level | Trail | None = None
    max_hold: int | None = None
    size: object = 1.0
    limit: Level | None = None
    trigger: Level | None = None
    expires: int = 1
    risk: float | None = None
    leverage: float = 1.0
    cooldown: int = 0
    break_even: Level | None = None
    quantity: object = None
    session: Session | None = None
    max_entries: int | None = None
    fill: str = "open"
    add: Add | None = None

    def __post_init__(self):
        listed = self.target if isinstance(self.target, list) else [self.target] if self.target else []
        self.targets = [each if isinstance(each, Target) else Target(each) for each in listed]
        self.trail = Trail(self.trail) if isinstance(self.trail, Level) else self.trail
        self.exit = self.exit if isinstance(self.exit, Exit) else Exit(self.exit)
        self.waits = bool(self.limit or self.trigger)
        self.by_quantity = self.quantity is not None

    def plain_exit_fires(self, bar):
        """Rule 26: only an exit that does not look at the position blocks an entry or cancels an order."""
        return self.exit.min_profit is None and self.exit.min_hold is None and fires(self.exit.condition, bar)


@dataclass
class Rules:
    long: Side | None = None
    short: Side | None = None
    bracket: bool = False
