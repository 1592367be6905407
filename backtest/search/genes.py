"""Maps parameters to genes. Every gene is a number from 0 to 1, so one pair of bounded operators serves all kinds."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, Protocol

import numpy as np

from backtest.errors import InputError, unknown
from backtest.strategy.base import Params, Strategy, check_params, default_params, parameters_of
from backtest.strategy.parameters import Choice, Float, Parameter, Range, Value, Window, check_value, with_bounds
from features.arrays import Floats
from features.durations import SECOND, format_duration, parse_duration, to_bars

Values = tuple[Value, ...]


class Gene(Protocol):
    @property
    def count(self) -> float:
        """How many values it can take; infinite for a continuous one."""

    def decode(self, gene: float) -> Value: ...

    def encode(self, value: Any) -> float: ...


@dataclass(frozen=True)
class Continuous:
    low: float
    high: float
    log: bool

    @property
    def count(self) -> float:
        return math.inf if self.low < self.high else 1

    def decode(self, gene: float) -> float:
        low, high = self.low, self.high
        return min(max(low * (high / low) ** gene if self.log else low + (high - low) * gene, low), high)

    def encode(self, value: float) -> float:
        low, high = self.low, self.high
        if not low < value < high:
            return float(value >= high)
        return math.log(value / low) / math.log(high / low) if self.log else (value - low) / (high - low)


@dataclass(frozen=True)
class Grid:
    """low, low + step, and so on: ints if those are. Without `log`, each has an equal share of the gene."""

    low: float
    step: float
    count: int
    log: bool = False
    decimals: int = 0

    def decode(self, gene: float) -> float:
        position = (self._ratio**gene - 1) * self.low / self.step if self.log else gene * self.count
        value = self.low + min(int(position), self.count - 1) * self.step
        return round(value, self.decimals) if self.decimals else value

    def encode(self, value: float) -> float:
        position = min(max(round((value - self.low) / self.step), 0), self.count - 1) + 0.5
        return math.log(1 + position * self.step / self.low, self._ratio) if self.log else position / self.count

    @property
    def _ratio(self) -> float:
        return 1 + self.count * self.step / self.low


@dataclass(frozen=True)
class Options:
    options: Values

    @property
    def count(self) -> int:
        return len(self.options)

    def decode(self, gene: float) -> Value:
        return self.options[min(int(gene * len(self.options)), len(self.options) - 1)]

    def encode(self, value: Value) -> float:
        return (self.options.index(value) + 0.5) / len(self.options)


class Genome:
    """The parameters that vary, on bars of one timeframe, and the values of those that do not."""

    def __init__(self, genes: Mapping[str, Gene]) -> None:
        self.all_genes = dict(genes)
        self._template = {name: gene.decode(0.0) for name, gene in genes.items()}
        self.genes = {name: gene for name, gene in genes.items() if gene.count > 1}
        self.size = math.prod(float(gene.count) for gene in self.genes.values())
        self._decoders = [gene.decode for gene in self.genes.values()]

    def decode(self, genes: Sequence[float]) -> Values:
        return tuple([decode(gene) for decode, gene in zip(self._decoders, genes, strict=True)])

    def decode_all(self, rows: Floats) -> list[Values]:
        """`decode` for each row, far faster."""
        columns = [_decode_column(gene, column) for gene, column in zip(self.genes.values(), rows.T, strict=True)]
        return list(zip(*columns, strict=True)) if columns else [()] * len(rows)

    def encode(self, values: Values) -> list[float]:
        return [gene.encode(value) for gene, value in zip(self.genes.values(), values, strict=True)]

    def draw_evenly(self, rng: random.Random) -> list[float]:
        """Random genes that make every value of a grid equally likely, even on a log scale."""
        return [
            gene.encode(gene.low + rng.randrange(gene.count) * gene.step) if isinstance(gene, Grid) else rng.random()
            for gene in self.genes.values()
        ]

    def params(self, values: Values) -> Params:
        params = self._template.copy()
        params.update(zip(self.genes, values, strict=True))
        return params


def _decode_column(gene: Gene, column: Floats) -> list[Any]:
    """Powers and rounding are left to Python, whose results do not depend on the processor."""
    found: list[Any]
    if isinstance(gene, Continuous) and not gene.log:
        found = (gene.low + (gene.high - gene.low) * column).clip(gene.low, gene.high).tolist()
    elif isinstance(gene, Grid) and not (gene.log or gene.decimals) and gene.count < 2**53:
        found = (gene.low + np.minimum((column * gene.count).astype(np.int64), gene.count - 1) * gene.step).tolist()
    else:
        found = list(map(gene.decode, column.tolist()))
    return found


class SearchSpace:
    """A strategy's parameters, some of them pinned to a value or given another range."""

    def __init__(
        self,
        strategy: type[Strategy],
        pins: Mapping[str, object] | None = None,
        ranges: Mapping[str, tuple[object, object]] | None = None,
    ) -> None:
        self.strategy = strategy
        self.parameters = parameters_of(strategy)
        self.pins = check_params(self.parameters, pins or {}, None)
        if not isinstance(ranges, Mapping | None):
            raise InputError(f"ranges must be a dict of names and (low, high) pairs, not {ranges!r:.60}.")
        for name, bounds in (ranges or {}).items():
            self.parameters[name] = self._with_range(name, bounds)

    def on(self, timeframe: int | None) -> Genome:
        """Without a timeframe, a window that is given as durations decodes to a duration."""
        pins = check_params(self.parameters, self.pins, timeframe)
        return Genome(
            {
                name: Options((pins[name],)) if name in pins else _gene(name, parameter, timeframe)
                for name, parameter in self.parameters.items()
            }
        )

    def starting_point(self, given: Mapping[str, object], timeframe: int) -> Values:
        """The point nearest to the given parameters, with defaults for those left out."""
        genome, wanted = self.on(timeframe), check_params(self.parameters, given, timeframe)
        for name, value in wanted.items():
            gene: Any = genome.all_genes[name]
            if isinstance(gene, Options):
                inside = value in gene.options
            else:
                bounds: Any = self.parameters[name]
                ends: Any = [check_value(bounds, each, timeframe) for each in (bounds.low, bounds.high)]
                inside = ends[0] <= value <= ends[1]
            if not inside:
                raise InputError(f"The seed individual's {name}={value!r} lies outside what is searched.")
        params: dict[str, Any] = default_params(parameters_of(self.strategy), timeframe) | wanted
        return tuple(
            min(max(params[name], gene.low), gene.high)
            if isinstance(gene, Continuous)
            else gene.decode(gene.encode(params[name]))
            for name, gene in genome.genes.items()
        )

    def _with_range(self, name: str, bounds: tuple[object, object]) -> Parameter[Any]:
        if name not in self.parameters:
            raise unknown("parameter", name, self.parameters)
        parameter = self.parameters[name]
        if name in self.pins:
            raise InputError(f"The parameter {name!r} is both pinned and given a range. Do one or the other.")
        if not isinstance(parameter, Range):
            raise InputError(f"The parameter {name!r} is a choice, so it has no range. Pin it to one option instead.")
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise InputError(f"The range of {name!r} must be a pair (low, high), not {bounds!r}.")
        try:
            return with_bounds(parameter, *bounds)
        except InputError as error:
            raise InputError(f"Bad range for the parameter {name!r}. {error}") from None


