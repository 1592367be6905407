"""Timeframes, the time of day and sessions in Pine."""

from typing import NamedTuple

from backtest.pine.expressions import (
    ANYWHERE,
    NEVER,
    Expression,
    Source,
    Truth,
    builtin,
    call,
    earlier,
    infix,
    literal,
    refused,
    text,
)
from backtest.pine.operators import NA, ONE, certain, where
from features.clock import DAY, HOUR, MINUTE
from features.durations import SECOND, format_duration, whole_months
from features.sessions import Hours

_WEEK = 7 * DAY


def timeframe_text(length: int) -> str | None:
    """For nanoseconds. None if TradingView has no such bars."""
    if length % SECOND:
        return None
    months, micro = whole_months(format_duration(length))[0], length // 1000
    for count, rest, unit, most in (
        (months, not months, "M", 12),
        (*divmod(micro, _WEEK), "W", 52),
        (*divmod(micro, DAY), "D", 365),
        (*divmod(micro, MINUTE), "", 1440),
    ):
        if not rest:
            return f"{count}{unit}" if count <= most else None
    return f"{length // SECOND}S" if length // SECOND in (1, 5, 10, 15, 30, 45) else None


def day_time(source: Source | None, timeframe: int, tz: str) -> Expression:
    """A daily bar goes by its trading date, unless another zone than UTC is named."""
    if timeframe // 1000 < DAY or tz != "UTC":
        return builtin("time", source)
    if timeframe // 1000 > DAY:  # Pine's trading day is then the bar's last
        return refused("the date of bars that are longer than a day")
    return builtin("time_tradingday", source)


def reading(function: str, _: Source | None, tz: Expression, *, time: Expression) -> Expression:
    return call(function, time, tz, kind="int", hint=f"bar {function.removesuffix('ofmonth')}")


def weekday(source: Source | None, tz: Expression, *, time: Expression) -> Expression:
    """Monday is 0, and 2 in Pine."""
    return infix(infix(reading("dayofweek", source, tz, time=time), "+", literal(5)), "%", literal(7), hint="weekday")


def starts_day(time: Expression, tz: Expression) -> Expression:
    today = reading("dayofmonth", None, tz, time=time)
    return infix(today, "!=", earlier(today, ONE), hint="new day", missing=NEVER)


class Session(NamedTuple):
    active: Truth
    first: Truth
    last: Truth
    minutes: Expression
    open: Expression
    high: Expression
    low: Expression

    def ended(self, column: str, source: Source | None) -> Expression:
        """A column of the session's own bars."""
        if column not in ("open", "high", "low", "close"):
            return refused(f"the {column} of a session's bars")
        value = builtin("close", source) if column == "close" else getattr(self, column)
        flags = (each.holds for each in (self.active, self.first, self.last))
        return call("atSessionEnd", value, *flags, has_state=True, hint=f"last session {column}", missing=ANYWHERE)


def session_of(hours: Hours, source: Source | None) -> Session:
    start = map(literal, divmod(hours.start % DAY // MINUTE, HOUR // MINUTE))
    fields = {"is_series": True, "source": source, "kind": "int", "has_state": True, "hint": "session minute"}
    since = call("minutesSince", *start, text(hours.tz), **fields)
    if hours.step % MINUTE:
        since = refused("a session on bars that are not whole minutes")
    length, time = literal((hours.end - hours.start) // MINUTE), builtin("time", source)
    active, at_close = (
        infix(since, "<", length, hint="in session"),
        infix(since, "+", literal(hours.step // MINUTE), hint="minutes at close"),
    )
    gap = call("nz", infix(time, "-", earlier(time, ONE)), literal(DAY // 1000), missing=NEVER)
    first = infix(active, "and", infix(gap, ">", infix(since, "*", literal(MINUTE // 1000))), hint="session starts")
    last = infix(active, "and", infix(at_close, ">=", length), hint="session ends")
    prices = (
        call(f"session{name}", active, first, has_state=True, missing=ANYWHERE, hint=f"{name} so far".lower())
        for name in ("Open", "High", "Low")
    )
    return Session(certain(active), certain(first), certain(last), where(certain(active), at_close, NA), *prices)
