"""The work that is sent to a worker. It holds plain Python values and NumPy arrays, never device arrays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.gpu import unpack
from backtest.simulation.job import Job
from backtest.simulation.signals import Prepared, Questions, Signals
from backtest.simulation.simulator import Record, Simulator
from backtest.strategy.base import Params, Strategy
from features.arrays import Floats
from features.gpu.selection import PackedSelection

_T_co = TypeVar("_T_co", covariant=True)


class Computation(Protocol[_T_co]):
    """Any other work on the CPU. It is a dataclass that reaches the workers as a job does, with its arrays shared."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def strategy(self) -> type[Strategy]: ...

    def __call__(self, items: Sequence[Params], /) -> Sequence[_T_co]:
        """A list with a result for each."""


Shared = Job | Computation[Any]
"""What workers keep open between tasks."""


@dataclass(frozen=True)
class Simulate:
    """Both stages. The results are tallies, or records if `in_full`."""

    members: NDArray[np.intp]
    """The positions of its candidates in the caller's list."""
    candidates: Sequence[Params]
    in_full: bool = False

    def run(self, simulator: Simulator) -> list[Record] | Floats:
        return list(map(simulator.record, self.candidates)) if self.in_full else simulator.tally(self.candidates)

    def part(self, piece: slice) -> "Simulate":
        return Simulate(self.members[piece], self.candidates[piece], self.in_full)


@dataclass(frozen=True)
class Prepare:
    """The strategy's Python, for the process that has the card."""

    members: NDArray[np.intp]
    candidates: Sequence[Params]

    def run(self, simulator: Simulator) -> list[Prepared]:
        return Questions(simulator.job, self.candidates, simulator.bars).prepare()

    def part(self, piece: slice) -> "Prepare":
        return Prepare(self.members[piece], self.candidates[piece])


@dataclass(frozen=True)
class Trade:
    """Stage 2, on signals that the main process has found."""

    signals: Signals[PackedSelection]

    @property
    def members(self) -> NDArray[np.intp]:
        return self.signals.members

    def run(self, simulator: Simulator) -> Floats:
        return simulator.trade(unpack(self.signals))

    def part(self, piece: slice) -> "Trade":
        members, selection, sides = self.signals
        return Trade(Signals(members[piece], selection.part(piece), sides[piece]))


@dataclass(frozen=True)
class Compute:
    """Some items of a computation."""

    members: NDArray[np.intp]
    items: Sequence[Params]

    def run(self, computation: Computation[Any]) -> Sequence[Any]:
        return computation(self.items)

    def part(self, piece: slice) -> "Compute":
        return Compute(self.members[piece], self.items[piece])


Task = Simulate | Prepare | Trade | Compute
"""`run` gives one result for each member, and `part` is the same work for some of the members."""


def split(task: Task, parts: int, *, largest: float = math.inf) -> Iterator[Task]:
    """Cuts a task into about that many parts, or more if they would be too large."""
    count = len(task.members)
    size = int(max(1, min(largest, math.ceil(count / parts))))
    return (task.part(slice(first, first + size)) for first in range(0, count, size))
