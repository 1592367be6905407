"""`discover`, the public face of a run that keeps several strategies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from backtest.backtester import DEFAULT_CASH, Backtest, backtester_of
from backtest.data import Moment
from backtest.discovery.judging import Discovered, Kept
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.market.costs import Costs
from backtest.market.instruments import InstrumentLike
from backtest.portfolio import Portfolio
from backtest.runs.optimizing import finish, run_of
from backtest.runs.results import Run
from backtest.runs.runner import Runner
from backtest.search.scoring import Objective
from backtest.search.search import SearchSettings
from backtest.simulation.combined import with_origin
from backtest.simulation.result import Result
from backtest.store.reading import StorePath
from backtest.strategy.base import Params, Strategy, parameters_of
from backtest.strategy.loading import DISCOVERY_TEMPLATE, StrategyLike, as_strategy
from backtest.validation.checks import split_evidence
from backtest.validation.splits import Discovery

DISCOVERY_SIZE: dict[str, Any] = {"population": 500, "generations": 40}


@dataclass(frozen=True, eq=False, kw_only=True)
class FoundStrategy:
    params: Params
    """For the template, with each condition as text."""
    verdict: str
    reasons: list[str] = field(repr=False)
    metrics: dict[str, float] = field(repr=False)
    """On the training span."""
    holdout: Result | None = field(repr=False)
    evidence: dict[str, Any] = field(repr=False)
    source: str | None = field(repr=False)
    """The text of a strategy file that makes the same trades."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class DiscoveryRun(Run):
    """What `discover` returns. Its `best`, `holdout` and `verdict` are those of the first strategy."""

    strategies: list[FoundStrategy]
    """The best in training first."""
    funnel: dict[str, int]
    """How many candidates were examined, fell at each check, and were kept."""

    def __repr__(self) -> str:
        edges = sum(each.verdict == "edge" for each in self.strategies)
        return f"<DiscoveryRun strategies={len(self.strategies)}, edges={edges}, evaluations={self.evaluations}>"


def discover(
    bars: pd.DataFrame | Mapping[str, pd.DataFrame] | Backtest | Mapping[str, Backtest],
    /,
    *,
    keep: int = 10,
    template: StrategyLike | None = None,
    blocks: Sequence[str] | None = None,
    sides: str | None = None,
    instrument: InstrumentLike = None,
    calendar: str | None = None,
    references: Mapping[str, pd.DataFrame] | None = None,
    max_positions: int | None = None,
    costs: Costs | None = None,
    cash: float = DEFAULT_CASH,
    start: Moment = None,
    end: Moment = None,
    population: int = DISCOVERY_SIZE["population"],
    generations: int = DISCOVERY_SIZE["generations"],
    objective: Objective = "sharpe",
    combine: str = "mean",
    min_trades: int = 30,
    max_drawdown: float | None = None,
    holdout: float = 0.2,
    pins: Mapping[str, object] | None = None,
    ranges: Mapping[str, tuple[object, object]] | None = None,
    patience: int | None = None,
    time_limit: float | None = None,
    permutations: int = 0,
    seed: int | None = None,
    engine: Engine | None = None,
    store: StorePath | None = None,
) -> DiscoveryRun:
    """Searches for rules, keeps up to `keep` that differ and are robust in training, and judges each on the holdout.

    `template` is a strategy with a `Condition`, `blocks` names the only families to use, and `sides` is "long", "short"
    or "both". A dict of bars is several markets, or with `max_positions` a portfolio. The other options are those of
    `Backtest` and `optimize`. In place of bars it takes what `optimize` takes, whose strategy is then the template.
    """
    terms = {"instrument": instrument, "calendar": calendar, "references": references, "costs": costs}
    tests = _backtests(bars, template, max_positions, terms | {"cash": cash, "start": start, "end": end})
    tester = backtester_of(tests)
    limits: dict[str, Any] = {"generations": generations, "patience": patience, "time_limit": time_limit}
    aims: dict[str, Any] = {"objective": objective, "combine": combine, "min_trades": min_trades}
    space: dict[str, Any] = {"pins": with_sides(tester.strategy, pins, sides), "ranges": ranges, "blocks": blocks}
    settings = SearchSettings(
        population=population,
        max_drawdown=max_drawdown,
        permutations=permutations,
        seed=seed,
        **limits,
        **aims,
        **space,
    )
    runner = Runner(tester, settings, Discovery(holdout, keep))
    outcome = finish(runner, engine, store)
    assert isinstance(outcome, Discovered)
    run = run_of(runner, outcome)
    found = [_found(each, run.origin) for each in outcome.kept]
    return DiscoveryRun(**vars(run), strategies=found, funnel=outcome.funnel._asdict())


def with_sides(template: type[Strategy], pins: Mapping[str, object] | None, sides: str | None) -> Any:
    """The pins, and `sides` as one more."""
    if sides is None:
        return pins
    if "side" not in parameters_of(template):
        raise InputError(f"sides sets the parameter 'side', and the template {template.__name__} has none.")
    if pins and "side" in pins:
        raise InputError("sides sets the parameter 'side', which is also pinned. Give one or the other.")
    return {**(pins or {}), "side": sides}


def _backtests(given: Any, template: StrategyLike | None, max_positions: int | None, options: dict[str, Any]) -> Any:
    members = list(given.values()) if isinstance(given, Mapping) else [given]
    if any(isinstance(each, Backtest) for each in members):
        options |= {"template": template, "max_positions": max_positions}
        if repeated := [name for name, each in options.items() if each is not None and each is not DEFAULT_CASH]:
            raise InputError(f"A Backtest has its own {' and '.join(repeated)}. Give those to it, or give bars.")
        return given
    strategy = as_strategy(DISCOVERY_TEMPLATE if template is None else template)
    if max_positions is not None:
        return Portfolio(strategy, given, max_positions=max_positions, **options)
    if isinstance(given, Mapping):
        return {name: Backtest(strategy, each, **options) for name, each in given.items()}
    return Backtest(strategy, given, **options)


def _found(kept: Kept, origin: object) -> FoundStrategy:
    outcome = kept.outcome
    return FoundStrategy(
        params=outcome.folds[0].best.params,
        verdict=outcome.verdict.label,
        reasons=outcome.verdict.reasons,
        metrics=outcome.folds[0].best.metrics,
        holdout=outcome.holdout and with_origin(outcome.holdout, origin),
        evidence=split_evidence(outcome.evidence)[0],
        source=kept.source,
    )
