"""Rolling windows, read from the tables that `scans` describes. A line is (operator, source, length, two tables)."""

import math
from typing import Any

import numpy as np

from features.cpu.operators import COMOMENT, HIGHEST, SMA, STD, SUM, ZSCORE, larger, smaller
from features.jit import floats_at, helper


@helper
def _mean(anchor: float, total: float, length: float) -> float:
    # Exact for a constant window, and correctly rounded for whole numbers, so that ties compare as ties.
    return anchor if total == 0.0 else (anchor * length + total) / length


@helper
def _spread(total: float, squares: float, length: float) -> float:
    """The standard deviation times the length."""
    return math.sqrt(larger(length * squares - total * total, 0.0))


@helper
def _zscore(distance: float, total: float, squares: float, length: float) -> float:
    spread = _spread(total, squares, length)
    return (length * distance - total) / (spread if spread != 0.0 else np.nan)


@helper
def join(op: int, value: float, anchor: float, a: float, b: float, a2: float, b2: float, length: float) -> float:
    """A window's value from its two halves in the first table (a, b) and the second (a2, b2). See `scans`."""
    if op == SMA:
        return _mean(anchor, a + b, length)
    if op <= COMOMENT:
        return anchor * length + (a + b) if op == SUM else a + b
    if op == STD:
        return _spread(a + b, a2 + b2, length) / length
    if op == ZSCORE:
        return _zscore(value - anchor, a + b, a2 + b2, length)
    return larger(a, b) if op == HIGHEST else smaller(a, b)


@helper
def _block(length: int) -> int:
    block = 1
    while 2 * block <= length:
        block *= 2
    return block


@helper
def window_at(line: Any, rows: Any, length: int, target: int, picked: Any, count: int) -> None:
    op, table, second, block = line[0], line[3], line[4], _block(length)
    out, x = floats_at(target), floats_at(rows[line[1]])
    ahead, ahead2 = floats_at(rows[table]), floats_at(rows[second])
    for i in range(count):
        bar = picked[i]
        oldest, anchor = bar - length + 1, bar & -block
        if oldest < 0:
            out[i] = np.nan
        else:
            back = 1 + (anchor - oldest >= block)
            behind, behind2 = floats_at(rows[table + back])[oldest], floats_at(rows[second + back])[oldest]
            out[i] = join(op, x[bar], x[anchor], behind, ahead[bar], behind2, ahead2[bar], float(length))


@helper
def _stretch(line: Any, rows: Any, length: int, block: int, bar: int) -> tuple[int, float, int, int, int, int, int]:
    """How many bars from this one on share its anchor and table rows; the anchor's value; and where to read for it."""
    table, second = line[3], line[4]
    oldest, anchor = bar - length + 1, bar & -block
    beyond_near = anchor - oldest - block + 1
    back = 2 if beyond_near > 0 else 1
    return (
        beyond_near if beyond_near > 0 else anchor + block - bar,
        floats_at(rows[line[1]])[anchor],
        rows[line[1]] + 8 * bar,
        rows[table + back] + 8 * oldest,
        rows[table] + 8 * bar,
        rows[second + back] + 8 * oldest,
        rows[second] + 8 * bar,
    )


@helper
def window_from(line: Any, rows: Any, length: int, target: int, first: int, count: int) -> None:
    """`window_at` for consecutive bars, a stretch at a time so that the loops vectorize."""
    op, size, block = line[0], float(length), _block(length)
    bar = min(max(first, length - 1), first + count)
    for i in range(bar - first):
        floats_at(target)[i] = np.nan
    while bar < first + count:
        stretch, origin, values, behind, ahead, behind2, ahead2 = _stretch(line, rows, length, block, bar)
        stretch, out, x = min(stretch, first + count - bar), floats_at(target + 8 * (bar - first)), floats_at(values)
        a, b, a2, b2 = floats_at(behind), floats_at(ahead), floats_at(behind2), floats_at(ahead2)
        if op == SMA:
            for i in range(stretch):
                out[i] = _mean(origin, a[i] + b[i], size)
        elif op <= COMOMENT:
            for i in range(stretch):
                out[i] = origin * size + (a[i] + b[i]) if op == SUM else a[i] + b[i]
        elif op == STD:
            for i in range(stretch):
                out[i] = _spread(a[i] + b[i], a2[i] + b2[i], size) / size
        elif op == ZSCORE:
            for i in range(stretch):
                out[i] = _zscore(x[i] - origin, a[i] + b[i], a2[i] + b2[i], size)
        elif op == HIGHEST:
            for i in range(stretch):
                out[i] = larger(a[i], b[i])
        else:
            for i in range(stretch):
                out[i] = smaller(a[i], b[i])
        bar += stretch


@helper
def zscore_less(line: Any, rows: Any, length: int, level: float, target: int, first: int, count: int) -> bool:
    """Writes numbers with the sign of `zscore - level`, found without a root or a division by comparing signed squares.

    Returns False if a value is missing, or so near to the level that rounding could decide.
    """
    size, square, margin = float(length), level * abs(level), level * level * 1e-12 + 1e-100
    block = _block(length)
    bar, undecided = first, int(first < length - 1)
    while bar < first + count and not undecided:
        stretch, origin, values, behind, ahead, behind2, ahead2 = _stretch(line, rows, length, block, bar)
        stretch, out, x = min(stretch, first + count - bar), floats_at(target + 8 * (bar - first)), floats_at(values)
        a, b, a2, b2 = floats_at(behind), floats_at(ahead), floats_at(behind2), floats_at(ahead2)
        for i in range(stretch):
            total = a[i] + b[i]
            top, variance = size * (x[i] - origin) - total, size * (a2[i] + b2[i]) - total * total
            out[i] = difference = top * abs(top) - square * variance
            undecided += not ((abs(difference) > margin * variance) & (variance > 1e-150))
        bar += stretch
    return not undecided
