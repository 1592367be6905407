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

SUMS, SQUARES, MAXIMA, MINIMA = range(4)
LANES = 4


@helper
def _fold(kind: int, total: float, value: float, anchor: float) -> float:
    if kind == SUMS:
        return total + (value - anchor)
    if kind == SQUARES:
        return total + (value - anchor) * (value - anchor)
    if kind == MAXIMA:
        return total if total > value or total != total else value
    return total if total < value or total != total else value


@kernel
def fill_tables(kind: int, sources: Ints, tables: Ints, blocks: Floats, bars: int) -> None:
    for job in range(len(sources)):
        x, block = floats_at(sources[job]), int(blocks[job])
        ahead, near, far = floats_at(tables[job, 0]), floats_at(tables[job, 1]), floats_at(tables[job, 2])
        for anchor in range(0, bars, block):
            origin = x[anchor]
            empty = 0.0 if kind <= SQUARES else origin
            total = empty
            for i in range(anchor, min(anchor + block, bars)):
                total = _fold(kind, total, x[i], origin)
                ahead[i] = total
            total = empty
            for j in range(anchor, max(anchor - block, -1), -1):
                total = _fold(kind, total, x[j], origin)
                near[j] = total
            for j in range(anchor - block, max(anchor - 2 * block, -1), -1):
                total = _fold(kind, total, x[j], origin)
                far[j] = total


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
