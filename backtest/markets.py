"""One strategy on one or several markets, over one span of time. docs/markets.md gives the rules."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from backtest.backtester import YEAR, Backtest
from backtest.errors import DataWarning, InputError
from backtest.execution.engine import Engine
from backtest.portfolio import common_clock, mean_curve, on_clock, portfolio
from backtest.simulation.result import Result
from backtest.simulation.simulator import Simulator
from backtest.strategy.base import Params
from features.arrays import Floats
from features.durations import format_duration

_T = TypeVar("_T")
_MOST_ASKEW = 0.1  # the share of a market's bars that may overlap another's without coinciding
_WORTH_A_WARNING = 0.01  # the share of a market's span that is not traded


@dataclass(frozen=True, eq=False)
class Markets:
    """Positions count on `times`. For a lone Backtest, those are the positions of its own bars."""

    tests: Sequence[Backtest]
    names: Sequence[str]
    """Empty for a lone Backtest, whose results are its own and not a portfolio's."""
    times: pd.DatetimeIndex
    """Every time at which any market has a bar, up to the span's last."""
    first: int

    @classmethod
    def of(cls, given: "Backtest | Mapping[str, Backtest] | Markets") -> "Markets":
        """Several markets are checked, and narrowed to the span that they share."""
        if isinstance(given, Markets):
            return given
        if isinstance(given, Backtest):
            return cls([given], (), given._times, given._job.first)
        _require_alike(given)
        tests = _on_shared_span(given)
        _require_aligned(tests)
        times = common_clock(test._times for test in tests.values())
        start = min(_span_times(test)[0] for test in tests.values())
        return cls(list(tests.values()), list(tests), times, int(times.searchsorted(start)))

    @property
    def lead(self) -> Backtest:
        """Stands for all in what they share: the strategy and its parameters, the timeframe and the cash."""
        return self.tests[0]

    @property
    def last(self) -> int:
        return len(self.times) - 1

    @property
    def years(self) -> float:
        return (self.times[-1] - self.times[self.first]) / YEAR

    def between(self, first: int, last: int) -> Self:
        """The same markets on another span. They hold no bar after `last`."""
        self.require_open(first, last)
        tests = [test._between(*self.span_in(test, first, last)) for test in self.tests]
        return replace(self, tests=tests, times=self.times[: last + 1], first=first)

    def require_open(self, first: int, last: int) -> None:
        if name := self.closed_between(first, last):
            raise InputError(
                f"{name} has fewer than two bars from {_text(self.times[first])} to {_text(self.times[last])} UTC, "
                "which is to be a training or test span. Make those spans longer, or leave that market out."
            )

    def closed_between(self, first: int, last: int) -> str | None:
        """A market that has too few bars there to be traded."""
        spans = (self.span_in(test, first, last) for test in self.tests)
        return next((name for name, (start, end) in zip(self.names, spans, strict=False) if end <= start), None)

    def span_in(self, test: Backtest, first: int, last: int) -> tuple[int, int]:
        """That span, as positions among one market's bars."""
        return _positions(test, self.times[first], self.times[last])

    def each(self, change: Callable[[Backtest], Backtest]) -> Self:
        """`change` must keep the bars and the span."""
        return replace(self, tests=list(map(change, self.tests)))

    def measure(self, candidates: Sequence[Params], engine: Engine) -> list[Floats]:
        """[candidate, metric] on each market."""
        return self._on_each(lambda test: test._measure(candidates, engine))

    def run(self, params: Mapping[str, object], engine: Engine | None = None) -> Result:
        return self.join(self._on_each(lambda test: test._run_on(engine, params) if engine else test.run(params)))

    def _on_each(self, work: Callable[[Backtest], _T]) -> list[_T]:
        done: list[_T] = []
        try:
            for test in self.tests:
                done.append(work(test))
        except InputError as error:
            if self.names:  # it may lack a column that the others have
                error.add_note(f"This was on the market {self.names[len(done)]}.")
            raise
        return done

    def join(self, results: Sequence[Result | None]) -> Result:
        """One from each market's. None stands for a market that was ruined earlier; not all may be."""
        present = {name: each for name, each in zip(self.names or [""], results, strict=True) if each}
        return portfolio(present, len(self.tests), self.lead._job) if self.names else present[""]

    def curves(self, candidates: Iterable[Params]) -> Iterator[Floats]:
        """The equity that `run` would give for each, without the rest."""
        if not self.names:
            simulator = Simulator(self.lead._job)
            return (simulator.record(params).equity for params in candidates)
        # A fresh simulator each time, or the caches of all markets would be in memory at once.
        places = [(test._job, on_clock(_span_times(test), self.times[self.first :])) for test in self.tests]
        return (
            mean_curve(((Simulator(job).record(params).equity, at) for job, at in places), len(places))
            for params in candidates
        )


