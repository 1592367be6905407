"""Trades each search's winner out of sample, gathers the evidence, and gives the verdict. A holdout is one fold."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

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
from backtest.validation.verdict import Verdict, judge, may_be_edge, nothing_held_out, without_winner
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


def judge_searches(
    tester: Backtester, method: Method, splits: Sequence[Split], runs: Sequence[Search], workers: Workers, saved: Saved
) -> Outcome:
    """Nothing before this looks at the bars that were held out."""
    searches = [each.evolution for each in runs]
    winners = list(map(_winner_in_training, workers.counting("Winners", searches)))
    legs = [(split.test, winner.params) for split, winner in zip(splits, winners, strict=True) if split.test]
    tested, holdout, doubled = list[Result](), None, None
    evidence = Evidence(timing=None, permutations=None, intervals=None)
    if legs:
        tested, holdout = trade_in_turn(tester, legs)
        evidence |= examine_out_of_sample(tester, holdout, legs, searches[0].seed, workers)
        doubled = trade_in_turn(at_doubled_costs(tester), legs)[1].metrics
    if timing := evidence["timing"]:
        trained, judged = splits[0].train.last + 1 - splits[0].train.first, legs[-1][0].last + 1 - legs[0][0].first
        evidence["timing"] = replace(timing, training_share=min(trained / (trained + judged), timing.training_share))
    in_sample = {}
    if isinstance(method, Holdout):
        evidence |= _examine_search(searches[0], winners[0], workers)
        in_sample["training"] = at_doubled_costs(searches[0].tester).run(winners[0].params).metrics
    evidence["doubled_costs"] = {**in_sample, "unseen": doubled}
    verdict = judge(holdout, evidence["timing"]) if holdout else nothing_held_out()
    if runs[0].settings.permutations:
        # The first fold's alone: later ones train on bars that already count as out-of-sample evidence.
        is_open = holdout is not None and may_be_edge(holdout, evidence["timing"])
        evidence["permutations"] = permutation_test(runs[0], evidence["timing"], is_open, saved, workers)
        verdict = judge(holdout, evidence["timing"], evidence["permutations"]) if holdout else verdict
    folds = [
        Fold(
            best=winner,
            holdout=tested[number] if number < len(tested) else None,
            qualified=bool(search.leader.qualified[0]),
            evaluations=search.evaluations,
        )
        for number, (search, winner) in enumerate(zip(searches, winners, strict=True))
    ]
    leaders, any_ruined = (
        join([each.leader for each in searches]),
        any(trials.ruined.any() for each in searches for trials in each.generations),
    )
    no_winner = without_winner(searches[0].scoring, leaders, winners, several=tester.combined, any_ruined=any_ruined)
    return Outcome(folds=folds, holdout=holdout, verdict=no_winner or verdict, evidence=evidence)


def examine_out_of_sample(tester: Backtester, result: Result, legs: Legs, seed: int, workers: Workers) -> Evidence:
    """`result` is that of trading the legs in turn."""
    tester = tester.between(Span(legs[0][0].first, legs[-1][0].last))
    timing = compare_with_random_timing(tester, legs, seed, workers)
    returns, years = bar_returns(result.equity.to_numpy()), years_of(tester.markets.span_times)
    mean_hold = float(result.trades["bars"].mean()) if len(result.trades) else 0.0
    intervals = bootstrap_intervals(returns, mean_hold, len(returns) / years, np.random.default_rng([seed, 2]))
    return Evidence(timing=timing, intervals=intervals)


def at_doubled_costs(tester: Backtester) -> Backtester:
    members = []
    for market in tester.markets:
        costs = market.terms.costs
        fee, slippage = (min(2 * each, 9_999.0) for each in (costs.fee_bps, costs.slippage_bps))  # 10,000 is all of it
        others = {
            name: 2 * getattr(costs, name) for name in ("borrow_rate", "fee_per_unit", "minimum_fee", "slippage_ticks")
        }
        doubled = replace(costs, fee_bps=fee, slippage_bps=slippage, **others)
        members.append(replace(market, terms=replace(market.terms, costs=doubled)))
    return replace(tester, markets=replace(tester.markets, members=members), surcharge=2.0)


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
