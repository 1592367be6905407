"""The search repeated on copies with nothing to predict."""

import numpy as np
import pytest

from backtest import Backtest, Engine, InputError, Portfolio, optimize, walk_forward
from backtest.backtester import backtester_of
from backtest.runs import Runner, SearchSettings, WalkForward
from backtest.validation import permutations
from backtest.validation.checks import Timing
from benchmarks import markets
from tests.validation.common import FREE, in_process

SMALL = {"population": 6, "generations": 2, "min_trades": 5, "seed": 1}


@pytest.fixture(autouse=True)
def _few_shuffles(monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 5)


def scripted(monkeypatch, results, **options):
    """The evidence if the copies give these results: the real one lies between -100 and 100."""
    left = iter(results)
    monkeypatch.setattr(permutations, "_search_a_copy", lambda *_: next(left) * 100.0)
    test = Backtest(markets.FollowTrend, markets.without_edge("flat", 3000, 0))
    found = optimize(test, **SMALL | options, engine=in_process()).evidence["permutations"]
    return found["count"], found["p_value"]


def test_p_values_are_besag_and_cliffords(monkeypatch):
    assert scripted(monkeypatch, [-1, 1, -1] * 40, permutations=99, holdout=0) == (29, 10 / 29)
    assert scripted(monkeypatch, [1] * 3 + [-1] * 40, permutations=19, holdout=0) == (19, 4 / 20)


def test_two_matches_end_a_test_that_cannot_change_the_verdict(monkeypatch):
    assert scripted(monkeypatch, [-1, 1, -1] * 40, permutations=99, holdout=0.01) == (5, 2 / 5)


def test_the_combined_p_value_is_stouffers_and_holds_its_level():
    stouffer = 0.007003  # the normal tail of (2 * 2.3263 + 0.8416) / sqrt(5)
    assert permutations.combine(Timing(0.2, 0), 0.01) == pytest.approx(stouffer / 0.8, rel=1e-3)
    assert permutations.combine(Timing(0.001, 0), 0.9) == pytest.approx(0.005)
    pairs = np.random.default_rng(0).random((40_000, 2)).tolist()
    assert 0.007 < np.mean([permutations.combine(Timing(one, 0), other) <= 0.01 for one, other in pairs]) < 0.011


def test_p_values_are_fair_on_a_rising_market_without_an_edge():
    p_values = []
    for seed in range(30):
        test = Backtest(markets.AfterSpike, markets.without_edge("rising", 2000, seed), costs=FREE)
        options = SMALL | {"generations": 1, "seed": seed, "holdout": 0, "permutations": 4}
        p_values.append(optimize(test, **options, engine=in_process()).evidence["permutations"]["p_value"])
    assert 0.48 < np.mean(p_values) < 0.72  # those of 0.2, 0.4 and so on to 1 are equally likely


def test_they_settle_a_weak_edge_and_change_nothing_else():
    test = Backtest(markets.FollowTrend, markets.with_trends(4, 15_000, 0))
    plain = optimize(test, **SMALL, engine=in_process())
    assert plain.verdict == "inconclusive"
    assert "250 permutations might" in plain.reasons[-1]
    run = optimize(test, **SMALL, permutations=49, engine=in_process())
    assert (run.verdict, run.evidence["permutations"]["count"], "by hand" in run.reasons[-1]) == ("edge", 49, True)
    assert run.trials.equals(plain.trials)
    assert run.evidence["timing"] == plain.evidence["timing"]


def test_a_walk_forward_permutes_only_bars_that_it_never_tests_on():
    basket = markets.basket(400, 0, 0.3)
    later = {name: bars.mul(np.where(bars.index >= "2020-12-01", 1.1, 1), axis=0) for name, bars in basket.items()}
    found = [
        walk_forward(Portfolio(markets.Rotation, each), test=100, **SMALL, permutations=2, engine=in_process()).evidence
        for each in (basket, later)
    ]
    assert found[0]["timing"] != found[1]["timing"]
    assert len({(each["permutations"]["count"], each["permutations"]["p_value"]) for each in found}) == 1


def test_a_copy_is_searched_for_as_many_generations_as_a_time_limit_allowed(monkeypatch):
    searched, search_a_copy = [], permutations._search_a_copy
    monkeypatch.setattr(
        permutations, "_search_a_copy", lambda *args: (search_a_copy(*args), searched.append(args[0]))[0]
    )
    test = Backtest(markets.FollowTrend, markets.without_edge("flat", 3000, 0))
    optimize(test, **SMALL | {"generations": 9}, time_limit=1e-9, permutations=2, engine=in_process())
    assert [(each.generation, each.stopped) for each in searched] == [(1, "generations")] * 2


def test_workers_give_the_same_bits_and_every_stage_reports():
    basket = markets.basket(500, 1, 0.3)
    tester = backtester_of(Portfolio(markets.Rotation, basket, references={"index": basket["M0"]}))

    def conclude(workers):
        stages, runner = {}, Runner(tester, SearchSettings(**SMALL, permutations=2), WalkForward(300, 100))
        with Engine(workers=workers, device="cpu") as engine:
            runner.advance(engine)
            return runner.conclude(engine, lambda stage, _, total: stages.update({stage: total})).evidence, stages

    (alone, stages), (pooled, _) = conclude(1), conclude(2)
    assert (alone["timing"], alone["permutations"]) == (pooled["timing"], pooled["permutations"])
    assert stages == {"Winners": 2, "Out-of-sample": 2, "Warm-up": 2, "Random entries": 5, "Permutations": 2}


@pytest.mark.parametrize("count", [-1, 10_001, 2.5, "many", True])
def test_a_bad_number_is_refused_at_once(count):
    with pytest.raises(InputError, match="permutations"):
        optimize(Backtest("ema_cross", markets.without_edge("flat", 100, 0)), permutations=count)
