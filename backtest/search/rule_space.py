"""The search space of a strategy that has conditions. Its numbers and choices are those of a `NumericSpace`."""

import math
from collections.abc import Hashable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from backtest.backtester import Backtester
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.search.condition_genes import LEFT_OUT, Chosen, ConditionGene
from backtest.search.genes import Options
from backtest.search.numeric import NumericSpace
from backtest.search.screening import Screening, Vocabulary
from backtest.search.space import Key, Pins, Ranges, Space
from backtest.simulation.metrics import METRICS
from backtest.strategy.base import Params, Strategy, parameters_of
from backtest.strategy.conditions.language import CONSTANTS
from backtest.strategy.parameters import Condition, Value
from features.arrays import Floats

PRICE_OF_A_TERM = 0.04
"""The share of its score that a candidate pays for each term, and half as much for each choice that could be None."""
_FRESH = 0.15  # the share of children that are drawn anew
_NUMBERS_MUTATED = 0.35
_CROSSED = 0.3
_TRIED_FOR_COSTS = 24
_SHARPE, _TRADES, _VOLATILITY = map(METRICS.index, ("sharpe", "trades", "volatility"))


class RuleGenes(NamedTuple):
    numbers: list[float]
    conditions: tuple[Chosen, ...]


def open_conditions(strategy: type[Strategy], pins: Pins) -> dict[str, Condition]:
    """Those that a search varies."""
    parameters = parameters_of(strategy)
    return {name: each for name, each in parameters.items() if isinstance(each, Condition) and name not in (pins or {})}


def space_of(
    tester: Backtester, pins: Pins = None, ranges: Ranges = None, blocks: Sequence[str] | None = None
) -> Space[Any]:
    numeric, conditions = (
        NumericSpace(tester.strategy, tester.timeframe, pins, ranges),
        open_conditions(tester.strategy, pins),
    )
    return RuleSpace(tester, numeric, _genes(tester, conditions, blocks)) if conditions else numeric


def _genes(
    tester: Backtester, conditions: Mapping[str, Condition], only: Sequence[str] | None
) -> dict[str, ConditionGene]:
    screening, genes, screened = Screening(tester), {}, dict[Hashable, Vocabulary | None]()
    for name, condition in conditions.items():
        families = [each for each in condition.families if only is None or each in only]
        blocks = (*screening.blocks(families), *condition.own_blocks)
        if (key := (blocks, *condition.language.functions.values())) not in screened:
            screened[key] = screening.vocabulary(blocks, condition.language.functions)
        if (vocabulary := screened[key]) is None:
            wanted = ", ".join(families) or "those asked for, which are none of its own"
            raise InputError(
                f"No block of the condition {name!r} fits these {screening.support.bars:,} training bars. Its families "
                f"are {wanted}. Choose others, or give more bars."
            )
        empty = condition.default if condition.default in CONSTANTS else None
        genes[name] = ConditionGene(vocabulary, condition.max_terms, empty)
    return genes


