"""Neither a wrong clock nor a fund's yield is an edge."""

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Backtest, Float, Portfolio, Rules, Side, Strategy, optimize
from backtest.backtester import backtester_of
from backtest.market.flaws import flaws_in
from benchmarks.flawed_bars import resampled, walk
from tests.validation.common import FREE, fixed, in_process, timing_of

pytestmark = pytest.mark.filterwarnings("ignore::features.errors.DataWarning")


class CatchesUp(Strategy):
    gap = Float(0, 0.5)

    def rules(self, bars):
        behind = f.roc(bars.market("X").close, 1) - f.roc(bars.close, 1)
        return Rules(long=Side(behind > self.gap, max_hold=1), short=Side(behind < -self.gap, max_hold=1))


def correlated(bars, seed):
    return bars * walk(len(bars), seed, 0.004).set_axis(bars.index) / 100


def wrong_zone():
    own = walk(1_500, 1)
    return own, correlated(own, 2).shift(-1, freq="h")


def days_that_end_apart():
    hours = walk(24 * 1_500, 1)
    return (resampled(each, "1D")[1:-1] for each in (hours.tz_convert("Asia/Shanghai"), correlated(hours, 2)))


@pytest.mark.parametrize("markets", [wrong_zone, days_that_end_apart])
@pytest.mark.parametrize("is_basket", [False, True])
def test_a_market_that_closes_later_than_its_times_say_gives_no_edge(markets, is_basket, monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 5)
    own, other = markets()
    test = Backtest(CatchesUp, own, references={"X": other}, costs=FREE)
    test = Portfolio(CatchesUp, {"A": own, "X": other}, costs=FREE) if is_basket else test
    run = optimize(test, population=4, generations=1, holdout=0.4, seed=1, engine=in_process())
    (check,) = run.evidence["data"]
    assert run.evidence["timing"]["p_value"] < 0.001
    assert (run.verdict, check["kind"], check["column"], check["gain_depends"]) == (
        "inconclusive",
        "lead_lag",
        "X",
        True,
    )


@pytest.mark.parametrize(("hours", "led"), [(0, ""), (-5, "ABC"), (5, "ABCD")])
def test_one_wrong_clock_in_a_basket_is_found_with_its_lag(hours, led):
    basket = {name: correlated(walk(1_500, 1), seed) for seed, name in enumerate("ABCD", 2)}
    basket["D"] = basket["D"].shift(hours, freq="h")
    flaws = flaws_in(backtester_of(Portfolio("ema_cross", basket)).markets)
    assert {market.name: flaw.delay for each in flaws for market, flaw in each.found.items()} == dict.fromkeys(led, 5)


def test_the_yield_of_a_fund_that_hardly_moves_is_no_excess_return():
    basket = {f"S{seed}": walk(500, seed, 0.012, freq="B") for seed in range(4)}
    worth = pd.Series(np.exp(0.04 / 252 * np.arange(500)), basket["S0"].index)
    bills = walk(500, 9, 0.0002, freq="B").mul(worth, axis=0)
    in_bills = fixed(lambda bars: Rules(weights=f.where(bars.is_market("BILLS"), 0.9, 0.0)))
    test = Portfolio(in_bills, basket | {"BILLS": bills}, costs=FREE)
    assert test.run().metrics["sharpe"] > 8
    assert timing_of(test).p_value > 0.1
