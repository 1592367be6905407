"""The trading rules, as one kernel. Rule numbers are those of docs/trading-rules.md.

A short is a long in a mirror: `sign` is -1 for it, and levels are compared as `sign * price`, which is exact.
The GPU runs this same code, so `_trade` and its helpers keep to the Python that `features.gpu.translate` takes.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.backend import Floats, Ints
from features.jit import count_bits, helper, kernel, lowest_bit

Bits = NDArray[np.uint64]

# A candidate's queries. A side's exit follows its entry, and an entry's values are its levels: stop, target, trail.
LONG_ENTRY, LONG_EXIT, SHORT_ENTRY, SHORT_EXIT = range(4)

# The settings of a side. The first three are kinds of level; a MAX_HOLD of 0 is no limit.
STOP_KIND, TARGET_KIND, TRAIL_KIND, MAX_HOLD, SIZE = range(5)
LEVEL_KINDS = (None, "price", "distance", "fraction", "risk")
ABSENT, PRICE, DISTANCE, FRACTION, RISK = range(5)

REASONS = ("signal", "time", "stop", "target", "trail", "end", "ruin")
SIGNAL, TIME, STOP, TARGET, TRAIL, END, RUIN = range(7)

# A candidate's tally, from which its metrics follow.
TALLY_SIZE = 14
EQUITY, DRAWDOWN, RETURNS, SQUARED_RETURNS, SQUARED_LOSSES, TRADES, WINS = range(7)
GAINS, LOSSES, TRADE_RETURNS, FEES, BARS_HELD, AMBIGUOUS, REFUSED = range(7, TALLY_SIZE)

# A row of the log of trades.
LOG_SIZE = 11
SIGN, ENTRY_BAR, EXIT_BAR, ENTRY_PRICE, EXIT_PRICE, QUANTITY, PNL, RETURN, REASON = range(9)
STOP_PRICE, TARGET_PRICE = range(9, LOG_SIZE)  # infinite where there is none

_DUST = 1e-200  # equity below this is none: sums of money would lose their digits, and returns with them


class Market(NamedTuple):
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    first: int
    last: int
    cash: float
    fee: float
    slippage: float


class Curve(NamedTuple):
    """The equity curve up to the close of `bar`, as running sums."""

    bar: int
    equity: float
    peak: float
    trough: float
    """The lowest ratio of equity to its peak so far."""
    returns: float
    squared_returns: float
    squared_losses: float


@helper
def _mark(curve: Curve, bar: int, equity: float) -> Curve:
    """Extends the curve to `bar`. Equity takes its new value at once, so any further bars have a return of 0."""
    change = equity / curve.equity - 1.0
    loss = min(change, 0.0)
    peak = max(curve.peak, equity)
    return Curve(
        bar,
        equity,
        peak,
        min(curve.trough, equity / peak),
        curve.returns + change,
        curve.squared_returns + change * change,
        curve.squared_losses + loss * loss,
    )


@helper
def _is_set(bits: Bits, query: int, bar: int) -> bool:
    return bool((bits[query, bar >> 6] >> np.uint64(bar & 63)) & np.uint64(1))


@helper
def _next_signal(bits: Bits, bar: int, last: int) -> int:
    """The first bar from `bar` on at which either side signals an entry; `last` if there is none."""
    while bar < last:
        rest = (bits[LONG_ENTRY, bar >> 6] | bits[SHORT_ENTRY, bar >> 6]) >> np.uint64(bar & 63)
        if rest:
            return bar + lowest_bit(rest)
        bar = (bar | 63) + 1
    return last


@helper
def _count_signals(bits: Bits, query: int, start: int, stop: int) -> int:
    """How many bits of a query are set from bar `start` up to, but without, bar `stop`."""
    count = 0
    for word in range(start >> 6, stop >> 6):
        count += count_bits(bits[query, word])
    count += count_bits(bits[query, stop >> 6] & ((np.uint64(1) << np.uint64(stop & 63)) - np.uint64(1)))
    return count - count_bits(bits[query, start >> 6] & ((np.uint64(1) << np.uint64(start & 63)) - np.uint64(1)))


@helper
def _level(kind: float, value: float, open_: float, direction: float, risk: float) -> float:
    """The price of a level that lies above the open (direction 1) or below it (-1)."""
    if kind == PRICE:
        return value
    if kind == DISTANCE:
        return open_ + direction * value
    if kind == FRACTION:
        return open_ * (1.0 + direction * value)
    if kind == RISK:
        return open_ + direction * (value * risk)
    return direction * np.inf


@helper
def _slipped(price: float, direction: float, slippage: float) -> float:
    """Rule 7: the fill of a buy (direction 1) or a sale (-1). It is the worse one at a negative price too."""
    return price * (1.0 + (direction if price >= 0.0 else -direction) * slippage)


@helper
def _trade(
    market: Market, bits: Bits, starts: Ints, levels: Floats, sides: Floats, tally: Floats, log: Floats, equity: Floats
) -> None:
    """Simulates one candidate into its zeroed `tally`. `log` and `equity` are filled unless they are empty."""
    last, cash, recording = market.last, market.cash, len(equity) > 0
    curve = Curve(market.first, cash, cash, 1.0, 0.0, 0.0, 0.0)
    counted, longs_before, shorts_before = market.first, 0, 0  # entry signals before the bar `counted`
    bar = market.first  # the first bar whose signal can still be acted on
    while cash > 0.0:
        signal = _next_signal(bits, bar, last)
        if signal >= last:
            break
        entry = signal + 1  # rule 1
        bar = entry
        is_long = _is_set(bits, LONG_ENTRY, signal)
        side, sign = (0, 1.0) if is_long else (1, -1.0)
        exits = LONG_EXIT if is_long else SHORT_EXIT
        open_ = market.open[entry]
        if _is_set(bits, exits, signal) or (is_long and _is_set(bits, SHORT_ENTRY, signal)) or open_ <= 0.0:
            continue  # rule 3

        longs_before += _count_signals(bits, LONG_ENTRY, counted, signal)
        shorts_before += _count_signals(bits, SHORT_ENTRY, counted, signal)
        counted = signal
        stop_kind, target_kind, trail_kind = sides[side, STOP_KIND], sides[side, TARGET_KIND], sides[side, TRAIL_KIND]
        has_stop, has_target, has_trail = int(stop_kind > 0.0), int(target_kind > 0.0), int(trail_kind > 0.0)
        at = starts[2 * side] + (longs_before if is_long else shorts_before) * (has_stop + has_target + has_trail)
        stop = sign * _level(stop_kind, levels[at] if has_stop else 0.0, open_, -sign, 0.0)
        risk = sign * open_ - stop
        target = sign * _level(target_kind, levels[at + has_stop] if has_target else 0.0, open_, sign, risk)
        trail_by = levels[at + has_stop + has_target] if has_trail else np.inf
        trail_factor = 1.0 - sign * trail_by if trail_kind == FRACTION else 1.0
        trail_distance = 0.0 if trail_kind == FRACTION else trail_by
        trail = sign * open_ * trail_factor - trail_distance
        if not (stop < sign * open_ and trail < sign * open_ and sign * open_ < target):  # a missing level fails too
            tally[REFUSED] += 1.0  # rule 3
            continue

        if curve.bar < signal:
            if recording:
                for flat in range(curve.bar + 1, entry):
                    equity[flat] = cash
            curve = _mark(curve, signal, cash)
        entry_price = _slipped(open_, sign, market.slippage)
        quantity = sides[side, SIZE] * cash / (entry_price * (1.0 + market.fee))  # rule 7
        entry_fee = quantity * entry_price * market.fee
        deadline = entry + int(sides[side, MAX_HOLD])

        while True:
            open_ = sign * market.open[bar]
            worst = market.low[bar] if is_long else -market.high[bar]
            best = market.high[bar] if is_long else -market.low[bar]
            floor = max(stop, trail)
            if worst <= floor or best >= target:  # rule 4
                reason, price = TRAIL if trail > stop else STOP, min(open_, floor)
                if open_ >= target or worst > floor:
                    reason, price = TARGET, max(open_, target)
                elif open_ > floor and best >= target:
                    tally[AMBIGUOUS] += 1.0
                break
            marked = cash - entry_fee + sign * quantity * (market.close[bar] - entry_price)
            if marked <= 0.0 or bar == last:  # rule 6
                reason, price = RUIN if marked <= 0.0 else END, sign * market.close[bar]
                break
            curve = _mark(curve, bar, marked)
            if recording:
                equity[bar] = marked
            trail = max(trail, best * trail_factor - trail_distance)  # rule 5
            told_to_leave = _is_set(bits, exits, bar)
            bar += 1
            if told_to_leave or bar == deadline:  # rule 2
                reason, price = SIGNAL if told_to_leave else TIME, sign * market.open[bar]
                break

        exit_price = _slipped(sign * price, -sign, market.slippage)
        exit_fee = quantity * abs(exit_price) * market.fee
        pnl = sign * quantity * (exit_price - entry_price) - entry_fee - exit_fee
        trade_return = pnl / (quantity * entry_price)
        cash = 0.0 if reason == RUIN or cash + pnl < _DUST else cash + pnl
        if recording:
            row = int(tally[TRADES])
            log[row, SIGN], log[row, ENTRY_BAR], log[row, EXIT_BAR], log[row, REASON] = sign, entry, bar, reason
            log[row, ENTRY_PRICE], log[row, EXIT_PRICE] = entry_price, exit_price
            log[row, QUANTITY], log[row, PNL], log[row, RETURN] = quantity, pnl, trade_return
            log[row, STOP_PRICE], log[row, TARGET_PRICE] = sign * stop, sign * target
        tally[TRADES] += 1.0
        tally[WINS] += 1.0 if pnl > 0.0 else 0.0
        tally[GAINS] += max(pnl, 0.0)
        tally[LOSSES] -= min(pnl, 0.0)
        tally[TRADE_RETURNS] += trade_return
        tally[FEES] += entry_fee + exit_fee
        tally[BARS_HELD] += bar - entry
        if reason <= TIME:
            bar -= 1  # rule 2: the signal before this open may enter at it

    if recording:  # the close of a trade's last bar is never marked above, so there is always a bar left
        equity[market.first] = market.cash
        for flat in range(curve.bar + 1, last + 1):
            equity[flat] = cash
    curve = _mark(curve, last, cash)
    tally[EQUITY], tally[DRAWDOWN], tally[RETURNS] = cash, 1.0 - curve.trough, curve.returns
    tally[SQUARED_RETURNS], tally[SQUARED_LOSSES] = curve.squared_returns, curve.squared_losses


@kernel
def trade_all(
    market: Market, bits: Bits, starts: Ints, levels: Floats, sides: Floats, out: Floats, log: Floats, equity: Floats
) -> None:
    """Adds each candidate's tally to its row of `out`. `log` and `equity`, unless empty, record a single one."""
    for each in range(len(sides)):
        _trade(market, bits[each], starts[each], levels, sides[each], out[each], log, equity)
