"""Lazy series: expressions that say what to compute, and compute nothing."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from features.clock import DAY, Grouping, Period, Periods, dates_op, joining_op, latest_op, period_dates_op, zone_of
from features.durations import Timeframe, WindowLike, to_bars, whole_bars
from features.errors import InputError, MissingColumnError, near_matches
from features.misuse import ARRAY_FUNCTIONS, OWN_INDICATOR, instead_of_array_function, instead_of_attribute, refusing
from features.other_markets import is_market_op, latest_of_market_op
from features.panel import Panel, column_key
from features.python_ops import POSITION, PythonOp
from features.sessions import Hours, Session, session_on

Operand: TypeAlias = "Series | float"
COLUMN = "column:"
TIME = "@time"
"""The column with each bar's start, in microseconds since 1970, which a float holds exactly."""
MAX_OPERATIONS = 5_000
_MOST_LISTED = 10  # names in an error
_MOST_BUILT = 20 * MAX_OPERATIONS  # series, whether they are used or not


def too_many_operations(count: str) -> InputError:
    return InputError(
        f"These series take {count} operations, and the limit is {MAX_OPERATIONS:,}. Replace a long loop with a window "
        "such as f.sum(), or with your own @f.indicator."
    )


def as_operand(value: object) -> Operand:
    """A series as it is, or a number as a float."""
    if type(value) is Series or type(value) is float:
        return value
    if isinstance(value, int | Real | np.bool_):
        return float(value)
    raise InputError(f"Expected a series (such as bars.close or an indicator) or a number, not {_found(value)}.")


def as_series(value: object) -> Series:
    if type(value) is not Series:
        raise InputError(f"Expected a series such as bars.close, not {_found(value)}.")
    return value


def as_bars(value: object) -> Bars:
    if not isinstance(value, Bars):
        raise InputError(f"This indicator takes the bars themselves, as in atr(bars, 14), not {_found(value)}.")
    return value


def _found(value: object) -> str:
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return f"several at once. Choose one with .{' or .'.join(value._fields)}"
    if isinstance(value, Bars | Series):
        return "the bars themselves" if isinstance(value, Bars) else "a series"
    return f"{type(value).__name__}: {value!r:.60}"


def as_condition(value: object) -> Operand:
    """A comparison as it is, or a plain True or False as 1 or 0."""
    if type(value) is Series and value.is_condition:
        return value
    if isinstance(value, bool | np.bool_):
        return float(value)
    found = "a series of numbers" if type(value) is Series else _found(value)
    raise InputError(
        f"Expected a condition such as bars.close > bars.open, not {found}. "
        "Next to & and |, every comparison needs its own parentheses: (a > b) & (c > d)."
    )


def on_base(x: Operand, base: Timeline | None = None) -> Operand:
    """A series of longer bars or of another market, as the bars of the data see it: each value once its bar has closed.

    With `base`, it goes only as far as those bars.
    """
    while type(x) is Series and (latest := x.timeline.latest) is not None and x.timeline is not base:
        x = Series("take", (x, latest), latest.timeline, x.is_condition)
    return x


def off_base(x: Operand) -> Operand:
    """Undoes `on_base`."""
    while type(x) is Series and x.op == "take":
        own, indexes = x.args
        if type(own) is not Series or indexes is not own.timeline.latest:
            break
        x = own
    return x


def together(*operands: Operand) -> tuple[Timeline, tuple[Operand, ...]]:
    """The bars on which operands, one or more of them series, can be combined; and the operands on those."""
    timelines = [x.timeline for x in operands if type(x) is Series]
    if timelines.count(timelines[0]) == len(timelines):
        return timelines[0], operands
    base = timelines[0].base
    if any(each.base is not base for each in timelines):
        base = base.root
    return base, tuple(on_base(x, base) for x in operands)


