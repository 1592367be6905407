"""Reads one candidate's signals: a row of bits for each of its queries, and the values of its levels at each entry."""

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.records import Cursor, SideSettings
from features.arrays import Floats, Ints
from features.jit import count_bits, lowest_bit, step

Bits = NDArray[np.uint64]

LONG_ENTRY, LONG_EXIT, SHORT_ENTRY, SHORT_EXIT = range(4)
TRAILS = 4  # if a trail is a series, two more queries follow, which read the sides' trails at every bar
WEIGHTS = 4  # target weights have that place, and the bars that ask to rebalance have LONG_ENTRY


@step
def entries_of(sign: float) -> int:
    return LONG_ENTRY if sign > 0.0 else SHORT_ENTRY


@step
def exits_of(sign: float) -> int:
    return LONG_EXIT if sign > 0.0 else SHORT_EXIT


@step
def is_set(bits: Bits, query: int, bar: int) -> bool:
    return bool((bits[query, bar >> 6] >> np.uint64(bar & 63)) & np.uint64(1))


@step
def next_signal(bits: Bits, bar: int, last: int) -> int:
    """The first bar from `bar` on at which either side signals an entry; `last` if there is none."""
    while bar < last:
        rest = (bits[LONG_ENTRY, bar >> 6] | bits[SHORT_ENTRY, bar >> 6]) >> np.uint64(bar & 63)
        if rest:
            return bar + lowest_bit(rest)
        bar = (bar | 63) + 1
    return last


@step
def next_set(bits: Bits, query: int, bar: int, stop: int) -> int:
    """The first bar from `bar` on at which a query is true; `stop` if there is none before that."""
    while bar < stop:
        rest = bits[query, bar >> 6] >> np.uint64(bar & 63)
        if rest:
            return min(bar + lowest_bit(rest), stop)
        bar = (bar | 63) + 1
    return stop


@step
def count_signals(bits: Bits, query: int, start: int, stop: int) -> int:
    """How many bits of a query are set from bar `start` up to, but without, bar `stop`."""
    count = 0
    for word in range(start >> 6, stop >> 6):
        count += count_bits(bits[query, word])
    count += count_bits(bits[query, stop >> 6] & ((np.uint64(1) << np.uint64(stop & 63)) - np.uint64(1)))
    return count - count_bits(bits[query, start >> 6] & ((np.uint64(1) << np.uint64(start & 63)) - np.uint64(1)))


@step
def seek(cursor: Cursor, bits: Bits, starts: Ints, side: SideSettings, signal: int) -> None:
    """Moves forward to the values of this side's signal."""
    if side.value_count > 0:
        cursor.signals += count_signals(bits, entries_of(side.sign), cursor.bar, signal)
        cursor.bar = signal
        cursor.index = starts[entries_of(side.sign)] + cursor.signals * side.value_count


@step
def next_value(values: Floats, cursor: Cursor, is_there: bool) -> float:
    """They come in the order of `SideSpec.signal_values`, which has none for what the side lacks."""
    if not is_there:
        return 0.0
    cursor.index += 1
    return float(values[cursor.index - 1])
