"""The loop that trades one market: it jumps from signal to signal, and follows each position to its exit.

Rule numbers are those of docs/trading-rules.md. The GPU runs this same code, so it and the steps that it calls keep to
the Python that `features.gpu.translate` takes.
"""

import numpy as np

from backtest.simulation.account import book_trade, close_account, is_lost, mark, open_account
from backtest.simulation.exits import exit_at_close, exit_at_open, first_signal_after
from backtest.simulation.fills import close_position, open_position
from backtest.simulation.inside_bar import held_part, trade_bar, worse_side
from backtest.simulation.levels import aim, protect
from backtest.simulation.money import equity_at, settle
from backtest.simulation.orders import can_fill, comes_before, read_signals, wait
from backtest.simulation.quiet_bars import skip_quiet_bars
from backtest.simulation.records import (
    AT_OPEN,
    HELD,
    LONG,
    NEITHER,
    PRICE,
    SHORT,
    STAY,
    Account,
    ExitOrder,
    Log,
    MarketData,
    Position,
    Progress,
    Sides,
    Structs,
    Tally,
)
from backtest.simulation.sessions import count_entry
from backtest.simulation.signal_bits import TRAILS, Bits, next_signal
from features.arrays import Floats, Ints
from features.jit import copy, kernel, step


@kernel
def trade_all(
    market: MarketData,
    cash: float,
    bits: Bits,
    starts: Ints,
    values: Floats,
    settings: Structs,
    tallies: Structs,
    log: Log,
) -> None:
    """Fills each candidate's tally, which must be zeroed. A log that is not empty records a single candidate."""
    for each in range(len(settings)):
        progress = Progress()
        begin(market, cash, starts[each], settings[each], progress, log)
        trade(market, bits[each], starts[each], values, progress, market.last + 1, tallies[each], log)


@step
def begin(market: MarketData, cash: float, starts: Ints, settings: Structs, progress: Progress, log: Log) -> None:
    """Sets up the zeroed progress of one candidate, from the settings of its long and its short side."""
    for each in range(2):
        position = progress.sides.positions[each]
        copy(position.side, settings[each])
        if position.side.trail_kind == PRICE:
            position.cursor.trail_index = starts[TRAILS + each] - market.first
    open_account(progress.account, market.first, cash, log)
    progress.held = NEITHER
    progress.bar = market.first


@step
def trade(
    market: MarketData, bits: Bits, starts: Ints, values: Floats, progress: Progress, stop: int, tally: Tally, log: Log
) -> None:
    """Carries on until it has reached the bar `stop`. If that is beyond the last, it completes the tally."""
    sides = progress.sides
    account = progress.account
    while account.cash > 0.0:
        if progress.held == NEITHER:
            progress.held = _await_entry(market, bits, starts, values, progress, min(stop, market.last), tally, log)
            if progress.held == NEITHER:
                break
            _enter(market, sides.positions[progress.held], progress, tally, log)
        position = sides.positions[progress.held]
        leave = _hold(market, bits, values, position, account, progress.bar, stop, tally, log)
        if leave.reason == STAY:
            progress.bar = leave.bar
            break
        pnl = close_position(market, position, leave, tally, log)
        book_trade(account, pnl, leave.reason)
        sides.flat_from = leave.bar
        progress.held = NEITHER
        progress.bar = first_signal_after(position, leave)
    if stop > market.last:
        close_account(account, market.last, tally, log)


@step
def _await_entry(
    market: MarketData, bits: Bits, starts: Ints, values: Floats, progress: Progress, stop: int, tally: Tally, log: Log
) -> int:
    """Follows the signals at the closes before `stop`, until an order can fill. Returns its side."""
    sides = progress.sides
    buy = sides.positions[LONG]
    sell = sides.positions[SHORT]
    bar = progress.bar
    while True:
        if bar < stop and not (buy.order.stands or sell.order.stands):
            bar = next_signal(bits, bar, stop)
        if bar >= stop:
            progress.bar = bar
            return NEITHER
        for each in range(2):
            if sides.positions[each].order.stands:
                wait(market, bits, sides.positions[each])
        read_signals(market, bits, starts, values, sides, bar, tally)
        bar += 1
        if bar == market.last and len(log.last) > 0:
            copy(log.last[LONG], buy)
            copy(log.last[SHORT], sell)
        chosen = first_to_fill(market, sides, bar, progress.account.cash, tally, log)
        if chosen != NEITHER:
            sides.positions[1 - chosen].order.stands = False
            return chosen


@step
def _enter(market: MarketData, position: Position, progress: Progress, tally: Tally, log: Log) -> None:
    account = progress.account
    if account.bar < position.order.bar - 1:  # the flat bars since the last exit
        mark(account, position.order.bar - 1, account.cash, log)
    open_position(market, position, account.cash, tally, log)
    count_entry(progress.sides, position)
    progress.bar = position.entry_bar


@step
def first_to_fill(market: MarketData, sides: Sides, bar: int, cash: float, tally: Tally, log: Log) -> int:
    """Rule 31. Outside a bracket, at most one order stands."""
    buy = sides.positions[LONG]
    sell = sides.positions[SHORT]
    is_contest = buy.order.stands and sell.order.stands
    is_short_first = comes_before(market, sell, buy, bar) if is_contest else sell.order.stands
    is_in_doubt = is_contest and not is_short_first and not comes_before(market, buy, sell, bar)
    chosen = NEITHER
    for turn in range(2):
        each = 1 - turn if is_short_first else turn
        if sides.positions[each].order.stands and can_fill(market, sides.positions[each], cash, tally):
            if not is_in_doubt:
                return each
            chosen = each if chosen == NEITHER else worse_side(market, sides, bar, cash, tally, log)
    return chosen


@step
def _hold(
    market: MarketData,
    bits: Bits,
    values: Floats,
    position: Position,
    account: Account,
    bar: int,
    stop: int,
    tally: Tally,
    log: Log,
) -> ExitOrder:
    """Follows a position from this bar on until something ends it. From `stop` on it gives STAY, with the next bar."""
    side = position.side
    while bar < stop:
        candle = held_part(market, position, bar)
        is_held = bar >= position.first_bar  # rule 25: not so the bar at whose close it was entered
        if is_held:
            _log_levels(position, bar, log)
            leave = trade_bar(market, position, candle, bar, account.cash, tally, log)
            if leave.reason != STAY:
                return leave
        equity = equity_at(market, position, account.cash, candle.close)
        leave = exit_at_close(market, bits, position, bar, is_lost(equity, account.cash))
        if leave.reason != STAY:
            return leave
        if bar > market.first:  # the span's first point stays the cash
            mark(account, bar, equity, log)
        if is_held:
            protect(market, position, values, bar, candle.best)
        if side.has_late_target:
            aim(position, bar + 1)
        settle(market, position, bar, account.cash)
        if bar + 1 == market.last and len(log.last) > 0:
            copy(log.last[HELD], position)
        leave = exit_at_open(market, bits, position, bar + 1)
        if leave.reason != STAY:
            return leave
        if len(log.equity) == 0:
            skip_quiet_bars(market, bits, values, position, account)
        bar = account.bar + 1
    return ExitOrder(bar=bar, moment=AT_OPEN, price=0.0, reason=STAY)


@step
def _log_levels(position: Position, bar: int, log: Log) -> None:
    if len(log.bar_levels):
        levels = position.levels
        shown = log.bar_levels[bar]
        shown.stop = position.side.sign * max(levels.stop, levels.trail)
        shown.target = position.side.sign * levels.target
        shown.add = position.side.sign * levels.add if bar > position.entry_bar and position.adds_left > 0 else np.nan
