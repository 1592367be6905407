"""The search space of a strategy that has conditions. Its numbers and choices are those of a `NumericSpace`."""

import math
from collections.abc import Hashable, Mapping, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from backtest.backtester import Backtester
from backtest.errors import InputError
from backtest.search.condition_genes import Chosen, ConditionGene
from backtest.search.genes import Options
from backtest.search.numeric import NumericSpace
from backtest.search.screening import Screened, Screening
from backtest.search.space import Key, Pins, Ranges, Space
from backtest.strategy.base import Params, Strategy, parameters_of
from backtest.strategy.conditions.language import CONSTANTS, split
from backtest.strategy.parameters import Condition, Value
from features.arrays import Floats

PRICE_OF_A_TERM = 0.04
"""The share of its score that a candidate pays for each term, and half as much for each choice that could be None."""
_FRESH = 0.1  # the share of children that are drawn anew
_NUMBERS_MUTATED = 0.35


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
    return RuleSpace(numeric, _genes(tester, conditions, blocks)) if conditions else numeric


def _genes(
    tester: Backtester, conditions: Mapping[str, Condition], only: Sequence[str] | None
) -> dict[str, ConditionGene]:
    screening, genes, screened = Screening(tester), {}, dict[Hashable, list[Screened]]()
    for name, condition in conditions.items():
        families = [each for each in condition.families if only is None or each in only]
        blocks = (*screening.blocks(families), *condition.own_blocks)
        if (key := (blocks, *condition.language.functions.values())) not in screened:
            screened[key] = screening.terms(blocks, condition.language.functions)
        if not screened[key]:
            wanted = ", ".join(families) or "those asked for, which are none of its own"
            raise InputError(
                f"No block of the condition {name!r} fits these {screening.support.bars:,} training bars. Its families "
                f"are {wanted}. Choose others, or give more bars."
            )
        empty = condition.default if condition.default in CONSTANTS else None
        genes[name] = ConditionGene(screened[key], condition.max_terms, empty)
    return genes


class RuleSpace:
    """A `Space`. Its keys have the numbers first, and then the conditions' texts."""

    def __init__(self, numeric: NumericSpace, conditions: Mapping[str, ConditionGene]) -> None:
        self._numeric, self.conditions, self._genes = numeric, conditions, list(conditions.values())
        self._count = len(numeric.genes)
        self._optional = [
            name for name, gene in numeric.genes.items() if isinstance(gene, Options) and None in gene.options
        ]
        self.size = numeric.size * math.prod(gene.count for gene in self._genes)
        others = [column for column in numeric.columns if column["name"] not in conditions]
        self.columns = [*others, *({"name": name, "kind": "condition"} for name in conditions)]

    def sample(self, rng: Random, *, evenly: bool = False) -> RuleGenes:
        conditions = tuple([gene.sample(rng, evenly=evenly) for gene in self._genes])
        return RuleGenes(self._numeric.sample(rng, evenly=evenly), conditions)

    def cross(self, one: RuleGenes, other: RuleGenes, rng: Random) -> tuple[RuleGenes, RuleGenes]:
        """In one condition, or in the numbers. The rest stays, since the parts depend on each other."""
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
            return RuleGenes(self._numeric.mutate(genes.numbers, rng), genes.conditions)
        (at,) = rng.choices(range(len(self._genes)), [len(each) + 0.5 for each in genes.conditions])
        return _with(genes, at, self._genes[at].mutate(genes.conditions[at], rng))

    def key(self, genes: RuleGenes) -> Key:
        return (*self._numeric.key(genes.numbers), *map(ConditionGene.text, self._genes, genes.conditions))

    def params(self, key: Key) -> Params:
        params = self._numeric.params(key[: self._count])
        params.update(zip(self.conditions, key[self._count :], strict=True))
        return params

    def price(self, params: Mapping[str, Any]) -> float:
        terms = sum([len(split(params[name])) for name in self.conditions])
        parts = terms + sum([0.5 for name in self._optional if params[name] is not None])
        return min(PRICE_OF_A_TERM * parts, 0.9)

    def neighbours(self, params: Params) -> dict[str, list[Value]]:
        near = self._numeric.neighbours(params)
        for name, gene in self.conditions.items():
            near[name] = [params[name], *dict.fromkeys(map(gene.text, gene.neighbours(self._chosen(name, params))))]
        return near

    def simpler(self, params: Params) -> list[Params]:
        """Each with one term less, or None for one more choice."""
        changes: list[Params] = [{name: None} for name in self._optional if params[name] is not None]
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
        params = self.params(key)
        return RuleGenes(
            coordinates[: self._count].tolist(), tuple(self._chosen(name, params) for name in self.conditions)
        )

    def _chosen(self, name: str, params: Mapping[str, Any]) -> Chosen:
        try:
            return self.conditions[name].chosen(params[name])
        except KeyError as error:
            raise InputError(f"This release makes no term {error} from these bars. Start a new run.") from None


def _with(genes: RuleGenes, at: int, chosen: Chosen) -> RuleGenes:
    return RuleGenes(genes.numbers, (*genes.conditions[:at], chosen, *genes.conditions[at + 1 :]))
