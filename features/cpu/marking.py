"""Finds the bars at which conditions hold. A condition is a run of a machine's formulas, its terms, that must all hold.

The first terms are run on every bar, and the rest only on the bars that are left. A sample of the bars decides which
come first: that changes the work, never the answer.
"""

import numpy as np

from features.backend import Floats, Ints
from features.cpu.formulas import PICKED, TILE, Bits, Machine, begin, pick, read_values, run
from features.cpu.operators import CONSTANT, LESS, LESS_EQUAL, ZSCORE
from features.cpu.vectors import equal_at, less_at, less_equal_at
from features.cpu.windows import zscore_less
from features.jit import count_bits, floats_at, helper, kernel

SEGMENT = 4 * TILE
SAMPLE = 64  # bars, a word's worth

# A candidate's plan has these for each term, in the order in which they are run.
TERM, IS_DENSE, SAMPLED = range(3)


@helper
def _plan(machine: Machine, rows: Ints, constants: Floats, start: int, stop: int, plan: Ints) -> None:
    """Takes next, of the terms from `start` up to `stop`, the one that rules out the most bars for its cost."""
    terms = machine.formulas
    for term in range(start, stop):
        plan[term, TERM], plan[term, IS_DENSE], plan[term, SAMPLED] = term, 1, 0
        if stop - start > 1:
            values = floats_at(run(machine, rows, constants, terms[term, 0], terms[term, 1], PICKED, SAMPLE))
            for i in range(SAMPLE):
                plan[term, SAMPLED] |= int(values[i] == 1.0) << i
    share = 1.0  # of the bars that are left
    for place in range(start, stop):
        best, best_cost = place, np.inf
        for other in range(place, stop):
            cost = min(terms[plan[other, TERM], 2], share * terms[plan[other, TERM], 3])
            cost /= SAMPLE + 1 - count_bits(plan[other, SAMPLED])
            if cost < best_cost:
                best, best_cost = other, cost
        term, sampled = plan[best, TERM], plan[best, SAMPLED]
        plan[best, TERM], plan[best, SAMPLED] = plan[place, TERM], plan[place, SAMPLED]
        plan[place, TERM] = term
        plan[place, IS_DENSE] = place == start or terms[term, 2] < share * terms[term, 3]
        share *= (count_bits(sampled) + 0.5) / (SAMPLE + 0.5)


@helper
def _test_tile(machine: Machine, rows: Ints, constants: Floats, term: int, bits: Bits, first: int, count: int) -> None:
    """Clears the bits of a tile of consecutive bars at which a term is not true."""
    start, stop, code = machine.formulas[term, 0], machine.formulas[term, 1], machine.code
    last, word, ones = machine.steps[stop - 1], first >> 6, machine.registers + 8 * TILE * len(code)
    op, left, right = code[last, 0], code[last, 1], code[last, 2]
    compares = (op in (LESS, LESS_EQUAL)) & (count == TILE)  # a stored row may end within a word
    a, b = 0, ones
    if compares and min(code[left, 0], code[right, 0]) == CONSTANT and max(code[left, 0], code[right, 0]) == ZSCORE:
        line, level = (code[left], code[right, 1]) if code[left, 0] == ZSCORE else (code[right], code[left, 1])
        signs, zeros = machine.registers + 8 * TILE * last, ones + 8 * TILE
        machine.tiles[last] = PICKED
        if zscore_less(line, rows, int(constants[line[2]]), constants[level], signs, first, count):
            a, b = (signs, zeros) if code[left, 0] == ZSCORE else (zeros, signs)
    if not a:
        a = run(machine, rows, constants, start, stop - compares, first, count)
        a, b = (machine.results[left], machine.results[right]) if compares else (a, b)
    if count < TILE:
        for i in range(count):
            bits[word + (i >> 6)] &= ~(np.uint64(floats_at(a)[i] != 1.0) << np.uint64(i & 63))
    for i in range(TILE // 64 if count == TILE else 0):
        if op == LESS:
            bits[word + i] &= less_at(a + 512 * i, b + 512 * i)
        elif op == LESS_EQUAL:
            bits[word + i] &= less_equal_at(a + 512 * i, b + 512 * i)
        else:
            bits[word + i] &= equal_at(a + 512 * i, b + 512 * i)


@helper
def _test_picked(machine: Machine, rows: Ints, constants: Floats, term: int, bits: Bits, word: int, stop: int) -> None:
    """The same for the bars whose bits are set, from `word` up to the word `stop`."""
    picked, steps = machine.picked, machine.formulas[term]
    while word < stop:
        count, word = pick(bits, word, stop, picked)
        if count:
            values = floats_at(run(machine, rows, constants, steps[0], steps[1], PICKED, count))
            for i in range(count):
                bits[picked[i] >> 6] &= ~(np.uint64(values[i] != 1.0) << np.uint64(picked[i] & 63))


@kernel
def mark_bars(
    machine: Machine, rows: Ints, constants: Floats, queries: Ints, start: int, bars: int, bits: Bits, plans: Ints
) -> None:
    """Sets the zeroed bits[candidate, query] where its terms hold. `queries` has rows of (query, first term, last + 1).

    `plans` is scratch, [candidate, term, 3]. All candidates finish one segment of bars before any starts the next, so
    the rows that they share are fetched from memory once.
    """
    words, every = bits.shape[2], ~np.uint64(0)
    for candidate in range(len(rows)):
        begin(machine, constants[candidate])
        for i in range(SAMPLE):
            machine.picked[i] = start + (bars - start) * (2 * i + 1) // (2 * SAMPLE)
        for query in range(len(queries)):
            _plan(
                machine, rows[candidate], constants[candidate], queries[query, 1], queries[query, 2], plans[candidate]
            )
            strip = bits[candidate, queries[query, 0]]
            for word in range(start >> 6, words):
                strip[word] = every
            strip[start >> 6] &= every << np.uint64(start & 63)
            strip[words - 1] &= every >> np.uint64(-bars & 63)
    for segment in range(start & -64, bars, SEGMENT):
        stop = min(segment + SEGMENT, bars)
        for candidate in range(len(rows)):
            own_rows, own, plan = rows[candidate], constants[candidate], plans[candidate]
            begin(machine, own)
            for first in range(segment, stop, TILE):
                for query in range(len(queries)):
                    strip = bits[candidate, queries[query, 0]]
                    for place in range(queries[query, 1], queries[query, 2]):
                        if plan[place, IS_DENSE]:
                            _test_tile(machine, own_rows, own, plan[place, TERM], strip, first, min(TILE, stop - first))
            for query in range(len(queries)):
                strip = bits[candidate, queries[query, 0]]
                for place in range(queries[query, 1], queries[query, 2]):
                    if not plan[place, IS_DENSE]:
                        _test_picked(machine, own_rows, own, plan[place, TERM], strip, segment >> 6, (stop + 63) >> 6)


@kernel
def read_all(machine: Machine, rows: Ints, constants: Floats, bits: Bits, query: int, targets: Ints, bars: int) -> None:
    """`read_values` for each candidate, with all the machine's formulas and its bits[candidate, query]."""
    for each in range(len(rows)):
        begin(machine, constants[each])
        read_values(machine, rows[each], constants[each], machine.formulas, bits[each, query], targets[each], bars)
