"""Maps parameters to genes. Every gene is a number from 0 to 1, so one pair of bounded operators serves all kinds."""

import math
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from typing import Any, Protocol

from backtest.errors import InputError
from backtest.strategy.parameters import Choice, Condition, Float, Parameter, Range, Value, Window
from features.durations import SECOND, format_duration, parse_duration, to_bars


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
    options: tuple[Value, ...]

    @property
    def count(self) -> int:
        return len(self.options)

    def decode(self, gene: float) -> Value:
        return self.options[min(int(gene * len(self.options)), len(self.options) - 1)]

    def encode(self, value: Value) -> float:
        return (self.options.index(value) + 0.5) / len(self.options)


def gene_of(name: str, parameter: Parameter[Any], timeframe: int | None) -> Gene:
    if isinstance(parameter, Choice):
        return Options(parameter.options)
    if isinstance(parameter, Condition):  # a RuleSpace varies it
        return Options((parameter.default,))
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
