"""Reads one candidate's signals: a row of bits for each of its queries. Part of the trade loop's kernel."""

import numpy as np
from numpy.typing import NDArray

from features.jit import count_bits, helper, lowest_bit

Bits = NDArray[np.uint64]

# A side's exit follows its entry. An entry's values are its levels, in the order of the settings' kinds.
LONG_ENTRY, LONG_EXIT, SHORT_ENTRY, SHORT_EXIT = range(4)


@helper
def is_set(bits: Bits, query: int, bar: int) -> bool:
    return bool((bits[query, bar >> 6] >> np.uint64(bar & 63)) & np.uint64(1))


@helper
def next_signal(bits: Bits, bar: int, last: int) -> int:
    """The first bar from `bar` on at which either side signals an entry; `last` if there is none."""
    while bar < last:
        rest = (bits[LONG_ENTRY, bar >> 6] | bits[SHORT_ENTRY, bar >> 6]) >> np.uint64(bar & 63)
        if rest:
            return bar + lowest_bit(rest)
        bar = (bar | 63) + 1
    return last


@helper
def next_set(bits: Bits, query: int, bar: int, stop: int) -> int:
    """The first bar from `bar` on at which a query is true; `stop` if there is none before that."""
    while bar < stop:
        rest = bits[query, bar >> 6] >> np.uint64(bar & 63)
        if rest:
            return min(bar + lowest_bit(rest), stop)
        bar = (bar | 63) + 1
    return stop


@helper
def count_signals(bits: Bits, query: int, start: int, stop: int) -> int:
    """How many bits of a query are set from bar `start` up to, but without, bar `stop`."""
    count = 0
    for word in range(start >> 6, stop >> 6):
        count += count_bits(bits[query, word])
    count += count_bits(bits[query, stop >> 6] & ((np.uint64(1) << np.uint64(stop & 63)) - np.uint64(1)))
    return count - count_bits(bits[query, start >> 6] & ((np.uint64(1) << np.uint64(start & 63)) - np.uint64(1)))
