"""Places a position's levels, and moves them. Rule numbers are those of docs/trading-rules.md."""

import numpy as np

from backtest.simulation.prices import above, at_or_above, level_price, to_tick
from backtest.simulation.records import ABSENT, DISTANCE, DOWN, FRACTION, LIMIT, PRICE, UP, Levels, MarketData, Position
from backtest.simulation.signal_bits import next_value
from features.arrays import Floats
from features.jit import step


@step
def place_levels(market: MarketData, position: Position, values: Floats) -> None:
    """Rules 4, 5, 14, 27 and 28: measures them from the order's price. The cursor is at the stop's value."""
    side = position.side
    levels = position.levels
    cursor = position.cursor
    origin = position.order.price

    position.stop_value = next_value(values, cursor, side.stop_kind != ABSENT)
    levels.stop = level_price(market, side, side.stop_kind, position.stop_value, origin, DOWN, 0.0)
    levels.ruin = -np.inf
    risk = origin - levels.stop

    position.trail_value = next_value(values, cursor, side.trail_kind != ABSENT)
    if side.trail_after_kind == ABSENT:
        levels.trail = level_price(market, side, side.trail_kind, position.trail_value, origin, DOWN, 0.0)
        levels.trail_after = -np.inf
    else:
        levels.trail = -np.inf
        value = next_value(values, cursor, True)
        levels.trail_after = level_price(market, side, side.trail_after_kind, value, origin, UP, risk)

    value = next_value(values, cursor, side.break_even_kind != ABSENT)
    levels.break_even = level_price(market, side, side.break_even_kind, value, origin, UP, risk)
    position.add_value = next_value(values, cursor, side.add_kind != ABSENT)

    for each in range(side.target_count):
        target = position.targets[each]
        target.value = next_value(values, cursor, True)
        target.price = level_price(market, side, side.targets[each].kind, target.value, origin, UP, risk)
        target.is_spent = False


@step
def has_valid_levels(position: Position) -> bool:
    """Rules 3, 14 and 27 to 29: each lies strictly on its own side of the order's price. A missing one does not."""
    side = position.side
    levels = position.levels
    origin = position.order.price
    for each in range(side.target_count):
        if not above(position.targets[each].price, origin if side.targets[each].after == 0 else -np.inf):
            return False
    return (
        above(origin, levels.stop)
        and above(origin, levels.trail)
        and above(levels.break_even, origin)
        and (side.trail_after_kind == ABSENT or above(levels.trail_after, origin))
        and (side.add_kind == ABSENT or position.add_value > 0.0)
        and (side.risk == 0.0 or max(levels.stop, levels.trail) > -np.inf)
    )


@step
def tightest_stop(levels: Levels) -> float:
    """Rules 5 and 13: the trail and the price of ruin act as stops."""
    return max(max(levels.stop, levels.ruin), levels.trail)


@step
def aim(position: Position, bar: int) -> None:
    """Rule 27: finds the lowest target that is live in this bar, and the first of equals."""
    position.levels.target = np.inf
    for each in range(position.side.target_count):
        target = position.targets[each]
        is_live = not target.is_spent and bar - position.first_bar >= position.side.targets[each].after
        if is_live and above(position.levels.target, target.price):
            position.levels.target = target.price
            position.next_target = each


@step
def place_add(market: MarketData, position: Position, filled_at: float) -> None:
    """Rule 29: the next add, measured from the last fill."""
    side = position.side
    position.levels.add = np.nan
    if position.adds_left > 0:
        direction = DOWN if side.add_type == LIMIT else UP
        price = level_price(market, side, side.add_kind, position.add_value, filled_at, direction, 0.0)
        if side.has_quantity or side.sign * price > 0.0:
            position.levels.add = price
        else:
            position.adds_left = 0


@step
def follow_add(market: MarketData, position: Position, bar: int, filled_at: float) -> None:
    """Rule 29: an add against the position moves its targets, and one in its favour its stop."""
    side = position.side
    if side.add_type == LIMIT:
        for each in range(side.target_count):
            target = position.targets[each]
            kind = side.targets[each].kind
            if _is_measured(kind):
                target.price = level_price(market, side, kind, target.value, position.entry_price, UP, 0.0)
        aim(position, bar)
    elif _is_measured(side.stop_kind):
        stop = level_price(market, side, side.stop_kind, position.stop_value, filled_at, DOWN, 0.0)
        if above(stop, position.levels.stop):
            position.levels.stop = stop
            position.plain_stop = stop


@step
def _is_measured(kind: int) -> bool:
    return kind == DISTANCE or kind == FRACTION  # `in` cannot be translated


@step
def protect(market: MarketData, position: Position, values: Floats, bar: int, best: float) -> None:
    """Rules 5, 14 and 28: after a close, the trail and the stop follow the bar's best price."""
    levels = position.levels
    if at_or_above(best, levels.trail_after):
        levels.trail_after = -np.inf
    if is_trailing(position):
        raise_trail(market, position, values, bar, best)
    if at_or_above(best, levels.break_even) and not position.has_broken_even:
        position.has_broken_even = True
        levels.stop = max(levels.stop, to_tick(market, position.entry_price, DOWN))


@step
def is_trailing(position: Position) -> bool:
    return position.side.trail_kind != ABSENT and position.levels.trail_after == -np.inf


@step
def raise_trail(market: MarketData, position: Position, values: Floats, bar: int, best: float) -> None:
    """Rules 5 and 28. A missing value leaves it where it is."""
    side = position.side
    value = float(values[position.cursor.trail_index + bar]) if side.trail_kind == PRICE else position.trail_value
    trail = level_price(market, side, side.trail_kind, value, best, DOWN, 0.0)
    position.levels.trail = trail if trail > position.levels.trail else position.levels.trail
