"""`optimize` and `walk_forward`, the public faces of the runner."""

import warnings
from collections.abc import Mapping
from contextlib import nullcontext

from backtest.backtester import Backtest, backtester_of
from backtest.execution.engine import Engine
from backtest.runs.origin import RunOrigin
from backtest.runs.results import Run, WalkForwardRun
from backtest.runs.runner import Runner
from backtest.runs.summary import refit_due, reuse_warnings
from backtest.search.scoring import Objective
from backtest.search.search import SearchSettings
from backtest.search.trials import rows_of, trials_frame
from backtest.store.reading import StorePath
from backtest.validation.checks import split_evidence
from backtest.validation.outcome import Outcome
from backtest.validation.splits import Holdout, WalkForward
from backtest.viewable import in_notebook, views
from features.durations import WindowLike

Tests = Backtest | Mapping[str, Backtest]
"""One market, or several by name."""


def optimize(
    backtest: Tests,
    /,
    *,
    population: int = 100,
    generations: int = 50,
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
) -> Run:
    """Evolves the strategy's parameters on all but the last `holdout` of the span, and judges the winner on that.

    `objective` is a metric, a function of the metrics to maximize, or a list of those. `pins` fixes parameters, and
    `ranges` gives them other (low, high) bounds. The search ends after `generations`, after `patience` of them without
    a gain, after `time_limit` seconds, or when every candidate has been tried. With `store`, the path of a
    file, each generation is kept there, under the result's `id`. With `permutations`, the whole search is repeated on
    up to so many copies of the training bars with nothing to predict, and that evidence joins the holdout's.

    Given several backtests by name, it seeks one set of parameters for all: `combine` is "mean" or "worst" of their
    objectives, and the constraints must be met on each. The results are then those of an equal-weight portfolio.
    """
    settings = SearchSettings(
        population=population,
        generations=generations,
        objective=objective,
        combine=combine,
        min_trades=min_trades,
        max_drawdown=max_drawdown,
        seed=seed,
        pins=pins,
        ranges=ranges,
        patience=patience,
        time_limit=time_limit,
        permutations=permutations,
    )
    runner = Runner(backtester_of(backtest), settings, Holdout(holdout))
    return run_of(runner, finish(runner, engine, store))


def run_of(runner: Runner, outcome: Outcome) -> Run:
    (search,), (fold,) = runner.searches, outcome.folds
    evolution = search.evolution
    trials = trials_frame(evolution.space.columns, evolution.generations)
    has_front = len(evolution.scoring.goals) > 1
    origin = RunOrigin(runner, outcome)
    return Run(
        origin=origin,
        id=runner.id,
        verdict=outcome.verdict.label,
        reasons=outcome.verdict.reasons,
        best=fold.best,
        holdout=origin.holdout,
        qualified=fold.qualified,
        seed=evolution.seed,
        evaluations=fold.evaluations,
        stopped=search.stopped or "request",
        evidence=split_evidence(outcome.evidence)[0],
        history=evolution.history,
        trials=trials,
        front=trials.iloc[rows_of(evolution.generations, evolution.front)] if has_front else None,
    )


def walk_forward(
    backtest: Tests,
    /,
    *,
    train: WindowLike | None = None,
    test: WindowLike | None = None,
    anchored: bool = False,
    refit: bool = False,
    population: int = 100,
    generations: int = 50,
    objective: Objective = "sharpe",
    combine: str = "mean",
    min_trades: int = 30,
    max_drawdown: float | None = None,
    pins: Mapping[str, object] | None = None,
    ranges: Mapping[str, tuple[object, object]] | None = None,
    patience: int | None = None,
    time_limit: float | None = None,
    permutations: int = 0,
    seed: int | None = None,
    engine: Engine | None = None,
    store: StorePath | None = None,
) -> WalkForwardRun:
    """Searches on `train` bars, trades the winner on the next `test` bars, moves on by `test`, and repeats.

    Both are numbers of bars or durations; by default half and a tenth of the span. With `anchored`, every training span
    starts at the first bar. With `refit`, one more search on the latest bars gives the parameters to trade now.
    The other options are those of `optimize`; the searches share `time_limit` equally.
    """
    settings = SearchSettings(
        population=population,
        generations=generations,
        objective=objective,
        combine=combine,
        min_trades=min_trades,
        max_drawdown=max_drawdown,
        seed=seed,
        pins=pins,
        ranges=ranges,
        patience=patience,
        time_limit=time_limit,
        permutations=permutations,
    )
    method = WalkForward(train, test, anchored, refit)
    runner = Runner(backtester_of(backtest), settings, method)
    outcome = finish(runner, engine, store)
    origin = RunOrigin(runner, outcome)
    holdout = origin.holdout
    assert holdout  # every fold has a test span
    return WalkForwardRun(
        origin=origin,
        id=runner.id,
        verdict=outcome.verdict.label,
        reasons=outcome.verdict.reasons,
        holdout=holdout,
        seed=runner.searches[0].evolution.seed,
        evaluations=sum(fold.evaluations for fold in outcome.folds),
        evidence=split_evidence(outcome.evidence)[0],
        refit=outcome.folds[-1].best if refit else None,
        refit_due=refit_due(method, outcome.folds),
        _folds=outcome.folds[:-1] if refit else outcome.folds,
    )


def finish(runner: Runner, engine: Engine | None, store: StorePath | None) -> Outcome:
    """Without an engine, one is started for this run."""
    with Engine() if engine is None else nullcontext(engine) as running, runner:
        if store is not None:
            runner.store_in(store)
        if in_notebook():
            with views().progress(runner.searches) as progress:
                runner.advance(running, progress.show)
                outcome = runner.conclude(running, progress.show_stage)
        else:
            runner.advance(running)
            outcome = runner.conclude(running)
        summary = None if store is None else runner.stored.summary()
    for warning in reuse_warnings(summary) if summary else ():
        warnings.warn(warning, stacklevel=3)
    return outcome
