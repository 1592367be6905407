"""The work that is sent to a worker. It holds plain Python values and NumPy arrays, never device arrays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.gpu import unpack
from backtest.simulation.signals import Signals
from backtest.simulation.simulator import Record, Simulator
from backtest.strategy.base import Params
from features.arrays import Floats
from features.gpu.selection import PackedSelection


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


Task = Simulate | Trade
"""`run` gives one result for each member, and `part` is the same work for some of the members."""


def split(task: Task, parts: int, *, largest: float = math.inf) -> Iterator[Task]:
    """Cuts a task into about that many parts, or more if they would be too large."""
    count = len(task.members)
    size = int(max(1, min(largest, math.ceil(count / parts))))
    return (task.part(slice(first, first + size)) for first in range(0, count, size))
