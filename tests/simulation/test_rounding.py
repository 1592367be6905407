"""Prices that are equal up to rounding are equal: decimal prices trade as the same bars do in whole ticks."""

import random

import pandas as pd
import pytest

from backtest import Backtest, Costs
from backtest.backtester import backtester_of
from backtest.runs import next_order
from tests.support.bars import PRICES, candles, random_bars
from tests.support.compare import assert_same_outcome, reference_outcome
from tests.support.strategies import strategy_of

FREE = {"fee_bps": 0, "slippage_bps": 0}
_FILLS = ["entry_price", "exit_price"]
_EXACT = ["side", "entry_time", "exit_time", "reason"]
_COMPARED = _EXACT + _FILLS


def rules_in_ticks(seed, ticks_per_unit):
    def define(kit, bars):
        pick = random.Random(seed).choice

        def level(direction, kinds=("distance", "price")):
            kind, distance = pick(kinds), pick([1, 2, 3, 5, 7]) / ticks_per_unit
            value = {"distance": distance, "price": bars.close + direction * distance, "risk": pick([1.0, 2.0, 3.0])}
            return getattr(kit.Level, kind)(value[kind])

        def side(sign):
            options = {
                "stop": level(-sign),
                "target": pick([None, level(sign, ("distance", "price", "risk"))]),
                "trail": pick([None, level(-sign, ("distance",))]),
                "break_even": pick([None, level(sign, ("distance", "price", "risk"))]),
                **pick([{}, {"limit": level(-sign), "expires": 3}, {"trigger": level(sign), "expires": 3}]),
            }
            return kit.Side(sign * (bars.volume - 50) > 25, size=0.1, **options)

        return kit.Rules(long=side(1), short=side(-1))

    return define


@pytest.mark.parametrize(("price", "ticks_per_unit"), [(110_000, 100_000), (2_020, 100), (9_000_000, 100), (12, 10)])
def test_decimal_prices_trade_as_whole_ticks_do(price, ticks_per_unit):
    reasons = set()
    for seed in range(25):
        in_ticks = random_bars(seed, 200, price=price, step=1.5, tick=1.0)
        decimal = in_ticks.assign(**{name: in_ticks[name] / ticks_per_unit for name in PRICES})
        define = rules_in_ticks(seed, ticks_per_unit)
        test = Backtest(strategy_of(define), decimal, costs=Costs(**FREE))
        found = test.run()
        exact = Backtest(strategy_of(rules_in_ticks(seed, 1)), in_ticks, costs=Costs(**FREE)).run()

        scaled = found.trades.assign(**{name: found.trades[name] * ticks_per_unit for name in _FILLS})
        pd.testing.assert_frame_equal(scaled[_COMPARED], exact.trades[_COMPARED], rtol=1e-12, atol=1e-9)
        assert found.dropped_signals == exact.dropped_signals
        assert found.metrics["ambiguous_bars"] == exact.metrics["ambiguous_bars"]
        assert test.run_many([{}]).iloc[0].to_dict() == pytest.approx(found.metrics, rel=0, abs=0, nan_ok=True)
        reference = pd.DataFrame(reference_outcome(define, decimal, **FREE).trades, columns=found.trades.columns)
        assert reference[_EXACT].to_numpy().tolist() == found.trades[_EXACT].to_numpy().tolist()
        reasons |= set(found.trades.reason)
    assert reasons >= {"stop", "target", "trail", "break_even"}


@pytest.mark.parametrize("cents", range(1_001, 1_400, 21))
def test_an_exact_touch_of_ruin_is_ruin(cents):
    def leveraged(kit, bars):
        return kit.Rules(long=kit.Side(bars.volume > 0, leverage=4))

    def short(kit, bars):
        return kit.Rules(short=kit.Side(bars.volume > 0))

    price = 4 * cents / 100
    for define, fatal in ((leveraged, (price, price, 3 * cents / 100, price)), (short, 8 * cents / 100)):
        bars = candles([price, price, fatal, price], volume=[1, 0, 0, 0])
        result = Backtest(strategy_of(define), bars, costs=Costs(**FREE)).run()
        assert (result.trades.reason.tolist(), result.metrics["final_equity"]) == (["ruin"], 0)
        assert_same_outcome(result, reference_outcome(define, bars, **FREE))


def test_the_next_order_is_not_sized_at_a_close_that_equals_its_stop():
    def define(kit, bars):
        return kit.Rules(long=kit.Side(bars.volume > 0, stop=kit.Level.price(20.2 - 0.1)))

    (job,) = backtester_of(Backtest(strategy_of(define), candles([20.1, 20.1], volume=[0, 1]))).jobs
    order = next_order(job, {}).order
    assert (order["open_above"], order["size"]) == (pytest.approx(20.1), None)
