"""What happens to an open position in a bar. Rule numbers are those of docs/trading-rules.md.

`cash` is what backs the position, before its costs. No step here changes it.
"""

from backtest.simulation.prices import above, at_or_above, candle_at, moved
from backtest.simulation.records import (
    BREAK_EVEN,
    LIMIT,
    RUIN,
    SIGNAL,
    STAY,
    STOP,
    TARGET,
    TIME,
    TRAIL,
    Candle,
    ExitOrder,
    Levels,
    MarketData,
    Position,
    Tally,
)
from backtest.simulation.signal_bits import Bits, exits_of, is_set
from features.jit import step


@step
def exit_at_open(market: MarketData, bits: Bits, position: Position, bar: int) -> ExitOrder:
    """Rule 2."""
    reason = STAY
    if is_set(bits, exits_of(position.side.sign), bar - 1):
        reason = SIGNAL
    elif bar == position.entry_bar + position.side.max_hold:
        reason = TIME
    return ExitOrder(bar=bar, price=position.side.sign * market.open[bar], reason=reason)


@step
def held_part(market: MarketData, position: Position, bar: int) -> Candle:
    """Rule 11: the prices that count for the position. After a limit, the bar's best may have come before the fill."""
    candle = candle_at(market, bar, position.side.sign)
    if bar > position.entry_bar or not position.is_entry_inside:
        return candle
    best = max(position.filled_at, candle.close) if position.side.order_type == LIMIT else candle.best
    return Candle(open=position.filled_at, worst=candle.worst, best=best, close=candle.close)


@step
def tightest_stop(levels: Levels) -> float:
    """Rules 5 and 13: the trail and the price of ruin act as stops."""
    return max(max(levels.stop, levels.ruin), levels.trail)


@step
def exit_at_level(position: Position, candle: Candle, bar: int, tally: Tally) -> ExitOrder:
    """Rule 4."""
    stop = tightest_stop(position.levels)
    target = position.levels.target
    touches_stop = at_or_above(stop, candle.worst)
    touches_target = at_or_above(candle.best, target)
    if not (touches_stop or touches_target):
        return ExitOrder(bar=bar, price=0.0, reason=STAY)
    opens_at_stop = at_or_above(stop, candle.open)
    if not touches_stop or (at_or_above(candle.open, target) and not opens_at_stop):
        return ExitOrder(bar=bar, price=max(candle.open, target), reason=TARGET)
    if touches_target and not opens_at_stop:
        tally.ambiguous += 1.0
    return ExitOrder(bar=bar, price=min(candle.open, stop), reason=_stop_reason(position))


@step
def _stop_reason(position: Position) -> int:
    """Rules 5, 13 and 14: which of them is the tightest."""
    levels = position.levels
    if at_or_above(levels.ruin, tightest_stop(levels)):
        return RUIN
    if above(levels.trail, levels.stop):
        return TRAIL
    return BREAK_EVEN if above(levels.stop, position.first_stop) else STOP


@step
def funds(position: Position, cash: float) -> float:
    return cash - position.entry_fee - position.carry


@step
def equity_at(position: Position, cash: float, price: float) -> float:
    return funds(position, cash) + position.side.sign * position.quantity * (price - position.entry_price)


@step
def protect(position: Position, candle: Candle) -> None:
    """Rules 5 and 14: after a close, the trail and the stop follow the bar's best price."""
    levels = position.levels
    levels.trail = max(levels.trail, moved(candle.best * position.trailing.factor, -position.trailing.distance))
    if at_or_above(candle.best, levels.break_even):
        levels.stop = max(levels.stop, position.side.sign * position.entry_price)


@step
def place_ruin(position: Position, cash: float) -> None:
    """Rule 13: with leverage, the price at which equity is zero."""
    if position.side.margin < 1.0:
        reach = funds(position, cash) / position.quantity
        position.levels.ruin = moved(position.side.sign * position.entry_price, -reach)


@step
def has_carry(market: MarketData) -> bool:
    return len(market.time) > 0


@step
def settle(market: MarketData, position: Position, bar: int, cash: float) -> None:
    """Rule 16: the time from this bar's open to the next. A bar that is held only in part earns nothing."""
    if has_carry(market):
        due = _carry_rate(market, position, bar) * (market.time[bar + 1] - market.time[bar])
        position.carry += max(due, 0.0) if position.is_entry_inside and bar == position.entry_bar else due
        place_ruin(position, cash)


@step
def settle_last_bar(market: MarketData, position: Position, bar: int) -> None:
    """Rule 16: a bar inside which the position ends is paid for in full, and earns nothing."""
    if has_carry(market):
        position.carry += max(_carry_rate(market, position, bar), 0.0) * market.timeframe


@step
def _carry_rate(market: MarketData, position: Position, bar: int) -> float:
    """Rule 16: what the position pays for each microsecond from this bar's open on."""
    value = position.quantity * abs(float(market.open[bar]))
    funding = position.side.sign * value * float(market.funding[bar])
    borrowed = position.loan if position.side.sign > 0.0 else value
    return max(funding, funding * market.surcharge) + borrowed * market.borrow
