"""Exponential averages. Each step waits for the one before, so several averages share a loop and wait together.

An average that is wanted at few bars is kept as *checkpoints*: the bar of its first value, that value, and then its
state before every STRIDE-th bar. The steps from there to a wanted bar are replayed, which gives the same bits.
"""

from typing import Any

import numpy as np

from features.arrays import Floats, Ints
from features.jit import bits_of, float_of, floats_at, helper, kernel
from features.vectors import WIDTH, load, store

LANES = 4
_STRIDE_BITS = 3
STRIDE = 1 << _STRIDE_BITS
HEADER = 2


@helper
def _seed(source: int, length: int, bars: int) -> tuple[int, float]:
    """The bar of an average's first value, and that value. The bar is `bars` if it never has one."""
    x, total, count = floats_at(source), 0.0, 0
    for i in range(bars):
        if abs(x[i]) < np.inf:
            total += x[i]
            count += 1
            if count == length:
                return i, total / length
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
def fill_smooth(rows: Ints, constants: Floats, bars: int, scratch: Floats) -> None:
    """`rows` is [(source, target), job] and `constants` [(length, weight), job]. `scratch` has two floats a job.

    The number of jobs is a multiple of LANES; a job may be repeated.
    """
    sources, targets, weights, states, seeded = rows[0], rows[1], constants[1], scratch[0], scratch[1]
    for first in range(0, len(sources), LANES):
        lanes, bar = slice(first, first + LANES), 0
        for job in range(first, first + LANES):
            ready, states[job] = _seed(sources[job], int(constants[0, job]), bars)
            seeded[job] = min(ready + 1, bars)
            bar = max(bar, int(seeded[job]))
            for i in range(int(seeded[job])):
                floats_at(targets[job])[i] = states[job] if i == ready else np.nan
        gap = -1
        while gap < bars:
            for job in range(first, first + LANES):
                start = int(seeded[job]) if gap < 0 else gap
                states[job] = _advance(sources[job], targets[job], start, bar, states[job], weights[job])
            gap = _advance_four(sources[lanes], targets[lanes], states[lanes], weights[lanes], bar, bars)
            bar = gap + 1


@helper
def _replay(source: int, start: int, stop: int, state: float, weight: float) -> float:
    x = floats_at(source)
    for i in range(start, stop):
        if abs(x[i]) < np.inf:
            state = (x[i] - state) * weight + state
    return state


@kernel
def fill_checkpoints(rows: Ints, constants: Floats, bars: int, scratch: Floats) -> None:
    """As `fill_smooth`, for a multiple of WIDTH jobs that all have one source, and so can share vector instructions."""
    source, x = rows[0, 0], floats_at(rows[0, 0])
    for first in range(0, rows.shape[1], WIDTH):
        targets, states = rows[1, first:], scratch[0, first:]
        weights, last_ready = load(constants[1, first:].ctypes.data), 0
        for lane in range(WIDTH):
            out = floats_at(targets[lane])
            out[0], out[1] = _seed(source, int(constants[0, first + lane]), bars)
            states[lane], last_ready = np.nan, max(last_ready, int(out[0]))
        vector = load(states.ctypes.data)
        for start in range(0, bars - STRIDE, STRIDE):
            for i in range(start, start + STRIDE):
                if abs(x[i]) < np.inf:
                    vector = (x[i] - vector) * weights + vector
            store(states.ctypes.data, vector)
            if start <= last_ready:
                for lane in range(WIDTH):
                    out = floats_at(targets[lane])
                    if start <= out[0] < start + STRIDE:
                        weight = constants[1, first + lane]
                        states[lane] = _replay(source, int(out[0]) + 1, start + STRIDE, out[1], weight)
                vector = load(states.ctypes.data)
            place = HEADER + 1 + start // STRIDE
            for lane in range(WIDTH):
                floats_at(targets[lane])[place] = states[lane]


@helper
def replay_at(row: int, source: int, weight: float, target: int, picked: Any, first: int, count: int) -> None:
    """Writes an average's value at `count` bars from `first` on, or at the picked ones if `first` is negative."""
    out, checkpoints, x = floats_at(target), floats_at(row), floats_at(source)
    if first >= 0:
        for i in range(count):
            picked[i] = first + i
    # All bars take each step together, and one that has arrived gets a weight of 0: no branch can be guessed wrong.
    for i in range(count):
        out[i] = checkpoints[HEADER + (picked[i] >> _STRIDE_BITS)]
    for step in range(STRIDE):
        for i in range(count):
            at = min((picked[i] & -STRIDE) + step, picked[i])
            out[i] += (x[at] - out[i]) * float_of(bits_of(weight) & -int(step <= picked[i] & (STRIDE - 1)))
    ready = int(checkpoints[0])
    for i in range(count):
        bar = picked[i]
        start = bar & -STRIDE
        if start <= ready or not 0.0 < abs(out[i]) < np.inf:  # the warm-up, a gap, or a zero with the wrong sign
            start, state = (
                (ready + 1, checkpoints[1]) if start <= ready else (start, checkpoints[HEADER + bar // STRIDE])
            )
            out[i] = _replay(source, start, bar + 1, state, weight) if bar >= ready and abs(x[bar]) < np.inf else np.nan
