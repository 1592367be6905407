"""What a strategy's `rules` returns. One is built for every candidate, so these classes are kept light.

They are public. Each checks what it is given, and keeps it as a spec, which the engine reads.
"""

from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from backtest.errors import InputError, finite_number, whole_number
from backtest.strategy.specs import (
    AddSpec,
    ExitSpec,
    LevelSpec,
    RulesSpec,
    SideSpec,
    TargetSpec,
    TrailSpec,
    WeightsSpec,
)
from features.durations import WindowLike
from features.series import Operand, Series, as_condition, as_operand
from features.sessions import Session, as_session, entry_bars

MAX_LEVERAGE = 100
MAX_TARGETS = 8
MAX_ADDS = 100

_PRICES = ("price", "distance", "fraction")
_GOALS = (*_PRICES, "risk")

_Spec = TypeVar("_Spec")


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
        """For a target, break-even or a trail's `after`: this multiple of the distance from the origin to the stop."""
        return Level("risk", multiple)


class Exit(_Face[ExitSpec]):
    """An exit signal that counts only above a return before costs (`min_profit`), and from an age (`min_hold`)."""

    __slots__ = ()

    def __init__(
        self, condition: Series | bool, *, min_profit: float | None = None, min_hold: WindowLike | None = None
    ) -> None:
        least = None if min_profit is None else finite_number(min_profit, "min_profit")
        self._spec = ExitSpec(as_condition(condition), least, min_hold)


class Target(_Face[TargetSpec]):
    """Closes `share` of the largest quantity held, once. It is live when the position is `after` old."""

    __slots__ = ()

    def __init__(self, level: Level, *, share: float = 1.0, after: WindowLike | None = None) -> None:
        self._spec = TargetSpec(_level(level, "target", _GOALS), finite_number(share, "share"), after)
        if not 0.0 < share <= 1.0:
            raise InputError(f"share is a part of the position, above 0 and at most 1, not {share!r}. Half is 0.5.")


class Trail(_Face[TrailSpec]):
    """A trailing stop that starts only once the price has touched the level `after`."""

    __slots__ = ()

    def __init__(self, level: Level, *, after: Level | None = None) -> None:
        start = None if after is None else _level(after, "trail's after", _GOALS)
        self._spec = TrailSpec(_level(level, "trail", _PRICES), start)


class Add(_Face[AddSpec]):
    """Adds to a position up to `times` times, each that far from the last fill: in its favour, or `against` it.

    Each add is `scale` times the quantity of the one before.
    """

    __slots__ = ()

    def __init__(self, level: Level, *, times: int = 1, against: bool = False, scale: float = 1.0) -> None:
        self._spec = AddSpec(
            _level(level, "level to add at", ("distance", "fraction")),
            whole_number(times, "times", least=1, most=MAX_ADDS),
            _flag(against, "against"),
            finite_number(scale, "scale"),
        )
        if scale <= 0.0:
            raise InputError(f"scale multiplies the quantity before it, so it must be above 0, not {scale!r}.")


