"""Trades each search's winner out-of-sample, gathers the evidence, and gives the verdict. A holdout is one fold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from backtest.backtester import Backtester
from backtest.errors import InputError
from backtest.market.market import Span, years_of
from backtest.search.evolution import Evolution
from backtest.search.search import Search
from backtest.search.trials import Trials, join
from backtest.simulation.combined import markets_in
from backtest.simulation.metrics import METRICS, bar_returns, same_metrics
from backtest.simulation.result import Result
from backtest.strategy.base import Params, Strategy, locate_require
from backtest.validation.bootstrap import bootstrap_intervals
from backtest.validation.checks import Evidence, Overfitting
from backtest.validation.deflated_sharpe import deflate
from backtest.validation.overfitting import BLOCKS, block_sums, overfitting_probability
from backtest.validation.permutations import Saved, permutation_test
from backtest.validation.sensitivity import sensitivity
from backtest.validation.splits import Holdout, Legs, Method, Split
from backtest.validation.stitching import trade_in_turn
from backtest.validation.timing import compare_with_random_timing
from backtest.validation.trained_until import trained_on
from backtest.validation.verdict import Verdict, distrusted, judge, may_be_edge, without_holdout, without_winner
from backtest.validation.workers import Workers, to_send
from features.arrays import Floats
from features.series import bars_of

_T = TypeVar("_T")
_TRIALS_COMPARED = 64  # where each one's curve must be simulated again


@dataclass(frozen=True, eq=False, kw_only=True)
class Fold:
    best: Result
    """The winner on its training span. Unless `qualified`, it is the best of those that fail the constraints."""
    holdout: Result | None
    """The same on its test span, with the equity that the last fold left. None after ruin, or without such a span."""
    qualified: bool
    evaluations: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Outcome:
    folds: list[Fold]
    holdout: Result | None
    """All the test spans as one. Its `params` are the last fold's."""
    verdict: Verdict
    evidence: Evidence


class Chosen(NamedTuple):
    """One of several candidates of a search that are judged on the same holdout, in the place of its winner."""

    params: Params
    rank: int
    """From 0, by the training bars alone."""
    among: int

    @property
    def share(self) -> float:
        """Of the chance of a false edge that a lone winner has. The shares add up to 1 (weighted Bonferroni)."""
        return 1.0 if self.among == 1 else 0.5 if self.rank == 0 else 0.5 / (self.among - 1)


@dataclass(frozen=True)
class Judge:
    """Nothing before it looks at the out-of-sample bars."""

    tester: Backtester
    method: Method
    splits: Sequence[Split]
    searches: Sequence[Search]
    workers: Workers
    saved: Saved

    def outcome(self, chosen: Chosen | None = None) -> Outcome:
        searches = [each.evolution for each in self.searches]
        winners = list(map(_winner_in_training, self.workers.counting("Winners", searches)))
        if chosen:
            winners = [searches[0].tester.run(chosen.params)]
        legs = [(split.test, each.params) for split, each in zip(self.splits, winners, strict=True) if split.test]
        tested, holdout = trade_in_turn(self.tester, legs) if legs else ([], None)
        evidence = self._evidence(winners[0], legs, holdout, chosen)
        folds = [
            Fold(
                best=winner,
                holdout=tested[number] if number < len(tested) else None,
                qualified=bool(search.leader.qualified[0]),
                evaluations=search.evaluations,
            )
            for number, (search, winner) in enumerate(zip(searches, winners, strict=True))
        ]
        judged = searches[: max(len(legs), 1)]  # a refit has no say
        verdict = without_winner(
            searches[0].scoring,
            join([each.leader for each in judged]),
            winners[: len(judged)],
            several=self.tester.combined,
            any_ruined=any(trials.ruined.any() for each in judged for trials in each.generations),
        ) or (self._verdict(holdout, legs[0][0], evidence) if holdout else without_holdout())
        return Outcome(folds=folds, holdout=holdout, verdict=verdict, evidence=evidence)

    def _verdict(self, holdout: Result, first_test: Span, evidence: Evidence) -> Verdict:
        in_training = trained_on(self.tester, self.splits[0].train)
        verdict = judge(holdout, evidence["timing"], evidence["permutations"], may_permute=not in_training)
        if in_training and self.searches[0].settings.permutations:
            verdict.reasons.append(f"{in_training}. Permutations cannot repeat that choice, so none were made.")
        if in_test := trained_on(self.tester, first_test):
            return distrusted(verdict, [f"{in_test}, so only later bars can show an edge."])
        return verdict

    def _evidence(self, first: Result, legs: Legs, holdout: Result | None, chosen: Chosen | None) -> Evidence:
        """`first` is the first fold's winner in training."""
        search, train = self.searches[0].evolution, self.splits[0].train
        evidence = Evidence(timing=None, permutations=None, intervals=None)
        if holdout:
            evidence |= examine_out_of_sample(self.tester, holdout, legs, search.seed, self.workers)
        if timing := evidence["timing"]:
            trained, judged = train.last + 1 - train.first, legs[-1][0].last + 1 - legs[0][0].first
            share = min(trained / (trained + judged), timing.training_share)
            level = timing.edge_level * (chosen.share if chosen else 1.0)
            evidence["timing"] = timing = replace(timing, training_share=share, edge_level=level)
        doubled: dict[str, dict[str, float] | None] = {}
        if isinstance(self.method, Holdout):
            doubled["training"] = search.tester.at_doubled_costs().run(first.params).metrics
            if not (chosen and chosen.rank):
                evidence |= _examine_search(search, first, self.workers)
        doubled["unseen"] = trade_in_turn(self.tester.at_doubled_costs(), legs)[1].metrics if legs else None
        evidence["doubled_costs"] = doubled
        if self.searches[0].settings.permutations and not trained_on(self.tester, train):
            # The first fold's alone: later ones train on bars that already count as out-of-sample evidence.
            is_open = holdout is not None and may_be_edge(holdout, timing)
            evidence["permutations"] = permutation_test(
                self.searches[0], first.params, timing, is_open, self.saved, self.workers
            )
        return evidence


