"""Stage 1: from candidates' parameters to their signals."""

from collections.abc import Iterator, Sequence
from itertools import starmap
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.job import Job
from backtest.simulation.records import ABSENT, LEVEL_KINDS, LIMIT, MARKET, TRIGGER, SideSettings, Structs
from backtest.strategy.base import Params, rules_for
from backtest.strategy.specs import SideSpec
from features.compiler.backend import Selection
from features.compiler.batches import Query
from features.compiler.evaluator import Evaluator
from features.series import Bars

_Selection = TypeVar("_Selection")
_Row = tuple[float, ...]
_KIND = {kind: number for number, kind in enumerate(LEVEL_KINDS)}
_NO_SIDE = (), (), (0,) * len(SideSettings.__annotations__)


class Signals(NamedTuple, Generic[_Selection]):
    """All that stage 2 needs to know of some candidates. `signal_bits` reads the selection."""

    members: NDArray[np.intp]
    """Their positions in the list of candidates."""
    selection: _Selection
    sides: Structs
    """[candidate, long or short]: their `SideSettings`."""


class Questions:
    """Puts candidates to an evaluator as queries, leaving out each whose `require` is false, and reads the answers."""

    def __init__(self, job: Job, candidates: Sequence[Params]) -> None:
        self._job, self._candidates = job, candidates
        self._positions: list[int] = []
        self._settings: list[list[_Row]] = []

    def queries(self) -> Iterator[tuple[Query, ...]]:
        # One at a time: thousands of live expressions would keep the garbage collector busy.
        job = self._job
        bars = Bars(job.columns, job.timeframe)
        for position, params in enumerate(self._candidates):
            rules = rules_for(job.strategy, params, bars, job.timeframe)
            if rules.require:
                long, short = _describe(rules.long, 1.0), _describe(rules.short, -1.0)
                self._positions.append(position)
                self._settings.append([long[2], short[2]])
                yield long[:2] + short[:2]

    def signals(self, members: NDArray[np.intp], selection: _Selection) -> Signals[_Selection]:
        chosen = members.tolist()
        sides = np.array([self._settings[each] for each in chosen], dtype=SideSettings.dtype)
        return Signals(np.array([self._positions[each] for each in chosen]), selection, sides)


def find_signals(
    job: Job, evaluator: Evaluator[Selection], candidates: Sequence[Params]
) -> Iterator[Signals[Selection]]:
    """Yields the signals in chunks of bounded size."""
    questions = Questions(job, candidates)
    return starmap(questions.signals, evaluator.select(questions.queries(), job.first))


def _describe(side: SideSpec | None, sign: float) -> tuple[Query, Query, _Row]:
    """A side's entry query, exit query and settings."""
    if side is None:
        return _NO_SIDE
    values, order = side.level_values, side.limit or side.trigger
    settings = SideSettings.row(
        sign=sign,
        order_type=LIMIT if side.limit else TRIGGER if side.trigger else MARKET,
        order_kind=_KIND[order.kind] if order else ABSENT,
        stop_kind=_KIND[side.stop.kind] if side.stop else ABSENT,
        target_kind=_KIND[side.targets[0].level.kind] if side.targets else ABSENT,
        trail_kind=_KIND[side.trail.level.kind] if side.trail else ABSENT,
        break_even_kind=_KIND[side.break_even.kind] if side.break_even else ABSENT,
        level_count=len(values),
        expires=side.expires or 1,
        max_hold=side.max_hold or 0,
        cooldown=side.cooldown or 0,
        size=side.size,
        risk=side.risk or 0.0,
        margin=1.0 / side.leverage,
    )
    return (side.entry, *values), () if side.exit is None else (side.exit.condition,), settings
