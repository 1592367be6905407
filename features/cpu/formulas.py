"""Runs formulas a tile of bars at a time, so that intermediate values stay in the processor's cache.

A tile is either a run of consecutive bars, where loops vectorize, or a list of picked bars. `code` has a line
(operator, four arguments) for each distinct instruction, and each line has a tile of scratch memory, its register.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from features.backend import Floats, Ints
from features.cpu.operators import ADD, CONSTANT, REPLAY, SHIFT, SMA, pointwise
from features.cpu.smoothing import replay_at
from features.cpu.windows import window_at, window_from
from features.jit import floats_at, helper, lowest_bit

TILE = 512  # a multiple of 64
PICKED = -1  # in place of a tile's first bar

Bits = NDArray[np.uint64]


class Machine(NamedTuple):
    """Some formulas, and the memory to run them in."""

    code: Ints
    steps: Ints
    """The numbers of the lines of each formula in turn."""
    formulas: Ints
    """[formula, (its first step, the step after its last, cost a consecutive bar, cost a picked bar)]"""
    registers: int
    """The address of TILE floats for each line, then of TILE ones, and then of TILE zeros."""
    results: Ints
    """The address of each line's values: its register, or a stored row."""
    tiles: Ints
    """The first bar of each line's values, so that formulas need not repeat a line that they share."""
    picked: Ints


@helper
def begin(machine: Machine, constants: Floats) -> None:
    """Sets up for one candidate. Its constants are written to their registers here, once."""
    code = machine.code
    for number in range(len(code)):
        machine.tiles[number] = PICKED
        if code[number, 0] == CONSTANT:
            out, value = floats_at(machine.registers + 8 * TILE * number), constants[code[number, 1]]
            for i in range(TILE):
                out[i] = value


@helper
def run(machine: Machine, rows: Ints, constants: Floats, start: int, stop: int, first: int, count: int) -> int:
    """Runs the steps from `start` up to `stop` on one tile. Returns the address of the last one's values."""
    code, steps, _, registers, results, tiles, picked = machine
    for step in range(start, stop):
        number = steps[step]
        if tiles[number] == first and first != PICKED:
            continue
        line = code[number]
        op, register = line[0], registers + 8 * TILE * number
        results[number], tiles[number] = register, first
        if op >= ADD:
            pointwise(op, register, results[line[1]], results[line[2]], results[line[3]], count)
        elif op >= SMA and first == PICKED:
            window_at(line, rows, int(constants[line[2]]), register, picked, count)
        elif op >= SMA:
            window_from(line, rows, int(constants[line[2]]), register, first, count)
        elif op == REPLAY:
            replay_at(rows[line[1]], rows[line[2]], constants[line[3]], register, picked, first, count)
        elif op != CONSTANT:
            lag = int(constants[line[2]]) if op == SHIFT else 0
            if first >= lag:
                results[number] = rows[line[1]] + 8 * (first - lag)  # read in place
            else:
                out, x = floats_at(register), floats_at(rows[line[1]])
                for i in range(count):
                    bar = (picked[i] if first == PICKED else first + i) - lag
                    out[i] = x[bar] if bar >= 0 else np.nan
    return int(results[steps[stop - 1]])


@helper
def pick(bits: Bits, word: int, stop: int, picked: Ints) -> tuple[int, int]:
    """Lists a tile of set bits, from `word` up to the word `stop`. Returns their number, and the word to go on from."""
    count = 0
    while word < stop and count + 64 <= TILE:
        rest = bits[word]
        while rest:
            picked[count] = 64 * word + lowest_bit(rest)
            count += 1
            rest &= rest - np.uint64(1)
        word += 1
    return count, word


@helper
def read_values(
    machine: Machine, rows: Ints, constants: Floats, formulas: Ints, bits: Bits, target: int, bars: int
) -> None:
    """Writes each formula's value in turn at each marked bar; at each of `bars` if there are no `bits`."""
    picked, width, word = machine.picked, len(formulas), 0
    while 64 * word < bars:
        if len(bits):
            count, word = pick(bits, word, len(bits), picked)
            first = picked[0] if count and picked[count - 1] - picked[0] == count - 1 else PICKED
        else:
            first, count, word = 64 * word, min(TILE, bars - 64 * word), word + TILE // 64
        for which in range(width):
            values = floats_at(run(machine, rows, constants, formulas[which, 0], formulas[which, 1], first, count))
            out = floats_at(target + 8 * which)
            if width == 1:
                for i in range(count):
                    out[i] = values[i]
            else:
                for i in range(count):
                    out[i * width] = values[i]
        target += 8 * width * count
