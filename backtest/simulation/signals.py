"""Stage 1: from candidates' parameters to their signals."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.job import Job
from backtest.simulation.trade_loop import LEVEL_KINDS
from backtest.strategy.base import Params, rules_for
from backtest.strategy.rules import Side
from features.backend import Floats, Selection
from features.batch import Query
from features.evaluator import Evaluator
from features.series import Bars

_KIND = {kind: float(number) for number, kind in enumerate(LEVEL_KINDS)}
_NO_SIDE = ((), (), [0.0] * 5)


class Signals(NamedTuple):
    """All that stage 2 needs to know of some candidates, laid out as `trade_loop` describes."""

    members: NDArray[np.intp]
    """Their positions in the list of candidates."""
    selection: Selection
    sides: Floats
    """[candidate, long or short, setting]"""


def find_signals(job: Job, evaluator: Evaluator, candidates: Sequence[Params]) -> Iterator[Signals]:
    """Yields the signals in chunks of bounded size, leaving out each candidate whose `require` is false."""
    bars = Bars(job.columns, job.timeframe)
    positions: list[int] = []
    settings: list[list[float]] = []

    def queries() -> Iterator[tuple[Query, ...]]:
        # One at a time: thousands of live expressions would keep the garbage collector busy.
        for position, params in enumerate(candidates):
            rules = rules_for(job.strategy, params, bars, job.timeframe)
            if rules._require:
                long, short = _describe(rules._long), _describe(rules._short)
                positions.append(position)
                settings.append(long[2] + short[2])
                yield long[:2] + short[:2]

    for members, selection in evaluator.select(queries(), job.first):
        chosen = members.tolist()
        sides = np.array([settings[each] for each in chosen], dtype=np.float64).reshape(len(chosen), 2, -1)
        yield Signals(np.array([positions[each] for each in chosen]), selection, sides)


def _describe(side: Side | None) -> tuple[Query, Query, list[float]]:
    """A side's entry query, exit query and settings."""
    if side is None:
        return _NO_SIDE
    entry, settings = [side._entry], []
    for level in (side._stop, side._target, side._trail):
        settings.append(_KIND[level._kind if level else None])
        if level:
            entry.append(level._value)
    settings += (side._max_hold or 0, side._size)  # type: ignore[arg-type]
    return tuple(entry), () if side._exit is None else (side._exit,), settings