def _gene(name: str, parameter: Parameter[Any], timeframe: int | None) -> Gene:
    if isinstance(parameter, Choice):
        return Options(parameter.options)
    assert isinstance(parameter, Range)
    low, high, step = parameter.low, parameter.high, parameter.step
    if isinstance(parameter, Window):
        if timeframe is None and not all(isinstance(each, int) for each in (low, high, step)):
            return _durations(low, high)
        low, high, step = (to_bars(each, timeframe) for each in (low, high, step))
        if low > high:
            raise InputError(f"On these bars, {name!r} runs from {low} bars down to {high}. Give it another range.")
    if not isinstance(parameter, Float):
        return Grid(low, step, (high - low) // step + 1, parameter.log)
    if step is None:
        return Continuous(low, high, parameter.log)
    start, stop, stride = (Decimal(repr(each)) for each in (low, high, step))  # so that 0.1 to 0.3 by 0.1 holds 0.3
    decimals = max(0, -int(start.as_tuple().exponent), -int(stride.as_tuple().exponent))
    return Grid(low, step, int((stop - start) / stride) + 1, parameter.log, decimals)


def _durations(low: int | str | timedelta, high: int | str | timedelta) -> Gene:
    """A hundred durations across the range, to show for a population that has not met its bars yet."""
    if isinstance(low, int) or isinstance(high, int):
        return Options(tuple(each if isinstance(each, int) else str(each) for each in (low, high)))
    start, stop = parse_duration(low), parse_duration(high)
    unit = 60 * SECOND if start % (60 * SECOND) == 0 else 1
    return Options(tuple(format_duration((start + (stop - start) * k // 99) // unit * unit) for k in range(100)))
