"""The order of events between a bar's open and its close. Rule numbers are those of docs/trading-rules.md.

Where several orders of events are possible, each is tried on a copy of the position, and the worst is taken.
"""

from backtest.simulation.exits import count_ambiguous, exit_at_level
from backtest.simulation.fills import add_to_position, open_position, reduce_position
from backtest.simulation.levels import tightest_stop
from backtest.simulation.money import equity_at
from backtest.simulation.prices import above, at_or_above, candle_at, fee_of, fills_inside, is_reached, slipped
from backtest.simulation.records import (
    AT_OPEN,
    DOWN,
    INSIDE,
    LIMIT,
    LONG,
    RUIN,
    SHORT,
    STAY,
    TARGET,
    Candle,
    ExitOrder,
    Log,
    MarketData,
    Position,
    Sides,
    Tally,
)
from backtest.simulation.sizing import target_quantity
from features.jit import copy, helper, step

_WORST_FIRST, _BEST_FIRST, _ADD_FIRST = range(3)  # rule 30's paths


@step
def held_part(market: MarketData, position: Position, bar: int) -> Candle:
    """Rule 11: the prices that count for the position. After a limit, the bar's best may have come before the fill."""
    candle = candle_at(market, bar, position.side.sign)
    order = position.order
    if bar > position.entry_bar or order.moment != INSIDE:
        return candle
    best = max(order.filled_at, candle.close) if position.side.order_type == LIMIT else candle.best
    return Candle(open=order.filled_at, worst=candle.worst, best=best, close=candle.close)


@step
def trade_bar(
    market: MarketData, position: Position, candle: Candle, bar: int, cash: float, tally: Tally, log: Log
) -> ExitOrder:
    """Makes the fills of the `held_part` of a bar, except the one that ends the position, which it returns."""
    has_add = position.adds_left > 0 and bar > position.entry_bar
    if has_add and is_reached(position.side.add_type, position.levels.add, candle):
        return _trade_with_add(market, position, candle, bar, cash, tally, log)
    leave = _take_levels(market, position, candle, bar, cash, tally, log)
    is_entered_inside = bar == position.entry_bar and position.order.moment == INSIDE
    if is_entered_inside and leave.reason != TARGET and _doubts_entry(market, position):
        count_ambiguous(position, bar, tally)
    return leave


@step
def _take_levels(
    market: MarketData, position: Position, candle: Candle, bar: int, cash: float, tally: Tally, log: Log
) -> ExitOrder:
    """Rule 27: rule 4 holds for each target in turn, until one takes all that is left."""
    while True:
        leave = exit_at_level(position, candle, bar, tally)
        if leave.reason != TARGET:
            return leave
        quantity = target_quantity(market, position, position.next_target)
        if quantity == position.quantity:
            return leave
        reduce_position(market, position, leave, quantity, cash, tally, log)


@step
def _doubts_entry(market: MarketData, position: Position) -> bool:
    """Rule 11: a touch that may have come before the fill, and that the close does not settle.

    A bar that touches both levels after the fill is counted by rule 4 instead.
    """
    candle = candle_at(market, position.entry_bar, position.side.sign)
    stop = tightest_stop(position.levels)
    target = position.levels.target
    if position.side.order_type == LIMIT:
        return at_or_above(candle.best, target) and above(target, candle.close)
    return at_or_above(stop, candle.worst) and above(candle.close, stop) and above(target, candle.best)


@helper
def _trade_with_add(
    market: MarketData, position: Position, candle: Candle, bar: int, cash: float, tally: Tally, log: Log
) -> ExitOrder:
    """Rule 30: a bar that reaches the add."""
    if not fills_inside(position.side.add_type, position.levels.add, candle):
        leave = _take_levels(market, position, _leg(candle.open, candle.open), bar, cash, tally, log)
        if leave.reason != STAY:
            return leave
        add_to_position(market, position, bar, AT_OPEN, candle.open, cash, tally, log)
        return _take_levels(market, position, candle, bar, cash, tally, log)

    trial = Position()
    scratch = Tally()
    scratch.fills = float(len(log.fills))  # so that a trial's fills lie beyond the log
    worst_path = _WORST_FIRST
    least = 0.0
    for path in range(3):
        copy(trial, position)
        leave = _follow_path(market, trial, path, candle, bar, cash, scratch, log)
        equity = _equity_left(market, trial, leave, candle.close, cash, position.carry)
        if path > 0 and (above(least, equity) or above(equity, least)):
            count_ambiguous(position, bar, tally)
        if path == 0 or above(least, equity):
            worst_path = path
            least = equity
    return _follow_path(market, position, worst_path, candle, bar, cash, tally, log)


@helper
def _follow_path(
    market: MarketData, position: Position, path: int, candle: Candle, bar: int, cash: float, tally: Tally, log: Log
) -> ExitOrder:
    """Rule 30: four legs from the open to the close, one of which ends at the add."""
    is_against = position.side.add_type == LIMIT
    is_worst_first = not is_against if path == _ADD_FIRST else path == _WORST_FIRST
    first_extreme = candle.worst if is_worst_first else candle.best
    second_extreme = candle.best if is_worst_first else candle.worst
    is_add_side_first = is_worst_first if is_against else not is_worst_first
    add_leg = 0 if path == _ADD_FIRST or is_add_side_first else 1
    price = candle.open
    for leg in range(4):
        start = price
        if leg == add_leg:
            price = position.levels.add
        else:
            price = first_extreme if leg < 2 else second_extreme if leg == 2 else candle.close
        leave = _take_levels(market, position, _leg(start, price), bar, cash, tally, log)
        if leave.reason != STAY:
            break
        if leg == add_leg:
            add_to_position(market, position, bar, INSIDE, price, cash, tally, log)
    return leave


@step
def _leg(start: float, end: float) -> Candle:
    """A move in one direction, on which rule 4 has no doubt."""
    return Candle(open=start, worst=min(start, end), best=max(start, end), close=end)


@helper
def worse_side(market: MarketData, sides: Sides, bar: int, cash: float, tally: Tally, log: Log) -> int:
    """Rule 31: of two orders that can both fill in this bar, the one that leaves less equity at its close."""
    trial = Position()
    scratch = Tally()
    scratch.fills = float(len(log.fills))  # so that a trial's fills lie beyond the log
    chosen = LONG
    least = 0.0
    for each in range(2):
        copy(trial, sides.positions[each])
        open_position(market, trial, cash, scratch, log)
        candle = held_part(market, trial, bar)
        leave = _take_levels(market, trial, candle, bar, cash, scratch, log)
        equity = _equity_left(market, trial, leave, candle.close, cash, 0.0)
        if each == SHORT and above(least, equity):
            chosen = SHORT
        least = equity
    count_ambiguous(sides.positions[chosen], bar, tally)
    return chosen


@step
def _equity_left(
    market: MarketData, trial: Position, leave: ExitOrder, close: float, cash: float, carry: float
) -> float:
    """What a trial leaves at the close, before rule 16's sums for this bar. `carry` is those of the earlier bars."""
    trial.carry = carry
    cash += trial.reserve
    if leave.reason == STAY:
        return max(equity_at(market, trial, cash, close), 0.0)
    price = slipped(market, leave.bar, leave.price, DOWN)
    equity = equity_at(market, trial, cash, price) - fee_of(market, trial.quantity, price)
    return 0.0 if leave.reason == RUIN else max(equity, 0.0)