def same_strategy(one: type, other: type) -> bool:
    """A file that is loaded twice gives two classes, but their module's name is a digest of its path and text."""
    from_file = one.__module__.startswith("evoback_strategy_")
    return one is other or (from_file and (one.__module__, one.__qualname__) == (other.__module__, other.__qualname__))


def _require_alike(tests: Mapping[str, Backtest]) -> None:
    wanted = 'The first argument must be a Backtest(strategy, bars), or several by name as in {"ADA": one, "BTC": two}'
    if not isinstance(tests, Mapping):
        raise InputError(f"{wanted}, not {type(tests).__name__}.")
    if not tests:
        raise InputError(f"{wanted}, but it is empty.")
    for name, test in tests.items():
        if not (isinstance(name, str) and name and isinstance(test, Backtest)):
            raise InputError(f"{wanted}, but it has a {type(test).__name__} under {name!r}.")
    (first, ours), *others = ((name, test._job) for name, test in tests.items())
    for name, job in others:
        if not same_strategy(ours.strategy, job.strategy):
            raise InputError(
                f"{first} and {name} have different strategies ({ours.strategy.__name__} and "
                f"{job.strategy.__name__}). One set of parameters needs one strategy: give both the same class."
            )
        if job.timeframe != ours.timeframe:
            longer = format_duration(max(ours.timeframe, job.timeframe))
            raise InputError(
                f"{first} has {format_duration(ours.timeframe)} bars and {name} has {format_duration(job.timeframe)} "
                f"bars, so a window would not mean the same on both. Resample them with --timeframe {longer}."
            )
        if job.cash != ours.cash:
            raise InputError(
                f"{first} starts with {ours.cash:,g} and {name} with {job.cash:,g}. "
                "The portfolio shares one sum equally, so give every market the same cash."
            )


def _on_shared_span(tests: Mapping[str, Backtest]) -> dict[str, Backtest]:
    # A span that was cut from longer bars reaches up to the bars on either side of it. So a market that is merely
    # closed at one end takes nothing from the others, and narrowing a second time changes nothing.
    tick, starts, ends = pd.Timedelta(1, "ns"), {}, {}
    for name, test in tests.items():
        times, first, after = test._bars.index, test._job.first, test._job.bars
        starts[name] = times[first - 1] + tick if first else times[0]
        ends[name] = times[after] - tick if after < len(times) else times[-1]
    late, early = max(starts, key=starts.__getitem__), min(ends, key=ends.__getitem__)
    start, end = _text(_span_times(tests[late])[0]), _text(tests[early]._times[-1])
    limits = f"{late} starts at {start} and {'' if early == late else early + ' '}ends at {end} UTC"
    spans = {name: _positions(test, starts[late], ends[early]) for name, test in tests.items()}
    strategy, narrowed, losses = next(iter(tests.values()))._job.strategy, {}, []
    for name, (first, last) in spans.items():
        job = tests[name]._job
        if last <= first:
            raise InputError(
                f"The markets share too little time: {limits}, and {name} has fewer than two bars in between. "
                "Use markets whose spans overlap."
            )
        if (lost := 1 - (last + 1 - first) / (job.bars - job.first)) > _WORTH_A_WARNING:
            losses.append(f"{lost:.0%} of {name}")
        bars = tests[name]._bars
        narrowed[name] = Backtest._of_checked(strategy, bars, (first, last), job.timeframe, job.costs, job.cash)
    if losses:
        message = f"Only the span that all markets share is traded: {limits}. That leaves out {', '.join(losses)}."
        warnings.warn(message, DataWarning, stacklevel=2)
    return narrowed


def _require_aligned(tests: Mapping[str, Backtest]) -> None:
    """Moves that two markets share must fall on the same time, or they would pass for independent ones."""
    stamps = {name: _span_times(test).to_numpy("M8[ns]").view(np.int64) for name, test in tests.items()}
    for name, other in permutations(tests, 2):
        ours, theirs, timeframe = stamps[name], stamps[other], tests[name]._job.timeframe
        at = np.searchsorted(theirs, ours)
        gaps = np.minimum(*(np.abs(ours - theirs[np.clip(each, 0, len(theirs) - 1)]) for each in (at - 1, at)))
        askew = (gaps > 0) & (gaps < timeframe)
        if askew.mean() > _MOST_ASKEW:
            raise InputError(
                f"The bars of {name} and {other} do not line up: {askew.mean():.0%} of {name}'s, such as the one at "
                f"{_text(_span_times(tests[name])[int(askew.argmax())])} UTC, start in the middle of one of {other}'s. "
                "Check each file's time zone, or resample them to longer bars with --timeframe."
            )


def _span_times(test: Backtest) -> pd.DatetimeIndex:
    return test._times[test._job.first :]


def _positions(test: Backtest, start: pd.Timestamp, end: pd.Timestamp) -> tuple[int, int]:
    return int(test._times.searchsorted(start)), int(test._times.searchsorted(end, side="right")) - 1


def _text(time: pd.Timestamp) -> str:
    return f"{time:%Y-%m-%d %H:%M}"
