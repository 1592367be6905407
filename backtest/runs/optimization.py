"""A search on the first part of a span, judged on the rest."""

from collections.abc import Mapping

from backtest.execution.engine import Engine
from backtest.markets import Markets
from backtest.runs.outcomes import Run
from backtest.runs.search import Search, SearchSettings
from backtest.runs.session import Session, Tests
from backtest.runs.store.reading import StorePath
from backtest.runs.store.recording import finish
from backtest.search.scoring import Objective
from backtest.search.trials import rows_of, trials_frame
from backtest.validation.evidence import Evidence, at_doubled_costs, examine_search, judge_unseen
from backtest.validation.splits import hold_out
from backtest.validation.verdict import nothing_held_out, without_winner


class Optimization(Session[Run]):
    kind = "optimize"

    def __init__(self, tests: Tests | Markets, settings: SearchSettings, holdout: float) -> None:
        super().__init__(tests, settings)
        self.split = hold_out(self.span, holdout)
        self.unseen = self.split.test if self.split else None
        self._own_settings = {"holdout": float(holdout)}
        self._held_out = self.markets.between(*self.split.test) if self.split else None
        self.searches = [Search(self.markets.between(*self.split.train) if self.split else self.markets, settings)]

    def conclude(self, engine: Engine) -> Run:
        (search,) = self.searches
        evolution = search.evolution
        winner = evolution.best
        best = search.training.run(winner.params)
        held_out, verdict = None, nothing_held_out()
        evidence: Evidence = {"timing": None, "intervals": None}
        doubled = {"training": search.training.each(at_doubled_costs).run(best.params).metrics, "unseen": None}
        if unseen := self._held_out:
            held_out = unseen.run(best.params)
            verdict, evidence = judge_unseen(unseen, held_out, self.seed)
            doubled["unseen"] = unseen.each(at_doubled_costs).run(best.params).metrics
        verdict = without_winner(search.scoring, [winner], on_several=bool(self.markets.names)) or verdict
        trials = trials_frame(evolution.columns, evolution.blocks)
        front = trials.iloc[rows_of(evolution.blocks, evolution.front.trials)]
        return Run(
            verdict=verdict.label,
            reasons=verdict.reasons,
            best=best,
            holdout=held_out,
            qualified=winner.qualified,
            seed=self.seed,
            evaluations=evolution.evaluations,
            stopped=search.stopped or "request",
            evidence=evidence | examine_search(evolution, best, engine) | {"doubled_costs": doubled},
            history=search.population.history,
            trials=trials,
            front=front if len(search.scoring.goals) > 1 else None,
        )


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
    seed: int | None = None,
    engine: Engine | None = None,
    store: StorePath | None = None,
) -> Run:
    """Evolves the strategy's parameters on all but the last `holdout` of the span, and judges the winner on that.

    `objective` is a metric, a function of the metrics to maximize, or a list of those. `pins` fixes parameters, and
    `ranges` gives them other (low, high) bounds. The search ends after `generations`, after `patience` of them without
    a gain, after `time_limit` seconds, or when every candidate has been tried. With `store`, the path of a
    file, each generation is kept there, under the result's `id`.

    Given several backtests by name, it seeks one set of parameters for all: `combine` is "mean" or "worst" of their
    objectives, and the limits must be kept on each. The results are then those of an equal-weight portfolio.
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
    )
    return finish(Optimization(backtest, settings, holdout), engine, store)
