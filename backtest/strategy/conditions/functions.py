"""The functions that a condition's text may name, and their units."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import features as f
from features.series import Series


@dataclass(frozen=True)
class Unit:
    """Only series of one unit are compared."""

    name: str
    centre: float | None = None
    """The value about which it is reflected in a falling market's mirror image. None if it stays as it is."""
    has_scale: bool = False
    """It grows with the market's price or size, so it is compared with a multiple of another, never with a number."""
    is_whole: bool = False


PRICE = Unit("a price", centre=1.0, has_scale=True)  # the centre is that of a multiple: 1.02 mirrors to 0.98
DISTANCE = Unit("a distance between prices", has_scale=True)
VOLUME = Unit("a volume", has_scale=True)
OSCILLATOR = Unit("an oscillator from 0 to 100", centre=50.0)
TRUTH = Unit("true or false")

SERIES, WINDOW, TEXT = "a series", "a number of bars", "text in quotes"


@dataclass(frozen=True)
class Function:
    takes: tuple[str, ...]
    unit: Unit | None
    """None is that of its first argument."""
    build: Callable[..., Series]
    """Takes the bars, and then the arguments."""
    python: str
    """The same as a strategy writes it, with `{bars}` and the arguments' positions to fill in."""
    opposite: str | None = None
    """The function that takes its place in the mirror image."""


Functions = Mapping[str, Function]


def _column(name: str, unit: Unit, opposite: str | None = None) -> Function:
    return Function((), unit, lambda bars: bars[name], f"{{bars}}.{name}", opposite)


def _of_series(name: str, unit: Unit | None = None, opposite: str | None = None) -> Function:
    function = getattr(f, name)
    return Function((SERIES, WINDOW), unit, lambda _, *args: function(*args), f"f.{name}({{0}}, {{1}})", opposite)


def _of_bars(name: str, unit: Unit, *takes: str) -> Function:
    return Function(takes, unit, getattr(f, name), f"f.{name}({{bars}}{', {0}' * len(takes)})")


def own_function(function: Callable[..., Any], takes_window: bool) -> Function:
    """A trader's block. Like an extra column, it is taken to be signed."""
    name = function.__name__
    takes, python = ((WINDOW,), f"{name}({{bars}}, {{0}})") if takes_window else ((), f"{name}({{bars}})")
    return Function(takes, Unit(name, centre=0.0), function, python)


def _whole(name: str) -> Unit:
    return Unit(name, is_whole=True)


_PERCENT = Unit("a change in percent", centre=0.0)

FUNCTIONS: Functions = {
    "open": _column("open", PRICE),
    "high": _column("high", PRICE, "low"),
    "low": _column("low", PRICE, "high"),
    "close": _column("close", PRICE),
    "volume": _column("volume", VOLUME),
    "column": Function((TEXT,), Unit("an extra column", centre=0.0), lambda bars, name: bars[name], "{bars}[{0}]"),
    "vwap": _of_bars("vwap", PRICE),
    "sma": _of_series("sma"),
    "ema": _of_series("ema"),
    "shift": _of_series("shift"),
    "highest": _of_series("highest", opposite="lowest"),
    "lowest": _of_series("lowest", opposite="highest"),
    "rsi": _of_series("rsi", OSCILLATOR),
    "roc": _of_series("roc", _PERCENT),
    "zscore": _of_series("zscore", Unit("a z-score", centre=0.0)),
    "atr": _of_bars("atr", DISTANCE, WINDOW),
    "true_range": _of_bars("true_range", DISTANCE),
    "adx": _of_bars("adx", replace(OSCILLATOR, name="a trend's strength", centre=None), WINDOW),
    "mfi": _of_bars("mfi", OSCILLATOR, WINDOW),
    "stochastic": Function(
        (WINDOW,), OSCILLATOR, lambda bars, n: f.stochastic(bars, n, 1).k, "f.stochastic({bars}, {0}, 1).k"
    ),
    "gap": Function(
        (),
        _PERCENT,
        lambda bars: 100 * (bars.open / bars.close.shift() - 1),
        "100 * ({bars}.open / {bars}.close.shift() - 1)",
    ),
    "body": Function((), DISTANCE, lambda bars: abs(bars.close - bars.open), "abs({bars}.close - {bars}.open)"),
    "upper_wick": Function(
        (),
        DISTANCE,
        lambda bars: bars.high - f.maximum(bars.open, bars.close),
        "({bars}.high - f.maximum({bars}.open, {bars}.close))",
        "lower_wick",
    ),
    "lower_wick": Function(
        (),
        DISTANCE,
        lambda bars: f.minimum(bars.open, bars.close) - bars.low,
        "(f.minimum({bars}.open, {bars}.close) - {bars}.low)",
        "upper_wick",
    ),
    "minute": _of_bars("minute", _whole("a minute")),
    "hour": _of_bars("hour", _whole("an hour")),
    "weekday": _of_bars("weekday", _whole("a weekday")),
    "day": _of_bars("day", _whole("a day of the month")),
    "month": _of_bars("month", _whole("a month")),
    "session": Function(
        (TEXT, TEXT),
        TRUTH,
        lambda bars, hours, tz: bars.session(hours, tz=tz).active,
        "{bars}.session({0}, tz={1}).active",
    ),
    "rank": Function((SERIES,), _whole("a rank"), lambda _, x: f.rank(x), "f.rank({0})", "reverse_rank"),
    "reverse_rank": Function((SERIES,), _whole("a rank"), lambda _, x: f.rank(-x), "f.rank(-({0}))", "rank"),
}
