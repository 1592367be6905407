"""The fills that open and close a position. Rule numbers are those of docs/trading-rules.md."""

from backtest.simulation.holding import funds, place_ruin, settle_last_bar, tightest_stop
from backtest.simulation.prices import above, at_or_above, candle_at, slipped
from backtest.simulation.records import (
    ENTRY,
    LIMIT,
    SIGNAL,
    TIME,
    TRIGGER,
    Candle,
    ExitOrder,
    Fill,
    Log,
    MarketData,
    Order,
    Position,
    Tally,
)
from backtest.simulation.sizing import largest_quantity
from features.jit import copy, step


@step
def can_fill(order: Order, candle: Candle, tally: Tally) -> bool:
    """Rule 10: an order that is reached, but would fill at zero or less, is dropped."""
    if order.side.sign * _fill_price(order, candle) > 0.0:
        return True
    tally.dropped_price += 1.0
    return False


@step
def _fill_price(order: Order, candle: Candle) -> float:
    """Rule 10, for an order that is reached: a bar that opens beyond it fills it at that open. In the mirror."""
    return order.price if _fills_inside(order, candle) else candle.open


@step
def _fills_inside(order: Order, candle: Candle) -> bool:
    if order.side.order_type == LIMIT:
        return at_or_above(candle.open, order.price)
    return order.side.order_type == TRIGGER and above(order.price, candle.open)


@step
def open_position(market: MarketData, order: Order, position: Position, cash: float, tally: Tally, log: Log) -> None:
    """Rules 10, 11 and 13: fills an order that is reached on its bar. `cash` is what backs the position."""
    side = order.side
    candle = candle_at(market, order.bar, side.sign)
    price = _fill_price(order, candle)
    quantity = min(order.quantity, largest_quantity(market, side, price, order.equity))

    fill = Fill()
    fill.bar = order.bar
    fill.is_inside = _fills_inside(order, candle)
    fill.reason = ENTRY
    fill.position = side.sign * quantity
    _execute(market, fill, side.sign, quantity, side.sign * price)

    copy(position.side, side)
    copy(position.levels, order.levels)
    copy(position.trailing, order.trailing)
    position.entry_bar = fill.bar
    position.is_entry_inside = fill.is_inside
    position.filled_at = price
    position.entry_price = fill.price
    position.entry_fee = fill.costs
    position.quantity = quantity
    position.first_stop = order.levels.stop
    position.carry = 0.0
    position.loan = max(quantity * fill.price - funds(position, cash), 0.0) if side.margin < 1.0 else 0.0
    place_ruin(position, cash)

    if fill.is_inside and _is_ambiguous(position, candle):
        tally.ambiguous += 1.0
    _log_fill(fill, position, tally, log)


@step
def _is_ambiguous(position: Position, candle: Candle) -> bool:
    """Rule 11: a touch that may have come before the fill, and that the close does not settle.

    A bar that touches both levels after the fill is counted by rule 4 instead.
    """
    stop = tightest_stop(position.levels)
    target = position.levels.target
    if position.side.order_type == LIMIT:
        return at_or_above(candle.best, target) and above(target, candle.close)
    return at_or_above(stop, candle.worst) and above(candle.close, stop) and above(target, candle.best)


@step
def _is_due_at_open(reason: int) -> bool:
    """Rules 2, 15 and 16: such an exit leaves its own bar whole."""
    return reason == SIGNAL or reason == TIME  # `in` cannot be translated


@step
def close_position(market: MarketData, position: Position, order: ExitOrder, tally: Tally, log: Log) -> float:
    """Fills the exit and counts the trade. Returns its profit after all costs."""
    sign = position.side.sign
    fill = Fill()
    fill.bar = order.bar
    fill.is_inside = not _is_due_at_open(order.reason)
    fill.reason = order.reason
    fill.position = 0.0
    _execute(market, fill, -sign, position.quantity, sign * order.price)
    if fill.is_inside:
        settle_last_bar(market, position, fill.bar)
    fill.costs += position.carry
    _log_fill(fill, position, tally, log)

    pnl = sign * position.quantity * (fill.price - position.entry_price) - position.entry_fee - fill.costs
    tally.trades += 1.0
    tally.wins += 1.0 if pnl > 0.0 else 0.0
    tally.gains += max(pnl, 0.0)
    tally.losses -= min(pnl, 0.0)
    tally.trade_returns += pnl / (position.quantity * position.entry_price)
    tally.fees += position.entry_fee + fill.costs
    tally.bars_held += fill.bar - position.entry_bar
    return pnl


@step
def first_signal_after(position: Position, order: ExitOrder) -> int:
    """Rules 2 and 15: the first bar whose signal counts after this exit. An entry may share a due exit's open."""
    bar = order.bar - 1 if _is_due_at_open(order.reason) else order.bar
    return bar + position.side.cooldown


@step
def _execute(market: MarketData, fill: Fill, direction: float, quantity: float, price: float) -> None:
    """Rule 7: buys (direction 1) or sells (-1), with slippage and the fee."""
    fill.quantity = direction * quantity
    fill.price = slipped(market, price, direction)
    fill.costs = quantity * abs(fill.price) * market.fee


@step
def _log_fill(fill: Fill, position: Position, tally: Tally, log: Log) -> None:
    row = int(tally.fills)
    if row < len(log.fills):
        copy(log.fills[row], fill)
        copy(log.levels[row], position.levels)
    tally.fills += 1.0
