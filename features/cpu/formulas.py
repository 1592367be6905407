"""Kernels that run formulas, a tile of bars at a time so that intermediate values stay in the processor's cache.

A tile is either a run of consecutive bars, where loops vectorize, or a list of picked bars. `code` has a line
(operator, four arguments) for each instruction, and each line has a tile of scratch memory, its register.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.backend import Floats, Ints
from features.jit import bits_of, count_bits, float_of, floats_at, helper, kernel, lowest_bit, ones_at

OPERATORS = (
    *("constant", "load", "shift", "sma", "sum", "offsets", "comoment", "std", "zscore", "highest", "lowest"),
    *("add", "subtract", "multiply", "divide", "abs", "sqrt", "log", "minimum", "maximum"),
    *("less", "less_equal", "equal", "and", "or", "where"),
)
CONSTANT, LOAD, SHIFT, SMA, SUM, OFFSETS, COMOMENT, STD, ZSCORE, HIGHEST, LOWEST = range(11)
ADD, SUBTRACT, MULTIPLY, DIVIDE, ABS, SQRT, LOG, MINIMUM, MAXIMUM = range(11, 20)
LESS, LESS_EQUAL, EQUAL, AND, OR, WHERE = range(20, 26)

TILE = 512  # a multiple of 64
SEGMENT = 8 * TILE
PICKED = -1  # in place of a tile's first bar
SAMPLE = 128  # bars on which the terms of a condition are tried, to put the most selective first
SPARSE = 8  # a picked bar costs about this many consecutive ones

Bits = NDArray[np.uint64]


class Work(NamedTuple):
    """Some formulas, and the candidates to run them for."""

    code: Ints
    formulas: Ints
    """[formula, (first line, line after the last)]"""
    rows: Ints
    constants: Floats
    bars: int
    registers: int
    """The address of TILE floats for each line."""
    scratch: Ints
    """TILE numbers, and one for each line."""


class Machine(NamedTuple):
    """The state of one candidate."""

    code: Ints
    rows: Ints
    constants: Floats
    registers: int
    results: Ints
    """The address of each line's values: its register, or a stored row."""
    picked: Ints


@helper
def _larger(a: float, b: float) -> float:
    return a if (a > b) | (a != a) else b


@helper
def _smaller(a: float, b: float) -> float:
    return a if (a < b) | (a != a) else b


@helper
def _truth(holds: bool, a: float, b: float) -> float:
    return np.nan if (a != a) | (b != b) else (1.0 if holds else 0.0)


@helper
def _log_of_parts(x: float, mantissa: float, exponent: float) -> float:
    """The logarithm of x = mantissa * 2 ** exponent, from + - * / alone: libraries' own differ in the last bit."""
    high = mantissa > 1.4142135623730951
    above, exponent = (mantissa * 0.5 if high else mantissa) - 1.0, exponent + 1.0 if high else exponent
    s = above / (above + 2.0)
    z = s * s  # the logarithm of the mantissa is 2 * (s + s**3 / 3 + s**5 / 5 + ...)
    tail = 2 / 13 + z * (2 / 15 + z * (2 / 17 + z * (2 / 19 + z * (2 / 21))))
    tail = z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11 + z * tail)))))
    value = exponent * 0.6931471805599453 + (above - s * (above - tail))
    return np.nan if not x > 0.0 else (value if x < np.inf else x)


@helper
def _log(x: float) -> float:
    is_tiny = x < 1e-300  # scaled up, since the smallest floats have no leading 1
    bits = bits_of(x * 2.0**64 if is_tiny else x)
    return _log_of_parts(x, float_of(bits & (2**52 - 1) | 1023 << 52), (bits >> 52) - (1087.0 if is_tiny else 1023.0))


@helper
def _pointwise(op: int, target: int, first: int, second: int, third: int, count: int) -> None:
    out, a, b, c = floats_at(target), floats_at(first), floats_at(second), floats_at(third)
    if op == ADD:
        for i in range(count):
            out[i] = a[i] + b[i]
    elif op == SUBTRACT:
        for i in range(count):
            out[i] = a[i] - b[i]
    elif op == MULTIPLY:
        for i in range(count):
            out[i] = a[i] * b[i]
    elif op == DIVIDE:
        for i in range(count):
            out[i] = a[i] / (b[i] if b[i] != 0.0 else np.nan)
    elif op == ABS:
        for i in range(count):
            out[i] = abs(a[i])
    elif op == SQRT:
        for i in range(count):
            out[i] = math.sqrt(a[i])
    elif op == LOG:
        for i in range(count):
            out[i] = _log(a[i])
    elif op == MINIMUM:
        for i in range(count):
            out[i] = _smaller(a[i], b[i])
    elif op == MAXIMUM:
        for i in range(count):
            out[i] = _larger(a[i], b[i])
    elif op == LESS:
        for i in range(count):
            out[i] = _truth(a[i] < b[i], a[i], b[i])
    elif op == LESS_EQUAL:
        for i in range(count):
            out[i] = _truth(a[i] <= b[i], a[i], b[i])
    elif op == EQUAL:
        for i in range(count):
            out[i] = _truth(a[i] == b[i], a[i], b[i])
    elif op == AND:
        for i in range(count):
            out[i] = 0.0 if (a[i] == 0.0) | (b[i] == 0.0) else _truth(True, a[i], b[i])
    elif op == OR:
        for i in range(count):
            out[i] = 1.0 if (a[i] == 1.0) | (b[i] == 1.0) else _truth(False, a[i], b[i])
    else:
        for i in range(count):
            test, if_true, if_false = a[i], b[i], c[i]
            out[i] = if_true if test == 1.0 else (if_false if test == 0.0 else np.nan)