def explain_misuse(error: BaseException) -> str | None:
    """What to write instead, if the error comes from taking a series or the bars for an array or for pandas' own.

    These are explained afterwards, since `__getattr__` or `__array_ufunc__` would slow down every candidate.
    """
    if isinstance(error, AttributeError) and type(error.obj) is Series:
        return instead_of_attribute(str(error.name))
    if isinstance(error, AttributeError) and type(error.obj) is Bars:
        return (
            f"The bars are not a DataFrame, and have no .{error.name}. Write bars.open, .high, .low, .close, .volume "
            'or bars["another column"], and f.hour(bars) or f.weekday(bars) for the time.'
        )
    signs = "'Series' does not support ufuncs", "expected numpy.ndarray, got Series"  # NumPy's words, and TA-Lib's
    return ARRAY_FUNCTIONS if isinstance(error, TypeError) and any(sign in str(error) for sign in signs) else None


def _binary(
    op: str, *, check: Callable[[object], Operand] = as_operand, condition: bool = False, swap: bool = False
) -> Callable[[Series, Operand], Series]:
    checks_all = check is as_condition

    def method(self: Series, other: Operand) -> Series:
        if checks_all or (type(other) is not Series and type(other) is not float):
            self, other = check(self), check(other)  # type: ignore[assignment]
        timeline, args = self.timeline, (other, self) if swap else (self, other)
        if type(other) is Series and other.timeline is not timeline:
            timeline, args = together(*args)  # type: ignore[assignment]
        return Series(op, args, timeline, condition)

    return method


class Series:
    """A value for each bar, which depends only on that bar and earlier ones.

    A missing value is NaN. A condition is 1 (true), 0 (false) or missing.
    """

    __slots__ = ("args", "is_condition", "op", "term", "timeline")
    term: Any
    """Its `batches.Term`, which the compiler sets if it needs one."""
    __array_ufunc__ = None  # makes `np.float64(2) * series` call our __rmul__

    def __init__(self, op: str, args: tuple[Operand, ...], timeline: Timeline, is_condition: bool = False) -> None:
        timeline.room -= 1
        if timeline.room < 0:  # stops an absurd loop long before it fills the memory
            raise too_many_operations(f"over {_MOST_BUILT:,}")
        self.op = op
        self.args = args
        self.timeline = timeline
        self.is_condition = is_condition

    __add__ = _binary("add")
    __radd__ = _binary("add", swap=True)
    __sub__ = _binary("subtract")
    __rsub__ = _binary("subtract", swap=True)
    __mul__ = _binary("multiply")
    __rmul__ = _binary("multiply", swap=True)
    __truediv__ = _binary("divide")
    __rtruediv__ = _binary("divide", swap=True)
    __lt__ = _binary("less", condition=True)
    __le__ = _binary("less_equal", condition=True)
    __gt__ = _binary("less", condition=True, swap=True)
    __ge__ = _binary("less_equal", condition=True, swap=True)
    __eq__ = _binary("equal", condition=True)  # type: ignore[assignment]
    __and__ = _binary("and", check=as_condition, condition=True)
    __rand__ = _binary("and", check=as_condition, condition=True, swap=True)
    __or__ = _binary("or", check=as_condition, condition=True)
    __ror__ = _binary("or", check=as_condition, condition=True, swap=True)

    def __ne__(self, other: Operand) -> Series:  # type: ignore[override]
        return ~self.__eq__(other)

    def __invert__(self) -> Series:
        return Series("subtract", (1.0, as_condition(self)), self.timeline, True)

    def __neg__(self) -> Series:
        return self * -1.0

    def __pos__(self) -> Series:
        return self

    def __abs__(self) -> Series:
        return Series("abs", (self,), self.timeline)

    def __pow__(self, exponent: float) -> Series:
        """Only the powers that need no `pow`, whose last bit differs between devices."""
        if isinstance(exponent, Real) and exponent == 0.5:
            return Series("sqrt", (self,), self.timeline)
        if not (isinstance(exponent, Real) and exponent >= 1 and exponent % 1 == 0):
            raise InputError(
                f"x ** n takes 0.5 or a whole number from 1, not {exponent!r:.60}. Write 1 / x ** 2 for a negative "
                "power, and f.indicator(np.power)(x, n) for any other."
            )
        power = self
        for _ in range(int(exponent) - 1):
            power = power * self
        return power

    def shift(self, bars: WindowLike = 1) -> Series:
        """The value that many bars earlier."""
        if isinstance(bars, str | timedelta):
            bars = to_bars(bars, self.timeline.timeframe)
        elif type(bars) is not int or bars != 1:
            if isinstance(bars, Real) and bars < 0:
                raise InputError(f"A negative shift ({bars}) would look into the future. Shift by 0 or more bars.")
            bars = whole_bars(bars, "A shift", least=0)
        return Series("shift", (self, float(bars)), self.timeline, self.is_condition)

    def __bool__(self) -> NoReturn:
        raise InputError(
            "A series has a value for every bar, so it is neither true nor false. Combine conditions with &, | and ~ "
            "instead of and, or and not, write a < b < c as (a < b) & (b < c), choose between values with f.where(), "
            "and write f.maximum(a, b) and f.minimum(a, b) for max and min."
        )

    if not TYPE_CHECKING:  # so that a type checker refuses these too
        __getitem__ = refusing(
            "A series cannot be indexed. Write x itself for the current bar, and x.shift(1) for the one before."
        )
        __len__ = __iter__ = refusing(
            "This is one series, which stands for every bar at once: it cannot be counted, unpacked or looped over. "
            f"Use a window, such as f.sum(x, n) or f.highest(x, n), or {OWN_INDICATOR}."
        )
        __float__ = __int__ = __trunc__ = refusing(ARRAY_FUNCTIONS)
        __round__ = refusing("round() cannot take a series. Write f.indicator(np.round)(x, digits).")
        __mod__ = __rmod__ = refusing("% does not work on a series. Write f.indicator(np.mod)(a, b).")
        __floordiv__ = __rfloordiv__ = refusing("// does not work on a series. Write f.indicator(np.floor)(a / b).")
        __rpow__ = refusing("A series cannot be an exponent. Write f.indicator(np.power)(2, x).")
        __xor__ = __rxor__ = refusing(
            "^ does not work on a series. Write x ** 2 for a power, and a != b for exactly one of two conditions."
        )

        def __array_function__(self, function, *_):
            raise InputError(instead_of_array_function(function.__name__))

    def __repr__(self) -> str:
        return f"<series {self.op.removeprefix(COLUMN)}>"


