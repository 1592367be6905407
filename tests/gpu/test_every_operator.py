"""Every public operator has the CPU's bits on a card, on longer bars and beside a trader's own indicator too."""

import pytest

import features as f
from backtest import Backtest, Engine, Int, Rules, Side
from tests.execution.support import assert_same_bits, on_cpu
from tests.support.bars import random_bars, with_holes
from tests.support.operators import on_two_timeframes, running_peak
from tests.support.strategies import strategy_of

pytestmark = pytest.mark.usefixtures("lasting_card")


def test_features():
    for count in (2, 259, 1_093):
        bars = with_holes(random_bars(count, count, tick=0.25), count, 0.003)
        found, expected = (f.build_features(bars, lambda b: on_two_timeframes(b, 7), device=d) for d in ("cuda", "cpu"))
        assert_same_bits(found, expected)
    assert expected.notna().any().all()


@pytest.mark.parametrize("mode", [{"workers": 2}, {"gpus": "0", "workers_per_gpu": 1}], ids=["hybrid", "gpu worker"])
def test_a_strategy(mode):
    def define(kit, bars, n):
        trend = f.supertrend(bars.resample("4h"), n).up
        below = bars.close < running_peak(f.wma(bars.close, n), 0.0)
        return Rules(long=Side(trend & below & (f.hour(bars) > n), exit=f.cci(bars, n) > 50))

    test = Backtest(strategy_of(define, n=Int(3, 12, default=3)), random_bars(1, 1_211))
    candidates = [{"n": n} for n in range(3, 12)]
    with Engine(device="cuda", **mode) as engine:
        table = test.run_many(candidates, engine=engine)
    assert_same_bits(table, on_cpu(test, candidates))
    assert table["trades"].min() > 5
