import random
import signal
import sys

import numpy as np
import pytest
from deap import tools

from backtest.search import variation
from backtest.search.variation import Variation
from tests.execution.support import start_script


def mutated_by_deap(genes, choices):
    chance = min(0.5, variation.GENES_MUTATED / len(genes))
    tools.mutPolynomialBounded(genes, variation.MUTATION_SPREADS[int(random.random() * 3)], 0.0, 1.0, chance)
    for at in choices:
        if random.random() < chance / 2:
            genes[at] = random.random()
    return genes


@pytest.mark.parametrize(("length", "choices", "count"), [(1, [], 2000), (3, [0, 2], 1999), (11, [8], 2000)])
def test_the_compiled_operators_give_the_very_bits_of_deaps_own(length, choices, count):
    parents = np.random.default_rng(0).uniform(-0.1, 1.1, (2000, length)).clip(0.0, 1.0)
    parents[1:200:2] = parents[:200:2]  # a winner may be paired with itself
    random.seed(length)
    expected = parents.tolist()
    for one, other in zip(expected[::2], expected[1::2], strict=True):
        if random.random() < variation.CROSSOVER_RATE:
            tools.cxSimulatedBinaryBounded(one, other, variation.CROSSOVER_SPREAD, 0.0, 1.0)
    for genes in expected[:count]:
        mutated_by_deap(genes, choices)

    rng, rows = random.Random(length), parents.copy()
    ours = Variation(length, choices, rng)
    ours.cross_and_mutate(rows, count)
    assert rows.tolist() == expected != parents.tolist()
    assert rng.getstate() == random.getstate()
    for genes in parents[:100]:
        assert ours.mutate(genes.tolist()) == mutated_by_deap(genes.tolist(), choices)


def test_breeding_leaves_no_references_behind():
    ours, rows = Variation(3, [1], random.Random(1)), np.full((4, 3), 0.5)
    ours.cross_and_mutate(rows, 4)
    before = sys.getrefcount(variation._twister.draws), sys.getrefcount(rows)
    for _ in range(10):
        ours.cross_and_mutate(rows, 4)
    after = sys.getrefcount(variation._twister.draws), sys.getrefcount(rows)
    assert after == before


INTERRUPTED = """
import random, signal, time
import numpy as np
from backtest.search.variation import Variation

ours, rows, caught = Variation(3, [1], random.Random(1)), np.full((4, 3), 0.5), 0
ours.cross_and_mutate(rows, 4)
signal.signal(signal.SIGALRM, signal.default_int_handler)
for _ in range(1000):
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 2e-3))
        while signal.getitimer(signal.ITIMER_REAL)[0]:
            ours.cross_and_mutate(rows, 4)
        time.sleep(0.01)
    except KeyboardInterrupt:
        caught += 1
print(caught)
"""


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer that sends a signal")
def test_an_interrupt_at_any_moment_of_breeding_is_no_crash():
    script = start_script(INTERRUPTED)
    caught, errors = script.communicate()
    assert script.returncode == 0, errors
    assert int(caught) > 900  # Python itself drops one that falls into a finalizer
