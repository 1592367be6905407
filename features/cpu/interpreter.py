"""Runs formulas a tile of bars at a time, so that intermediate values stay in the processor's cache.

A tile is either a run of consecutive bars, where loops vectorize, or a list of picked bars. The code has a line for
each distinct instruction, and each line has a tile of scratch memory, its register.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from features.cpu.operators import CONSTANT, FIRST_POINTWISE, POINTWISE, REPLAY, SHIFT, SMA
from features.cpu.smoothing import replay_at
from features.cpu.windows import window_at, window_from
from features.jit import call_at, count_bits, floats_at, helper, ints_at, lowest_bit, routine

TILE = 512  # a multiple of 64
PICKED = -1  # in place of a tile's first bar

# A line is its operator and four arguments, the last of which is a pointwise operator's loop; then the address of its
# values, which is its register or a stored row; and their first bar, so that formulas need not repeat a shared line.
LINE_SIZE = 7
LOOP, VALUES, FIRST_BAR = 4, 5, 6
# A formula is a run of steps, and has a cost for a consecutive bar and for a picked one.
FORMULA_SIZE = 4
START, STOP, DENSE_COST, PICKED_COST = range(FORMULA_SIZE)


class Machine(NamedTuple):
    """Some formulas, and the memory to run them in. These are addresses, which are far cheaper to pass than arrays."""

    routine: int
    code: int
    steps: int
    """The numbers of the lines of each formula in turn."""
    formulas: int
    registers: int
    """TILE floats for each line, then TILE ones and TILE zeros."""
    picked: int
    lines: int
    """Their number."""


class Candidate(NamedTuple):
    """The addresses of its rows' addresses, and of its constants."""

    rows: int
    constants: int


@helper
def line_at(code: int, number: int) -> Any:
    return ints_at(code + 8 * LINE_SIZE * number)


@helper
def formula_at(machine: Machine, number: int) -> Any:
    return ints_at(machine.formulas + 8 * FORMULA_SIZE * number)


@helper
def begin(machine: Machine, rows: Any, constants: Any, number: int) -> Candidate:
    """Sets up for one of the candidates. Its constants are written to their registers here, once."""
    for each in range(machine.lines):
        line = line_at(machine.code, each)
        line[FIRST_BAR] = PICKED
        if line[0] == CONSTANT:
            out, value = floats_at(machine.registers + 8 * TILE * each), constants[number, line[1]]
            for i in range(TILE):
                out[i] = value
    return Candidate(np.int64(rows[number].ctypes.data), np.int64(constants[number].ctypes.data))  # type: ignore[arg-type]


@helper
def run(machine: Machine, candidate: Candidate, start: int, stop: int, first: int, count: int) -> int:
    """Runs the steps from `start` up to `stop` on one tile. Returns the address of the last one's values."""
    memory = machine.code, machine.registers, machine.picked, candidate.rows, candidate.constants
    return call_at(machine.routine, (*memory, machine.steps + 8 * start, stop - start, first, count))


def _pointwise_loop(op: str) -> Callable[[], int]:
    """A routine that applies one operator to a tile. A loop that chose the operator at each bar would not vectorize."""
    function, arity, _ = POINTWISE[op]

    def loop(out: int, a: int, b: int, c: int, count: int) -> int:
        for i in range(count):
            operands = floats_at(a)[i], floats_at(b)[i], floats_at(c)[i]
            floats_at(out)[i] = function(*operands[:arity])
        return 0

    loop.__name__ = f"loop_{op}"  # each is cached on disk under its name
    return routine(loop)


POINTWISE_LOOPS = {op: _pointwise_loop(op) for op in POINTWISE}


@routine
def run_steps(
    code: int, registers: int, picks: int, slots: int, numbers: int, steps: int, length: int, first: int, count: int
) -> int:
    picked, rows, constants = ints_at(picks), ints_at(slots), floats_at(numbers)
    for step in range(length):
        number = ints_at(steps)[step]
        line = line_at(code, number)
        if line[FIRST_BAR] == first and first != PICKED:
            continue
        op, register = line[0], registers + 8 * TILE * number
        line[VALUES], line[FIRST_BAR] = register, first
        if op >= FIRST_POINTWISE:
            a, b, c = line_at(code, line[1]), line_at(code, line[2]), line_at(code, line[3])
            call_at(line[LOOP], (register, a[VALUES], b[VALUES], c[VALUES], count))
        elif op >= SMA and first == PICKED:
            window_at(line, rows, int(constants[line[2]]), register, picked, count)
        elif op >= SMA:
            window_from(line, rows, int(constants[line[2]]), register, first, count)
        elif op == REPLAY:
            replay_at(rows[line[1]], rows[line[2]], constants[line[3]], register, picked, first, count)
        elif op != CONSTANT:
            lag = int(constants[line[2]]) if op == SHIFT else 0
            if first >= lag:
                line[VALUES] = rows[line[1]] + 8 * (first - lag)  # read in place
            else:
                out, x = floats_at(register), floats_at(rows[line[1]])
                for i in range(count):
                    bar = (picked[i] if first == PICKED else first + i) - lag
                    out[i] = x[bar] if bar >= 0 else np.nan
    return int(line_at(code, ints_at(steps)[length - 1])[VALUES])


@helper
def pick(bits: Any, word: int, stop: int, picked: Any) -> tuple[int, int]:
    """Lists a tile of set bits, from `word` up to the word `stop`. Returns their number, and the word to go on from."""
    count = 0
    while word < stop and count + 64 <= TILE:
        rest = bits[word]
        # The first four are listed whether they exist or not, which saves most unpredictable branches.
        for i in range(4):
            picked[count + i] = 64 * word + lowest_bit(rest)
            rest &= rest - np.uint64(1)
        at = count + 4
        while rest:
            picked[at] = 64 * word + lowest_bit(rest)
            at += 1
            rest &= rest - np.uint64(1)
        count += count_bits(bits[word])
        word += 1
    return count, word
