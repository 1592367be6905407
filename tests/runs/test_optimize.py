import random

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import (
    Backtest,
    Choice,
    Costs,
    Engine,
    InputError,
    Int,
    Rules,
    Side,
    Strategy,
    Window,
    optimize,
    walk_forward,
)
from backtest.data import demo_bars
from backtest.optimizer import Population
from backtest.optimizer_multicore import evolution_step_multicore
from benchmarks import rivals
from tests.support.bars import candles, random_bars

BARS = random_bars(2, 5000, price=1000)
TEST = Backtest("rsi_reversion", BARS)


class Small(Strategy):
    window = Window(2, 31)

    def rules(self, bars):
        above = bars.close > f.sma(bars.close, self.window)
        return Rules(long=Side(above, exit=~above), require=self.window != 10)


def search(test=TEST, workers=1, **options):
    with Engine(workers=workers, device="cpu") as engine:
        return optimize(test, **{"population": 16, "generations": 5, "seed": 7} | options, engine=engine)


@pytest.mark.parametrize("objective", ["sharpe", "sharpe,max_drawdown"])
def test_one_seed_gives_one_result_on_any_number_of_workers(objective):
    one, *others = (search(workers=workers, objective=objective) for workers in (1, 2, 3))
    for other in others:
        pd.testing.assert_frame_equal(other.trials, one.trials, check_exact=True)
        assert (other.best.params, other.history, other.reasons) == (one.best.params, one.history, one.reasons)
        assert repr(other.evidence) == repr(one.evidence)
    assert search(seed=8, objective=objective).best.params != one.best.params


def test_the_winner_is_the_best_trial_and_replays_exactly():
    run = search()
    top = run.trials.loc[run.trials.fitness.idxmax()]
    assert top[list(run.best.params)].to_dict() == run.best.params
    assert top[list(run.best.metrics)].to_dict() == run.best.metrics
    assert run.evaluations == len(run.trials.drop_duplicates(list(run.best.params))) == 16 * 5
    for result, span in ((run.best, {"end": BARS.index[3999]}), (run.holdout, {"start": BARS.index[4000]})):
        alone = Backtest("rsi_reversion", BARS, **span).run(run.best.params)
        assert alone.metrics == result.metrics
        pd.testing.assert_frame_equal(alone.trades, result.trades, check_exact=True)


def test_replacing_the_held_out_bars_changes_nothing_in_the_search():
    other = pd.concat([BARS[:4000], random_bars(3, 5000, price=500)[4000:]])
    run, changed = search(), search(Backtest("rsi_reversion", other))
    pd.testing.assert_frame_equal(changed.trials, run.trials, check_exact=True)
    assert changed.best.params == run.best.params
    for name in ("deflated_sharpe", "overfitting", "sensitivity"):
        assert changed.evidence[name] == run.evidence[name]
    assert changed.holdout.metrics != run.holdout.metrics


def test_steps_by_hand_are_the_same_search():
    population = Population(16, seed=7)
    for _ in range(5):
        evolution_step_multicore(population, TEST, n_workers=1, verbose=False)
    run = search(holdout=0)
    assert (run.best.params, run.history) == (population.best.params, population.history)
    assert (run.holdout, run.verdict) == (None, "inconclusive")


def test_a_drawn_seed_repeats_the_run():
    run = search(seed=None)
    assert search(seed=run.seed).best.params == run.best.params


def test_when_none_qualifies_the_nearest_miss_is_shown():
    run = search(min_trades=100_000)
    assert (run.qualified, run.verdict) == (False, "inconclusive")
    assert "No candidate had 100,000 or more trades" in run.reasons[0]
    assert run.best.metrics["trades"] == run.trials.trades.max()


def test_the_drawdown_limit_overrules_a_better_score():
    free = search(objective="trades")
    limit = free.best.metrics["max_drawdown"] / 2
    run = search(objective="trades", max_drawdown=limit)
    assert run.qualified
    assert run.best.metrics["max_drawdown"] <= limit
    assert run.best.metrics["trades"] < run.trials.trades.max()


def test_a_small_space_is_searched_whole_and_the_run_ends():
    run = search(Backtest(Small, BARS), population=8, generations=1000, holdout=0)
    assert (run.stopped, len(run.history)) == ("exhausted", 4)
    assert sorted(run.trials.window) == [window for window in range(2, 32) if window != 10]
    assert run.best.metrics["sharpe"] == run.trials.sharpe.max()


def test_a_single_point_is_one_evaluation_unless_require_refuses_it():
    assert search(Backtest(Small, BARS), pins={"window": 5}).evaluations == 1
    with pytest.raises(InputError, match=r"(?s)false for every candidate.*line \d+:.*require="):
        search(Backtest(Small, BARS), pins={"window": 10})


def test_patience_ends_the_run_that_many_generations_after_the_last_gain():
    run = search(generations=500, patience=3)
    best = [entry["best"] for entry in run.history]
    assert run.stopped == "patience"
    assert best.index(best[-1]) == len(best) - 4
    assert all(best[at] < best[at + 3] for at in range(len(best) - 4))


def test_a_time_limit_still_gives_a_result():
    run = search(generations=10**6, time_limit=1e-9)
    assert (run.stopped, len(run.history)) == ("time_limit", 1)


def test_pins_and_ranges_shape_the_trials():
    trials = search(pins={"oversold": 45}, ranges={"rsi_window": (60, "70h")}).trials
    assert set(trials.oversold) == {45.0}
    assert trials.rsi_window.between(60, 70).all()


