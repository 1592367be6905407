"""What a strategy's `rules` returns. One is built for every candidate, so these classes are kept light."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from backtest.errors import InputError, finite_number
from features.durations import WindowLike
from features.series import Operand, Series, as_condition, as_operand

MAX_LEVERAGE = 100

_PRICES = ("price", "distance", "fraction")
_GOALS = (*_PRICES, "risk")


class Level:
    """Where an order, stop, target or trail lies. The value is a number or a series, read at the signal bar.

    Its origin is the entry bar's open, or the price of the side's `limit` or `trigger`; theirs is the signal's close.
    """

    __slots__ = ("_kind", "_value")

    def __init__(self, kind: str, value: Operand, /) -> None:
        self._kind, self._value = kind, as_operand(value)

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


def _level(level: Level | None, role: str, kinds: tuple[str, ...]) -> Level | None:
    if level is None or (type(level) is Level and level._kind in kinds):
        return level
    found = f"Level.{level._kind}(...)" if type(level) is Level else repr(level)
    raise InputError(f"A {role} must be {' or '.join(f'Level.{kind}(...)' for kind in kinds)}, not {found}.")


class Options(NamedTuple):
    """The settings that most sides do without."""

    limit: Level | None
    trigger: Level | None
    expires: WindowLike
    risk: float
    leverage: float
    cooldown: WindowLike
    break_even: Level | None


class Side:
    """When to open a position on one side, and what closes it.

    The entry is at the next open, unless it waits for a better price (`limit`) or a worse one (`trigger`) until it
    `expires`, by default after one bar. The position is worth `size` of the equity times `leverage`, or less if it
    would otherwise lose more than `risk` of the equity at its stop. Reaching `break_even` moves the stop to the entry
    price. After an exit, nothing is entered for `cooldown`.
    """

    __slots__ = ("_entry", "_exit", "_max_hold", "_options", "_size", "_stop", "_target", "_trail")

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
        self._entry = as_condition(entry)
        self._exit = None if exit is None else as_condition(exit)
        self._stop = _level(stop, "stop", _PRICES)
        self._target = _level(target, "target", _GOALS)
        self._trail = _level(trail, "trail", ("distance", "fraction"))
        self._max_hold = max_hold
        self._size = size if type(size) is float else finite_number(size, "size")
        if target is not None and target._kind == "risk" and stop is None:
            raise InputError("Level.risk() measures from the stop, so this side needs a stop.")
        if not 0.0 < self._size <= 1.0:
            raise InputError(f"size is a share of equity, above 0 and at most 1, not {size!r}. For more, set leverage.")
        self._options: Options | None = None
        if not (limit is trigger is break_even is None and expires is cooldown is None and risk is leverage is None):
            self._options = Options(
                _level(limit, "limit", _PRICES),
                _level(trigger, "trigger", _PRICES),
                1 if expires is None else expires,
                0.0 if risk is None else finite_number(risk, "risk"),
                1.0 if leverage is None else finite_number(leverage, "leverage"),
                0 if cooldown is None else cooldown,
                _level(break_even, "break_even", _GOALS),
            )
            if limit and trigger:
                raise InputError("A side enters at a limit or at a trigger, not both.")
            if expires is not None and not (limit or trigger):
                raise InputError("expires is how long a limit or a trigger waits, so this side needs one of those.")
            if risk is not None and not 0.0 < risk < 1.0:
                raise InputError(f"risk is a share of equity, above 0 and below 1, not {risk!r}. Write 1% as 0.01.")
            if risk is not None and not (stop or trail):
                raise InputError("risk is what a trade loses at its stop, so this side needs a stop or a trail.")
            if not 1.0 <= self._options.leverage <= MAX_LEVERAGE:
                raise InputError(f"leverage must be from 1 to {MAX_LEVERAGE}, not {leverage!r}. For less, set size.")
            if break_even and break_even._kind == "risk" and not stop:
                raise InputError("Level.risk() measures from the stop, so this side needs a stop.")


class Rules:
    """A strategy's sides. A candidate whose `require` is false is not simulated; `plot` names series to draw."""

    __slots__ = ("_long", "_plot", "_require", "_short")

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
        for level in (long._stop, long._trail) if long else ():
            if level and level._kind == "fraction" and type(level._value) is float and level._value > 1.0:
                raise InputError(f"Level.fraction({level._value:g}) lies below a price of zero. Write 2% as 0.02.")
        if plot is not None and not isinstance(plot, Mapping):
            raise InputError('plot takes a dict of names and series, such as {"fast": f.ema(bars.close, 20)}.')
        self._long, self._short, self._require = long, short, require
        self._plot = {name: as_operand(series) for name, series in plot.items()} if plot else {}
