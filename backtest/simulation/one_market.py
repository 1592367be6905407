"""The loop that trades one market: it jumps from signal to signal, and follows each position to its exit.

Rule numbers are those of docs/trading-rules.md. The GPU runs this same code, so it and the steps that it calls keep to
the Python that `features.gpu.translate` takes.
"""

import numpy as np

from backtest.simulation.account import add_return, book, close_account, is_lost, mark, open_account
from backtest.simulation.fills import can_fill, close_position, first_signal_after, open_position
from backtest.simulation.holding import (
    equity_at,
    exit_at_level,
    exit_at_open,
    has_carry,
    held_part,
    protect,
    settle,
    tightest_stop,
)
from backtest.simulation.orders import is_contradicted, is_reached, lapses, place
from backtest.simulation.prices import candle_at, highest_equal
from backtest.simulation.records import (
    ABSENT,
    END,
    RUIN,
    STAY,
    Account,
    ExitOrder,
    Log,
    MarketData,
    Order,
    Position,
    Structs,
    Tally,
)
from backtest.simulation.signal_bits import LONG_ENTRY, Bits, Cursor, exits_of, is_set, next_set, next_signal, seek
from features.arrays import Floats, Ints
from features.jit import copy, kernel, step

_COAST_BARS = 1024  # how far ahead an exit signal is looked for, when a level may well come first


@kernel
def trade_all(
    market: MarketData,
    cash: float,
    bits: Bits,
    starts: Ints,
    values: Floats,
    sides: Structs,
    tallies: Structs,
    log: Log,
) -> None:
    """Fills each candidate's tally, which must be zeroed. A log that is not empty records a single candidate."""
    for each in range(len(sides)):
        trade(market, cash, bits[each], starts[each], values, sides[each], tallies[each], log)


@step
def trade(
    market: MarketData, cash: float, bits: Bits, starts: Ints, values: Floats, sides: Structs, tally: Tally, log: Log
) -> None:
    """One candidate. `sides` are its long and its short settings."""
    account = Account()
    cursor = Cursor()
    order = Order()
    position = Position()
    open_account(account, market.first, cash, log)
    bar = market.first  # the first whose signal can still be acted on
    while account.cash > 0.0:
        signal = next_signal(bits, bar, market.last)
        if signal >= market.last:
            break
        side = sides[0 if is_set(bits, LONG_ENTRY, signal) else 1]
        if is_contradicted(bits, side.sign, signal, tally):
            bar = signal + 1
            continue

        copy(order.side, side)
        order.signal_bar = signal
        seek(cursor, bits, starts, side, signal)
        place(market, order, values, cursor, account.cash, tally)
        is_filled = not order.is_refused and _wait(market, bits, order, tally)
        if len(log.order):
            copy(log.order[0], order)
        bar = order.bar
        if not is_filled:
            continue

        if account.bar < bar - 1:  # the flat bars since the last exit
            mark(account, bar - 1, account.cash, log)
        open_position(market, order, position, account.cash, tally, log)
        leave = _hold(market, bits, position, account, tally, log)
        pnl = close_position(market, position, leave, tally, log)
        book(account, pnl, leave.reason)
        bar = first_signal_after(position, leave)
    close_account(account, market.last, tally, log)


@step
def _wait(market: MarketData, bits: Bits, order: Order, tally: Tally) -> bool:
    """Rules 9 and 10: moves the order on to the last bar on which it stands. Returns whether it is filled there."""
    while True:
        candle = candle_at(market, order.bar, order.side.sign)
        if is_reached(order, candle):
            return can_fill(order, candle, tally)
        if order.bar == market.last or lapses(bits, order):
            return False
        order.bar += 1


@step
def _hold(market: MarketData, bits: Bits, position: Position, account: Account, tally: Tally, log: Log) -> ExitOrder:
    """Follows a position from its entry bar until something ends it."""
    stands_still = position.side.trail_kind == ABSENT and position.side.break_even_kind == ABSENT
    can_coast = stands_still and not has_carry(market) and len(log.equity) == 0
    bar = position.entry_bar
    candle = held_part(market, position, bar)
    while True:
        leave = exit_at_level(position, candle, bar, tally)
        if leave.reason != STAY:
            return leave
        equity = equity_at(position, account.cash, market.close[bar])
        is_ruined = is_lost(equity, account.cash)
        if is_ruined or bar == market.last:  # rule 6
            return ExitOrder(bar=bar, price=candle.close, reason=RUIN if is_ruined else END)
        mark(account, bar, equity, log)
        protect(position, candle)
        settle(market, position, bar, account.cash)
        leave = exit_at_open(market, bits, position, bar + 1)
        if leave.reason != STAY:
            return leave
        if can_coast:
            _coast(market, bits, position, account)
        bar = account.bar + 1
        candle = candle_at(market, bar, position.side.sign)


@step
def _coast(market: MarketData, bits: Bits, position: Position, account: Account) -> None:
    """A short cut through `_hold` while levels and costs stand still: marks the next bars on which nothing happens."""
    start = account.bar + 1
    end = min(start + _COAST_BARS, market.last)
    if position.side.max_hold > 0:
        end = min(end, position.entry_bar + position.side.max_hold - 1)
    # Drawn in by rounding here, so that each bar needs only plain comparisons. Stopping too soon does no harm.
    stop = highest_equal(tightest_stop(position.levels))
    target = -highest_equal(highest_equal(-position.levels.target))
    floor = stop if position.side.sign > 0.0 else -target
    ceiling = target if position.side.sign > 0.0 else -stop
    has_levels = floor > -np.inf or ceiling < np.inf
    for bar in range(start, next_set(bits, exits_of(position.side.sign), start, end)):
        equity = equity_at(position, account.cash, market.close[bar])
        if is_lost(equity, account.cash):
            break
        if has_levels and (market.low[bar] <= floor or market.high[bar] >= ceiling):
            break
        add_return(account, bar, equity)