@helper
def _mean(anchor: float, total: float, length: float) -> float:
    # Exact for a constant window, and correctly rounded for whole numbers, so that ties compare as ties.
    return anchor if total == 0.0 else (anchor * length + total) / length


@helper
def _spread(total: float, squares: float, length: float) -> float:
    """The standard deviation times the length."""
    return math.sqrt(_larger(length * squares - total * total, 0.0))


@helper
def _zscore(distance: float, total: float, squares: float, length: float) -> float:
    spread = _spread(total, squares, length)
    return (length * distance - total) / (spread if spread != 0.0 else np.nan)


@helper
def _join(op: int, value: float, anchor: float, a: float, b: float, a2: float, b2: float, length: float) -> float:
    """A window's value from its two halves in the first table (a, b) and the second (a2, b2). See `scans`."""
    if op == SMA:
        return _mean(anchor, a + b, length)
    if op <= COMOMENT:
        return anchor * length + (a + b) if op == SUM else a + b
    if op == STD:
        return _spread(a + b, a2 + b2, length) / length
    if op == ZSCORE:
        return _zscore(value - anchor, a + b, a2 + b2, length)
    return _larger(a, b) if op == HIGHEST else _smaller(a, b)


@helper
def _block(length: int) -> int:
    block = 1
    while 2 * block <= length:
        block *= 2
    return block


@helper
def _window_at(line: Ints, rows: Ints, length: int, target: int, picked: Ints, count: int) -> None:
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
            out[i] = _join(op, x[bar], x[anchor], behind, ahead[bar], behind2, ahead2[bar], float(length))


@helper
def _window_from(line: Ints, rows: Ints, length: int, target: int, first: int, count: int) -> None:
    """`_window_at` for consecutive bars, in stretches that share an anchor and table rows, and so vectorize."""
    op, table, second, block, size = line[0], line[3], line[4], _block(length), float(length)
    bar = min(max(first, length - 1), first + count)
    for i in range(bar - first):
        floats_at(target)[i] = np.nan
    while bar < first + count:
        oldest, anchor = bar - length + 1, bar & -block
        beyond_near = anchor - oldest - block + 1
        back = 2 if beyond_near > 0 else 1
        stretch = min(first + count - bar, beyond_near if beyond_near > 0 else anchor + block - bar)
        out, x = floats_at(target + 8 * (bar - first)), floats_at(rows[line[1]] + 8 * bar)
        a, b = floats_at(rows[table + back] + 8 * oldest), floats_at(rows[table] + 8 * bar)
        a2, b2 = floats_at(rows[second + back] + 8 * oldest), floats_at(rows[second] + 8 * bar)
        origin = x[anchor - bar]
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
                out[i] = _larger(a[i], b[i])
        else:
            for i in range(stretch):
                out[i] = _smaller(a[i], b[i])
        bar += stretch


@helper
def _run(machine: Machine, formula: Ints, first: int, count: int) -> int:
    """Runs the lines from formula[0] up to formula[1] on one tile. Returns the address of the values."""
    code, rows, constants, registers, results, picked = machine
    for number in range(formula[0], formula[1]):
        line = code[number]
        op, register = line[0], registers + 8 * TILE * number
        results[number] = register
        if op >= ADD:
            _pointwise(op, register, results[line[1]], results[line[2]], results[line[3]], count)
        elif op >= SMA and first == PICKED:
            _window_at(line, rows, int(constants[line[2]]), register, picked, count)
        elif op >= SMA:
            _window_from(line, rows, int(constants[line[2]]), register, first, count)
        elif op != CONSTANT:
            lag = int(constants[line[2]]) if op == SHIFT else 0
            if first >= lag:
                results[number] = rows[line[1]] + 8 * (first - lag)  # read in place
            else:
                out, x = floats_at(register), floats_at(rows[line[1]])
                for i in range(count):
                    bar = (picked[i] if first == PICKED else first + i) - lag
                    out[i] = x[bar] if bar >= 0 else np.nan
    return int(results[formula[1] - 1])


