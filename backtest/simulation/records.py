"""The records that the trading steps work on. Each is declared here alone: its array type and CUDA struct follow.

A short is a long in a mirror. A price "in the mirror" is multiplied by the side's sign, which is exact, so that on
both sides a higher price is the better one.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats
from features.jit import Struct

LEVEL_KINDS = (None, "price", "distance", "fraction", "risk")
ABSENT, PRICE, DISTANCE, FRACTION, RISK = range(5)

ORDER_TYPES = ("market", "limit", "trigger")
MARKET, LIMIT, TRIGGER = range(3)

REASONS = ("entry", "signal", "time", "stop", "target", "trail", "end", "ruin", "break_even")
ENTRY, SIGNAL, TIME, STOP, TARGET, TRAIL, END, RUIN, BREAK_EVEN = range(9)
STAY = -1  # no reason to leave


class MarketData(NamedTuple):
    """A market's bars, the span of them that is traded, and the costs."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    time: Floats  # each bar's start, in microseconds. It and `funding` are empty if holding costs nothing
    funding: Floats  # each bar's rate, for one microsecond
    first: int
    last: int
    timeframe: float  # in microseconds
    fee: float
    slippage: float
    borrow: float  # for one microsecond
    surcharge: float  # 1 or more. It multiplies funding that is paid, and not funding that is received


class Candle(NamedTuple):
    """A bar in the mirror."""

    open: float
    worst: float
    best: float
    close: float


class SideSettings(Struct):
    sign: float  # 1 for the long side, -1 for the short
    order_type: int
    order_kind: int  # of the level at which a limit or a trigger waits
    stop_kind: int
    target_kind: int
    trail_kind: int
    break_even_kind: int
    level_count: int  # how many of those five are not ABSENT
    expires: int
    max_hold: int  # 0 is none
    cooldown: int
    size: float
    risk: float  # 0 is none
    margin: float  # 1 / leverage


class Levels(Struct):
    """In the mirror. One that is absent lies infinitely far away."""

    stop: float
    target: float
    trail: float
    break_even: float  # the price that moves the stop
    ruin: float  # the price at which equity is zero


class Trailing(Struct):
    """A trail lies at `price * factor - distance`."""

    factor: float
    distance: float


class Order(Struct):
    """An order to enter."""

    side: SideSettings
    signal_bar: int
    bar: int  # the latest on which it has stood
    price: float  # in the mirror. For a market order, the open
    levels: Levels
    trailing: Trailing
    equity: float  # what it was sized on
    quantity: float
    is_refused: bool


class ExitOrder(NamedTuple):
    bar: int
    price: float  # in the mirror, before slippage
    reason: int


class Fill(Struct):
    bar: int
    is_inside: bool  # made after the orders that were due at the bar's open
    reason: int
    quantity: float  # negative for a sale
    price: float  # with slippage
    costs: float  # its fee; for an exit, also the position's funding and interest
    position: float  # the units held after it; negative for a short


class Position(Struct):
    side: SideSettings
    entry_bar: int
    is_entry_inside: bool
    filled_at: float  # in the mirror, before slippage
    entry_price: float
    entry_fee: float
    quantity: float  # positive on both sides
    levels: Levels
    trailing: Trailing
    first_stop: float
    loan: float  # what a leveraged long cost beyond the equity
    carry: float  # the funding and interest so far


class Account(Struct):
    """The cash, and the equity curve up to the close of `bar` as running sums."""

    cash: float  # as the last exit left it: an open position's costs are its own until then
    bar: int
    equity: float
    peak: float
    low: float  # the lowest equity since that peak
    trough: float  # the lowest ratio of equity to its peak, before that peak. So only a new peak costs a division
    returns: float
    squared_returns: float
    squared_losses: float


class Tally(Struct):
    """A candidate's sums, from which its metrics follow. All are floats, so that it can travel as a row of floats."""

    equity: float
    drawdown: float
    returns: float
    squared_returns: float
    squared_losses: float
    trades: float
    wins: float
    gains: float
    losses: float
    trade_returns: float
    fees: float
    bars_held: float
    ambiguous: float
    fills: float
    dropped_both_sides: float  # entry signals that made no trade, by the causes of dropped_signals.py
    dropped_exit_signal: float
    dropped_price: float
    dropped_levels: float


TALLY_FIELDS = tuple(Tally.__annotations__)
TALLY_SIZE = len(TALLY_FIELDS)

Structs = NDArray[np.void]
Fills = Annotated[Structs, Fill]


class Log(NamedTuple):
    """Where one candidate is recorded in full. While only tallies are wanted, all its arrays are empty."""

    fills: Fills
    levels: Annotated[Structs, Levels]  # the position's, as they stood at each fill
    order: Annotated[Structs, Order]  # one: the last that was placed, whatever became of it
    equity: Floats  # at the close of each bar of the span, by the bar's number


def empty_log(fills: int = 0, bars: int = 0) -> Log:
    return Log(
        fills=np.zeros(fills, Fill.dtype),
        levels=np.zeros(fills, Levels.dtype),
        order=np.zeros(1 if bars else 0, Order.dtype),
        equity=np.empty(bars),
    )
