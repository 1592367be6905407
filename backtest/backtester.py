"""A strategy on a span of bars, ready to be run with any parameters."""

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from backtest.data import Moment, check_bars, find_span
from backtest.errors import InputError, finite_number
from backtest.execution.engine import Engine, dispatcher_of
from backtest.market.costs import Costs
from backtest.simulation.job import Job
from backtest.simulation.metrics import METRICS, compute_metrics
from backtest.simulation.result import Result, result_of
from backtest.simulation.simulator import Record, Simulator
from backtest.strategy.base import Params, Strategy, check_params, default_params, parameters_of, rules_for
from backtest.strategy.loading import StrategyLike, as_strategy
from features.arrays import Floats
from features.clock import time_column
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.durations import commonest_gap
from features.series import TIME, Bars

YEAR = pd.Timedelta(days=365.25)
DEFAULT_CASH = 10_000


def checked_cash(cash: float) -> float:
    if finite_number(cash, "cash") <= 0:
        raise InputError(f"cash must be above zero, not {cash!r}.")
    return float(cash)


class Backtest:
    """Trades and scores the bars from `start` to `end`. Earlier bars warm up the features; later ones are unused."""

    def __init__(
        self,
        strategy: StrategyLike,
        bars: pd.DataFrame,
        *,
        costs: Costs | None = None,
        cash: float = DEFAULT_CASH,
        start: Moment = None,
        end: Moment = None,
    ) -> None:
        strategy_class = as_strategy(strategy)
        if not (costs is None or isinstance(costs, Costs)):
            raise InputError(f"costs must be Costs(fee_bps=..., slippage_bps=...), not {costs!r}.")
        cash = checked_cash(cash)
        checked = check_bars(bars)
        times = pd.DatetimeIndex(checked.index)
        first, last = find_span(times, start, end)
        timeframe = commonest_gap(times[: last + 1].to_numpy("M8[ns]").view(np.int64))
        assert timeframe is not None  # a span has two bars
        self._adopt(strategy_class, checked, (first, last), timeframe, costs or Costs(), cash)

    def run(self, params: Mapping[str, object] | None = None) -> Result:
        """One backtest in full. Parameters that are left out take their defaults."""
        complete = self._complete({} if params is None else params)
        return self._result(complete, Simulator(self._job).record(complete))

    def run_many(self, candidates: Iterable[Mapping[str, object]], *, engine: Engine | None = None) -> pd.DataFrame:
        """A row for each candidate, in order, and a column for each metric. Without an engine it runs in this process.

        The row of a candidate whose `require` is false is all NaN.
        """
        complete = [self._complete(params) for params in candidates]
        return pd.DataFrame(self._measure(complete, engine or Engine(workers=1)), columns=list(METRICS))

    @classmethod
    def _of_checked(
        cls,
        strategy: type[Strategy],
        bars: pd.DataFrame,
        span: tuple[int, int],
        timeframe: int,
        costs: Costs,
        cash: float,
    ) -> Self:
        """For bars that a Backtest held before: they are taken exactly as they are."""
        test = cls.__new__(cls)
        test._adopt(strategy, bars, span, timeframe, costs, cash)
        return test

    def _adopt(
        self,
        strategy: type[Strategy],
        bars: pd.DataFrame,
        span: tuple[int, int],
        timeframe: int,
        costs: Costs,
        cash: float,
    ) -> None:
        first, last = span
        columns = {str(name): values.to_numpy()[: last + 1].copy() for name, values in bars.items()}
        self._bars, self._times = bars, pd.DatetimeIndex(bars.index)[: last + 1]
        columns[TIME] = time_column(self._times)
        self._job = Job(strategy, columns, first, timeframe, costs, cash)
        self._parameters = parameters_of(strategy)
        self._defaults = default_params(self._parameters, timeframe)

    @property
    def _years(self) -> float:
        return (self._times[-1] - self._times[self._job.first]) / YEAR

    def _complete(self, params: Mapping[str, object]) -> Params:
        return self._defaults | check_params(self._parameters, params, self._job.timeframe)

    def _run_on(self, engine: Engine, params: Mapping[str, object]) -> Result:
        complete = self._complete(params)
        return self._result(complete, dispatcher_of(engine).record(self._job, complete))

    def _result(self, params: Params, record: Record) -> Result:
        return result_of(self._job, params, record, self._times, self._years)

    def _plots(self, params: Mapping[str, object], until: pd.Timestamp | None = None) -> pd.DataFrame:
        """The series that the strategy plots, a column each, from the very first bar to `until` or the span's last."""
        job, complete = self._job, self._complete(params)
        times = self._times if until is None else self._times[self._times <= until]
        columns = {name: values[: len(times)] for name, values in job.columns.items()}
        plot = rules_for(job.strategy, complete, Bars(columns, job.timeframe), job.timeframe).plot
        values = Evaluator(CpuBackend(columns)).compute(list(plot.values())) if plot else None
        return pd.DataFrame(values, index=times, columns=list(map(str, plot)))

    def _measure(self, candidates: Sequence[Params], engine: Engine) -> Floats:
        """[candidate, metric] for parameters that are complete and checked."""
        if not isinstance(engine, Engine):
            raise InputError(f"engine must be an Engine, as in Engine(workers=2), not {engine!r}.")
        return compute_metrics(dispatcher_of(engine).tally(self._job, candidates), self._job, self._years)

    def _between(self, first: int, last: int) -> Self:
        """The same test on another span of its bars, by position. It holds no bar after `last`."""
        other = copy.copy(self)
        other._bars, other._times = self._bars.iloc[: last + 1], self._times[: last + 1]
        columns = {name: values[: last + 1] for name, values in self._job.columns.items()}
        other._job = replace(self._job, columns=columns, first=first)
        return other

    def _bars_digest(self) -> str:
        digest = hashlib.sha256(self._times.to_numpy("M8[ns]").tobytes())
        for name, values in self._job.columns.items():
            digest.update(name.encode())
            digest.update(values.data)
        return digest.hexdigest()
