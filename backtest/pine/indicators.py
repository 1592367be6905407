"""The indicators in Pine. One that is not listed, such as `macd`, is written out from those that it calls.

Pine's own are used where they give our values, and otherwise those of `functions.pine`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import features as f
from backtest.pine import clock
from backtest.pine.expressions import (
    ANYWHERE,
    AT_FIRST,
    NEVER,
    Expression,
    Source,
    Truth,
    builtin,
    call,
    choice,
    earlier,
    infix,
    literal,
    negative,
    untrue,
)
from backtest.pine.operators import (
    ONE,
    ZERO,
    Value,
    compared,
    crossed,
    divided,
    either,
    if_known,
    number,
    truth,
    where,
)
from features.indicators.basic import wilder

Bars = Source | None


def _kept(function: str, hint: str, *args: Expression, missing: int = AT_FIRST, **fields: Any) -> Expression:
    """A call that carries state from bar to bar."""
    missing = max([missing, *(each.missing for each in args)])
    return call(function, *args, hint=hint, has_state=True, missing=missing, **fields)


def _of_bars(function: str, hint: str, bars: Bars, *args: Expression, **fields: Any) -> Expression:
    return _kept(function, hint, *args, is_series=True, source=bars, **fields)


def _window(function: str, x: Value, window: Expression, *more: Expression, missing: int = AT_FIRST) -> Expression:
    """Pine passes over a missing value, and for some functions also over those before a series starts."""
    x, hint = number(x), function.rpartition(".")[2]
    value = _kept(function, hint, x, window, *more, missing=missing)
    waits = function in ("ta.sma", "math.sum", "ta.stdev", "zScore")
    return value if x.missing <= (AT_FIRST if waits else NEVER) else _kept("unbroken", hint, value, x, window)


def _sma(x: Value, window: Expression) -> Expression:
    return number(x) if window is ONE else _window("ta.sma", x, window)


def _extreme(function: str, x: Value, window: Expression) -> Expression:
    x = number(x)
    if window is ONE:
        return x
    if x.hint == "previous":  # shifted afterwards, its window has no missing value to pass over
        return earlier(_extreme(function, x.args[0], window), x.args[1])
    return _window(function, x, window)


def _rsi(x: Value, window: Expression) -> Expression | None:
    return None if number(x).missing == ANYWHERE else _kept("ta.rsi", "rsi", number(x), window)


def _roc(x: Value, window: Expression) -> Expression:
    x = number(x)
    return infix(infix(divided(x, earlier(x, window)), "-", ONE), "*", literal(100), hint="roc")


def _percent_rank(x: Value, window: Expression) -> Expression:
    x, value = number(x), _kept("percentBelow", "rank", number(x), window)
    return _kept("unbroken", "rank", value, x, infix(window, "+", ONE)) if x.missing else value


def _hma(x: Value, window: Expression) -> Expression:
    half = call("math.max", call("math.floor", infix(window, "/", literal(2))), ONE)
    raw = infix(infix(literal(2), "*", _window("ta.wma", x, half)), "-", _window("ta.wma", x, window))
    return _window("ta.wma", raw, call("math.floor", call("math.sqrt", window)))


def _correlation(a: Value, b: Value, window: Expression) -> Expression:
    value = _kept("ta.correlation", "correlation", number(a), number(b), window, missing=ANYWHERE)
    both = infix(number(a), "+", number(b))
    return _kept("unbroken", "correlation", value, both, window) if both.missing else value


def _true_range(bars: Bars) -> Expression:
    return builtin("ta.tr", bars, missing=AT_FIRST)


def _atr(bars: Bars, window: Expression) -> Expression:
    """ta.atr would count the first bar, which has no close before it."""
    return _kept("ta.rma", "atr", _true_range(bars), window)


def _value_when(condition: Value, x: Value) -> Value:
    found = _kept("ta.valuewhen", "last value", truth(condition).holds, number(x), ZERO)
    found = if_known(truth(condition), found)
    return Truth(compared(found, "==", ONE).holds, compared(found, "==", ZERO).holds) if isinstance(x, Truth) else found


def _bars_since(condition: Value) -> Expression:
    return if_known(truth(condition), _kept("ta.barssince", "bars since", truth(condition).holds))


def _dmi(bars: Bars, window: Expression) -> tuple[Expression, ...]:
    high, low = builtin("high", bars), builtin("low", bars)
    rise, fall = infix(high, "-", earlier(high, ONE), hint="rise"), infix(earlier(low, ONE), "-", low, hint="fall")
    return (
        _kept("directionalIndex", "plus DI", rise, fall, window),
        _kept("directionalIndex", "minus DI", fall, rise, window),
    )


def _adx(bars: Bars, window: Expression) -> Expression:
    plus, minus = _dmi(bars, window)
    share = divided(call("math.abs", infix(plus, "-", minus)), infix(plus, "+", minus))
    return _kept("ta.rma", "adx", infix(literal(100), "*", share), window)


def _supertrend(bars: Bars, window: Expression, width: Expression) -> tuple[Value, ...]:
    middle, before = builtin("hl2", bars), earlier(builtin("close", bars), ONE)
    reach = infix(_atr(bars, window), "*", width, hint="band width")
    lower = _kept("ratchet", "lower band", infix(middle, "-", reach), before)
    upper = negative(_kept("ratchet", "mirrored upper band", negative(infix(middle, "+", reach)), negative(before)))
    up, known = _kept("isUptrend", "uptrend", upper, lower, kind="bool"), untrue(call("na", lower))
    return choice(up, lower, upper), Truth(infix(known, "and", up), infix(known, "and", untrue(up)))


def _heikin_ashi(bars: Bars) -> tuple[Expression, ...]:
    start, end = _of_bars("heikinAshiOpen", "candle open", bars, missing=NEVER), builtin("ohlc4", bars)
    high, low = builtin("high", bars), builtin("low", bars)
    return start, call("math.max", high, start, end), call("math.min", low, start, end), end


def _vwap(bars: Bars, tz: Expression, session: clock.Session | None, *, time: Expression) -> Expression:
    if session:
        value = _kept("anchoredVwap", "vwap", session.first.holds, missing=ANYWHERE)
        return where(session.active, value, literal(float("nan")))
    return _kept("anchoredVwap", "vwap", clock.starts_day(time, tz), missing=ANYWHERE)


def _pointwise(function: str, missing: int = NEVER) -> Callable[..., Expression]:
    def write(*args: Value) -> Expression:
        return call(function, *map(number, args), **{"missing": missing} if missing else {})

    return write


POINTWISE: dict[Callable[..., Any], Callable[..., Any]] = {
    f.sqrt: _pointwise("math.sqrt", ANYWHERE),
    f.log: lambda x: where(compared(number(x), ">", ZERO), call("math.log", number(x)), literal(float("nan"))),
    f.minimum: _pointwise("math.min"),
    f.maximum: _pointwise("math.max"),
    f.where: either,
}
INDICATORS: dict[Callable[..., Any], Callable[..., Any]] = {
    f.sma: _sma,
    f.sum: partial(_window, "math.sum"),
    f.std: partial(_window, "ta.stdev"),
    f.zscore: partial(_window, "zScore", missing=ANYWHERE),
    f.wma: partial(_window, "ta.wma"),
    f.median: partial(_window, "ta.median"),
    f.linreg: lambda x, window: _window("ta.linreg", x, window, ZERO),
    f.highest: partial(_extreme, "ta.highest"),
    f.lowest: partial(_extreme, "ta.lowest"),
    f.ema: lambda x, window: _kept("ta.ema", "ema", number(x), window),
    wilder: lambda x, window: _kept("ta.rma", "average", number(x), window),
    f.hma: _hma,
    f.rsi: _rsi,
    f.roc: _roc,
    f.percent_rank: _percent_rank,
    f.correlation: _correlation,
    f.cross_above: lambda a, b: crossed(number(a), ">", number(b)),
    f.cross_below: lambda a, b: crossed(number(a), "<", number(b)),
    f.value_when: _value_when,
    f.bars_since: _bars_since,
    f.true_range: _true_range,
    f.atr: _atr,
    f.dmi: _dmi,
    f.adx: _adx,
    f.cci: lambda bars, window: _kept("ta.cci", "cci", builtin("hlc3", bars), window, missing=ANYWHERE),
    f.mfi: lambda bars, window: _of_bars("moneyFlowIndex", "mfi", bars, window, missing=ANYWHERE),
    f.obv: lambda bars: _of_bars("onBalanceVolume", "obv", bars, missing=NEVER),
    f.sar: lambda bars, *args: _of_bars("parabolicSar", "sar", bars, *args),
    f.supertrend: _supertrend,
    f.heikin_ashi: _heikin_ashi,
}
OF_THE_CLOCK: dict[Callable[..., Any], Callable[..., Any]] = {
    f.vwap: _vwap,
    f.minute: partial(clock.reading, "minute"),
    f.hour: partial(clock.reading, "hour"),
    f.weekday: clock.weekday,
    f.day: partial(clock.reading, "dayofmonth"),
    f.month: partial(clock.reading, "month"),
}
"""These also get the `time` that says on which day a bar falls."""
