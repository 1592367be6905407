"""Whether there are bars enough for a strategy's indicators to say anything at the last one."""

import math
from typing import NamedTuple

import numpy as np

from backtest.simulation.added_bar import goes_on
from backtest.simulation.job import Job
from backtest.strategy.base import Params, rules_for
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.look_back import condition_parts, look_back
from features.series import Series, bars_of


class WarmUp(NamedTuple):
    bars: int
    """How many it takes to fill every window and settle every average. A trader's own indicators are not counted."""
    has_missing: bool
    """Some part of an entry or an exit has no value at the last bar, on every market."""


def warm_up(job: Job, params: Params) -> WarmUp:
    rules = rules_for(job.strategy, params, bars_of(job.panel), job.timeframe)
    sides = [side for side in (rules.long, rules.short) if side]
    conditions = [each for side in sides for each in (side.entry, side.exit and side.exit.condition)]
    values = [value for side in sides for value in side.signal_values]
    if rules.weights:
        conditions, values = [rules.weights.rebalance], [rules.weights.weights]
    roots = [each for each in (*conditions, *values) if isinstance(each, Series)]
    # `false & missing` is false, so each part is looked at alone.
    parts = condition_parts([each for each in conditions if isinstance(each, Series)])
    markets = Evaluator(CpuBackend(job.panel)).compute_each(parts) if parts else []
    pairs = zip(markets, job.markets, strict=False)
    has_missing = bool(markets) and all(np.isnan(each[-1]).any() for each, market in pairs if goes_on(market))
    return WarmUp(1 + math.ceil(look_back(roots) / job.timeframe), bool(has_missing))
