"""The records that the trading steps work on. Each is declared here alone: its array type and CUDA struct follow.

A short is a long in a mirror. A price "in the mirror" is multiplied by the side's sign, which is exact, so that on
both sides a higher price is the better one, a position begins with a buy, and it ends with a sale. All prices are in
the mirror, except those of `MarketData` and `Fill`.
"""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.strategy.rules import MAX_TARGETS
from features.arrays import Floats
from features.jit import Struct

LEVEL_KINDS = (None, "price", "distance", "fraction", "risk")
ABSENT, PRICE, DISTANCE, FRACTION, RISK = range(5)

ORDER_TYPES = ("market", "limit", "trigger")
MARKET, LIMIT, TRIGGER = range(3)

REASONS: tuple[str, ...] = (
    "entry",
    "signal",
    "time",
    "stop",
    "target",
    "trail",
    "end",
    "ruin",
    "break_even",
    "add",
    "session",
)
ENTRY, SIGNAL, TIME, STOP, TARGET, TRAIL, END, RUIN, BREAK_EVEN, ADD, SESSION = range(11)
REASONS += ("delisted", "rebalance")
DELISTED, REBALANCE = range(11, 13)
STAY = -1  # no reason to leave

AT_OPEN, INSIDE, AT_CLOSE = range(3)  # when in its bar a fill is made. Levels count as inside it, even at a gap

LONG, SHORT, NEITHER = range(3)
UP, DOWN = 1.0, -1.0  # in the mirror. A buy moves its price up, and a sale down

Structs = NDArray[np.void]


class MarketData(NamedTuple):
    """A market's bars, the span of them that is traded, the instrument, and the costs."""

    open: Floats
    high: Floats
    low: Floats
    close: Floats
    time: Floats  # each bar's start, in microseconds
    funding: Floats  # each bar's rate, for one microsecond. Empty if holding costs nothing
    half_spread: Floats  # each bar's. Empty unless it comes from a column
    first: int
    last: int
    timeframe: float  # in microseconds
    point_value: float
    tick: float  # 0 is none, as for the next two
    lot: float
    margin: float
    fee: float  # a share of the value
    fee_per_unit: float
    minimum_fee: float
    slippage: float  # a share of the price
    slippage_distance: float  # the ticks of slippage, and half of a spread that is a number
    borrow: float  # for one microsecond, as the swaps are
    swap_long: float
    swap_short: float
    surcharge: float  # 1 or more. It multiplies funding and swaps that are paid, and not those that are received


class Candle(NamedTuple):
    """A bar, or the part of one."""

    open: float
    worst: float
    best: float
    close: float


class TargetSettings(Struct):
    kind: int
    share: float
    after: int


class SideSettings(Struct):
    """What is the same for all of a side's trades. A kind is that of a level."""

    sign: float  # 1 for the long side, -1 for the short
    value_count: int  # how many values are read at each signal
    order_type: int
    order_kind: int
    expires: int
    fills_at_close: bool
    in_bracket: bool
    has_session: bool
    has_quantity: bool
    reads_amount: bool  # its quantity or size is one of those values
    exit_has_options: bool
    has_late_target: bool
    has_rank: bool
    max_weights: float  # the most that the sizes of target weights may sum to. 0 unless it trades to weights
    max_entries: int  # 0 is none, as for the next three
    max_hold: int
    cooldown: int
    risk: float
    size: float
    cover: float  # 1 / leverage
    min_profit: float  # minus infinity is none
    min_hold: int
    stop_kind: int
    trail_kind: int
    trail_after_kind: int
    break_even_kind: int
    add_kind: int
    add_type: int
    add_times: int
    add_scale: float
    target_count: int
    targets: Annotated[Structs, TargetSettings, MAX_TARGETS]


class Cursor(Struct):
    """A place among a side's values, which are stored for the bars with an entry signal alone."""

    bar: int
    signals: int  # before that bar
    index: int  # of the next value
    trail_index: int  # a trail that is a series has a value for every bar: this is where that of bar 0 would be


class Order(Struct):
    """An order to enter."""

    stands: bool
    is_refused: bool
    signal_bar: int
    bar: int  # the next that can fill it
    price: float  # the origin of its levels. For a market order, the open or the close
    amount: float  # the side's quantity or size
    # Once it is reached:
    moment: int
    filled_at: float  # before slippage
    quantity: float


