"""Finds the bars at which conditions hold, and reads values there.

A condition is a run of a machine's formulas, its terms, that must all hold. The first terms are run on every bar, and
the rest only on the bars that are left. A sample decides which come first: that changes the work, never the answer.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats, Ints
from features.cpu.interpreter import (
    DENSE_COST,
    FIRST_BAR,
    PICKED,
    PICKED_COST,
    START,
    STOP,
    TILE,
    VALUES,
    Candidate,
    Machine,
    begin,
    formula_at,
    line_at,
    pick,
    run,
)
from features.cpu.operators import CONSTANT, LESS, LESS_EQUAL, ZSCORE
from features.cpu.windows import zscore_less
from features.jit import count_bits, floats_at, helper, ints_at, kernel, words_at
from features.vectors import less_at, less_equal_at

Bits = NDArray[np.uint64]

SEGMENT = 16 * TILE  # long enough to repay setting up each candidate, short enough for its rows to stay in the cache
SAMPLE = 64  # bars, a word's worth
PLAN_SHARERS = 4  # neighbouring candidates, since a sample's scattered bars are slow to fetch
# A candidate's plan has these for each term, in the order in which they are run.
TERM, IS_DENSE, SAMPLED = range(3)


@helper
def _plan(machine: Machine, candidate: Candidate, start: int, stop: int, plan: Ints) -> None:
    """Takes next, of the terms from `start` up to `stop`, the one that rules out the most bars for its cost."""
    for term in range(start, stop):
        formula, sampled = formula_at(machine, term), 0
        if stop - start > 1:
            values = run(machine, candidate, formula[START], formula[STOP], PICKED, SAMPLE)
            sampled = count_bits(less_equal_at(machine.registers + 8 * TILE * machine.lines, values))
        plan[term, TERM], plan[term, SAMPLED] = term, sampled
    share = 1.0  # of the bars that are left
    for place in range(start, stop):
        best, best_cost = place, np.inf
        for other in range(place, stop):
            formula = formula_at(machine, plan[other, TERM])
            cost = min(float(formula[DENSE_COST]), share * formula[PICKED_COST]) / (SAMPLE + 1 - plan[other, SAMPLED])
            if cost < best_cost:
                best, best_cost = other, cost
        term, sampled = plan[best, TERM], plan[best, SAMPLED]
        plan[best, TERM], plan[best, SAMPLED] = plan[place, TERM], plan[place, SAMPLED]
        formula = formula_at(machine, term)
        plan[place, TERM], plan[place, IS_DENSE] = term, formula[DENSE_COST] < share * formula[PICKED_COST]
        share *= (sampled + 0.5) / (SAMPLE + 0.5)


@helper
def _test_tile(machine: Machine, candidate: Candidate, term: int, bits: Any, first: int, count: int) -> None:
    """Clears the bits of a tile of consecutive bars at which a term is not true."""
    formula, word, ones = formula_at(machine, term), first >> 6, machine.registers + 8 * TILE * machine.lines
    number = ints_at(machine.steps)[formula[STOP] - 1]
    last = line_at(machine.code, number)
    op, a, b = last[0], 0, 0
    if ((op == LESS) | (op == LESS_EQUAL)) and count == TILE:  # a stored row may end within a word
        left, right = line_at(machine.code, last[1]), line_at(machine.code, last[2])
        line, level = (left, right) if left[0] == ZSCORE else (right, left)
        if line[0] == ZSCORE and level[0] == CONSTANT:
            constants, signs = floats_at(candidate.constants), machine.registers + 8 * TILE * number
            last[FIRST_BAR] = PICKED  # its register is borrowed
            if zscore_less(
                line, ints_at(candidate.rows), int(constants[line[2]]), constants[level[1]], signs, first, count
            ):
                a, b = (signs, ones + 8 * TILE) if left[0] == ZSCORE else (ones + 8 * TILE, signs)
        if not a:
            run(machine, candidate, formula[START], formula[STOP] - 1, first, count)
            a, b = left[VALUES], right[VALUES]
    else:
        a, b = ones, run(machine, candidate, formula[START], formula[STOP], first, count)  # true is 1 <= the value
    if count < TILE:
        for i in range(count):
            bits[word + (i >> 6)] &= ~(np.uint64(floats_at(b)[i] != 1.0) << np.uint64(i & 63))
    elif op == LESS:
        for i in range(count >> 6):
            bits[word + i] &= less_at(a + 512 * i, b + 512 * i)
    else:
        for i in range(count >> 6):
            bits[word + i] &= less_equal_at(a + 512 * i, b + 512 * i)


@helper
def _test_picked(machine: Machine, candidate: Candidate, term: int, bits: Any, word: int, stop: int) -> None:
    """The same for the bars whose bits are set, from `word` up to the word `stop`."""
    picked, formula = ints_at(machine.picked), formula_at(machine, term)
    while word < stop:
        count, word = pick(bits, word, stop, picked)
        if count:
            values = floats_at(run(machine, candidate, formula[START], formula[STOP], PICKED, count))
            for i in range(count):
                bits[picked[i] >> 6] &= ~(np.uint64(values[i] != 1.0) << np.uint64(picked[i] & 63))


@kernel
def mark_bars(
    machine: Machine, rows: Ints, constants: Floats, queries: Ints, spans: Ints, bits: Bits, plans: Ints
) -> None:
    """Sets the zeroed bits[candidate, query] where its terms hold. `queries` has rows of (query, first term, last + 1).

    `plans` is scratch, [candidate, term, 3]. All candidates finish one segment of a market's bars before any starts the
    next, so the rows that they share are fetched from memory once.
    """
    markets, every = len(spans), ~np.uint64(0)
    for market in range(markets):
        start, bars = spans[market, 0], spans[market, 1]
        if start >= bars:
            continue
        for each in range(market, len(rows), markets):
            if each // markets % PLAN_SHARERS == 0:
                candidate = begin(machine, rows, constants, each)
                for i in range(SAMPLE):
                    ints_at(machine.picked)[i] = start + (bars - start) * (2 * i + 1) // (2 * SAMPLE)
                for query in range(len(queries)):
                    _plan(machine, candidate, queries[query, 1], queries[query, 2], plans[each])
            for query in range(len(queries)):
                strip = words_at(bits[each, queries[query, 0]].ctypes.data)
                for word in range(start >> 6, (bars + 63) >> 6):
                    strip[word] = every
                strip[start >> 6] &= every << np.uint64(start & 63)
                strip[(bars - 1) >> 6] &= every >> np.uint64(-bars & 63)
        for segment in range(start & -64, bars, SEGMENT):
            stop = min(segment + SEGMENT, bars)
            for each in range(market, len(rows), markets):
                candidate = begin(machine, rows, constants, each)
                plan = plans[each - each // markets % PLAN_SHARERS * markets]
                for first in range(segment, stop, TILE):
                    for query in range(len(queries)):
                        strip = words_at(bits[each, queries[query, 0]].ctypes.data)
                        for place in range(queries[query, 1], queries[query, 2]):
                            if plan[place, IS_DENSE]:
                                _test_tile(machine, candidate, plan[place, TERM], strip, first, min(TILE, stop - first))
                for query in range(len(queries)):
                    strip = words_at(bits[each, queries[query, 0]].ctypes.data)
                    for place in range(queries[query, 1], queries[query, 2]):
                        if not plan[place, IS_DENSE]:
                            _test_picked(machine, candidate, plan[place, TERM], strip, segment >> 6, (stop + 63) >> 6)


@kernel
def read_values(machine: Machine, rows: Ints, constants: Floats, places: Ints, formulas: int, bars: int) -> None:
    """Writes the values of that many formulas, in turn, at each marked bar.

    For each candidate `places` has the address of its bits, or 0 for every bar; the address to write to; and how many
    values each bar has there.
    """
    picked, words = ints_at(machine.picked), (bars + 63) >> 6
    for each in range(len(rows)):
        candidate, target, word = begin(machine, rows, constants, each), places[each, 1], 0
        width = places[each, 2]
        while word < words:
            if places[each, 0]:
                count, word = pick(words_at(places[each, 0]), word, words, picked)
                first = picked[0] if count and picked[count - 1] - picked[0] == count - 1 else PICKED
            else:
                first, count, word = 64 * word, min(TILE, bars - 64 * word), word + TILE // 64
            for which in range(formulas):
                formula, out = formula_at(machine, which), floats_at(target + 8 * which)
                values = floats_at(run(machine, candidate, formula[START], formula[STOP], first, count))
                for i in range(count):
                    out[i * width] = values[i]
            target += 8 * width * count
