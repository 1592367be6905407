import copy
import os
import pickle
import random
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import features as f
from backtest import Backtest, Choice, Costs, Engine, Float, InputError, Int, Rules, Side, Strategy, Window
from backtest.optimizer import Population
from backtest.optimizer_multicore import evolution_step_multicore
from tests.support.bars import random_bars

BARS = random_bars(1, 3000, price=1000)
CUSTOMERS_CHECK = """
import numpy as np
import pandas as pd
from backtest.optimizer import Population
from backtest.optimizer_multicore import evolution_step_multicore

for seed in range(25):
    np.random.seed(seed)
    walks = {name: 0.5 + np.cumsum(np.random.randn(1000) * 0.02) for name in ("open", "high", "low", "close")}
    times = pd.date_range("2024-01-01", periods=1000, freq="15min", tz="UTC")
    df = pd.DataFrame(walks | {"volume": np.random.randint(1000, 10000, 1000)}, index=times)
    pop = evolution_step_multicore(Population(size=4, seed_individual=None), df, n_workers=2)
    assert pop.generation == 1 and len(pop.individuals) == 4
"""


def step(population, data=BARS, times=1, **options):
    for _ in range(times):
        evolution_step_multicore(population, data, **{"n_workers": 1, "min_trades": 5, "verbose": False} | options)
    return population


def state(population):
    return [(each.params, each.fitness) for each in population.individuals]


def recording_strategy(seen, **parameters):
    def rules(self, bars):
        seen.append(tuple(vars(self).values()))
        above = bars.close > f.sma(bars.close, self.window)
        return Rules(long=Side(above, exit=~above))

    return type("Recorded", (Strategy,), {"rules": rules, **parameters})


def test_the_customers_script_runs_from_standard_input_on_broken_bars(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable], input=CUSTOMERS_CHECK, cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    lines = done.stdout.splitlines()
    assert len(lines) == 25
    assert all("Generation 1" in line and "pool" in line and "2 workers" in line for line in lines)
    assert "widened" in done.stderr


def test_the_first_step_scores_the_initial_individuals(capsys):
    population = Population(12, strategy="donchian_breakout", seed=3)
    before = population.individuals
    assert (population.generation, population.best, population.history) == (0, None, [])
    assert {(each.fitness, each.metrics) for each in before} == {(None, None)}

    assert step(population) is population
    assert capsys.readouterr().out == ""
    assert population.generation == 1
    assert sorted(str(each.params) for each in population.individuals) == sorted(str(each.params) for each in before)
    assert population.best.metrics == Backtest("donchian_breakout", BARS).run(population.best.params).metrics


def test_the_best_is_never_lost_and_the_search_gains():
    population = step(Population(20, strategy="rsi_reversion", seed=1), times=15)
    best = [entry["best"] for entry in population.history]
    assert best == sorted(best)
    assert best[-1] > best[0]
    assert best[-1] == population.best.fitness == max(each.fitness for each in population.individuals)
    assert len(population.individuals) == 20
    assert population.best in population.individuals


def test_no_candidate_is_simulated_twice_or_out_of_bounds():
    seen = []
    strategy = recording_strategy(
        seen, window=Window(2, "1d"), n=Int(1, 3), x=Float(0, 1, step=0.5), c=Choice(["", "b"])
    )
    population = step(Population(20, strategy=strategy, seed=1), times=25)
    expected = {(w, n, x, c) for w in range(2, 25) for n in (1, 2, 3) for x in (0, 0.5, 1) for c in ("", "b")}
    assert len(seen) == len(expected) == population.history[-1]["evaluations"]
    assert set(seen) == expected


def test_a_seed_individual_is_tried_with_defaults_for_the_rest():
    population = step(Population(3, {"ema_fast": "1d", "vol_z": 1.234}, seed=1))
    expected = Backtest("seller_exhaustion", BARS).run({"vol_z": 1.234}).params
    assert expected in [each.params for each in population.individuals]
    with pytest.raises(InputError, match=r"vol_z=9\.0 lies outside"):
        step(Population(3, {"vol_z": 9}))
    with pytest.raises(InputError, match="Did you mean 'vol_z'"):
        Population(3, {"volz": 2}, strategy="seller_exhaustion")
    adopted = step(Population(3, {"fast": 7, "slow": 77}), Backtest("ema_cross", BARS))
    assert {"fast": 7, "slow": 77} in [each.params for each in adopted.individuals]


def test_searches_disturb_neither_each_other_nor_the_global_generator():
    alone = step(Population(10, strategy="ema_cross", seed=5), times=4)
    mixed, other = Population(10, strategy="ema_cross", seed=5), Population(10, strategy="ema_cross", seed=6)
    for turn in range(4):
        random.seed(turn)
        before = random.getstate()
        step(mixed), step(other)
        assert random.getstate() == before
    assert state(mixed) == state(alone) != state(other)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"data": BARS * 2}, "bars"),
        ({"data": Backtest("ema_cross", BARS, start="2024-01-05")}, "span"),
        ({"data": Backtest("ema_cross", BARS, costs=Costs(fee_bps=0))}, "costs"),
        ({"data": Backtest("rsi_reversion", BARS)}, "strategy"),
        ({"objective": "calmar"}, "objective"),
        ({"min_trades": 6}, "min_trades"),
        ({"max_drawdown": 0.5}, "max_drawdown"),
    ],
)
def test_the_first_step_binds_the_data_and_settings(change, named):
    population = step(Population(4, strategy="ema_cross", seed=1))
    with pytest.raises(InputError, match=f"in: {named}"):
        step(population, **change)
    assert step(population, Backtest("ema_cross", BARS.copy())).generation == 2


def test_an_objective_written_inside_the_loop_is_the_same_objective():
    population = Population(4, strategy="ema_cross", seed=1)
    for _ in range(2):
        step(population, objective=lambda metrics: metrics["trades"])
    assert population.best.fitness == population.best.metrics["trades"]


def test_broken_bars_are_warned_of_once():
    with warnings.catch_warnings(record=True, action="always") as caught:
        step(Population(4, strategy="ema_cross", seed=1), BARS.assign(high=BARS.low - 1), times=3)
    assert ["3,000" in str(each.message) for each in caught] == [True]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_strategy_that_raises_stops_the_step_and_changes_nothing(workers):
    class Fragile(Strategy):
        n = Int(0, 3)

        def rules(self, bars):
            return Rules(long=Side(bars.close > 1 / self.n))

    population = Population(4, strategy=Fragile, seed=1)
    with Engine(workers=workers) as engine, pytest.raises(InputError, match=r"1 / self.n(?s:.*)ZeroDivision(?s:.*)n=0"):
        step(population, engine=engine, n_workers=None)
    assert (population.generation, population.best) == (0, None)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_carries_on_as_the_population_does(duplicate):
    population = step(Population(6, strategy="ema_cross", seed=1))
    best, twin = population.best, duplicate(population)
    assert twin.best is not best
    ours, its = ([each.params for each in step(one, times=2).individuals] for one in (population, twin))
    assert ours == its
