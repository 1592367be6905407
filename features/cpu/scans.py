"""Kernels that must walk the bars in order: recurrences, and the tables behind rolling windows.

A table serves every window of length `block <= w < 2 * block`. *Anchors* are the bars whose index is a multiple of the
block, so each such window holds one, and the last of them splits it in two. The table has three rows:

- `ahead[i]` folds the bars from the last anchor up to `i`;
- `near[j]` and `far[j]` fold the bars from an anchor back to `j`, which is less than one block, or two, before it.

A window's value joins `ahead` at its last bar with `near` or `far` at its first. So it takes a fixed time at any bar,
and no value outside the window enters it. Sums are of distances from the anchor's value, which keeps them small.
"""

import numpy as np

from features.backend import Floats, Ints
from features.jit import floats_at, helper, kernel

SUMS, SQUARES, PRODUCTS, MAXIMA, MINIMA = range(5)
HOLD, ACCUMULATE, RATCHET, LATCH = range(4)
TAKE, DEVIATION = range(2)
LANES = 4
_TILE = 512


@helper
def _fold(kind: int, total: float, value: float, anchor: float, other: float, other_anchor: float) -> float:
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
                total = _fold(kind, total, x[i], x0, y[i], y0)
                ahead[i] = total
            total = empty
            for j in range(anchor, max(anchor - block, -1), -1):
                total = _fold(kind, total, x[j], x0, y[j], y0)
                near[j] = total
            for j in range(anchor - block, max(anchor - 2 * block, -1), -1):
                total = _fold(kind, total, x[j], x0, y[j], y0)
                far[j] = total


@helper
def _is_gap(kind: int, a: float, b: float) -> bool:
    return not (abs(a) < np.inf and (kind == HOLD or abs(b) < np.inf))


@helper
def _next_state(kind: int, state: float, a: float, b: float) -> float:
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
            state = _next_state(kind, state, a[i], b[i])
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


@helper
def _seed(source: int, target: int, length: int, bars: int) -> tuple[int, float]:
    """Writes the warm-up of a recurrence. Returns the bar after it, and the state there."""
    x, out = floats_at(source), floats_at(target)
    total, count = 0.0, 0
    for i in range(bars):
        out[i] = np.nan
        if abs(x[i]) < np.inf:
            total += x[i]
            count += 1
            if count == length:
                out[i] = total / length
                return i + 1, total / length
    return bars, np.nan


@helper
def _advance(source: int, target: int, start: int, stop: int, state: float, weight: float) -> float:
    x, out = floats_at(source), floats_at(target)
    for i in range(start, stop):
        value = x[i]
        if abs(value) < np.inf:
            state = (value - state) * weight + state
            out[i] = state
        else:
            out[i] = np.nan
    return state


@helper
def _advance_four(sources: Ints, targets: Ints, states: Floats, weights: Floats, start: int, bars: int) -> int:
    """`_advance` for four at once, up to the next gap in any of them. Returns the bar at which it stopped."""
    x0, out0, s0, w0 = floats_at(sources[0]), floats_at(targets[0]), states[0], weights[0]
    x1, out1, s1, w1 = floats_at(sources[1]), floats_at(targets[1]), states[1], weights[1]
    x2, out2, s2, w2 = floats_at(sources[2]), floats_at(targets[2]), states[2], weights[2]
    x3, out3, s3, w3 = floats_at(sources[3]), floats_at(targets[3]), states[3], weights[3]
    i = start
    while i < bars:
        v0, v1, v2, v3 = x0[i], x1[i], x2[i], x3[i]
        if not abs((v0 + v1) + (v2 + v3)) < np.inf:
            break
        s0, s1, s2, s3 = (v0 - s0) * w0 + s0, (v1 - s1) * w1 + s1, (v2 - s2) * w2 + s2, (v3 - s3) * w3 + s3
        out0[i], out1[i], out2[i], out3[i] = s0, s1, s2, s3
        i += 1
    states[0], states[1], states[2], states[3] = s0, s1, s2, s3
    return i


@kernel
def fill_smooth(sources: Ints, targets: Ints, lengths: Floats, weights: Floats, states: Floats, bars: int) -> None:
    """Each step of a recurrence waits for the one before, so four share a loop and wait together.

    The number of jobs is a multiple of four; a job may be repeated. `states` is scratch, a float for each.
    """
    for first in range(0, len(sources), LANES):
        lanes = slice(first, first + LANES)
        bar = 0
        for job in range(first, first + LANES):
            bar = max(bar, _seed(sources[job], targets[job], int(lengths[job]), bars)[0])
        for job in range(first, first + LANES):
            ready, state = _seed(sources[job], targets[job], int(lengths[job]), bars)
            states[job] = _advance(sources[job], targets[job], ready, bar, state, weights[job])
        while bar < bars:
            gap = _advance_four(sources[lanes], targets[lanes], states[lanes], weights[lanes], bar, bars)
            bar = min(gap + 1, bars)
            for job in range(first, first + LANES):
                states[job] = _advance(sources[job], targets[job], gap, bar, states[job], weights[job])
