"""The Monte Carlo permutation test: the whole search again, on copies of its training bars with nothing to predict.

Each winner is measured by the t-statistic of its excess return in training. The search flatters it on the copies as
much as on the real bars, so the real one's rank among them is a fair p-value. It owes nothing to the out-of-sample
bars, and so the two p-values can be combined.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from statistics import NormalDist, fmean

import numpy as np

from backtest.errors import InputError
from backtest.search.search import Search, SearchSettings
from backtest.strategy.base import Params
from backtest.validation.checks import Permutations, Timing
from backtest.validation.exposure import Traded, trade
from backtest.validation.moves import Moves
from backtest.validation.null_model import NullModel
from backtest.validation.timing import ExcessReturn, excess_return, per_trade
from backtest.validation.workers import Workers
from features.indicators.custom import already_checked

SUGGESTED = 250
_FEWEST_MATCHES, _MOST_MATCHES = 2, 10
_FOR_BOTH = 0.8  # of the chance of a false edge. The rest is for a holdout that is strong enough by itself
_NORMAL = NormalDist()
_NEARLY_CERTAIN = 1e-16


@dataclass(frozen=True)
class Saved:
    """The copies' t-statistics so far, and where to keep them as they grow."""

    copies: list[float] = field(default_factory=list)
    save: Callable[[Sequence[float]], object] = lambda copies: None


def permutation_test(
    search: Search, judged: Params, timing: Timing | None, is_open: bool, saved: Saved, workers: Workers
) -> Permutations:
    """`is_open` says whether the result can still change the verdict.

    The copies give their winners. So where another candidate is `judged`, it counts for no more than the real winner.
    It ends early once enough copies have done as well as the real bars, with Besag and Clifford's p-value.
    """
    most, evolution = search.settings.permutations or 0, search.evolution
    null_model, settings = NullModel(evolution.tester.markets), _as_searched(search)
    excess, traded = _in_training(search, null_model.moves, judged)
    real, copies, matches = excess.t_statistic(), list[float](), 0
    if judged != _winner(search):
        real = min(real, _t_of_winner(search, null_model.moves))
    enough = _MOST_MATCHES if timing is None else _enough_matches(timing, most) if is_open else _FEWEST_MATCHES
    while len(copies) < most and matches < enough:
        if len(copies) == len(saved.copies):
            markets = null_model.copy(np.random.default_rng([evolution.seed, 3, len(copies)]))
            again = Search(replace(evolution.tester, markets=markets), settings)
            saved.copies.append(_search_a_copy(again, null_model.moves, workers, len(copies), most))
            saved.save(saved.copies)
        copies.append(saved.copies[len(copies)])
        matches += copies[-1] >= real
    p_value = matches / len(copies) if matches == enough else (matches + 1) / (most + 1)
    combined = combine(timing, min(p_value, 1 - 0.5 / (len(copies) + 1))) if timing else None
    gain, trading, holding = per_trade(excess, traded)
    earned = max(1 - max(fmean(copies), 0.0) / real, 0.0) if real > 0 else 1.0
    net_gain = earned * gain - trading - max(holding, 0.0)
    return Permutations(len(copies), p_value, combined, real, copies, net_gain, _edge_level(timing))


def combine(timing: Timing, p_value: float) -> float:
    """Stouffer's method, weighted by the bars. With Bonferroni's beside it, a strong holdout cannot be outvoted."""
    share = timing.training_share
    both = _NORMAL.cdf(math.sqrt(share) * _z(p_value) + math.sqrt(1 - share) * _z(timing.p_value))
    return min(both / _FOR_BOTH, timing.p_value / (1 - _FOR_BOTH), 1.0)


def could_pass(timing: Timing, so_far: Permutations | None) -> bool:
    """Whether the suggested number of permutations, with those made so far, could give a significant result."""
    count, matches = (so_far.count, so_far.matches) if so_far else (0, 0)
    return count < SUGGESTED and matches < _matches_to_fail(timing, SUGGESTED)


def _edge_level(timing: Timing | None) -> float:
    return Permutations.edge_level * (timing.share_of_level if timing else 1.0)


def _z(p_value: float) -> float:
    return _NORMAL.inv_cdf(min(max(p_value, _NEARLY_CERTAIN), 1 - _NEARLY_CERTAIN))


def _matches_to_fail(timing: Timing, most: int) -> int:
    """So many copies that do as well make the combined p-value too large, or are as many as are waited for."""
    p_values = [(matches + 1) / (most + 1) for matches in range(_MOST_MATCHES)]
    return sum(combine(timing, each) <= _edge_level(timing) for each in p_values)


def _enough_matches(timing: Timing, most: int) -> int:
    return max(_matches_to_fail(timing, most), _FEWEST_MATCHES)


def _as_searched(search: Search) -> SearchSettings:
    """Settings that search a copy as long as the real bars were, whether a clock or the user ended that."""
    if search.stopped == "patience":
        return replace(search.settings, time_limit=None)
    return replace(search.settings, generations=search.generation, patience=None, time_limit=None)


def _search_a_copy(search: Search, moves: Moves, workers: Workers, done: int, most: int) -> float:
    try:
        with already_checked():
            while not search.stopped:
                workers.progress("Permutations", done, most)
                search.step(workers.engine)
            return _t_of_winner(search, moves) if search.evolution.evaluations else 0.0
    except InputError as error:
        error.add_note(f"This was on permutation {done + 1:,}. For a verdict without them, ask for 0 permutations.")
        raise


def _winner(search: Search) -> Params:
    return search.evolution.params_of(search.evolution.leader)[0]


def _t_of_winner(search: Search, moves: Moves) -> float:
    return _in_training(search, moves, _winner(search))[0].t_statistic()


def _in_training(search: Search, moves: Moves, params: Params) -> tuple[ExcessReturn, list[list[Traded]]]:
    evolution = search.evolution
    traded = [list(trade(evolution.tester, params))]
    return excess_return(moves, evolution.tester.markets, traded), traded
