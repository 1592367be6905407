"""A short cut through the bars of a position in which nothing fills, where a search spends most of its time.

It repeats the plain loop's arithmetic. Stopping too soon does no harm: the plain loop takes the next bar.
"""

from typing import Any

import numpy as np

from backtest.simulation.account import add_return, is_lost, lost_at
from backtest.simulation.levels import is_trailing, raise_trail, tightest_stop
from backtest.simulation.money import equity_at, has_carry, settle
from backtest.simulation.prices import at_or_above, candle_at, highest_equal
from backtest.simulation.records import Account, MarketData, Position
from backtest.simulation.signal_bits import Bits, exits_of, next_set
from features.arrays import Floats
from features.jit import copy, cpu_short_cut, hot_helper, step
from features.vectors import all_less, four_at, four_of, item, lesser, shifted_in

_MOST_BARS = 1024  # how far ahead an exit signal is looked for, when a level may well come first


@step
def skip_quiet_bars(market: MarketData, bits: Bits, values: Floats, position: Position, account: Account) -> None:
    """Marks the bars after the account's, up to the first that may bring a fill or an exit at the next open."""
    side = position.side
    if side.has_session or side.has_late_target or position.adds_left > 0:
        return
    start = account.bar + 1
    end = min(start + _MOST_BARS, market.last)
    if side.max_hold > 0:
        end = min(end, position.entry_bar + side.max_hold - 1)
    end = next_set(bits, exits_of(side.sign), start, end)
    if is_trailing(position) or has_carry(market):
        _with_moving_stop(market, values, position, account, end)
    else:
        _with_fixed_stop(market, position, account, end)


@step
def _goal(position: Position) -> float:
    """The nearest price that fills a target, starts the trail or moves the stop to break-even.

    It is drawn in by rounding here, so that each bar needs only a plain comparison.
    """
    levels = position.levels
    goal = levels.target if position.has_broken_even else min(levels.target, levels.break_even)
    if levels.trail_after > -np.inf:
        goal = min(goal, levels.trail_after)
    return -highest_equal(highest_equal(-goal))


@hot_helper
def _with_fixed_stop(market: MarketData, position: Position, account: Account, end: int) -> None:
    sign = position.side.sign
    stop = highest_equal(tightest_stop(position.levels))
    goal = _goal(position)
    floor, ceiling = (stop, goal) if sign > 0.0 else (-goal, -stop)
    has_levels = floor > -np.inf or ceiling < np.inf
    running = Account()  # a copy of its own can stay in registers
    copy(running, account)
    while True:
        _four_at_a_time(market, position, running, end, floor, ceiling)
        bar = running.bar + 1
        if bar >= end:
            break
        equity = equity_at(market, position, running.cash, sign * market.close[bar])
        if is_lost(equity, running.cash):
            break
        if has_levels and (market.low[bar] <= floor or market.high[bar] >= ceiling):
            break
        add_return(running, bar, equity)
    copy(account, running)


@cpu_short_cut
def _four_at_a_time(
    market: MarketData, position: Position, account: Account, end: int, floor: float, ceiling: float
) -> None:
    """`add_return` for as long as four bars stay between the levels and below the peak.

    Each turn sums the returns of the one before, so that it need not wait for its own division.
    """
    has_levels = floor > -np.inf or ceiling < np.inf
    bar = account.bar + 1
    before, lows, changes = four_of(account.equity), four_of(account.low), four_of(0.0)
    while bar + 4 <= end:
        equity = equity_at(market, position, account.cash, position.side.sign * four_at(market.close, bar))
        if not (all_less(lost_at(account.cash), equity) and all_less(equity, account.peak)):
            break
        if has_levels and not all_less(floor, four_at(market.low, bar)):
            break
        if has_levels and not all_less(four_at(market.high, bar), ceiling):
            break
        _add_four(account, changes)
        changes = equity / shifted_in(before, equity) - 1.0
        before, lows = equity, lesser(lows, equity)
        bar += 4
    if bar > account.bar + 1:
        _add_four(account, changes)
        account.bar = bar - 1
        account.equity = item(before, 3)
        account.low = min(min(item(lows, 0), item(lows, 1)), min(item(lows, 2), item(lows, 3)))


@step
def _add_four(account: Account, changes: Any) -> None:
    """The sums keep their order."""
    losses = lesser(changes, 0.0)
    squares, squared_losses = changes * changes, losses * losses
    for each in range(4):
        account.returns += item(changes, each)
        account.squared_returns += item(squares, each)
        account.squared_losses += item(squared_losses, each)


@hot_helper
def _with_moving_stop(market: MarketData, values: Floats, position: Position, account: Account, end: int) -> None:
    """A trail moves it, and funding moves the price of ruin."""
    goal = _goal(position)
    has_trail = is_trailing(position)
    running = Account()
    copy(running, account)
    for bar in range(account.bar + 1, end):
        candle = candle_at(market, bar, position.side.sign)
        equity = equity_at(market, position, running.cash, candle.close)
        if is_lost(equity, running.cash):
            break
        if at_or_above(tightest_stop(position.levels), candle.worst) or candle.best >= goal:
            break
        add_return(running, bar, equity)
        if has_trail:
            raise_trail(market, position, values, bar, candle.best)
        settle(market, position, bar, running.cash)
    copy(account, running)
