"""The trading rules, as one kernel. Rule numbers are those of docs/trading-rules.md.

A short is a long in a mirror: `sign` is -1 for it, and levels are compared as `sign * price`, which is exact.
The GPU runs this same code, so `_trade` and its helpers keep to the Python that `features.gpu.translate` takes.
"""

import numpy as np

from backtest.simulation.curve import Curve, mark
from backtest.simulation.pricing import FRACTION, Market, carry_rate, level, loss_at, slipped
from backtest.simulation.signal_bits import (
    LONG_ENTRY,
    LONG_EXIT,
    SHORT_ENTRY,
    SHORT_EXIT,
    Bits,
    count_signals,
    is_set,
    next_set,
    next_signal,
)
from features.arrays import Floats, Ints
from features.jit import helper, hot_helper, kernel

# The settings of a side. A MAX_HOLD or RISK_SHARE of 0 is none, and MARGIN is 1 / leverage.
STOP_KIND, TARGET_KIND, TRAIL_KIND, MAX_HOLD, SIZE = range(5)
BREAK_EVEN_KIND, ORDER_KIND, ORDER, EXPIRES, RISK_SHARE, MARGIN, COOLDOWN = range(5, 12)
LIMIT, AT_OPEN, TRIGGER = -1.0, 0.0, 1.0  # an ORDER: where its price lies, in the mirror

REASONS = ("signal", "time", "stop", "target", "trail", "end", "ruin", "break_even")
SIGNAL, TIME, STOP, TARGET, TRAIL, END, RUIN, BREAK_EVEN = range(8)

# A candidate's tally, from which its metrics follow.
TALLY_SIZE = 14
EQUITY, DRAWDOWN, RETURNS, SQUARED_RETURNS, SQUARED_LOSSES, TRADES, WINS = range(7)
GAINS, LOSSES, TRADE_RETURNS, FEES, BARS_HELD, AMBIGUOUS, REFUSED = range(7, TALLY_SIZE)

# A row of the log of trades. An order that never fills leaves what was known of it in the row after the last trade's:
# its ENTRY_BAR is then the last on which it stood, and its QUANTITY is 0 if it was refused.
LOG_SIZE = 18
SIGN, ENTRY_BAR, EXIT_BAR, ENTRY_PRICE, EXIT_PRICE, QUANTITY, PNL, RETURN, REASON = range(9)
STOP_PRICE, TARGET_PRICE, BREAK_EVEN_PRICE = range(9, 12)  # as placed; infinite where there is none
SIGNAL_BAR, ORIGIN = range(12, 14)  # ORIGIN: the price from which the levels were measured
ENTERED_INSIDE = 14  # 1 if the entry was filled inside its bar, 0 if at the open
LAST_STOP, LAST_TRAIL, WIPE_OUT = range(15, LOG_SIZE)  # as they stood on the exit's bar; infinite where there is none

_COAST_BARS = 1024  # how far ahead an exit signal is looked for, when a level may well come first
_DUST = 1e-200  # equity below this is none: sums of money would lose their digits, and returns with them


@helper
def _reaches(market: Market, bar: int, sign: float, order: float, price: float) -> bool:
    """Rule 10: a limit has to be traded through, and a trigger only touched."""
    if order == LIMIT:
        return bool(market.low[bar] < price if sign > 0.0 else market.high[bar] > price)
    return bool(market.high[bar] >= price if sign > 0.0 else market.low[bar] <= price)


@helper
def _wait(market: Market, bits: Bits, exits: int, bar: int, end: int, sign: float, order: float, price: float) -> int:
    """Rule 9: the last bar, from `bar` to `end`, on which an order stands."""
    while bar < end and not _reaches(market, bar, sign, order, price):
        if is_set(bits, exits, bar) or is_set(bits, LONG_ENTRY, bar) or is_set(bits, SHORT_ENTRY, bar):
            break
        bar += 1
    return bar


