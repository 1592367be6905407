"""Times the CPU pool, the hybrid mode and GPU workers on the same candidates."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backtest.backtester import Backtest, backtester_of
from backtest.errors import DeviceError
from backtest.execution.engine import Engine, dispatcher_of
from backtest.search.numeric import NumericSpace
from backtest.search.rule_space import open_conditions, space_of
from backtest.simulation.job import Job, JobMarket
from backtest.simulation.parity import sample_job
from backtest.strategy.base import Params, Strategy
from backtest.strategy.loading import DEFAULT_STRATEGY, load_strategy
from features.arrays import Floats
from features.gpu.parity import same_bits
from features.series import TIME

# GPU workers go first: a card that is reserved for one process would refuse them once this one had opened it.
_MODES: dict[str, dict[str, Any]] = {"workers": {"gpus": "all"}, "cpu": {"device": "cpu"}, "hybrid": {"device": "cuda"}}
_TIMED_BATCHES = 2
_MARKETS, _POSITIONS = 50, 10
_MOST_SCREENED = 35_040  # bars, a year's
_FIRST_TIME, _BAR = 1_577_836_800e6, 900e6  # 2020 and 15 minutes, in microseconds


@dataclass(frozen=True)
class ModeSpeed:
    workload: str
    engine: str
    first_batch_seconds: float
    """With compiling and empty caches. It is not part of the rate."""
    candidate_bars_per_second: float
    gain: float
    """That rate over the CPU's."""


class Workload(NamedTuple):
    name: str
    job: Job
    batches: list[list[Params]]
    """Each is new and random, like a search's first."""


class _Run(NamedTuple):
    engine: str
    seconds: list[float]
    tallies: Floats


def random_candidates(job: Job, count: int, seed: int) -> list[Params]:
    space, draw = NumericSpace(job.strategy, job.timeframe), random.Random(seed)
    return [space.params(space.key(space.sample(draw))) for _ in range(count)]


def random_rules(job: Job, count: int, seed: int) -> list[Params]:
    """For a strategy with conditions, on the bars of `timed_job`. Every term is as likely as any other."""
    frame = pd.DataFrame({name: values[:_MOST_SCREENED] for name, values in job.columns.items()})
    frame.index = pd.DatetimeIndex(frame.pop(TIME).to_numpy().astype("M8[us]"), tz="UTC")
    space, draw = space_of(backtester_of(Backtest(job.strategy, frame))), random.Random(seed)
    return [space.params(space.key(space.sample(draw, evenly=True))) for _ in range(count)]


def timed_job(strategy: type[Strategy], bars: int) -> Job:
    """Synthetic 15-minute bars, with their times."""
    job = sample_job(bars, strategy)
    return job.with_market(columns={**job.columns, TIME: _FIRST_TIME + _BAR * np.arange(bars)})


def workload_of(name: str, job: Job, candidates: int) -> Workload:
    draw = random_rules if open_conditions(job.strategy, None) else random_candidates
    drawn = draw(job, (1 + _TIMED_BATCHES) * candidates, seed=0)
    return Workload(name, job, [drawn[first : first + candidates] for first in range(0, len(drawn), candidates)])


def standard_workloads(bars: int, candidates: int) -> list[Workload]:
    """A tuned strategy, discovery, and a portfolio whose markets have that many bars together."""
    tuned, rules, crosses = (
        timed_job(load_strategy(name), bars) for name in (DEFAULT_STRATEGY, "discover", "ema_cross")
    )

    def market(at: int) -> JobMarket:
        columns = {
            name: np.array_split(values, _MARKETS)[at][: bars // _MARKETS] for name, values in tuned.columns.items()
        }
        return replace(tuned.market, name=f"{at:02}", columns=columns | {TIME: tuned.columns[TIME][: bars // _MARKETS]})

    portfolio = replace(crosses, markets=list(map(market, range(_MARKETS))), max_positions=_POSITIONS)
    jobs = {DEFAULT_STRATEGY: tuned, "discovery": rules, "portfolio": portfolio}
    return [workload_of(name, job, candidates) for name, job in jobs.items()]


def time_modes(workloads: Sequence[Workload]) -> list[ModeSpeed]:
    """Candidates that fail `require` are not counted."""
    runs = {}
    for mode, options in _MODES.items():
        with Engine(**options) as engine:
            runs[mode] = [_run(engine, each) for each in workloads]
    timings = []
    for (name, job, batches), cpu, *others in zip(workloads, runs.pop("cpu"), *reversed(runs.values()), strict=True):
        simulated = np.count_nonzero(~np.isnan(cpu.tallies[len(batches[0]) :]).all(axis=1))
        work = int(job.panel.lengths.sum() * simulated)
        for described, (first, *later), tallies in (cpu, *others):
            if not same_bits(tallies, cpu.tallies):
                raise DeviceError(f"The results differ from the CPU's in this mode: {described}. Use --device cpu.")
            timings.append(ModeSpeed(name, described, first, work / sum(later), sum(cpu.seconds[1:]) / sum(later)))
    return timings


def _run(engine: Engine, workload: Workload) -> _Run:
    seconds, tallies = [], []
    for batch in workload.batches:
        started = perf_counter()
        tallies.append(dispatcher_of(engine).tally(workload.job, batch))
        seconds.append(perf_counter() - started)
    return _Run(str(engine), seconds, np.concatenate(tallies))
