import random

import numpy as np
import pytest
from deap import tools

from backtest import Backtest, Choice, Engine, Float
from backtest.backtester import backtester_of
from backtest.search import numeric
from backtest.search.breeding import CROSSOVER_RATE, Breeder
from backtest.search.evolution import Checkpoint, Evolution
from backtest.search.numeric import NumericSpace
from backtest.search.scoring import Scoring
from tests.support.bars import random_bars
from tests.support.strategies import strategy_of


def mutated_by_deap(genes, choices):
    chance = min(0.5, numeric.GENES_MUTATED / len(genes))
    tools.mutPolynomialBounded(genes, numeric.MUTATION_SPREADS[int(random.random() * 3)], 0.0, 1.0, chance)
    for at in choices:
        if random.random() < chance / 2:
            genes[at] = random.random()
    return genes


@pytest.mark.parametrize(("length", "choices", "count"), [(3, [0], 199), (11, [8], 200)])
def test_children_are_those_of_deaps_operators_on_the_generations_own_stream(length, choices, count):
    parents = np.random.default_rng(0).uniform(-0.1, 1.1, (200, length)).clip(0.0, 1.0).tolist()
    random.seed(length)
    expected = [list(parents[min(random.choices(range(200), k=4))]) for _ in range(200)]
    for one, other in zip(expected[::2], expected[1::2], strict=True):
        if random.random() < CROSSOVER_RATE:
            tools.cxSimulatedBinaryBounded(one, other, numeric.CROSSOVER_SPREAD, 0.0, 1.0)
    expected = [mutated_by_deap(genes, choices) for genes in expected[:count]]

    kinds = {f"x{at}": Choice([1, 2]) if at in choices else Float(0, 1) for at in range(length)}
    space, before = NumericSpace(strategy_of(None, **kinds), None), random.getstate()
    untouched = [list(each) for each in parents]
    children = list(Breeder(space, set(), random.Random(length)).children(parents, count).values())
    keys = list(map(space.key, expected))
    are_new = [key not in keys[:at] for at, key in enumerate(keys)]  # a repeat is mutated further
    assert sum(are_new) > 0.8 * count
    assert [a == b for a, b in zip(children, expected, strict=True)] == are_new
    assert (parents, random.getstate()) == (untouched, before)


class Words:
    """A space whose genes are no numbers: a fast window, written in strokes."""

    size, columns = 30, ({"name": "fast", "kind": "int"},)

    def sample(self, rng, *, evenly=False):
        return "|" * rng.randint(2, 31)

    def cross(self, one, other, rng):
        return other, one

    def mutate(self, genes, rng):
        return (genes + "|")[:31]

    def key(self, genes):
        return (len(genes),)

    def params(self, key):
        return {"fast": key[0], "slow": 50}

    def price(self, genes):
        return 0.0

    def guide(self, genes, metrics):
        return None

    def coordinates(self, genes):
        return np.array([[len(each) / 31] for each in genes])

    def restore(self, key, coordinates):
        return "|" * key[0]


def test_a_search_knows_its_candidates_only_through_their_space():
    test, engine = Backtest("ema_cross", random_bars(1, 1500, price=1000)), Engine(workers=1, device="cpu")
    first, second = (Evolution(backtester_of(test), Words(), Scoring.checked("sharpe", 0, None), 6, 1) for _ in "12")
    first.step(engine)
    kept = first.survivors.numbers, first.space.coordinates(first.genes), first.front.numbers
    second.restore(Checkpoint(first.generations, first.history, *kept))
    for search in (first, second):
        while not search.exhausted:
            search.step(engine)
    sharpes = test.run_many([{"fast": fast, "slow": 50} for fast in range(2, 32)]).sharpe
    assert first.params_of(first.leader) == [{"fast": 2 + sharpes.argmax(), "slow": 50}]
    assert (first.history, first.evaluations) == (second.history, 30)
