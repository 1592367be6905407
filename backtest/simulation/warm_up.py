"""Whether there are bars enough for a strategy's indicators to say anything at the last one."""

import math
from typing import NamedTuple

import numpy as np

from backtest.simulation.job import Job
from backtest.strategy.base import Params, rules_for
from features.batch import TABLES
from features.cpu.backend import CpuBackend
from features.evaluator import Evaluator
from features.series import Bars, Series

_SEED_LEFT = 0.01  # an exponential average has settled once its seed counts for no more than this


class WarmUp(NamedTuple):
    bars: int
    """How many it takes to fill every window and settle every average. A trader's own indicators are not counted."""
    has_missing: bool
    """Some part of an entry or an exit has no value at the last bar."""


def warm_up(job: Job, params: Params) -> WarmUp:
    rules = rules_for(job.strategy, params, Bars(job.columns, job.timeframe), job.timeframe)
    conditions: list[object] = []
    levels = []
    for side in filter(None, (rules._long, rules._short)):
        options = side._options
        conditions += (side._entry, side._exit)
        levels += [side._stop, side._target, side._trail]
        levels += [options.limit, options.trigger, options.break_even] if options else []
    roots = [each for each in (*conditions, *(level._value for level in levels if level)) if isinstance(each, Series)]
    # `false & missing` is false, so each part is looked at alone.
    parts = _parts([each for each in conditions if isinstance(each, Series)])
    has_missing = bool(parts) and np.isnan(Evaluator(CpuBackend(job.columns)).compute(parts)[-1]).any()
    return WarmUp(1 + math.ceil(_look_back(roots) / job.timeframe), bool(has_missing))


def _parts(conditions: list[Series]) -> list[Series]:
    found, seen = list(conditions), set(map(id, conditions))
    for each in found:
        for arg in each._args if each._op in ("and", "or") else ():
            if isinstance(arg, Series) and id(arg) not in seen:
                seen.add(id(arg))
                found.append(arg)
    return found


def _look_back(roots: list[Series]) -> float:
    """In nanoseconds of bars. Without recursion, since a loop in `rules` can nest expressions very deeply."""
    reach: dict[int, float] = {}
    waiting = list(roots)
    while waiting:
        inputs = [arg for arg in waiting[-1]._args if isinstance(arg, Series)]
        if unknown := [arg for arg in inputs if id(arg) not in reach]:
            waiting += unknown
        else:
            series = waiting.pop()
            own = _own_bars(series) * (series._bars._timeframe or 0)
            reach[id(series)] = own + max((reach[id(arg)] for arg in inputs), default=0.0)
    return max(reach.values(), default=0.0)


def _own_bars(series: Series) -> float:
    """How many bars before the current one this operator itself reads."""
    numbers = [arg for arg in series._args if isinstance(arg, float)]
    if series._op == "smooth":
        return numbers[0] - 1 + math.log(_SEED_LEFT) / math.log1p(-numbers[1])
    if series._op == "shift":
        return numbers[0]
    if series._op == "take":  # the last longer bar to have closed began up to two of them ago
        longer = series._args[0]
        assert isinstance(longer, Series)
        return 2 * (longer._bars._timeframe or 0) / (series._bars._timeframe or 1)
    return numbers[0] - 1 if series._op in TABLES else 0.0