class Side(_Face[SideSpec]):
    """When to open a position on one side, and what closes it.

    The entry is at the next open, or with `fill="close"` at the signal's own close, unless it waits for a better price
    (`limit`) or a worse one (`trigger`) until it `expires`, by default after one bar. The position is `quantity` units;
    or it is worth `size` of the equity times `leverage`, or less if it would otherwise lose more than `risk` of the
    equity at its stop. Reaching `break_even` moves the stop to the entry price. After an exit, nothing is entered for
    `cooldown`. With a `session`, it enters only within that, at most `max_entries` times, and is flat by its end.
    In a portfolio, the signals with the highest `rank` take the free places.
    """

    __slots__ = ()

    def __init__(
        self,
        entry: Series | bool,
        *,
        exit: Series | bool | Exit | None = None,
        stop: Level | None = None,
        target: Level | Target | Sequence[Level | Target] | None = None,
        trail: Level | Trail | None = None,
        max_hold: WindowLike | None = None,
        size: float | Series = 1.0,
        limit: Level | None = None,
        trigger: Level | None = None,
        expires: WindowLike | None = None,
        risk: float | None = None,
        leverage: float | None = None,
        cooldown: WindowLike | None = None,
        break_even: Level | None = None,
        quantity: float | Series | None = None,
        session: Session | None = None,
        max_entries: int | None = None,
        fill: str = "open",
        add: Add | None = None,
        rank: float | Series | None = None,
    ) -> None:
        if type(fill) is not str or fill not in ("open", "close"):
            raise InputError(f'fill is "open" or "close", not {fill!r}.')
        if add is not None and type(add) is not Add:
            raise InputError(f"add takes an Add, as in add=Add(Level.fraction(0.02), times=3), not {_found(add)}.")
        # By position, in the order of the arguments: by name it takes twice as long.
        self._spec = side = SideSpec(
            as_condition(entry),
            None if exit is None else spec_of(exit) if isinstance(exit, Exit) else ExitSpec(as_condition(exit)),
            None if stop is None else _level(stop, "stop", _PRICES),
            () if target is None else _targets(target),
            None if trail is None else spec_of(trail if isinstance(trail, Trail) else Trail(trail)),
            max_hold,
            size if type(size) is float else _amount(size, "size"),
            None if limit is None else _level(limit, "limit", _PRICES),
            None if trigger is None else _level(trigger, "trigger", _PRICES),
            expires,
            None if risk is None else finite_number(risk, "risk"),
            1.0 if leverage is None else finite_number(leverage, "leverage"),
            cooldown,
            None if break_even is None else _level(break_even, "break_even", _GOALS),
            None if quantity is None else _amount(quantity, "quantity"),
            None if session is None else as_session(session),
            None if max_entries is None else whole_number(max_entries, "max_entries", least=1, most=10**9),
            fill == "close",
            None if add is None else spec_of(add),
            None if rank is None else _amount(rank, "rank"),
        )
        if session:  # rule 23
            side.entry = entry_bars(session) & entry
        _check_entry(side)
        _check_amount(side, has_leverage=leverage is not None)
        if not stop:
            _check_without_stop(side)


def _found(value: object) -> str:
    return f"Level.{spec_of(value).kind}(...)" if isinstance(value, Level) else repr(value)


def _level(level: object, role: str, kinds: tuple[str, ...]) -> LevelSpec:
    if type(level) is Level and (spec := spec_of(level)).kind in kinds:
        return spec
    raise InputError(f"A {role} must be {' or '.join(f'Level.{kind}(...)' for kind in kinds)}, not {_found(level)}.")


def _targets(given: object) -> tuple[TargetSpec, ...]:
    if not isinstance(given, list | tuple):
        return (_target(given),)
    if not 1 <= len(given) <= MAX_TARGETS:
        raise InputError(f"A list of targets has from 1 to {MAX_TARGETS}, not {len(given)}.")
    return tuple(map(_target, given))


def _target(given: object) -> TargetSpec:
    return spec_of(given) if isinstance(given, Target) else TargetSpec(_level(given, "target", _GOALS))


def _amount(value: object, name: str) -> Operand:
    return value if isinstance(value, Series) else finite_number(value, f"{name}, unless it is a series,")


def _flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} takes a plain True or False made from the parameters, not {value!r}.")
    return bool(value)


def _check_entry(side: SideSpec) -> None:
    waits = side.limit or side.trigger
    if side.limit and side.trigger:
        raise InputError("A side enters at a limit or at a trigger, not both.")
    if side.expires is not None and not waits:
        raise InputError("expires is how long a limit or a trigger waits, so this side needs one of those.")
    if side.fills_at_close and waits:
        raise InputError('fill="close" enters at the close of the signal, so it cannot wait for a limit or a trigger.')
    if side.max_entries and side.session is None:
        raise InputError("max_entries counts the entries of each session, so this side needs a session.")


def _check_amount(side: SideSpec, *, has_leverage: bool) -> None:
    size, risk, quantity = side.size, side.risk, side.quantity
    if quantity is not None:
        if isinstance(size, Series) or size != 1.0 or risk is not None or has_leverage:
            raise InputError("quantity is a number of units, which replaces size, risk and leverage. Leave those out.")
        if isinstance(quantity, float) and quantity <= 0.0:
            raise InputError(f"quantity is a number of units, above 0 for a short too, not {quantity:g}.")
    if isinstance(size, float) and not 0.0 < size <= 1.0:
        raise InputError(f"size is a share of equity, above 0 and at most 1, not {size:g}. For more, set leverage.")
    if risk is not None and not 0.0 < risk < 1.0:
        raise InputError(f"risk is a share of equity, above 0 and below 1, not {risk:g}. Write 1% as 0.01.")
    if not 1.0 <= side.leverage <= MAX_LEVERAGE:
        raise InputError(f"leverage must be from 1 to {MAX_LEVERAGE}, not {side.leverage:g}. For less, set size.")


