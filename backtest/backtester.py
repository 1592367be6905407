"""A strategy on the span of one or more markets, ready to be run with any parameters."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from backtest.data import Moment, check_bars
from backtest.errors import DataWarning, InputError, finite_number
from backtest.execution.engine import Engine, dispatcher_of
from backtest.market.costs import Costs
from backtest.market.data_source import FRAME_LABEL, DataSource
from backtest.market.flaws import flaws_in
from backtest.market.instruments import InstrumentLike, as_instrument
from backtest.market.market import Market, Span, years_of
from backtest.market.markets import Markets, on_clock
from backtest.market.references import reference_markets, shared_references
from backtest.market.terms import Terms
from backtest.simulation.combined import combine, mean_curve, with_origin
from backtest.simulation.job import Job, JobMarket
from backtest.simulation.metrics import METRICS, compute_metrics
from backtest.simulation.result import Result, result_of
from backtest.simulation.simulator import Simulator
from backtest.strategy.base import Params, Strategy, check_params, default_params, parameters_of, rules_for
from backtest.strategy.columns import beside, param_column
from backtest.strategy.loading import StrategyLike, as_strategy
from backtest.strategy.parameters import Parameter
from features.arrays import Floats
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.durations import listing_conversions
from features.series import bars_of, timeline_of
from features.trading_time import calendar_warning

DEFAULT_CASH = 10_000

_T = TypeVar("_T")


class Backtest:
    """Trades and scores the bars from `start` to `end`. Earlier bars warm up the features; later ones are unused."""

    def __init__(
        self,
        strategy: StrategyLike,
        bars: pd.DataFrame,
        *,
        instrument: InstrumentLike = None,
        calendar: str | None = None,
        costs: Costs | None = None,
        references: Mapping[str, pd.DataFrame] | None = None,
        cash: float = DEFAULT_CASH,
        start: Moment = None,
        end: Moment = None,
    ) -> None:
        strategy_class = as_strategy(strategy)
        if not (costs is None or isinstance(costs, Costs)):
            raise InputError(f"costs must be Costs(fee_bps=..., slippage_bps=...), not {costs!r}.")
        cash = checked_cash(cash)
        terms = Terms(costs or Costs(), as_instrument(instrument), calendar)
        market = Market.of(FRAME_LABEL, DataSource(), check_bars(bars), terms, start=start, end=end)
        markets = Markets.of([market]).with_references(reference_markets(references))
        self._tester = Backtester(strategy_class, markets, cash)

    def run(self, params: Mapping[str, object] | None = None) -> Result:
        """One backtest in full. Parameters that are left out take their defaults."""
        return self._tester.run({} if params is None else params)

    def run_many(
        self, candidates: Iterable[Mapping[str, object]], *, engine: Engine | None = None, with_params: bool = False
    ) -> pd.DataFrame:
        """A row for each candidate, in order, and a column for each metric. Without an engine it runs in this process.

        The row of a candidate whose `require` is false is all NaN. `with_params` puts every parameter before the
        metrics, with windows in bars.
        """
        given = list(candidates)
        complete = list(map(self._tester.complete, given))
        self._tester.warn(given)
        (metrics,) = self._tester.measure(complete, engine or Engine(workers=1))
        table = pd.DataFrame(metrics, columns=list(METRICS))
        if not with_params:
            return table
        params = {name: param_column([each[name] for each in complete]) for name in self._tester.parameters}
        return pd.DataFrame({**beside(params, set(METRICS)), **table})


@dataclass(eq=False)
class Backtester:
    """What stands behind a Backtest, or several. It is never changed: `replace` makes another."""

    strategy: type[Strategy]
    markets: Markets
    cash: float
    combined: bool = False
    """Whether its results are those of an equal-weight portfolio, which name each market. Several markets' must be."""
    surcharge: float = 1.0
    """As in a Job."""
    warned: set[str] = field(default_factory=set)
    """The topics that it has warned of. Shared with those that are made from it, so that a whole run warns once."""
    apart: Sequence[str] = ()
    """The names of the markets that `alone` has left out."""
    max_positions: int | None = None
    """None unless it is a portfolio."""
    jobs: list[Job] = field(init=False)
    """One for each market, or a portfolio's only one."""
    parameters: dict[str, Parameter[object]] = field(init=False)
    scale: int = field(init=False)
    """How many times its share of the cash each market is simulated with. See `combine`."""

    def __post_init__(self) -> None:
        self.parameters = parameters_of(self.strategy)
        self._defaults = default_params(self.parameters, self.timeframe)
        self._make_jobs()

    def _make_jobs(self) -> None:
        count = len(self.markets.members)
        is_scalable = count == 1 or (
            all(market.terms.is_proportional for market in self.markets) and not self._has_quantity(self._defaults)
        )
        self.scale, cash = (count, self.cash) if is_scalable else (1, self.cash / count)
        self.jobs = self._on_each(lambda at: self._job(self.markets.members[at], cash))

    @property
    def is_portfolio(self) -> bool:
        return self.max_positions is not None

    @property
    def timeframe(self) -> int:
        return self.markets.timeframe

    def between(self, span: Span) -> Self:
        """The same on another span. It holds no later bar."""
        return replace(self, markets=self.markets.between(span))

    def alone(self, market: Market) -> Self:
        """On one of its markets, with the cash that it is simulated with."""
        markets, (job, _) = Markets.of([market]).with_references(self.markets.references), self._job_of(market)
        return replace(self, markets=markets, cash=job.cash, combined=False, apart=job.apart)

    def at_doubled_costs(self) -> Self:
        members = []
        for market in self.markets:
            costs = market.terms.costs
            fee, slippage = (
                min(2 * each, 9_999.0) for each in (costs.fee_bps, costs.slippage_bps)
            )  # 10,000 is all of it
            others = {
                name: 2 * getattr(costs, name)
                for name in ("borrow_rate", "fee_per_unit", "minimum_fee", "slippage_ticks")
            }
            doubled = replace(costs, fee_bps=fee, slippage_bps=slippage, **others)
            members.append(replace(market, terms=replace(market.terms, costs=doubled)))
        return replace(self, markets=replace(self.markets, members=members), surcharge=2.0)

    def complete(self, params: Mapping[str, object]) -> Params:
        """Checked, and with defaults for those that are left out."""
        return self._defaults | check_params(self.parameters, params, self.timeframe)

    def calendar_warning(self, candidates: Sequence[Mapping[str, object]]) -> str | None:
        """If the lack of a calendar costs these candidates something on a market, or its bars stray from its own."""
        defaults = {name: each.default for name, each in self.parameters.items()}
        markets = self.markets.traded
        if self.is_portfolio:  # the longest stands for all that have its calendar
            markets = [*{each.terms.calendar: each for each in sorted(markets, key=lambda m: len(m.times))}.values()]
        for market in markets if candidates else ():
            if not (market.terms.calendar or market.closes):
                continue
            bars = bars_of(self._job_of(market)[0].panel)
            # Faults are left to the simulation, which reports them with their market, if it meets them at all.
            with listing_conversions() as conversions, suppress(InputError):
                first, *_ = (check_params(self.parameters, {**defaults, **each}, self.timeframe) for each in candidates)
                rules_for(self.strategy, first, bars, market.timeframe)
            times = market.times.to_numpy("M8[ns]").view(np.int64)
            if warning := calendar_warning(timeline_of(bars), conversions, times):
                return f"{market.name}: {warning}" if self.combined else warning
        return None

    def flaw_warnings(self) -> list[str]:
        """One for each kind of flaw that the data checks find, however many markets have it."""
        return [flaw.warning for flaw in flaws_in(self.markets)]

    def all_warnings(self, candidates: Sequence[Mapping[str, object]]) -> list[str]:
        return [*self.flaw_warnings(), *filter(None, [self.calendar_warning(candidates)])]

    def warn(self, candidates: Sequence[Mapping[str, object]]) -> None:
        found = [] if "flaws" in self.warned else self.flaw_warnings()
        self.warned.add("flaws")
        if "calendar" not in self.warned and (warning := self.calendar_warning(candidates)):
            self.warned.add("calendar")
            found.append(warning)
        for warning in found:
            warnings.warn(warning, DataWarning, stacklevel=4)

    def measure(self, candidates: Sequence[Params], engine: Engine) -> list[Floats]:
        """[candidate, metric] on each market, for parameters that are complete."""
        if not isinstance(engine, Engine):
            raise InputError(f"engine must be an Engine, as in Engine(workers=2), not {engine!r}.")

        def measure(at: int) -> Floats:
            job, traded = self.jobs[at], self.markets if self.is_portfolio else self.markets.members[at]
            tallies = dispatcher_of(engine).tally(job, candidates, len(self.jobs))
            return compute_metrics(tallies, job, years_of(traded.span_times))

        return [measure(0)] if self.is_portfolio else self._on_each(measure)

    def run(self, params: Mapping[str, object], engine: Engine | None = None) -> Result:
        complete = self.complete(params)
        self.warn([params])
        if self.scale > 1 and self._has_quantity(complete):
            raise InputError(
                f"{self.strategy.__name__} has a `quantity` with these parameters, and none with its defaults. "
                "On several markets, give the instrument a lot as well, as with --lot 1."
            )

        def run(at: int) -> Result:
            job, market = self.jobs[at], self.markets.members[at]
            record = dispatcher_of(engine).record(job, complete) if engine else Simulator(job).record(complete)
            return result_of(job, complete, record, market.times, years_of(market.span_times))

        return with_origin(self.join(self._on_each(run)), self)

    def join(self, results: Sequence[Result | None]) -> Result:
        """One result from each market's. None stands for a market that was ruined earlier; not all may be."""
        present = {market.name: each for market, each in zip(self.markets, results, strict=True) if each}
        return combine(present, self.markets, self.scale) if self.combined else next(iter(present.values()))

    def curves(self, candidates: Iterable[Params]) -> Iterator[Floats]:
        """The equity that `run` would give for each, without the rest."""
        places = [on_clock(market.span_clock, self.markets.span_times) for market in self.markets]
        simulators = list(map(Simulator, self.jobs))
        for params in candidates:
            curves = []
            for simulator in simulators:
                curves.append(simulator.record(params).equity)
                if len(simulators) > 1:  # or the caches of all markets would be in memory at once
                    simulator.close()
            yield mean_curve(zip(curves, places, strict=True), self.scale)

    def plots(self, market: Market, params: Params, until: pd.Timestamp) -> pd.DataFrame:
        """The series that the strategy plots on one of the markets, a column each, from its very first bar."""
        times, (job, at) = market.times[market.times <= until], self._job_of(market)
        plot = rules_for(self.strategy, params, bars_of(job.panel), job.timeframe).plot
        values = Evaluator(CpuBackend(job.panel)).compute_each(list(plot.values()))[at][: len(times)] if plot else None
        return pd.DataFrame(values, index=times, columns=list(map(str, plot)))

    def _job(self, market: Market, cash: float) -> Job:
        apart = [*self.apart, *(each.name for each in self.markets if each is not market)]
        return Job(self.strategy, [job_market(market)], cash, self.surcharge, self.markets.reference_bars, apart=apart)

    def _job_of(self, market: Market) -> tuple[Job, int]:
        """The job that trades it, and its position among that job's markets."""
        at = self.markets.members.index(market)
        return (self.jobs[at], 0) if len(self.jobs) > 1 else (self.jobs[0], at)

    def _has_quantity(self, params: Params) -> bool:
        with suppress(InputError):  # left to the simulation, which reports it with its market
            job = self._job(self.markets.members[0], self.cash)
            rules = rules_for(self.strategy, params, bars_of(job.panel), job.timeframe)
            return any(side and side.quantity is not None for side in (rules.long, rules.short))
        return False

    def _on_each(self, work: Callable[[int], _T]) -> list[_T]:
        done = []
        for at, market in enumerate(self.markets):
            try:
                done.append(work(at))
            except InputError as error:
                if self.combined or self.is_portfolio:  # it may lack a column that the others have
                    error.add_note(f"This was on the market {market.name}.")
                raise
        return done