def examine_out_of_sample(tester: Backtester, result: Result, legs: Legs, seed: int, workers: Workers) -> Evidence:
    """`result` is that of trading the legs in turn."""
    tester = tester.between(Span(legs[0][0].first, legs[-1][0].last))
    timing = compare_with_random_timing(tester, legs, seed, workers)
    returns, years = bar_returns(result.equity.to_numpy()), years_of(tester.markets.span_times)
    mean_hold = float(result.trades["bars"].mean()) if len(result.trades) else 0.0
    intervals = bootstrap_intervals(returns, mean_hold, len(returns) / years, np.random.default_rng([seed, 2]))
    return Evidence(timing=timing, intervals=intervals)


def _winner_in_training(search: Evolution[Any]) -> Result:
    if not search.history:
        raise InputError("The search has no result yet. Take a step first.")
    tester, params = search.tester, search.params_of(search.leader)[0]
    if not search.evaluations:
        place = locate_require(tester.strategy, params, bars_of(tester.jobs[0].panel), tester.jobs[0].timeframe)
        raise InputError(
            f"The `require` of {tester.strategy.__name__} was false for every candidate, "
            f"so none was simulated. Change the pins or the ranges.{place}"
        )
    winner = tester.run(params)
    _require_replay(search, winner)
    return winner


def _require_replay(search: Evolution[Any], winner: Result) -> None:
    parts = markets_in(winner).values() or [winner]
    (now,) = search.scoring.combined_metrics([np.array([[each.metrics[name] for name in METRICS]]) for each in parts])
    (scored,) = search.leader.metrics
    differing = [at for at, value in enumerate(scored) if not (np.isnan(value) or same_metrics(now[at], value))]
    if differing:
        at = next((at for at in differing if METRICS[at] in search.scoring.goals), differing[0])
        raise InputError(
            f"The winner scored a {METRICS[at]} of {scored[at]:.6g} in the search, and {now[at]:.6g} when it was run "
            f"again, so no result of this search can be trusted. Most likely {search.tester.strategy.__name__} uses "
            "random numbers, the time, a file that changes, or something that it keeps between calls. `rules` and your "
            "own indicators must depend on the parameters and the bars alone: make a random seed a parameter."
        )


def _examine_search(search: Evolution[Any], winner: Result, workers: Workers) -> Evidence:
    """Diagnostics from the training span alone."""
    trials, returns = join(search.generations), bar_returns(winner.equity.to_numpy())
    sharpes, tester = trials.metrics[:, METRICS.index("sharpe")], to_send(search.tester, search.tester.markets)
    defined = trials.take(np.flatnonzero(np.isfinite(sharpes)))
    periods = len(returns) / years_of(tester.markets.span_times)
    if tester.combined:  # the trials hold the markets' own Sharpe ratios, and the winner is a portfolio
        found = workers.compute("Deflated Sharpe", _OfReturns(tester, _sharpe), _sample(search, defined))
        sharpes = np.array(found) * math.sqrt(periods)
    overfitting, qualified = None, defined.take(np.flatnonzero(defined.qualified))
    if qualified.size >= 2 and len(returns) >= 2 * BLOCKS:
        sums = workers.compute("Overfitting", _OfReturns(tester, block_sums), _sample(search, qualified))
        overfitting = Overfitting(overfitting_probability(sums), len(sums), BLOCKS)
    return Evidence(
        deflated_sharpe=deflate(returns, sharpes, periods, defined.size),
        overfitting=overfitting,
        sensitivity=sensitivity(search, winner.params, workers.engine),
    )


def _sample(search: Evolution[Any], trials: Trials) -> list[Params]:
    """Evenly spread over the search, so that early and late generations count by their numbers."""
    rows = np.linspace(0, trials.size - 1, min(trials.size, _TRIALS_COMPARED)).astype(np.int64)
    return search.params_of(trials.take(rows))


@dataclass(eq=False)
class _OfReturns(Generic[_T]):
    """What a function makes of each candidate's returns, which are too many to send back."""

    tester: Backtester
    summarize: Callable[[Floats], _T]

    @property
    def strategy(self) -> type[Strategy]:
        return self.tester.strategy

    def __call__(self, candidates: Sequence[Params]) -> list[_T]:
        return [self.summarize(bar_returns(curve)) for curve in self.tester.curves(candidates)]


def _sharpe(returns: Floats) -> float:
    return float(returns.mean() / returns.std(ddof=1)) if np.ptp(returns) > 0 else math.nan