def _check_without_stop(side: SideSpec) -> None:
    after = side.trail and side.trail.after
    if side.risk and (after or not side.trail):
        late = " A trail with `after` is not there at the entry." * bool(after)
        raise InputError(f"risk is what a trade loses at its stop, so this side needs a stop or a trail.{late}")
    for goal in (side.break_even, after, *[target.level for target in side.targets]):
        if goal and goal.kind == "risk":
            raise InputError("Level.risk() measures from the stop, so this side needs a stop.")


class Rules(_Face[RulesSpec]):
    """A strategy's sides. A candidate whose `require` is false is not simulated; `plot` names series to draw.

    In a `bracket`, the orders of both sides may stand at once, and the first fill cancels the other.

    `weights` replaces the sides: after each close at which `rebalance` is true (by default all), each market is traded
    to that share of the equity, and a negative one is short. Their sizes sum to at most `leverage`, by default 1.
    """

    __slots__ = ()

    def __init__(
        self,
        *,
        long: Side | None = None,
        short: Side | None = None,
        require: bool = True,
        plot: Mapping[str, Operand] | None = None,
        bracket: bool = False,
        weights: float | Series | None = None,
        rebalance: Series | bool | None = None,
        leverage: float | None = None,
    ) -> None:
        for name, side in (("long", long), ("short", short)):
            if side is not None and type(side) is not Side:
                raise InputError(f"Rules({name}=...) takes a Side, as in {name}=Side(entry), not {side!r}.")
        if _flag(require, "require") and long is None and short is None and weights is None:
            raise InputError("Rules needs a long side, a short side or both, or else weights.")
        targets = None
        if weights is not None or rebalance is not None or leverage is not None:
            targets = _weights(weights, rebalance, leverage, has_sides=bool(long or short or bracket))
        buy, sell = spec_of(long) if long else None, spec_of(short) if short else None
        for level in (buy.stop, buy.trail and buy.trail.level) if buy else ():
            if level and level.kind == "fraction" and type(level.value) is float and level.value > 1.0:
                raise InputError(f"Level.fraction({level.value:g}) lies below a price of zero. Write 2% as 0.02.")
        if bracket is not False and _flag(bracket, "bracket") and require:
            _check_bracket(buy, sell)
        if buy and sell and (buy.max_entries or sell.max_entries) and buy.session is not sell.session:
            raise InputError("max_entries counts the entries of both sides, so give both the same session.")
        if plot is not None and not isinstance(plot, Mapping):
            raise InputError('plot takes a dict of names and series, such as {"fast": f.ema(bars.close, 20)}.')
        plotted = {name: as_operand(series) for name, series in plot.items()} if plot else {}
        self._spec = RulesSpec(buy, sell, require, plotted, bool(bracket), targets)


def _weights(weights: object, rebalance: Series | bool | None, leverage: object, *, has_sides: bool) -> WeightsSpec:
    if weights is None and rebalance is not None:
        raise InputError("rebalance is when to trade to the weights, so these rules need weights=..., and no sides.")
    if weights is None:
        raise InputError("Rules(leverage=...) limits the sum of weights. For a side, write Side(entry, leverage=...).")
    if has_sides:
        raise InputError("weights replace the sides, so leave out long, short and bracket. A negative weight is short.")
    most = 1.0 if leverage is None else finite_number(leverage, "leverage")
    if not 1.0 <= most <= MAX_LEVERAGE:
        raise InputError(f"leverage must be from 1 to {MAX_LEVERAGE}, not {most:g}. For less, give smaller weights.")
    return WeightsSpec(_amount(weights, "weights"), as_condition(True if rebalance is None else rebalance), most)


def _check_bracket(long: SideSpec | None, short: SideSpec | None) -> None:
    if not all(side and (side.limit or side.trigger) for side in (long, short)):
        raise InputError("A bracket is two orders that wait at once, so both sides need a limit or a trigger.")
