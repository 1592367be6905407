import math

import numpy as np
import pytest

from backtest import InputError
from backtest.search import selection
from backtest.search.scoring import Scoring
from backtest.search.selection import compromise, pareto_front
from backtest.search.trials import Trials
from backtest.simulation.metrics import METRICS


def scored(rows, objective="sharpe", min_trades=0, max_drawdown=None):
    scoring = Scoring.checked(objective, min_trades, max_drawdown)
    metrics = np.array([[row.get(name, 50.0 if name == "trades" else 0.0) for name in METRICS] for row in rows])
    block = scoring.assess([metrics])
    numbers = np.arange(len(rows))
    return Trials(numbers, np.empty((len(rows), 0)), *block)


def rank(trials, genes=None):
    return selection.rank(trials, np.array(genes or trials.numbers[:, None], dtype=float))


def test_those_that_miss_a_limit_rank_last_by_how_far_they_miss():
    rows = [
        dict.fromkeys(METRICS, math.nan),  # its `require` was false
        {"sharpe": 9, "trades": 3},
        {"sharpe": 8, "trades": 29},
        {"sharpe": 7, "max_drawdown": 0.3},
        {"sharpe": math.nan},
        {"sharpe": -5, "trades": 30, "max_drawdown": 0.2},
        {"sharpe": 1},
    ]
    trials = scored(rows, min_trades=30, max_drawdown=0.2)
    ranked = trials.take(rank(trials))
    assert ranked.numbers.tolist() == [6, 5, 4, 2, 3, 1, 0]
    assert (ranked.misses == 0).tolist() == [True] * 3 + [False] * 4
    assert ranked.fitness.tolist() == [1, -5] + [-math.inf] * 5


@pytest.mark.parametrize("objective", ["sharpe", "sharpe,trades", lambda m: m["sharpe"]])
def test_ruin_fails_the_constraints_by_more_than_anything_else(objective):
    trials = scored(
        [{"sharpe": 9, "total_return": -1}, {"trades": 0, "max_drawdown": 0.99}, {"sharpe": -1}], objective, 30, 0.01
    )
    assert (rank(trials).tolist(), pareto_front(trials).tolist()) == ([2, 1, 0], [2])
    assert (trials.qualified.tolist(), trials.simulated.all()) == ([False, False, True], True)


@pytest.mark.parametrize("combine", ["mean", "worst"])
def test_ruin_on_any_market_fails_them(combine):
    solvent, mixed = scored([{}, {}]).metrics, scored([{}, {"total_return": -1}]).metrics
    assert (Scoring.checked("sharpe", 0, None, combine).assess([solvent, mixed])[2] == 0).tolist() == [True, False]


def test_a_cent_left_of_ten_thousand_is_ruin_too():
    trials = scored([{"total_return": left / 10_000 - 1} for left in (1e-11, 0.009, 0.02)], "win_rate")
    assert trials.ruined.tolist() == [True, True, False]


def test_scores_that_differ_by_rounding_are_equal_on_the_front():
    pairs = (1.0, 0.3), (1.0 + 2e-16, 0.1 + 0.2), (0.5, 0.3 - 1e-16), (0.1, 1e-16), (0.05, 0.0), (1.0 + 1e-9, 0.31)
    trials = scored([{"sharpe": a, "max_drawdown": b} for a, b in pairs], "sharpe,max_drawdown")
    assert pareto_front(trials).tolist() == [5, 0, 3]


@pytest.mark.parametrize("name", METRICS)
def test_each_metric_is_searched_in_its_natural_direction(name):
    costs_and_risks = {"max_drawdown", "volatility", "fees", "exposure", "ambiguous_bars"}
    assert rank(scored([{name: 1}, {name: 2}], name)).tolist()[0] == (0 if name in costs_and_risks else 1)


def test_a_function_sees_only_candidates_that_meet_the_constraints():
    rows = [{"trades": 0}, {"fees": 100}, {"fees": 200}]
    assert rank(scored(rows, lambda m: m["fees"] / m["trades"], min_trades=1)).tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("objective", "message"),
    [
        ("sharp", "Did you mean 'sharpe'"),
        ("sharpe,sharpe", "each once"),
        ([], "one or more"),
        (lambda m: m["profit"], r"test_ranking.py, line \d+:(?s:.*)KeyError: 'profit'"),
        (lambda m: None, "must return one number"),
    ],
)
def test_bad_objectives(objective, message):
    with pytest.raises(InputError, match=message):
        scored([{}], objective)


def test_a_crowd_around_one_peak_makes_room_for_another():
    genes = [[0.5 + at / 1000] for at in range(10)] + [[0.0]]
    assert rank(scored([{"sharpe": 20 - at} for at in range(11)]), genes).tolist()[:6] == [0, 1, 2, 3, 10, 4]


def test_the_front_is_what_nothing_dominates():
    points = np.random.default_rng(0).integers(0, 30, (300, 3))
    rows = [{"sharpe": a, "max_drawdown": b, "cagr": c} for a, b, c in points]
    trials = scored(rows, "sharpe,max_drawdown,cagr")
    good = points * [1, -1, 1]
    expected = {tuple(p) for p in good if not any((q >= p).all() and (q > p).any() for q in good)}
    assert sorted(map(tuple, trials.scores[pareto_front(trials)])) == sorted(expected)
    assert set(map(tuple, trials.scores[rank(trials)[: len(expected)]])) == expected


def test_the_pick_is_nearest_to_the_ideal_on_scaled_objectives():
    rows = [{"sharpe": a, "max_drawdown": b} for a, b in ((3.0, 0.5), (2.9, 0.4), (2.4, 0.2), (1.0, 0.1))]
    trials = scored(rows, "sharpe,max_drawdown")
    front = trials.take(pareto_front(trials))
    assert front.numbers[compromise(front)] == 2


@pytest.mark.parametrize("objective", ["sharpe", "sharpe,cagr"])
def test_of_equals_the_oldest_is_on_the_front(objective):
    trials = scored([{"sharpe": 1}, {"sharpe": 2}, {"sharpe": 2}], objective).take(np.array([2, 0, 1]))
    assert trials.numbers[pareto_front(trials)].tolist() == [1]