class Timeline:
    """The inside of `Bars`: those that a series has a value for. They are the data's, another market's, or longer."""

    def __init__(self, bars: Bars, columns: Collection[str], timeframe: int | None, market: str | None) -> None:
        self.bars = bars
        self.timeframe = timeframe
        self.calendar = timeframe.calendar if isinstance(timeframe, Timeframe) else None
        self.room = _MOST_BUILT
        """How many more series the current candidate may build."""
        self.market = market
        """The name of another market or a reference, if these are its bars."""
        self.columns = {name: Series(COLUMN + column_key(name, market), (), self) for name in columns}
        self.base = self
        """That of the bars which these are joined from, if they are longer ones."""
        self.root = self
        """That of the data's own bars."""
        self.latest: Series | None = None
        """At each of the base's bars, or for another market the root's: the index of the last one that has closed."""
        self.panel: Panel | None = None
        self.derived: list[Timeline] = []
        """For the root: all the others."""
        self.has_other_timeframe = False
        """For the root: whether one of those has."""
        self.markets: dict[str, Timeline] = {}
        self.longer: dict[Grouping, Timeline] = {}
        """What has been joined from it."""
        self.sessions: dict[Hours, Session] = {}
        self.true_range: Series | None = None
        self.built: dict[Hashable, Series] = {}
        """Series that later candidates may use again, under keys of their maker's choosing."""
        self.dates: Series | None = None
        """The trading dates, where the data's own bars last a day or more."""
        if TIME in self.columns and timeframe is not None and timeframe // 1000 >= DAY:
            self.dates = Series(dates_op(int(timeframe)), (self.columns[TIME],), self)

    def start_again(self) -> None:
        """Before these bars serve another candidate."""
        self.room = _MOST_BUILT
        for each in self.derived:
            each.room = _MOST_BUILT

    def times(self) -> Series:
        if TIME not in self.columns:
            raise InputError("This needs the bars' times. Give the DataFrame a DatetimeIndex.")
        return self.columns[TIME]

    def days(self, tz: str) -> Series:
        """The times that say on which day each bar falls. A zone other than UTC asks about the bar's very start."""
        return self.dates if self.dates is not None and tz == "UTC" else self.times()

    def from_times(self, op: PythonOp, *others: Series, condition: bool = False) -> Series:
        return Series(op, (self.times(), *others), self, condition)

    def joined(self, periods: Grouping, timeframe: int, times: Series | None = None) -> Timeline:
        """Longer bars, which these are grouped into by `times`, or else by their own."""
        if periods not in self.longer:
            times = self.times() if times is None else times
            if isinstance(own := self.timeframe, Timeframe):
                timeframe = Timeframe.of(timeframe, own.calendar, own.misfit if timeframe // 1000 < DAY else None)
            longer = self.longer[periods] = self.root.derive((), timeframe, self.market)
            longer.base, longer.latest = self, Series(latest_op(periods), (times,), self)
            for name, column in self.columns.items():
                how = "first" if name in ("open", TIME) else name if name in ("high", "low", "volume") else "last"
                longer.columns[name] = Series(joining_op(periods, how), (times, column), longer)
            if self.dates is not None:
                longer.dates = Series(joining_op(periods, "first"), (times, self.dates), longer)
        return self.longer[periods]

    def derive(self, columns: Collection[str], timeframe: int, market: str | None) -> Timeline:
        derived = timeline_of(Bars(columns, timeframe, _market=market))
        derived.root = self
        self.derived.append(derived)
        self.has_other_timeframe |= timeframe != self.timeframe
        return derived

    def of_market(self, name: str) -> Timeline:
        """The bars of another market, or of a reference."""
        self.check_market(name, "market")
        if name not in self.markets:
            assert self.panel is not None
            if name not in self.panel.named:
                raise InputError(
                    f"{name} is traded apart, so bars.market() cannot see it. Give it as a reference too, or give all "
                    "the markets with --universe, or as a Portfolio in Python."
                )
            times, market = self.times(), self.panel.named[name]
            if not (self.timeframe and market.timeframe):
                raise InputError("bars.market() needs two or more timestamps, on these bars and on the other market's.")
            other = self.derive(market.columns, market.timeframe, name)
            op = latest_of_market_op(int(self.timeframe), int(market.timeframe))
            other.latest, self.markets[name] = Series(op, (times, other.times()), self), other
        return self.markets[name]

    def check_market(self, name: str, method: str) -> None:
        if self is not self.root:
            raise InputError(f"{method}() belongs to the bars that `rules` is given. Call it before resample().")
        if isinstance(name, str) and name and self.panel and (name in self.panel.named or name in self.panel.apart):
            return
        known = [each for each in (*self.panel.named, *self.panel.apart) if each] if self.panel else []
        listed = f" There {'is' if len(known) == 1 else 'are'}: {', '.join(known[:_MOST_LISTED])}" * bool(known)
        more = f" and {len(known) - _MOST_LISTED:,} more." if len(known) > _MOST_LISTED else "." * bool(known)
        raise InputError(
            f"No market or reference is named {name!r:.60}.{near_matches(str(name), known) or listed + more} "
            "Add one with --reference NAME=FILE, or references= in Python."
        )

    def missing_column(self, name: str, key: str) -> MissingColumnError:
        markets = self.root.panel.behind(self.market) if self.root.panel else []
        if 0 < len(lacking := [each.name for each in markets if key not in each.columns]) < len(markets):
            count = f", nor do those of {len(lacking) - 1:,} more" * (len(lacking) > 1)
            return MissingColumnError(
                f"The bars of {lacking[0]} have no {name!r} column{count}. A strategy can use only the columns that "
                "all its markets have: add it, or leave those markets out.",
                key,
            )
        known, whose = [each for each in self.columns if each != TIME], f" of {self.market}" if self.market else ""
        hint = near_matches(key, known) or " `evoback data FILE` shows which of a file's columns are kept."
        return MissingColumnError(f"The bars{whose} have no {name!r} column, only: {', '.join(known)}.{hint}", key)

    def position(self) -> Series:
        """0, 1, 2 and so on."""
        return Series(POSITION, (next(iter(self.columns.values())),), self)


class Bars:
    """The `bars` of a strategy's `rules`: open, high, low, close, volume and `bars["any other column"]` as series."""

    def __init__(self, columns: Collection[str], timeframe: int | None, *, _market: str | None = None) -> None:
        self._timeline = Timeline(self, columns, timeframe, _market)

    def __getitem__(self, name: str) -> Series:
        key, columns = str(name).strip().lower(), self._timeline.columns
        if key == TIME or key not in columns:
            raise self._timeline.missing_column(name, key)
        return columns[key]

    def __contains__(self, name: str) -> bool:
        return name != TIME and str(name).strip().lower() in self._timeline.columns

    def resample(self, timeframe: str | timedelta, *, start: str | None = None, tz: str = "UTC") -> Bars:
        """Longer bars, such as "4h" or "1mo". Windows count those bars, and a value appears once its bar has closed.

        Days start at midnight in `tz`, or at a `start` such as "17:00". Weeks start on Monday.
        """
        if not isinstance(timeframe, str | timedelta):
            raise InputError(f"resample() takes a duration such as '4h' or '1d', not {timeframe!r}.")
        base = self._timeline.base
        if any(base.longer.get(hours) is self._timeline for hours in base.sessions):
            raise InputError("A session's bars cannot be resampled. Use a window on them, or resample the data's own.")
        base.times()
        return _resample(base, Period.of(timeframe, base.timeframe, start), tz, start is not None).bars

    def session(self, hours: str, *, tz: str = "UTC") -> Session:
        """The same hours of every day in that time zone, such as "09:30-16:00". They may cross midnight."""
        return session_on(self._timeline, hours, tz)

    def market(self, name: str) -> Bars:
        """Another market or a reference. Windows count its own bars, and a value appears once its bar has closed."""
        return self._timeline.of_market(name).bars

    def is_market(self, name: str) -> Series:
        """True on every bar of the market with that name, and false on the others."""
        self._timeline.check_market(name, "is_market")
        return self._timeline.from_times(is_market_op(name), condition=True)

    @cached_property
    def open(self) -> Series:
        return self["open"]

    @cached_property
    def high(self) -> Series:
        return self["high"]

    @cached_property
    def low(self) -> Series:
        return self["low"]

    @cached_property
    def close(self) -> Series:
        return self["close"]

    @cached_property
    def volume(self) -> Series:
        return self["volume"]


def bars_of(panel: Panel) -> Bars:
    """They stand for each of the markets at once."""
    bars = Bars(panel.shared_columns, panel.timeframe or None)
    timeline_of(bars).panel = panel.outline
    return bars


def timeline_of(bars: object) -> Timeline:
    return as_bars(bars)._timeline  # noqa: SLF001 - the one way in


def _resample(base: Timeline, period: Period, tz: str, has_start: bool) -> Timeline:
    times, step, length = base.days(tz), base.timeframe, period.length * 1000
    assert step is not None  # a Period has been made for it
    tz = zone_of(tz).key
    if has_start and (base.dates is not None or not (period.is_whole_days or DAY % period.length == 0)):
        raise InputError("start needs bars shorter than a day, and a timeframe that is whole days or divides a day.")
    if tz != "UTC" and not (period.is_whole_days or has_start):
        raise InputError("tz says where days start, so it goes only with a timeframe of whole days, or with start.")
    if length == step:
        return base
    if base.calendar and base.dates is not None:  # the calendar knows daily bars by their dates, in any zone
        times, tz = base.dates, "UTC"
    longer = base.joined(Periods(period, step // 1000, tz, base.calendar), length, times)
    if period.offset and period.is_whole_days and longer.dates is None:
        longer.dates = longer.from_times(period_dates_op(period, tz))
    return longer