@hot_helper
def _coast(
    market: Market,
    curve: Curve,
    bits: Bits,
    exits: int,
    latest: int,
    below: float,
    above: float,
    funds: float,
    held: float,
    entry_price: float,
) -> Curve:
    """A short cut through the holding loop: marks the next bars, before `latest`, while nothing else happens."""
    start, has_levels = curve.bar + 1, below > -np.inf or above < np.inf
    for bar in range(start, next_set(bits, exits, start, min(latest, start + _COAST_BARS))):
        marked = funds + held * (market.close[bar] - entry_price)
        if marked <= 0.0 or (has_levels and (market.low[bar] <= below or market.high[bar] >= above)):
            break
        curve = mark(curve, bar, marked)
    return curve


@helper
def _trade(
    market: Market, bits: Bits, starts: Ints, levels: Floats, sides: Floats, tally: Floats, log: Floats, equity: Floats
) -> None:
    """Simulates one candidate into its zeroed `tally`. `log` and `equity` are filled unless they are empty."""
    last, cash, recording, carries = market.last, market.cash, len(equity) > 0, len(market.time) > 0
    curve = Curve(market.first, cash, cash, cash, 1.0, 0.0, 0.0, 0.0)
    longs_before, longs_until, shorts_before, shorts_until = 0, 0, 0, 0  # the entry signals before a bar
    bar = market.first  # the first bar whose signal can still be acted on
    while cash > 0.0:
        signal = next_signal(bits, bar, last)
        if signal >= last:
            break
        bar = signal + 1  # rule 1
        is_long = is_set(bits, LONG_ENTRY, signal)
        side, sign = (0, 1.0) if is_long else (1, -1.0)
        exits = LONG_EXIT if is_long else SHORT_EXIT
        if is_set(bits, exits, signal) or (is_long and is_set(bits, SHORT_ENTRY, signal)):
            continue  # rule 3

        # The order's levels and quantity.
        stop_kind, target_kind, trail_kind = sides[side, STOP_KIND], sides[side, TARGET_KIND], sides[side, TRAIL_KIND]
        arm_kind, order, margin = sides[side, BREAK_EVEN_KIND], sides[side, ORDER], sides[side, MARGIN]
        has_stop, has_target, has_trail = int(stop_kind > 0.0), int(target_kind > 0.0), int(trail_kind > 0.0)
        width = has_stop + has_target + has_trail + int(arm_kind > 0.0) + int(order != AT_OPEN)
        if width > 0 and is_long:
            longs_before, longs_until = longs_before + count_signals(bits, LONG_ENTRY, longs_until, signal), signal
        elif width > 0:
            shorts_before, shorts_until = shorts_before + count_signals(bits, SHORT_ENTRY, shorts_until, signal), signal
        at = starts[2 * side] + (longs_before if is_long else shorts_before) * width
        origin = market.open[bar]
        if order != AT_OPEN:  # rule 9
            origin = level(sides[side, ORDER_KIND], levels[at + width - 1], market.close[signal], sign * order, 0.0)
        start = sign * origin
        first_stop = sign * level(stop_kind, levels[at] if has_stop else 0.0, origin, -sign, 0.0)
        risk = start - first_stop
        target = sign * level(target_kind, levels[at + has_stop] if has_target else 0.0, origin, sign, risk)
        trail_by = levels[at + has_stop + has_target] if has_trail else np.inf
        trail_factor = 1.0 - sign * trail_by if trail_kind == FRACTION else 1.0
        trail_distance = 0.0 if trail_kind == FRACTION else trail_by
        trail = start * trail_factor - trail_distance
        arm = np.inf  # the price that moves the stop to break-even
        if arm_kind > 0.0:
            arm = sign * level(arm_kind, levels[at + has_stop + has_target + has_trail], origin, sign, risk)
        entry_price = slipped(origin, sign, market.slippage)
        quantity = sides[side, SIZE] * cash / (entry_price * (margin + market.fee))  # rules 7 and 13
        # A missing level fails this too.
        is_valid = origin > 0.0 and first_stop < start and trail < start and start < target and start < arm
        if sides[side, RISK_SHARE] > 0.0:  # rule 12
            loss = loss_at(sign * max(first_stop, trail), entry_price, sign, market.fee, market.slippage)
            quantity = min(quantity, sides[side, RISK_SHARE] * cash / loss)
            is_valid = is_valid and loss < np.inf
        if is_valid and order != AT_OPEN:
            bar = _wait(market, bits, exits, bar, min(signal + int(sides[side, EXPIRES]), last), sign, order, origin)
        row = int(tally[TRADES])
        if row < len(log):
            log[row, SIGN], log[row, SIGNAL_BAR], log[row, ENTRY_BAR], log[row, ORIGIN] = sign, signal, bar, origin
            log[row, STOP_PRICE], log[row, TARGET_PRICE] = sign * first_stop, sign * target
            log[row, BREAK_EVEN_PRICE], log[row, QUANTITY] = sign * arm, quantity if is_valid else 0.0
        if not is_valid:  # rule 3
            tally[REFUSED] += 0.0 if order == AT_OPEN and origin <= 0.0 else 1.0
            continue

        # The fill. From here on `open_`, `worst` and `best` span the part of a bar in which the position is held.
        entry, is_inside, open_ = bar, False, sign * market.open[bar]
        worst = market.low[bar] if is_long else -market.high[bar]
        best = market.high[bar] if is_long else -market.low[bar]
        if order != AT_OPEN:  # rule 10
            is_inside = open_ >= start if order == LIMIT else open_ < start
            open_ = start if is_inside else open_
            if not _reaches(market, bar, sign, order, origin) or sign * open_ <= 0.0:
                continue
            entry_price = slipped(sign * open_, sign, market.slippage)
            quantity = min(quantity, sides[side, SIZE] * cash / (entry_price * (margin + market.fee)))
        if curve.bar < entry - 1:
            if recording:
                for flat in range(curve.bar + 1, entry):
                    equity[flat] = cash
            curve = mark(curve, entry - 1, cash)
        entry_fee = quantity * entry_price * market.fee
        deadline = entry + int(sides[side, MAX_HOLD])
        funds, carry, loan, stop, wipe_out = cash - entry_fee, 0.0, 0.0, first_stop, -np.inf
        if margin < 1.0:  # rule 13
            loan, wipe_out = max(quantity * entry_price - funds, 0.0), sign * entry_price - funds / quantity
        guard = max(stop, wipe_out)
        if is_inside:  # rule 11. A bar that touches both levels after the fill is counted below.
            close, floor = sign * market.close[bar], max(guard, trail)
            if order == LIMIT:
                tally[AMBIGUOUS] += 1.0 if best >= target and close < target else 0.0
                best = max(start, close)
            elif worst <= floor and close > floor and best < target:
                tally[AMBIGUOUS] += 1.0
        has_upkeep = carries or arm < np.inf
        can_coast = not (has_upkeep or has_trail > 0 or recording)
        below, above = (guard, target) if is_long else (-target, -guard)
        latest = min(deadline - 1, last) if deadline > entry else last

        while True:
            floor = max(guard, trail)
            if worst <= floor or best >= target:  # rule 4
                reason, price = TRAIL if trail > stop else BREAK_EVEN if stop > first_stop else STOP, min(open_, floor)
                reason = RUIN if wipe_out >= floor else reason
                if worst > floor or (open_ >= target and open_ > floor):
                    reason, price = TARGET, max(open_, target)
                elif open_ > floor and best >= target:
                    tally[AMBIGUOUS] += 1.0
                break
            marked = funds + sign * quantity * (market.close[bar] - entry_price)
            if marked <= 0.0 or bar == last:  # rule 6
                reason, price = RUIN if marked <= 0.0 else END, sign * market.close[bar]
                break
            curve = mark(curve, bar, marked)
            if recording:
                equity[bar] = marked
            trail = max(trail, best * trail_factor - trail_distance)  # rule 5
            if has_upkeep:
                if best >= arm:  # rule 14
                    stop = max(stop, sign * entry_price)
                if carries:  # rule 16
                    due = carry_rate(market, bar, sign, quantity, loan) * (market.time[bar + 1] - market.time[bar])
                    carry += max(due, 0.0) if is_inside and bar == entry else due
                    funds = cash - entry_fee - carry
                    wipe_out = sign * entry_price - funds / quantity if margin < 1.0 else wipe_out
                guard = max(stop, wipe_out)
            told_to_leave = is_set(bits, exits, bar)
            bar += 1
            if told_to_leave or bar == deadline:  # rule 2
                reason, price = SIGNAL if told_to_leave else TIME, sign * market.open[bar]
                break
            if can_coast:
                curve = _coast(market, curve, bits, exits, latest, below, above, funds, sign * quantity, entry_price)
                bar = curve.bar + 1
            open_ = sign * market.open[bar]
            worst = market.low[bar] if is_long else -market.high[bar]
            best = market.high[bar] if is_long else -market.low[bar]

        if carries and reason > TIME:  # rule 16
            carry += max(carry_rate(market, bar, sign, quantity, loan), 0.0) * market.timeframe
        exit_price = slipped(sign * price, -sign, market.slippage)
        exit_costs = quantity * abs(exit_price) * market.fee + carry
        pnl = sign * quantity * (exit_price - entry_price) - entry_fee - exit_costs
        trade_return = pnl / (quantity * entry_price)
        cash = 0.0 if reason == RUIN or cash + pnl < _DUST else cash + pnl
        if recording:
            log[row, EXIT_BAR], log[row, REASON], log[row, ENTERED_INSIDE] = bar, reason, int(is_inside)
            log[row, ENTRY_PRICE], log[row, EXIT_PRICE] = entry_price, exit_price
            log[row, QUANTITY], log[row, PNL], log[row, RETURN] = quantity, pnl, trade_return
            log[row, LAST_STOP], log[row, LAST_TRAIL], log[row, WIPE_OUT] = sign * stop, sign * trail, sign * wipe_out
        tally[TRADES] += 1.0
        tally[WINS] += 1.0 if pnl > 0.0 else 0.0
        tally[GAINS] += max(pnl, 0.0)
        tally[LOSSES] -= min(pnl, 0.0)
        tally[TRADE_RETURNS] += trade_return
        tally[FEES] += entry_fee + exit_costs
        tally[BARS_HELD] += bar - entry
        if reason <= TIME:
            bar -= 1  # rule 2: the signal before this open may enter at it
        bar += int(sides[side, COOLDOWN])  # rule 15

    if recording:  # the close of a trade's last bar is never marked above, so there is always a bar left
        equity[market.first] = market.cash
        for flat in range(curve.bar + 1, last + 1):
            equity[flat] = cash
    curve = mark(curve, last, cash)
    tally[EQUITY], tally[DRAWDOWN], tally[RETURNS] = (
        cash,
        1.0 - min(curve.trough, curve.low / curve.peak),
        curve.returns,
    )
    tally[SQUARED_RETURNS], tally[SQUARED_LOSSES] = curve.squared_returns, curve.squared_losses


@kernel
def trade_all(
    market: Market, bits: Bits, starts: Ints, levels: Floats, sides: Floats, out: Floats, log: Floats, equity: Floats
) -> None:
    """Adds each candidate's tally to its row of `out`. `log` and `equity`, unless empty, record a single one."""
    for each in range(len(sides)):
        _trade(market, bits[each], starts[each], levels, sides[each], out[each], log, equity)