def test_two_objectives_report_the_front_of_all_trials():
    run = search(objective=["total_return", "trades"], min_trades=1)
    points = list(run.trials.query("qualified")[["total_return", "trades"]].itertuples(index=False, name=None))
    expected = {p for p in points if not any(q != p and q[0] >= p[0] and q[1] >= p[1] for q in points)}
    assert set(zip(run.front.total_return, run.front.trades, strict=True)) == expected
    assert len(expected) > 2
    assert (run.best.metrics["total_return"], run.best.metrics["trades"]) in expected


def test_the_evidence_is_what_separate_backtests_give():
    run = search()
    dear = Backtest("rsi_reversion", BARS, costs=Costs(fee_bps=10, slippage_bps=10), start=BARS.index[4000])
    assert run.evidence["doubled_costs"]["unseen"] == dear.run(run.best.params).metrics
    assert run.evidence["deflated_sharpe"]["trials"] == run.trials.sharpe.count()
    training = Backtest("rsi_reversion", BARS, end=BARS.index[3999])
    assert list(run.evidence["sensitivity"]) == list(run.best.params)
    for name, moves in run.evidence["sensitivity"].items():
        table = training.run_many([run.best.params | {name: move["value"]} for move in moves])
        assert [move["score"] for move in moves] == pytest.approx(list(table.sharpe), nan_ok=True)
        assert len(moves) >= 3


def test_the_search_finds_the_demo_markets_planted_rebound():
    assert search(Backtest("seller_exhaustion", demo_bars()), population=50, generations=10).verdict == "edge"


def test_the_search_beats_random_draws_and_keeps_its_diversity():
    test = Backtest("seller_exhaustion", random_bars(4, 6000, price=1000), costs=Costs(fee_bps=0, slippage_bps=0))
    problem = rivals.Problem(test, Engine(workers=1, device="cpu"))
    runs = [search(test, population=50, generations=30, holdout=0, seed=seed) for seed in range(3)]
    assert min(run.best.metrics["sharpe"] for run in runs) > rivals.random_search(problem, 5000, seed=0)
    assert min(run.history[-1]["diversity"] for run in runs) > 0.4


@pytest.mark.parametrize(
    "bad",
    [
        *({"population": 1}, {"generations": 0}, {"holdout": 1}, {"holdout": 1e-6}, {"seed": -1}, {"min_trades": 2.5}),
        *({"max_drawdown": 25}, {"patience": 0}, {"time_limit": 0}),
    ],
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        search(**bad)


@pytest.mark.parametrize("score", [float("nan"), float("-inf")])
def test_an_objective_that_rejects_every_candidate_has_no_winner(score):
    run = search(objective=lambda metrics: score)
    assert run.verdict == "inconclusive"
    assert "arbitrary" in run.reasons[0]


def test_trials_keep_mixed_options_and_parameters_named_like_metrics():
    class Awkward(Small):
        sharpe = Choice([None, 10])
        param_sharpe = Choice([1, 2])

    trials = search(Backtest(Awkward, BARS), pins={"window": 5}).trials
    found = set(zip(map(repr, trials.param_param_sharpe), trials.param_sharpe, strict=True))
    assert found == {("None", 1), ("None", 2), ("10", 1), ("10", 2)}
    assert trials.sharpe.nunique() == 1


class Levered(Strategy):
    """The higher the leverage, the higher the Sharpe, up to the crash that ruins it."""

    leverage = Int(1, 20)

    def rules(self, bars):
        return Rules(long=Side(True, max_hold=5, leverage=self.leverage))


def rising_then_crashing(fall):
    prices = 100 * np.cumprod(1.01 + 0.002 * np.sin(np.arange(400)))
    return candles([*prices.tolist(), *[(prices[-1], prices[-1], (1 - fall) * prices[-1], prices[-1])] * 3])


def test_a_candidate_that_is_ruined_never_wins():
    settings = {"holdout": 0, "min_trades": 0, "seed": 1, "engine": Engine(workers=1)}
    run = optimize(Backtest(Levered, rising_then_crashing(0.15)), objective="win_rate,total_return", **settings)
    assert (run.best.params, run.qualified) == ({"leverage": 6}, True)
    assert run.trials.qualified.tolist() == (run.trials.final_equity > 0).tolist() != [True] * 20
    run = optimize(Backtest(Levered, rising_then_crashing(0.15)), ranges={"leverage": (8, 20)}, **settings)
    assert (run.qualified, run.reasons[0][:42]) == (False, "Every candidate lost all of its equity in ")
    run = optimize(Backtest(Levered, rising_then_crashing(0.15)), **settings | {"min_trades": 999})
    assert (run.best.metrics["final_equity"] > 0, "without losing all" in run.reasons[0]) == (True, True)


@pytest.mark.parametrize("search", [optimize, walk_forward])
def test_a_winner_that_does_not_replay_stops_the_run(search):
    class Dice(Strategy):
        window = Int(2, 30)

        def rules(self, bars):
            return Rules(long=Side(bars.close > f.sma(bars.close, self.window), max_hold=3, size=1 - random.random()))

    with pytest.raises(InputError, match=r"scored a sharpe of .* when it was run again.*Dice uses random numbers"):
        search(Backtest(Dice, random_bars(1, 600, price=1000)), population=4, generations=1, engine=Engine(workers=1))