class RuleSpace:
    """A `Space`. Its keys have the numbers first, and then the conditions' texts."""

    def __init__(self, tester: Backtester, numeric: NumericSpace, conditions: Mapping[str, ConditionGene]) -> None:
        self._numeric, self.conditions, self._genes = numeric, conditions, list(conditions.values())
        self._count = len(numeric.genes)
        self._choices = {at: gene for at, gene in enumerate(numeric.genes.values()) if isinstance(gene, Options)}
        self._optional = {
            at: name
            for at, name in enumerate(numeric.genes)
            if at in self._choices and None in self._choices[at].options
        }
        self.size = numeric.size * math.prod(gene.count for gene in self._genes)
        others = [column for column in numeric.columns if column["name"] not in conditions]
        self.columns = [*others, *({"name": name, "kind": "condition"} for name in conditions)]
        self._cost = self._measure_cost(tester)

    def sample(self, rng: Random, *, evenly: bool = False) -> RuleGenes:
        numbers = self._numeric.sample(rng, evenly=evenly)
        for at in self._optional:
            if not evenly and rng.random() < LEFT_OUT:
                numbers[at] = self._choices[at].encode(None)
        return RuleGenes(numbers, tuple([gene.sample(rng, evenly=evenly) for gene in self._genes]))

    def cross(self, one: RuleGenes, other: RuleGenes, rng: Random) -> tuple[RuleGenes, RuleGenes]:
        """Seldom, and in one part only: the parts of a good rule depend on each other."""
        if rng.random() > _CROSSED:
            return one, other
        at = int(rng.random() * (len(self._genes) + 1))
        if at == len(self._genes):
            first, second = self._numeric.cross(one.numbers, other.numbers, rng)
            return RuleGenes(first, one.conditions), RuleGenes(second, other.conditions)
        ours, theirs = self._genes[at].cross(one.conditions[at], other.conditions[at], rng)
        return _with(one, at, ours), _with(other, at, theirs)

    def mutate(self, genes: RuleGenes, rng: Random) -> RuleGenes:
        kind = rng.random()
        if kind < _FRESH:
            return self.sample(rng)
        if kind < _FRESH + _NUMBERS_MUTATED and self._count:
            return RuleGenes(self._mutated_numbers(genes.numbers, rng), genes.conditions)
        (at,) = rng.choices(range(len(self._genes)), [len(each) + 0.2 for each in genes.conditions])
        return _with(genes, at, self._genes[at].mutate(genes.conditions[at], rng))

    def _mutated_numbers(self, numbers: list[float], rng: Random) -> list[float]:
        """One choice takes a neighbouring option, None or any option; or else the numbers move as in any search."""
        at = int(rng.random() * self._count)
        if (gene := self._choices.get(at)) is None:
            return self._numeric.mutate(numbers, rng)
        kind, own = rng.random(), gene.decode(numbers[at])
        if own is not None and kind < 0.5:
            new = min(max(numbers[at] + rng.choice((-1, 1)) / gene.count, 0.0), 1.0)
        else:
            new = gene.encode(None) if own is not None and None in gene.options and kind < 0.85 else rng.random()
        return [*numbers[:at], new, *numbers[at + 1 :]]

    def key(self, genes: RuleGenes) -> Key:
        return (*self._numeric.key(genes.numbers), *map(ConditionGene.text, self._genes, genes.conditions))

    def params(self, key: Key) -> Params:
        params = self._numeric.params(key[: self._count])
        params.update(zip(self.conditions, key[self._count :], strict=True))
        return params

    def price(self, genes: RuleGenes) -> float:
        chosen = [self._choices[at].decode(genes.numbers[at]) is not None for at in self._optional]
        return min(PRICE_OF_A_TERM * (sum(map(len, genes.conditions)) + sum(chosen) / 2), 0.9)

    def guide(self, genes: Sequence[RuleGenes], metrics: Floats) -> Floats:
        """About the Sharpe ratio before costs, less the price of complexity.

        Costs hide the way to a rule whose terms each lose money alone, and how far a busy rule is beyond luck.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            gross = metrics[:, _SHARPE] + self._cost * metrics[:, _TRADES] / metrics[:, _VOLATILITY]
        priced: Floats = gross - np.abs(gross) * np.array(list(map(self.price, genes)))
        return priced

    def _measure_cost(self, tester: Backtester) -> float:
        """The yearly return that one more trade costs, from what some random candidates lose at doubled costs."""
        rng, engine = Random(0), Engine(workers=1, device="cpu")
        candidates = [self.params(self.key(self.sample(rng))) for _ in range(_TRIED_FOR_COSTS)]
        usual, dearer = (np.vstack(each.measure(candidates, engine)) for each in (tester, tester.at_doubled_costs()))
        lost = (usual[:, _SHARPE] - dearer[:, _SHARPE]) * usual[:, _VOLATILITY] / np.maximum(usual[:, _TRADES], 1)
        return max(float(np.median(lost[np.isfinite(lost)])), 0.0) if np.isfinite(lost).any() else 0.0

    def neighbours(self, params: Params) -> dict[str, list[Value]]:
        near = self._numeric.neighbours(params)
        for name, gene in self.conditions.items():
            near[name] = [params[name], *dict.fromkeys(map(gene.text, gene.neighbours(self._chosen(name, params))))]
        return near

    def simpler(self, params: Params) -> list[Params]:
        """Each with one term less, or None for one more choice."""
        changes: list[Params] = [{name: None} for name in self._optional.values() if params[name] is not None]
        for name, gene in self.conditions.items():
            changes += [{name: gene.text(each)} for each in gene.simpler(self._chosen(name, params))]
        return [params | change for change in changes]

    def outline(self, params: Params) -> Hashable:
        """Equal for candidates whose conditions differ only in their numbers."""
        return tuple(gene.kinds(self._chosen(name, params)) for name, gene in self.conditions.items())

    def coordinates(self, genes: Sequence[RuleGenes]) -> Floats:
        numbers = self._numeric.coordinates([each.numbers for each in genes])
        conditions = (gene.coordinates([each.conditions[at] for each in genes]) for at, gene in enumerate(self._genes))
        return np.hstack([numbers, *conditions])

    def restore(self, key: Key, coordinates: Floats) -> RuleGenes:
        return self.genes_of(self.params(key))._replace(numbers=coordinates[: self._count].tolist())

    def genes_of(self, params: Params) -> RuleGenes:
        numbers = self._numeric.genes_of(tuple(params[name] for name in self._numeric.genes))
        return RuleGenes(numbers, tuple(self._chosen(name, params) for name in self.conditions))

    def _chosen(self, name: str, params: Mapping[str, Any]) -> Chosen:
        try:
            return self.conditions[name].chosen(params[name])
        except KeyError as error:
            raise InputError(f"This release makes no term {error} from these bars. Start a new run.") from None


def _with(genes: RuleGenes, at: int, chosen: Chosen) -> RuleGenes:
    return RuleGenes(genes.numbers, (*genes.conditions[:at], chosen, *genes.conditions[at + 1 :]))
