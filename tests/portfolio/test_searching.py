"""A portfolio goes wherever a backtest does."""

import numpy as np
import pytest

import features as f
from backtest import Engine, InputError, Int, Portfolio, Rules, Side, Strategy, optimize, walk_forward
from backtest.optimizer import Population
from backtest.optimizer_multicore import evolution_step_multicore
from tests.support.bars import random_bars

pytestmark = pytest.mark.usefixtures("unchecked_bars")

SEARCH = {"population": 6, "generations": 2, "min_trades": 1, "seed": 1, "engine": Engine(workers=1, device="cpu")}
BARS = {name: random_bars(seed, 300, price=500) for seed, name in enumerate("ABCD")}
BARS |= {"C": BARS["C"][:100], "D": BARS["D"][260:]}  # each is missing from some fold


class Dips(Strategy):
    window = Int(2, 20, default=3)

    def rules(self, bars):
        rsi = f.rsi(bars.close, self.window)
        return Rules(long=Side(rsi < 45, exit=rsi > 55, rank=-rsi))


class Rotation(Dips):
    def rules(self, bars):
        return Rules(weights=f.where(f.rank(f.roc(bars.close, self.window)) == 1, 0.9, 0), rebalance=bars.volume < 9)


def test_a_search_scores_the_portfolio_s_own_metrics():
    run = optimize(Portfolio(Dips, BARS, max_positions=2), **SEARCH)
    training = Portfolio(Dips, BARS, max_positions=2, end=run.best.equity.index[-1])
    again = training.run_many({"window": window} for window in run.trials["window"])
    np.testing.assert_array_equal(run.trials["sharpe"], again["sharpe"])
    holdout = Portfolio(Dips, BARS, max_positions=2, start=run.holdout.equity.index[0]).run(run.best.params)
    assert run.holdout.fills.equals(holdout.fills)
    assert set(holdout.trades.market) == {"A", "B", "D"}


def test_walk_forward_carries_one_account_from_fold_to_fold():
    run = walk_forward(Portfolio(Rotation, BARS), train=90, test=70, **SEARCH)
    cash, curves, fills = 10_000.0, [], 0
    for fold in run.folds.itertuples():
        leg = Portfolio(Rotation, BARS, cash=cash, start=fold.test_from, end=fold.test_to).run({"window": fold.window})
        cash, fills = leg.metrics["final_equity"], fills + len(leg.fills)
        curves.append(leg.equity)
    assert len(curves) == 3
    np.testing.assert_array_equal(run.holdout.equity, np.concatenate(curves))
    assert len(run.holdout.fills) == fills
    assert run.holdout.contributions.contribution.sum() == pytest.approx(cash / 10_000 - 1)


def test_a_population_is_bound_to_its_portfolio():
    population, options = Population(size=4, seed=1), {"engine": SEARCH["engine"], "min_trades": 1, "verbose": False}
    for _ in range(2):
        evolution_step_multicore(population, Portfolio(Dips, BARS, max_positions=2), **options)
    best = Portfolio(Dips, BARS, max_positions=2).run(population.best.params)
    assert population.best.fitness == best.metrics["sharpe"]
    with pytest.raises(InputError, match="max_positions"):
        evolution_step_multicore(population, Portfolio(Dips, BARS, max_positions=3), **options)


def test_portfolios_are_not_combined():
    with pytest.raises(InputError, match="Give it alone"):
        optimize({"one": Portfolio(Dips, BARS), "two": Portfolio(Dips, BARS)}, **SEARCH)