@helper
def _machine(work: Work, candidate: int) -> Machine:
    """Sets up for one candidate. Its constants are written to their registers here, once."""
    code, constants, registers = work.code, work.constants[candidate], work.registers
    for number in range(len(code)):
        if code[number, 0] == CONSTANT:
            out, value = floats_at(registers + 8 * TILE * number), constants[code[number, 1]]
            for i in range(TILE):
                out[i] = value
    return Machine(code, work.rows[candidate], constants, registers, work.scratch[TILE:], work.scratch[:TILE])


@helper
def _pick(bits: Bits, word: int, picked: Ints) -> tuple[int, int]:
    """Lists a tile of set bits, from `word` on. Returns their number, and the word to go on from."""
    count = 0
    while word < len(bits) and count + 64 <= TILE:
        rest = bits[word]
        while rest:
            picked[count] = 64 * word + lowest_bit(rest)
            count += 1
            rest &= rest - np.uint64(1)
        word += 1
    return count, word


@helper
def _true_bits(address: int, count: int) -> np.uint64:
    """A bit for each of the first 64 values, or of `count` if that is less."""
    if count >= 64:
        return np.uint64(ones_at(address))
    mask = np.uint64(0)
    for i in range(count):
        mask |= np.uint64(floats_at(address)[i] == 1.0) << np.uint64(i)
    return mask


@helper
def _keep_where_true(machine: Machine, term: Ints, bits: Bits, start: int, stop: int) -> None:
    """Clears the bits of the bars at which a term is not true, from `start`, a multiple of 64, up to `stop`."""
    words, picked, alive = bits[: (stop + 63) >> 6], machine.picked, 0
    for word in range(start >> 6, len(words)):
        alive += count_bits(words[word])
    if alive * SPARSE > stop - start:
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            address = _run(machine, term, first, count)
            for offset in range(0, count, 64):
                words[(first + offset) >> 6] &= _true_bits(address + 8 * offset, count - offset)
    elif alive:
        word = start >> 6
        while word < len(words):
            count, word = _pick(words, word, picked)
            values = floats_at(_run(machine, term, PICKED, count))
            for i in range(count):
                words[picked[i] >> 6] &= ~(np.uint64(values[i] != 1.0) << np.uint64(picked[i] & 63))


@helper
def _rarest_first(machine: Machine, terms: Ints, start: int, bars: int, order: Ints) -> None:
    """Sorts the terms by how often they are true on a sample. That changes the work, never the answer."""
    for i in range(SAMPLE):
        machine.picked[i] = start + (bars - start) * i // SAMPLE
    for term in range(len(terms)):
        values, key = floats_at(_run(machine, terms[term], PICKED, SAMPLE)), term
        for i in range(SAMPLE):
            key += len(terms) * (values[i] == 1.0)
        place = term
        while place and order[place - 1] > key:
            order[place] = order[place - 1]
            place -= 1
        order[place] = key
    for place in range(len(terms)):
        order[place] %= len(terms)


@kernel
def mark_bars(work: Work, start: int, bits: Bits, orders: Ints) -> None:
    """Sets bits[candidate] at the bars from `start` on where every formula is true.

    `orders` is [candidate, formula], and zero. All candidates finish one segment of bars before any starts the next,
    so the rows that they share are fetched from memory once.
    """
    terms, bars, every = work.formulas, work.bars, ~np.uint64(0)
    for candidate in range(len(work.rows)):
        for word in range(start >> 6, bits.shape[1]):
            bits[candidate, word] = every
        bits[candidate, start >> 6] &= every << np.uint64(start & 63)
        bits[candidate, bits.shape[1] - 1] &= every >> np.uint64(-bars & 63)
        if len(terms) > 1:
            _rarest_first(_machine(work, candidate), terms, start, bars, orders[candidate])
    for first in range(start & -64, bars, SEGMENT):
        for candidate in range(len(work.rows)):
            machine = _machine(work, candidate)
            for term in orders[candidate]:
                _keep_where_true(machine, terms[term], bits[candidate], first, min(first + SEGMENT, bars))


@kernel
def read_values(work: Work, bits: Bits, starts: Ints, out: Floats) -> None:
    """Writes each formula's value at each marked bar, from out[starts[candidate]] on."""
    width = len(work.formulas)
    for candidate in range(len(work.rows)):
        machine = _machine(work, candidate)
        picked, at, word = machine.picked, starts[candidate], 0
        while word < bits.shape[1]:
            count, word = _pick(bits[candidate], word, picked)
            first = picked[0] if count and picked[count - 1] - picked[0] == count - 1 else PICKED
            for which in range(width):
                values = floats_at(_run(machine, work.formulas[which], first, count))
                for i in range(count):
                    out[at + i * width + which] = values[i]
            at += count * width


@kernel
def fill_rows(work: Work, slot: int) -> None:
    """Writes the one formula's value at every bar to the row in `slot`."""
    for candidate in range(len(work.rows)):
        machine = _machine(work, candidate)
        for first in range(0, work.bars, TILE):
            count = min(TILE, work.bars - first)
            values = floats_at(_run(machine, work.formulas[0], first, count))
            out = floats_at(machine.rows[slot] + 8 * first)
            for i in range(count):
                out[i] = values[i]
