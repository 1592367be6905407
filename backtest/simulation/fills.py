"""The fills that open, grow, reduce and close a position. Rule numbers are those of docs/trading-rules.md."""

import numpy as np

from backtest.simulation.levels import aim, follow_add, place_add
from backtest.simulation.money import finance, settle_leaving
from backtest.simulation.prices import ROUNDING, fee_of, is_tradable, slipped
from backtest.simulation.records import (
    ADD,
    AT_CLOSE,
    AT_OPEN,
    DOWN,
    ENTRY,
    INSIDE,
    UP,
    ExitOrder,
    Fill,
    Log,
    MarketData,
    Position,
    Tally,
)
from backtest.simulation.sizing import add_quantity, in_whole_lots
from features.jit import copy, step


@step
def open_position(market: MarketData, position: Position, cash: float, tally: Tally, log: Log) -> None:
    """Fills an order that `can_fill`."""
    order = position.order
    fill = Fill()
    price = _execute(market, position, fill, order.bar, order.moment, order.quantity, order.filled_at)

    position.entry_bar = order.bar
    position.first_bar = order.bar + 1 if order.moment == AT_CLOSE else order.bar
    position.grown_bar = order.bar if order.moment == INSIDE else -1
    position.quantity = order.quantity
    position.largest = order.quantity
    position.bought = order.quantity
    position.last_bought = order.quantity
    position.entry_price = price
    position.filled_at = order.filled_at
    position.cost = order.quantity * price
    position.booked = -fill.fee
    position.fees = fill.fee
    position.carry = 0.0
    position.plain_stop = position.levels.stop
    position.has_broken_even = False
    position.adds_left = position.side.add_times

    aim(position, position.first_bar)
    place_add(market, position, order.filled_at)
    finance(market, position, cash)
    _log_fill(fill, ENTRY, position, tally, log)


@step
def add_to_position(
    market: MarketData, position: Position, bar: int, moment: int, filled_at: float, cash: float, tally: Tally, log: Log
) -> None:
    """Rule 29: fills the add. If it cannot be made, there are no more."""
    quantity = add_quantity(market, position, bar, filled_at, cash)
    if quantity == 0.0 or not is_tradable(market, position.side, bar, filled_at):
        position.adds_left = 0
        place_add(market, position, filled_at)
    else:
        grow_position(market, position, bar, moment, filled_at, quantity, cash, tally, log)


@step
def grow_position(
    market: MarketData,
    position: Position,
    bar: int,
    moment: int,
    filled_at: float,
    quantity: float,
    cash: float,
    tally: Tally,
    log: Log,
) -> None:
    """Rules 29 and 42."""
    fill = Fill()
    price = _execute(market, position, fill, bar, moment, quantity, filled_at)

    position.grown_bar = bar if moment == INSIDE else -1
    position.quantity = in_whole_lots(market, position.quantity + quantity)
    position.largest = max(position.largest, position.quantity)
    position.bought += quantity
    position.last_bought = quantity
    position.entry_price += (price - position.entry_price) * quantity / position.quantity
    position.filled_at += (filled_at - position.filled_at) * quantity / position.quantity
    position.cost += quantity * price
    position.booked -= fill.fee
    position.fees += fill.fee
    position.adds_left -= 1

    follow_add(market, position, bar, filled_at)
    place_add(market, position, filled_at)
    finance(market, position, cash)
    _log_fill(fill, ADD, position, tally, log)


@step
def reduce_position(
    market: MarketData, position: Position, order: ExitOrder, quantity: float, cash: float, tally: Tally, log: Log
) -> None:
    """Rules 27 and 42: closes a part of the position, which may be nothing. That spends the nearest target."""
    position.targets[position.next_target].is_spent = True
    aim(position, order.bar)
    if quantity > 0.0:
        fill = Fill()
        price = _execute(market, position, fill, order.bar, order.moment, -quantity, order.price)
        if order.moment != AT_OPEN:
            settle_leaving(market, position, order.bar, quantity / position.quantity)
        position.quantity = in_whole_lots(market, position.quantity - quantity)
        position.booked += quantity * market.point_value * (price - position.entry_price) - fill.fee
        position.fees += fill.fee
        finance(market, position, cash)
        _log_fill(fill, order.reason, position, tally, log)


@step
def close_position(market: MarketData, position: Position, order: ExitOrder, tally: Tally, log: Log) -> float:
    """Rule 32: fills the exit and counts the trade. Returns its profit after all costs."""
    fill = Fill()
    price = _execute(market, position, fill, order.bar, order.moment, -position.quantity, order.price)
    if order.moment != AT_OPEN:
        settle_leaving(market, position, order.bar, 1.0)
    costs = fill.fee + position.carry
    pnl = position.quantity * market.point_value * (price - position.entry_price) + position.booked - costs
    value = abs(position.cost) * market.point_value
    if market.tick > 0.0 and abs(pnl) < ROUNDING * value:  # ticks won and lost often cancel, and that is no win
        pnl = 0.0
    position.quantity = 0.0

    fill.carry = position.carry
    fill.pnl = pnl
    fill.returns = pnl / value if value > 0.0 else np.nan
    _log_fill(fill, order.reason, position, tally, log)
    tally.trades += 1.0
    tally.wins += 1.0 if pnl > 0.0 else 0.0
    tally.gains += max(pnl, 0.0)
    tally.losses -= min(pnl, 0.0)
    tally.trade_returns += fill.returns
    tally.fees += position.fees + costs
    tally.bars_held += order.bar - position.entry_bar
    return pnl


@step
def _execute(
    market: MarketData, position: Position, fill: Fill, bar: int, moment: int, quantity: float, price: float
) -> float:
    """Rules 7 and 19: buys, or sells a negative quantity, with slippage and the fee. Returns the slipped price."""
    sign = position.side.sign
    paid = slipped(market, bar, price, UP if quantity > 0.0 else DOWN)
    fill.bar = bar
    fill.is_inside = moment != AT_OPEN
    fill.is_at_close = moment == AT_CLOSE
    fill.quantity = sign * quantity
    fill.price = sign * paid
    fill.unslipped = sign * price
    fill.fee = fee_of(market, abs(quantity), paid)
    return paid


@step
def _log_fill(fill: Fill, reason: int, position: Position, tally: Tally, log: Log) -> None:
    row = int(tally.fills)
    if row < len(log.fills):
        fill.market = position.market
        fill.reason = reason
        fill.position = position.side.sign * position.quantity
        copy(log.fills[row], fill)
        copy(log.levels[row], position.levels)
    tally.fills += 1.0
