"""What ends a position: at an open, at a level, or at a close. Rule numbers are those of docs/trading-rules.md."""

import numpy as np

from backtest.simulation.levels import tightest_stop
from backtest.simulation.prices import above, at_or_above, moved
from backtest.simulation.records import (
    AT_CLOSE,
    AT_OPEN,
    BREAK_EVEN,
    END,
    INSIDE,
    RUIN,
    SESSION,
    SIGNAL,
    STAY,
    STOP,
    TARGET,
    TIME,
    TRAIL,
    Candle,
    ExitOrder,
    MarketData,
    Position,
    Tally,
)
from backtest.simulation.sessions import is_in_last_bar, is_past_session
from backtest.simulation.signal_bits import Bits, exits_of, is_set
from features.jit import step


@step
def exit_at_open(market: MarketData, bits: Bits, position: Position, bar: int) -> ExitOrder:
    """Rules 2 and 23."""
    reason = STAY
    if not position.side.fills_at_close and _signals_exit(market, bits, position, bar - 1):
        reason = SIGNAL
    elif bar == position.entry_bar + position.side.max_hold:
        reason = TIME
    elif is_past_session(market, position, bar):
        reason = SESSION
    return ExitOrder(bar=bar, moment=AT_OPEN, price=position.side.sign * market.open[bar], reason=reason)


@step
def exit_at_level(position: Position, candle: Candle, bar: int, tally: Tally) -> ExitOrder:
    """Rule 4, for the tightest stop and the nearest target."""
    stop = tightest_stop(position.levels)
    target = position.levels.target
    touches_stop = at_or_above(stop, candle.worst)
    touches_target = at_or_above(candle.best, target)
    if not (touches_stop or touches_target):
        return ExitOrder(bar=bar, moment=INSIDE, price=0.0, reason=STAY)
    opens_at_stop = at_or_above(stop, candle.open)
    if not touches_stop or (at_or_above(candle.open, target) and not opens_at_stop):
        return ExitOrder(bar=bar, moment=INSIDE, price=max(candle.open, target), reason=TARGET)
    if touches_target and not opens_at_stop:
        count_ambiguous(position, bar, tally)
    return ExitOrder(bar=bar, moment=INSIDE, price=min(candle.open, stop), reason=_stop_reason(position))


@step
def exit_at_close(market: MarketData, bits: Bits, position: Position, bar: int, is_ruined: bool) -> ExitOrder:
    """Rules 6, 23 and 25."""
    reason = STAY
    if is_ruined:
        reason = RUIN
    elif position.side.fills_at_close and bar > position.entry_bar and _signals_exit(market, bits, position, bar):
        reason = SIGNAL
    elif is_in_last_bar(market, position, bar):
        reason = SESSION
    elif bar == market.last:
        reason = END
    return ExitOrder(bar=bar, moment=AT_CLOSE, price=position.side.sign * market.close[bar], reason=reason)


@step
def first_signal_after(position: Position, order: ExitOrder) -> int:
    """Rules 2 and 15: the first bar whose signal counts after this exit. An entry may share a due exit's open."""
    bar = order.bar - 1 if order.moment == AT_OPEN else order.bar
    return bar + position.side.cooldown


@step
def count_ambiguous(position: Position, bar: int, tally: Tally) -> None:
    """A bar counts once, however many doubts it raises."""
    if position.ambiguous_bar != bar:
        position.ambiguous_bar = bar
        tally.ambiguous += 1.0


@step
def _signals_exit(market: MarketData, bits: Bits, position: Position, bar: int) -> bool:
    """Rule 26: whether the exit is true at this bar's close, and counts."""
    side = position.side
    if not is_set(bits, exits_of(side.sign), bar) or bar + 1 - position.first_bar < side.min_hold:
        return False
    if side.min_profit == -np.inf:
        return True
    return above(side.sign * market.close[bar], moved(position.filled_at, side.min_profit * abs(position.filled_at)))


@step
def _stop_reason(position: Position) -> int:
    """Rules 5, 13 and 14: which of them is the tightest."""
    levels = position.levels
    if at_or_above(levels.ruin, tightest_stop(levels)):
        return RUIN
    if above(levels.trail, levels.stop):
        return TRAIL
    return BREAK_EVEN if above(levels.stop, position.plain_stop) else STOP
