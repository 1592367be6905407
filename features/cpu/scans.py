"""Kernels that compute whole rows from other rows: recurrences, lookbacks, and the tables behind rolling windows.

A table serves every window of length `block <= w < 2 * block`. *Anchors* are the bars whose index is a multiple of the
block, so each such window holds one, and the last of them splits it in two. The table has three rows:

- `ahead[i]` folds the bars from the last anchor up to `i`;
- `near[j]` and `far[j]` fold the bars from an anchor back to `j`, which is less than one block, or two, before it.

A window's value joins `ahead` at its last bar with `near` or `far` at its first. So it takes a fixed time at any bar,
and no value outside the window enters it. Sums are of distances from the anchor's value, which keeps them small.
"""

import numpy as np

from features.arrays import Floats, Ints
from features.jit import floats_at, helper, kernel

SUMS, SQUARES, PRODUCTS, MAXIMA, MINIMA = range(5)
HOLD, ACCUMULATE, RATCHET, LATCH = range(4)
TAKE, DEVIATION = range(2)
_TILE = 512


@helper
def fold(kind: int, total: float, value: float, anchor: float, other: float, other_anchor: float) -> float:
    if kind == SUMS:
        return total + (value - anchor)
    if kind <= PRODUCTS:
        return total + (value - anchor) * (other - other_anchor)
    if kind == MAXIMA:
        return total if total > value or total != total else value
    return total if total < value or total != total else value


@kernel
def fill_tables(kind: int, rows: Ints, blocks: Floats, bars: int) -> None:
    """`rows` is [job, `Stored.slots`], here and below."""
    for job in range(len(rows)):
        x, y, block = floats_at(rows[job, 0]), floats_at(rows[job, 1]), int(blocks[job, 0])
        ahead, near, far = floats_at(rows[job, 2]), floats_at(rows[job, 3]), floats_at(rows[job, 4])
        for anchor in range(0, bars, block):
            x0, y0 = x[anchor], y[anchor]
            empty = 0.0 if kind <= PRODUCTS else x0
            total = empty
            for i in range(anchor, min(anchor + block, bars)):
                total = fold(kind, total, x[i], x0, y[i], y0)
                ahead[i] = total
            total = empty
            for j in range(anchor, max(anchor - block, -1), -1):
                total = fold(kind, total, x[j], x0, y[j], y0)
                near[j] = total
            for j in range(anchor - block, max(anchor - 2 * block, -1), -1):
                total = fold(kind, total, x[j], x0, y[j], y0)
                far[j] = total


@helper
def _is_gap(kind: int, a: float, b: float) -> bool:
    return not (abs(a) < np.inf and (kind == HOLD or abs(b) < np.inf))


@helper
def next_state(kind: int, state: float, a: float, b: float) -> float:
    """A recurrence starts with a missing state, and keeps its state over a gap."""
    if kind == ACCUMULATE and a == 1.0:  # the sum of b since a was true
        state = np.nan
    if _is_gap(kind, a, b):
        return state
    if kind == HOLD:  # b when a was last true
        return b if a == 1.0 else state
    if kind == ACCUMULATE:
        return b if state != state else state + b
    if kind == RATCHET:  # follows a upwards only, until b has fallen below it
        return state if a <= state and b >= state else a
    return 1.0 if state != state else (1.0 - b if state == 1.0 else a)  # a latch starts set; b resets it, a sets it


@kernel
def fill_recurrences(kind: int, rows: Ints, constants: Floats, bars: int) -> None:
    for job in range(len(rows)):
        a, b, out, state = floats_at(rows[job, 0]), floats_at(rows[job, 1]), floats_at(rows[job, 2]), np.nan
        for i in range(bars):
            state = next_state(kind, state, a[i], b[i])
            out[i] = np.nan if _is_gap(kind, a[i], b[i]) else state


@kernel
def fill_lookbacks(kind: int, rows: Ints, lengths: Floats, bars: int) -> None:
    """take: x at the bar that y names. deviation: the mean distance of a window of x from y, summed oldest first."""
    for job in range(len(rows)):
        x, y, out = floats_at(rows[job, 0]), floats_at(rows[job, 1]), floats_at(rows[job, 2])
        if kind == TAKE:
            for i in range(bars):
                out[i] = x[int(y[i])] if y[i] >= 0.0 else np.nan
            continue
        length = int(lengths[job, 0])
        for i in range(bars):
            out[i] = np.nan if i < length - 1 else 0.0
        for first in range(length - 1, bars, _TILE):
            count = min(_TILE, bars - first)
            centres, totals = floats_at(rows[job, 1] + 8 * first), floats_at(rows[job, 2] + 8 * first)
            for oldest in range(first - length + 1, first + 1):
                values = floats_at(rows[job, 0] + 8 * oldest)
                for i in range(count):
                    totals[i] += abs(values[i] - centres[i])
            for i in range(count):
                totals[i] /= length
