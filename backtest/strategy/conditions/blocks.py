"""The blocks that a search makes terms of, by family, and which of them some bars can support."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from backtest.errors import InputError, unknown
from backtest.strategy.conditions.functions import FUNCTIONS, Functions, own_function
from backtest.strategy.conditions.terms import CROSSES, SOURCES, quoted
from features.durations import SECOND, parse_duration

FAMILIES = (
    "trend",
    "momentum",
    "reversion",
    "volatility",
    "volume",
    "candles",
    "time",
    "timeframes",
    "columns",
    "references",
    "ranks",
)

SHORT, MEDIUM, LONG = (1, 2, 3, 5, 7), (10, 14, 20, 30, 50), (75, 100, 150, 200, 300, 500)
_ANY = (*SHORT[1:], *MEDIUM, *LONG)

LEVEL, MULTIPLE, ABOVE, CROSS, TRUE = "level", "multiple", "above", "cross", "true"


class Block(NamedTuple):
    """Its texts have `{n}` for a window, and `{slow}` for one that is four times as long."""

    form: str
    """How it becomes a term: compared with a LEVEL, with a MULTIPLE of `right`, ABOVE or below `right`, as it CROSSes
    `right`, or by being TRUE."""
    left: str
    right: str | None = None
    windows: tuple[int, ...] = (1,)
    source: tuple[str, str] | None = None


class Support(NamedTuple):
    """What all the markets of a search have."""

    timeframe: int
    bars: int
    """In the training span."""
    has_volume: bool
    has_gaps: bool
    columns: Sequence[str]
    """The extra ones."""
    price_columns: Sequence[str]
    """Those of them that move with the price."""
    references: Sequence[str]
    has_ranks: bool


_TREND = [
    Block(ABOVE, "close", "sma(close, {n})", (*MEDIUM, *LONG)),
    Block(ABOVE, "ema(close, {n})", "ema(close, {slow})", (*SHORT[3:], *MEDIUM, *LONG[:2])),
    Block(CROSS, "ema(close, {n})", "ema(close, {slow})", (*SHORT[3:], *MEDIUM)),
    Block(ABOVE, "close", "shift(highest(high, {n}), 1)", (*SHORT[3:], *MEDIUM, *LONG)),
    Block(ABOVE, "close", "shift(lowest(low, {n}), 1)", (*SHORT[3:], *MEDIUM, *LONG)),
    Block(LEVEL, "adx({n})", windows=(7, 14, 30)),
]
_PLAIN = {
    "trend": _TREND,
    "momentum": [Block(LEVEL, "roc(close, {n})", windows=(1, *_ANY))],
    "reversion": [
        Block(LEVEL, "rsi(close, {n})", windows=(*SHORT[1:], *MEDIUM)),
        Block(LEVEL, "zscore(close, {n})", windows=(*MEDIUM, *LONG)),
        Block(LEVEL, "stochastic({n})", windows=(*SHORT[3:], *MEDIUM, 100)),
    ],
    "volatility": [
        Block(MULTIPLE, "true_range", "atr({n})", (14, 50, 200)),
        Block(MULTIPLE, "atr({n})", "atr({slow})", (5, 10, 20, 50)),
    ],
}
_CANDLES = [
    Block(ABOVE, "close", "open"),
    Block(LEVEL, "stochastic(1)"),  # where the close lies in its bar
    *(Block(MULTIPLE, part, "true_range") for part in ("body", "upper_wick", "lower_wick")),
    *(Block(ABOVE, price, f"shift({price}, 1)") for price in ("high", "low")),
]
_VOLUME = [
    Block(MULTIPLE, "volume", "sma(volume, {n})", (10, 20, 50, 100, 200)),
    Block(MULTIPLE, "sma(volume, {n})", "sma(volume, {slow})", (5, 10, 20, 50)),
    Block(LEVEL, "mfi({n})", windows=(7, 14, 30)),
]
_OF_OTHER_BARS = [
    Block(ABOVE, "close", "sma(close, {n})", (10, 20, 50, 200)),
    Block(LEVEL, "roc(close, {n})", windows=(1, 5, 20)),
    Block(LEVEL, "rsi(close, {n})", windows=(2, 14)),
]
_SESSIONS = (("09:00-15:00", "Asia/Tokyo"), ("08:00-16:30", "Europe/London"), ("09:30-16:00", "America/New_York"))
_HOUR, _DAY = 3_600 * SECOND, 86_400 * SECOND
_LEAST_REPEATS = 20  # how often a period must fit into the bars for a rule about it


def checked_families(names: Sequence[object]) -> list[str]:
    """In their own order, so that the order given changes no result."""
    if isinstance(names, str) or not isinstance(names, Sequence):
        raise InputError(f'blocks is a list, such as ["momentum", "volume"], not {names!r:.60}.')
    for name in names:
        if name not in FAMILIES:
            raise unknown("family of blocks", name, FAMILIES)
    return [name for name in FAMILIES if name in names]


def chosen_blocks(given: Sequence[str | Callable[..., Any]]) -> tuple[list[str], list[Block], Functions]:
    """A Condition's families, the blocks of the trader's own functions, and all the functions that it knows."""
    is_list = isinstance(given, Sequence) and not isinstance(given, str)
    families = checked_families([each for each in given if not callable(each)] if is_list else given)
    if not given:
        raise InputError("blocks is empty. Name a family, or leave it out for all of them.")
    blocks, functions = [], dict(FUNCTIONS)
    for function in filter(callable, given):
        name, count = getattr(function, "__name__", ""), len(inspect.signature(function).parameters)
        if not name.isidentifier() or count not in (1, 2):
            raise InputError("A block of your own is a named function of (bars) or (bars, window).")
        if name in (*functions, *CROSSES, *SOURCES, "true", "false"):
            raise InputError(f"Conditions know the name {name!r} already. Give your block another.")
        functions[name] = own_function(function, takes_window=count == 2)
        blocks.append(Block(LEVEL, f"{name}({{n}})", windows=_ANY) if count == 2 else Block(LEVEL, name))
    return families, blocks, functions


def blocks_of(family: str, support: Support) -> list[Block]:
    """None if the bars cannot support that family."""
    if family in _PLAIN:
        return _PLAIN[family]
    makers = {
        "volume": _volume,
        "time": _time,
        "timeframes": _timeframes,
        "columns": _columns,
        "candles": _candles,
        "references": _references,
        "ranks": _ranks,
    }
    return list(makers[family](support))


def _candles(support: Support) -> Iterator[Block]:
    yield from _CANDLES
    if support.has_gaps:
        yield Block(LEVEL, "gap")


def _volume(support: Support) -> Iterator[Block]:
    if support.has_volume:
        yield from _VOLUME
        if support.timeframe <= _HOUR:
            yield Block(ABOVE, "close", "vwap")


def _time(support: Support) -> Iterator[Block]:
    for name, step, period in (("hour", _DAY, _DAY), ("weekday", 7 * _DAY, 7 * _DAY), ("day", 7 * _DAY, 30 * _DAY)):
        if support.timeframe < step and _fits(period, support):
            yield Block(LEVEL, name)
    if support.timeframe <= _HOUR and _fits(_DAY, support):
        yield from (Block(TRUE, f"session({quoted(hours)}, {quoted(zone)})") for hours, zone in _SESSIONS)


def _timeframes(support: Support) -> Iterator[Block]:
    lengths, own = {parse_duration(name): name for name in ("1h", "4h", "1d", "1w")}, support.timeframe
    for length in [each for each in lengths if each >= 4 * own and each % own == 0][:3]:
        for block in _OF_OTHER_BARS:
            if windows := tuple(n for n in block.windows if _fits(n * length // 2, support)):
                yield block._replace(windows=windows, source=("resample", lengths[length]))


def _columns(support: Support) -> Iterator[Block]:
    for name in support.columns:
        column = f"column({quoted(name)})".replace("{", "{{").replace("}", "}}")
        yield Block(LEVEL, f"zscore({column}, {{n}})", windows=(20, 50, 200))
        if name not in support.price_columns:
            yield Block(LEVEL, column)


def _references(support: Support) -> Iterator[Block]:
    return (block._replace(source=("market", name)) for name in support.references for block in _OF_OTHER_BARS)


def _ranks(support: Support) -> Iterator[Block]:
    if support.has_ranks:
        yield Block(LEVEL, "rank(roc(close, {n}))", windows=(1, 5, 10, 20, 50, 100, 200))
        yield Block(LEVEL, "rank(rsi(close, {n}))", windows=(2, 14))


def _fits(period: int, support: Support) -> bool:
    return _LEAST_REPEATS * period <= support.bars * support.timeframe
