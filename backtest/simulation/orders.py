"""From a signal to an order that is reached. Rule numbers are those of docs/trading-rules.md."""

import numpy as np

from backtest.simulation.prices import above, at_or_above, level_price, moved
from backtest.simulation.records import ABSENT, FRACTION, LIMIT, MARKET, TRIGGER, Candle, MarketData, Order, Tally
from backtest.simulation.signal_bits import LONG_ENTRY, SHORT_ENTRY, Bits, Cursor, exits_of, is_set, next_value
from backtest.simulation.sizing import loss_at_stop, order_quantity
from features.arrays import Floats
from features.jit import step


@step
def is_contradicted(bits: Bits, sign: float, signal: int, tally: Tally) -> bool:
    """Rule 3: the other side signals too, or the side's own exit is true on the signal bar."""
    if is_set(bits, SHORT_ENTRY if sign > 0.0 else LONG_ENTRY, signal):
        tally.dropped_both_sides += 1.0
        return True
    if is_set(bits, exits_of(sign), signal):
        tally.dropped_exit_signal += 1.0
        return True
    return False


@step
def place(market: MarketData, order: Order, values: Floats, cursor: Cursor, equity: float, tally: Tally) -> None:
    """Rules 1, 3 and 9: completes an order that has its side and signal bar. The cursor is at that signal's values."""
    side = order.side
    order.bar = order.signal_bar + 1
    origin = market.open[order.bar]
    if side.order_type != MARKET:
        direction = -side.sign if side.order_type == LIMIT else side.sign
        value = next_value(values, cursor, side.order_kind)
        origin = level_price(side.order_kind, value, market.close[order.signal_bar], direction, 0.0)
    order.price = side.sign * origin
    _place_levels(order, origin, values, cursor)
    order.equity = equity
    order.quantity = order_quantity(market, order, equity)
    order.is_refused = not (origin > 0.0 and _has_valid_levels(market, order))
    if side.order_type == MARKET and origin <= 0.0:
        tally.dropped_price += 1.0
    elif order.is_refused:
        tally.dropped_levels += 1.0


@step
def _place_levels(order: Order, origin: float, values: Floats, cursor: Cursor) -> None:
    """Rules 4, 5 and 14. The values come in the order of `SideSpec.level_values`."""
    side = order.side
    sign = side.sign
    levels = order.levels

    value = next_value(values, cursor, side.stop_kind)
    levels.stop = sign * level_price(side.stop_kind, value, origin, -sign, 0.0)
    risk = order.price - levels.stop

    value = next_value(values, cursor, side.target_kind)
    levels.target = sign * level_price(side.target_kind, value, origin, sign, risk)

    value = next_value(values, cursor, side.trail_kind)
    order.trailing.factor = 1.0 - sign * value if side.trail_kind == FRACTION else 1.0
    order.trailing.distance = np.inf if side.trail_kind == ABSENT else 0.0 if side.trail_kind == FRACTION else value
    levels.trail = moved(order.price * order.trailing.factor, -order.trailing.distance)

    value = next_value(values, cursor, side.break_even_kind)
    levels.break_even = sign * level_price(side.break_even_kind, value, origin, sign, risk)
    levels.ruin = -np.inf


@step
def _has_valid_levels(market: MarketData, order: Order) -> bool:
    """Rules 3 and 14: each lies strictly on its own side of the order's price, which a missing one does not."""
    return (
        above(order.price, order.levels.stop)
        and above(order.price, order.levels.trail)
        and above(order.levels.target, order.price)
        and above(order.levels.break_even, order.price)
        and (order.side.risk == 0.0 or loss_at_stop(market, order) < np.inf)
    )


@step
def is_reached(order: Order, candle: Candle) -> bool:
    """Rule 10: a limit has to be traded through, and a trigger only touched."""
    if order.side.order_type == LIMIT:
        return above(order.price, candle.worst)
    if order.side.order_type == TRIGGER:
        return at_or_above(candle.best, order.price)
    return True


@step
def lapses(bits: Bits, order: Order) -> bool:
    """Rule 9: at the close of its bar the order expires, or a signal cancels it."""
    return (
        order.bar == order.signal_bar + order.side.expires
        or is_set(bits, exits_of(order.side.sign), order.bar)
        or is_set(bits, LONG_ENTRY, order.bar)
        or is_set(bits, SHORT_ENTRY, order.bar)
    )
