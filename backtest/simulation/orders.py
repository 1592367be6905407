"""From a signal to an order that fills. Rule numbers are those of docs/trading-rules.md."""

from backtest.simulation.levels import has_valid_levels, place_levels
from backtest.simulation.prices import above, candle_at, fills_inside, is_reached, is_tradable, level_price
from backtest.simulation.records import (
    AT_CLOSE,
    AT_OPEN,
    DOWN,
    INSIDE,
    LIMIT,
    MARKET,
    UP,
    MarketData,
    Position,
    Sides,
    SideSettings,
    Tally,
)
from backtest.simulation.sessions import is_in_last_bar, is_past_session, is_session_full
from backtest.simulation.signal_bits import Bits, entries_of, exits_of, is_set, next_value, seek
from backtest.simulation.sizing import entry_quantity
from features.arrays import Floats, Ints
from features.jit import step


@step
def read_signals(
    market: MarketData, bits: Bits, starts: Ints, values: Floats, sides: Sides, bar: int, tally: Tally
) -> None:
    """Rules 1 and 3: places the orders that this bar's close signals."""
    for each in range(2):
        position = sides.positions[each]
        side = position.side
        if not is_set(bits, entries_of(side.sign), bar):
            continue
        seek(position.cursor, bits, starts, side, bar)
        position.session_end = next_value(values, position.cursor, side.has_session)
        if _is_ignored(market, sides, position, bar):
            continue
        if _is_opposed(bits, side, bar):
            tally.dropped_both_sides += 1.0
            return
        if _has_plain_exit(bits, side, bar):
            tally.dropped_exit_signal += 1.0
        else:
            _place(market, position, values, bar, tally)


@step
def _is_ignored(market: MarketData, sides: Sides, position: Position, bar: int) -> bool:
    """Rules 23 to 25: the session is full, or would be over, or another position is still open at that close."""
    if is_session_full(sides, position):
        return True
    return bar < sides.flat_from if position.side.fills_at_close else is_past_session(market, position, bar + 1)


@step
def _is_opposed(bits: Bits, side: SideSettings, bar: int) -> bool:
    """Rules 3, 9 and 31: the other side signals, outside a bracket."""
    return is_set(bits, entries_of(-side.sign), bar) and not side.in_bracket


@step
def _has_plain_exit(bits: Bits, side: SideSettings, bar: int) -> bool:
    """Rules 3, 9 and 26: an `Exit` with options is about a position, and says nothing without one."""
    return is_set(bits, exits_of(side.sign), bar) and not side.exit_has_options


@step
def _place(market: MarketData, position: Position, values: Floats, signal: int, tally: Tally) -> None:
    """Rules 3, 9, 22 and 25."""
    side = position.side
    order = position.order
    order.signal_bar = signal
    order.bar = signal if side.fills_at_close else signal + 1
    close = side.sign * market.close[signal]
    if side.order_type == MARKET:
        order.price = close if side.fills_at_close else side.sign * market.open[order.bar]
    else:
        value = next_value(values, position.cursor, True)
        order.price = level_price(market, side, side.order_kind, value, close, _direction(side), 0.0)
    place_levels(market, position, values)
    amount = next_value(values, position.cursor, True) if side.reads_amount else side.size
    order.amount = amount if side.has_quantity else min(amount, 1.0)

    has_price = side.has_quantity or side.sign * order.price > 0.0
    order.is_refused = not (has_price and has_valid_levels(position))
    if side.order_type == MARKET and not has_price:
        tally.dropped_price += 1.0
    elif order.is_refused:
        tally.dropped_levels += 1.0
    elif amount > 0.0:
        order.stands = True
    else:
        tally.dropped_too_small += 1.0


@step
def _direction(side: SideSettings) -> float:
    """The way that the price must go to reach an order that waits."""
    return DOWN if side.order_type == LIMIT else UP


@step
def can_fill(market: MarketData, position: Position, cash: float, tally: Tally) -> bool:
    """Rules 10 and 21: an order that is reached stands no longer. It gets its price and quantity, or is dropped."""
    side = position.side
    order = position.order
    order.moment = AT_CLOSE if side.fills_at_close else AT_OPEN
    order.filled_at = order.price
    if side.order_type != MARKET:
        candle = candle_at(market, order.bar, side.sign)
        if not is_reached(side.order_type, order.price, candle):
            return False
        if fills_inside(side.order_type, order.price, candle):
            order.moment = INSIDE
        else:
            order.filled_at = candle.open
    order.stands = False
    if not is_tradable(market, side, order.bar, order.filled_at):
        tally.dropped_price += 1.0
        return False
    order.quantity = entry_quantity(market, position, order.filled_at, cash)
    if order.quantity > 0.0:
        return True
    tally.dropped_too_small += 1.0
    return False


@step
def comes_before(market: MarketData, one: Position, other: Position, bar: int) -> bool:
    """Rule 31: whether a bar that reaches both orders of a bracket must reach that one first."""
    if not fills_inside(other.side.order_type, other.order.price, candle_at(market, bar, other.side.sign)):
        return False
    if not fills_inside(one.side.order_type, one.order.price, candle_at(market, bar, one.side.sign)):
        return True
    # A limit and the other side's trigger lie on the same side of the open. The other's price is in the other mirror.
    direction = _direction(one.side)
    is_same_way = one.side.order_type != other.side.order_type
    return is_same_way and above(direction * -other.order.price, direction * one.order.price)


@step
def wait(market: MarketData, bits: Bits, position: Position) -> None:
    """Rules 9, 23 and 31: at the close of a bar that has not reached it, an order lapses or stands for the next."""
    order = position.order
    order.stands = not (lapses(market, bits, position) or is_past_session(market, position, order.bar + 1))
    order.bar += 1


@step
def lapses(market: MarketData, bits: Bits, position: Position) -> bool:
    """The part of `wait` that is known at that close."""
    side = position.side
    order = position.order
    return (
        order.bar == order.signal_bar + side.expires
        or is_set(bits, entries_of(side.sign), order.bar)
        or _is_opposed(bits, side, order.bar)
        or _has_plain_exit(bits, side, order.bar)
        or is_in_last_bar(market, position, order.bar)
    )
