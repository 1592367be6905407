"""What a strategy's `rules` returns. One is built for every candidate, so these classes are kept light.

`Level`, `Side` and `Rules` are public. Each checks what it is given, and keeps it as a spec, which the engine reads.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from backtest.errors import InputError, finite_number
from features.durations import WindowLike
from features.series import Operand, Series, as_condition, as_operand

MAX_LEVERAGE = 100

_PRICES = ("price", "distance", "fraction")
_GOALS = (*_PRICES, "risk")


_Spec = TypeVar("_Spec")


@dataclass(slots=True)
class LevelSpec:
    kind: str
    value: Operand


@dataclass(slots=True)
class SideSpec:
    """The checked arguments of `Side`. In what `rules_for` returns, the windows are numbers of bars."""

    entry: Operand
    exit: "Operand | None"
    stop: LevelSpec | None
    target: LevelSpec | None
    trail: LevelSpec | None
    max_hold: Any
    size: float
    limit: LevelSpec | None
    trigger: LevelSpec | None
    expires: Any
    risk: float | None
    leverage: float
    cooldown: Any
    break_even: LevelSpec | None

    @property
    def level_values(self) -> list[Operand]:
        """Of the levels that it has, in the order in which an order is placed with them."""
        levels = self.limit, self.trigger, self.stop, self.target, self.trail, self.break_even
        return [level.value for level in levels if level]


@dataclass(slots=True)
class RulesSpec:
    long: SideSpec | None
    short: SideSpec | None
    require: bool
    plot: dict[str, Operand]


class _Face(Generic[_Spec]):
    __slots__ = ("_spec",)
    _spec: _Spec


def spec_of(face: _Face[_Spec]) -> _Spec:
    return face._spec  # noqa: SLF001


class Level(_Face[LevelSpec]):
    """Where an order, stop, target or trail lies. The value is a number or a series, read at the signal bar.

    Its origin is the entry bar's open, or the price of the side's `limit` or `trigger`; theirs is the signal's close.
    """

    __slots__ = ()

    def __init__(self, kind: str, value: Operand, /) -> None:
        self._spec = LevelSpec(kind, as_operand(value))

    @staticmethod
    def price(x: Operand) -> "Level":
        """At this price."""
        return Level("price", x)

    @staticmethod
    def distance(x: Operand) -> "Level":
        """This far from the origin."""
        return Level("distance", x)

    @staticmethod
    def fraction(x: Operand) -> "Level":
        """This share of the origin away from it: 0.02 is 2%."""
        return Level("fraction", x)

    @staticmethod
    def risk(multiple: Operand) -> "Level":
        """For a target or break-even: this multiple of the distance from the origin to the stop."""
        return Level("risk", multiple)


def _level(level: Level, role: str, kinds: tuple[str, ...]) -> LevelSpec:
    if type(level) is Level and (spec := spec_of(level)).kind in kinds:
        return spec
    found = f"Level.{spec.kind}(...)" if type(level) is Level else repr(level)
    raise InputError(f"A {role} must be {' or '.join(f'Level.{kind}(...)' for kind in kinds)}, not {found}.")


class Side(_Face[SideSpec]):
    """When to open a position on one side, and what closes it.

    The entry is at the next open, unless it waits for a better price (`limit`) or a worse one (`trigger`) until it
    `expires`, by default after one bar. The position is worth `size` of the equity times `leverage`, or less if it
    would otherwise lose more than `risk` of the equity at its stop. Reaching `break_even` moves the stop to the entry
    price. After an exit, nothing is entered for `cooldown`.
    """

    __slots__ = ()

    def __init__(
        self,
        entry: Series | bool,
        *,
        exit: Series | bool | None = None,
        stop: Level | None = None,
        target: Level | None = None,
        trail: Level | None = None,
        max_hold: WindowLike | None = None,
        size: float = 1.0,
        limit: Level | None = None,
        trigger: Level | None = None,
        expires: WindowLike | None = None,
        risk: float | None = None,
        leverage: float | None = None,
        cooldown: WindowLike | None = None,
        break_even: Level | None = None,
    ) -> None:
        # By position, in the order of the arguments: by name it takes twice as long.
        self._spec = side = SideSpec(
            as_condition(entry),
            None if exit is None else as_condition(exit),
            None if stop is None else _level(stop, "stop", _PRICES),
            None if target is None else _level(target, "target", _GOALS),
            None if trail is None else _level(trail, "trail", ("distance", "fraction")),
            max_hold,
            size if type(size) is float else finite_number(size, "size"),
            None if limit is None else _level(limit, "limit", _PRICES),
            None if trigger is None else _level(trigger, "trigger", _PRICES),
            expires,
            None if risk is None else finite_number(risk, "risk"),
            1.0 if leverage is None else finite_number(leverage, "leverage"),
            cooldown,
            None if break_even is None else _level(break_even, "break_even", _GOALS),
        )
        if not 0.0 < side.size <= 1.0:
            raise InputError(f"size is a share of equity, above 0 and at most 1, not {size!r}. For more, set leverage.")
        if limit and trigger:
            raise InputError("A side enters at a limit or at a trigger, not both.")
        if expires is not None and not (limit or trigger):
            raise InputError("expires is how long a limit or a trigger waits, so this side needs one of those.")
        if risk is not None and not 0.0 < risk < 1.0:
            raise InputError(f"risk is a share of equity, above 0 and below 1, not {risk!r}. Write 1% as 0.01.")
        if risk is not None and not (stop or trail):
            raise InputError("risk is what a trade loses at its stop, so this side needs a stop or a trail.")
        if not 1.0 <= side.leverage <= MAX_LEVERAGE:
            raise InputError(f"leverage must be from 1 to {MAX_LEVERAGE}, not {leverage!r}. For less, set size.")
        for goal in () if stop else (side.target, side.break_even):
            if goal and goal.kind == "risk":
                raise InputError("Level.risk() measures from the stop, so this side needs a stop.")


class Rules(_Face[RulesSpec]):
    """A strategy's sides. A candidate whose `require` is false is not simulated; `plot` names series to draw."""

    __slots__ = ()

    def __init__(
        self,
        *,
        long: Side | None = None,
        short: Side | None = None,
        require: bool = True,
        plot: Mapping[str, Operand] | None = None,
    ) -> None:
        for name, side in (("long", long), ("short", short)):
            if side is not None and type(side) is not Side:
                raise InputError(f"Rules({name}=...) takes a Side, as in {name}=Side(entry), not {side!r}.")
        if not isinstance(require, bool | np.bool_):
            raise InputError(f"require takes a plain True or False made from the parameters, not {require!r}.")
        if long is None and short is None and require:
            raise InputError("Rules needs a long side, a short side or both.")
        buy, sell = spec_of(long) if long else None, spec_of(short) if short else None
        for level in (buy.stop, buy.trail) if buy else ():
            if level and level.kind == "fraction" and type(level.value) is float and level.value > 1.0:
                raise InputError(f"Level.fraction({level.value:g}) lies below a price of zero. Write 2% as 0.02.")
        if plot is not None and not isinstance(plot, Mapping):
            raise InputError('plot takes a dict of names and series, such as {"fast": f.ema(bars.close, 20)}.')
        plotted = {name: as_operand(series) for name, series in plot.items()} if plot else {}
        self._spec = RulesSpec(buy, sell, require, plotted)
