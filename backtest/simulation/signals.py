"""Stage 1: from candidates' parameters to their signals."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.job import Job
from backtest.simulation.pricing import LEVEL_KINDS
from backtest.simulation.trade_loop import AT_OPEN, LIMIT, TRIGGER
from backtest.strategy.base import Params, rules_for
from backtest.strategy.rules import SideSpec
from features.arrays import Floats
from features.compiler.backend import Selection
from features.compiler.batches import Query
from features.compiler.evaluator import Evaluator
from features.series import Bars

_Selection = TypeVar("_Selection")
_KIND = {kind: float(number) for number, kind in enumerate(LEVEL_KINDS)}
_NO_OPTIONS = (0.0, 0.0, AT_OPEN, 1.0, 0.0, 1.0, 0.0)
_NO_SIDE = ((), (), [0.0] * 5 + [*_NO_OPTIONS])


class Signals(NamedTuple, Generic[_Selection]):
    """All that stage 2 needs to know of some candidates, laid out as `trade_loop` describes."""

    members: NDArray[np.intp]
    """Their positions in the list of candidates."""
    selection: _Selection
    sides: Floats
    """[candidate, long or short, setting]"""


class Questions:
    """Puts candidates to an evaluator as queries, leaving out each whose `require` is false, and reads the answers."""

    def __init__(self, job: Job, candidates: Sequence[Params]) -> None:
        self._job, self._candidates = job, candidates
        self._positions: list[int] = []
        self._settings: list[list[float]] = []

    def queries(self) -> Iterator[tuple[Query, ...]]:
        # One at a time: thousands of live expressions would keep the garbage collector busy.
        job = self._job
        bars = Bars(job.columns, job.timeframe)
        for position, params in enumerate(self._candidates):
            rules = rules_for(job.strategy, params, bars, job.timeframe)
            if rules.require:
                long, short = _describe(rules.long), _describe(rules.short)
                self._positions.append(position)
                self._settings.append(long[2] + short[2])
                yield long[:2] + short[:2]

    def signals(self, members: NDArray[np.intp], selection: _Selection) -> Signals[_Selection]:
        chosen = members.tolist()
        sides = np.array([self._settings[each] for each in chosen], dtype=np.float64).reshape(len(chosen), 2, -1)
        return Signals(np.array([self._positions[each] for each in chosen]), selection, sides)


def find_signals(
    job: Job, evaluator: Evaluator[Selection], candidates: Sequence[Params]
) -> Iterator[Signals[Selection]]:
    """Yields the signals in chunks of bounded size."""
    questions = Questions(job, candidates)
    return starmap(questions.signals, evaluator.select(questions.queries(), job.first))


def _describe(side: SideSpec | None) -> tuple[Query, Query, list[float]]:
    """A side's entry query, exit query and settings."""
    if side is None:
        return _NO_SIDE
    levels = side.stop, side.target, side.trail, side.break_even, side.limit or side.trigger
    kinds = [_KIND[level.kind if level else None] for level in levels]
    order = LIMIT if side.limit else TRIGGER if side.trigger else AT_OPEN
    settings = [*kinds[:3], side.max_hold or 0, side.size, *kinds[3:], order, side.expires or 1, side.risk or 0.0]
    settings += 1.0 / side.leverage, side.cooldown or 0
    entry = side.entry, *(level.value for level in levels if level)
    return entry, () if side.exit is None else (side.exit,), settings