class Levels(Struct):
    """One that is absent lies infinitely far away."""

    stop: float
    target: float  # the nearest of those that are live
    trail: float
    trail_after: float  # the price that starts the trail. Minus infinity once it has started
    break_even: float  # the price that moves the stop
    ruin: float  # the price at which equity is zero
    add: float  # NaN if none stands


class TargetOrder(Struct):
    value: float  # its level's
    price: float
    is_spent: bool


class Position(Struct):
    """One side's trade, from its order to its last fill. The side's next trade uses the record again."""

    side: SideSettings
    cursor: Cursor
    # In a portfolio, and otherwise 0:
    market: int
    share: float  # of the equity, when it took its place. The steps are given this as the cash
    reserve: float  # the rest of the account, which backs it too
    shortfall: float  # the part of its share that other markets tie up
    # From the signal on:
    order: Order
    levels: Levels
    targets: Annotated[Structs, TargetOrder, MAX_TARGETS]
    stop_value: float  # the values of the levels that are measured again
    trail_value: float
    add_value: float
    session_end: float
    # From the entry on:
    entry_bar: int
    first_bar: int  # at whose open its age is 0: the entry bar, or after an entry at the close the next
    quantity: float  # held now. Positive on both sides
    largest: float  # the most that was held
    entry_price: float  # the mean of what is held, with slippage
    filled_at: float  # the same before slippage
    bought: float  # the quantities of the entry and the adds
    cost: float  # each of those times its price
    last_bought: float
    adds_left: int
    grown_bar: int  # the last inside which it grew
    next_target: int  # the one at `levels.target`
    plain_stop: float  # the stop, unless break-even has raised it
    has_broken_even: bool
    booked: float  # the profits of partial exits, less all fees so far
    fees: float
    carry: float  # the funding, swaps and interest so far
    loan: float  # what a leveraged long cost beyond the cash
    ambiguous_bar: int  # the last that was counted


class Sides(Struct):
    """A market's long and short side, of which at most one holds a position."""

    positions: Annotated[Structs, Position, 2]
    flat_from: int  # the bar of the last exit
    session_end: float  # that of the last entry
    entries: int  # in that session


class ExitOrder(NamedTuple):
    bar: int
    moment: int
    price: float  # before slippage
    reason: int


class Fill(Struct):
    market: int
    bar: int
    is_inside: bool  # made after the orders that were due at the bar's open
    is_at_close: bool
    reason: int
    quantity: float  # negative for a sale
    price: float  # with slippage
    unslipped: float
    fee: float
    position: float  # the units held after it; negative for a short
    # The trade's, on its last fill:
    carry: float
    pnl: float
    returns: float


class BarLevels(Struct):
    """For charts: the real prices that held at a bar's open. NaN or infinite where there was none."""

    stop: float  # or the trail, if that is tighter
    target: float
    add: float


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


class Progress(Struct):
    """How far a candidate has traded one market. A card keeps it between the slices of a long series."""

    sides: Sides
    account: Account
    held: int  # the side that has a position, or NEITHER
    bar: int  # the position's next; without one, the first whose signal can still be acted on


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
    dropped_too_small: float
    scaled_weights: float


TALLY_FIELDS = tuple(Tally.__annotations__)
TALLY_SIZE = len(TALLY_FIELDS)

Fills = Annotated[Structs, Fill]


class Log(NamedTuple):
    """Where one candidate is recorded in full. While only tallies are wanted, all its arrays are empty."""

    fills: Fills
    levels: Annotated[Structs, Levels]  # the position's, as they stood at each fill
    equity: Floats  # at the close of each bar of the span, by the bar's number
    bar_levels: Annotated[Structs, BarLevels]
    last: Annotated[Structs, Position]  # before the last bar's open: each market's two orders, and what is `HELD`


HELD = 2


def empty_log(fills: int = 0, bars: int = 0, markets: int = 0) -> Log:
    """`markets` are those that have rows in `last`."""
    return Log(
        fills=np.zeros(fills, Fill.dtype),
        levels=np.zeros(fills, Levels.dtype),
        equity=np.empty(bars),
        bar_levels=np.full(bars * len(BarLevels.__annotations__), np.nan).view(BarLevels.dtype),
        last=np.zeros((HELD + 1) * markets, Position.dtype),
    )
