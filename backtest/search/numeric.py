"""The search space of numbers and choices. A candidate is a list of genes from 0 to 1, varied by DEAP's operators."""

import math
from collections.abc import Mapping, Sequence
from random import Random
from typing import Any

import numpy as np

from backtest.errors import InputError
from backtest.search.genes import Continuous, Gene, Grid, Options, gene_of
from backtest.search.random_streams import drawing_from
from backtest.search.space import Column, Key, Pins, Ranges, searched_parameters
from backtest.strategy.base import Params, Strategy, check_params, default_params
from backtest.strategy.parameters import Value, check_value
from features.arrays import Floats

CROSSOVER_SPREAD = 3.0  # DEAP's eta: the lower, the further from its parents a child may fall
MUTATION_SPREADS = (1.0, 5.0, 20.0)  # leaps, strides and small steps
GENES_MUTATED = 1.5  # in a child, on average

_MOVES = (-0.2, -0.1, 0.1, 0.2)  # to a value's neighbours, as shares of the range
_MOST_NEIGHBOURING_OPTIONS = 8


class NumericSpace:
    """A `Space` on bars of one timeframe. Without one, a window that is given as durations stays a duration."""

    def __init__(
        self, strategy: type[Strategy], timeframe: int | None, pins: Pins = None, ranges: Ranges = None
    ) -> None:
        self._parameters, pinned = searched_parameters(strategy, pins, ranges)
        self._timeframe, pinned = timeframe, check_params(self._parameters, pinned, timeframe)
        every = {
            name: Options((pinned[name],)) if name in pinned else gene_of(name, parameter, timeframe)
            for name, parameter in self._parameters.items()
        }
        self.genes = {name: gene for name, gene in every.items() if gene.count > 1}
        """Those of the parameters that vary."""
        self.size = math.prod(float(gene.count) for gene in self.genes.values())
        self.columns = [_column(name, gene) for name, gene in every.items()]
        self._lowest = {name: gene.decode(0.0) for name, gene in every.items()}
        self._choices = [at for at, gene in enumerate(self.genes.values()) if isinstance(gene, Options)]
        self._bounds = [0.0] * len(self.genes), [1.0] * len(self.genes)
        self._chance = min(0.5, GENES_MUTATED / max(len(self.genes), 1))

    def sample(self, rng: Random, *, evenly: bool = False) -> list[float]:
        return [
            gene.encode(gene.low + rng.randrange(gene.count) * gene.step)
            if evenly and isinstance(gene, Grid)
            else rng.random()
            for gene in self.genes.values()
        ]

    def cross(self, one: list[float], other: list[float], rng: Random) -> tuple[list[float], list[float]]:
        one, other = one.copy(), other.copy()
        drawing_from(rng, "cxSimulatedBinaryBounded")(one, other, CROSSOVER_SPREAD, *self._bounds)
        return one, other

    def mutate(self, genes: list[float], rng: Random) -> list[float]:
        genes, spread = genes.copy(), MUTATION_SPREADS[int(rng.random() * len(MUTATION_SPREADS))]
        drawing_from(rng, "mutPolynomialBounded")(genes, spread, *self._bounds, self._chance)
        for at in self._choices:  # options need have no order, so any may follow any
            if rng.random() < self._chance / 2:
                genes[at] = rng.random()
        return genes

    def key(self, genes: Sequence[float]) -> Key:
        return tuple([gene.decode(each) for gene, each in zip(self.genes.values(), genes, strict=True)])

    def genes_of(self, key: Key) -> list[float]:
        return [gene.encode(value) for gene, value in zip(self.genes.values(), key, strict=True)]

    def params(self, key: Key) -> Params:
        params = self._lowest.copy()
        params.update(zip(self.genes, key, strict=True))
        return params

    def price(self, genes: list[float]) -> float:
        return 0.0

    def guide(self, genes: Sequence[list[float]], metrics: Floats) -> None:
        return None

    def neighbours(self, params: Params) -> dict[str, list[Value]]:
        return {name: _around(gene, params[name]) for name, gene in self.genes.items()}

    def coordinates(self, genes: Sequence[list[float]]) -> Floats:
        return np.array(genes, dtype=np.float64).reshape(len(genes), len(self.genes))

    def restore(self, key: Key, coordinates: Floats) -> list[float]:
        return list(coordinates.tolist())

    def nearest(self, given: Mapping[str, object]) -> Key:
        """The candidate nearest to the given parameters, with defaults for those left out."""
        wanted: dict[str, Any] = check_params(self._parameters, given, self._timeframe)
        for name, value in wanted.items():
            parameter: Any = self._parameters[name]
            ends = () if hasattr(parameter, "options") else (parameter.low, parameter.high)
            bounds: Any = [check_value(parameter, each, self._timeframe) for each in ends]
            if bounds and not bounds[0] <= value <= bounds[1]:
                raise InputError(f"The seed individual's {name}={value!r} lies outside what is searched.")
        params: dict[str, Any] = default_params(self._parameters, self._timeframe) | wanted
        return tuple(
            min(max(params[name], gene.low), gene.high)
            if isinstance(gene, Continuous)
            else gene.decode(gene.encode(params[name]))
            for name, gene in self.genes.items()
        )


def _column(name: str, gene: Gene) -> Column:
    if gene.count <= 1:
        return {"name": name, "kind": "fixed", "value": gene.decode(0.0)}
    if isinstance(gene, Options):
        return {"name": name, "kind": "choice", "options": list(gene.options)}
    return {"name": name, "kind": "int" if isinstance(gene, Grid) and type(gene.low) is int else "float"}


def _around(gene: Gene, value: Any) -> list[Value]:
    if isinstance(gene, Options):
        most = _MOST_NEIGHBOURING_OPTIONS
        first = max(0, min(gene.options.index(value) - most // 2, len(gene.options) - most))
        return list(gene.options[first : first + most])
    centre = gene.encode(value)
    reach = max(1.0, 10 / gene.count) if isinstance(gene, Grid) else 1.0  # on a coarse grid, a whole step at least
    nearby: set[Any] = {gene.decode(min(max(centre + move * reach, 0.0), 1.0)) for move in _MOVES}
    return sorted(nearby | {value})