def job_market(market: Market) -> JobMarket:
    return JobMarket(
        name="" if market.name == FRAME_LABEL else market.name,
        columns=market.columns,
        timeframe=market.timeframe,
        first=market.first,
        costs=market.terms.costs,
        instrument=market.terms.instrument,
    )


def checked_cash(cash: float) -> float:
    if finite_number(cash, "cash") <= 0:
        raise InputError(f"cash must be above zero, not {cash!r}.")
    return float(cash)


def same_strategy(one: type, other: type) -> bool:
    """A file that is loaded twice gives two classes, but their module's name is a digest of its path and text."""
    from_file = one.__module__.startswith("evoback_strategy_")
    return one is other or (from_file and (one.__module__, one.__qualname__) == (other.__module__, other.__qualname__))


def backtester_of(given: Backtest | Mapping[str, Backtest]) -> Backtester:
    if isinstance(given, Backtest):
        return given._tester  # noqa: SLF001 - the one way in
    wanted = 'The first argument must be a Backtest(strategy, bars), or several by name as in {"ADA": one, "BTC": two}'
    if not isinstance(given, Mapping):
        raise InputError(f"{wanted}, not {type(given).__name__}.")
    if not given:
        raise InputError(f"{wanted}, but it is empty.")
    for name, test in given.items():
        if not (isinstance(name, str) and name and isinstance(test, Backtest)):
            raise InputError(f"{wanted}, but it has a {type(test).__name__} under {name!r}.")
    testers = {name: backtester_of(test) for name, test in given.items()}
    if portfolio := next((name for name, tester in testers.items() if tester.is_portfolio), None):
        raise InputError(f"{portfolio} is a Portfolio, which has one account for its markets. Give it alone.")
    (first, ours), *others = testers.items()
    for name, theirs in others:
        if not same_strategy(ours.strategy, theirs.strategy):
            raise InputError(
                f"{first} and {name} have different strategies ({ours.strategy.__name__} and "
                f"{theirs.strategy.__name__}). One set of parameters needs one strategy: give both the same class."
            )
        if theirs.cash != ours.cash:
            raise InputError(
                f"{first} starts with {ours.cash:,g} and {name} with {theirs.cash:,g}. "
                "The portfolio shares one sum equally, so give every market the same cash."
            )
    markets = [replace(market, name=name) for name, tester in testers.items() for market in tester.markets]
    references = shared_references({name: tester.markets.references for name, tester in testers.items()})
    return Backtester(ours.strategy, Markets.of(markets).with_references(references), ours.cash, combined=True)
