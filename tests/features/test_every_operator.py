"""What holds for every operator, on the data's own bars and on longer ones."""

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Backtest, Int, Level, Rules, Side
from features.series import TIME
from tests.support.bars import random_bars, with_holes
from tests.support.operators import every_use, on_two_timeframes
from tests.support.strategies import strategy_of


def test_none_is_left_out():
    uses = every_use(f.Bars(["open", "high", "low", "close", "volume", TIME], 3_600 * 10**9), 5)
    assert {name.split(".")[0] for name in uses} == set(f.__all__) - {"Bars", "build_features"}


@pytest.mark.parametrize("seed", range(4))
def test_later_bars_never_change_a_value(seed):
    random = np.random.RandomState(seed)
    kept = random.random_sample(700) > [0.0, 0.2][seed % 2]
    bars = with_holes(random_bars(seed, 700, tick=0.25), seed, [0.0, 0.004][seed // 2])[kept]
    other = with_holes(random_bars(99, 700, price=1e6), seed, 0.3)[kept]

    def build(frame):
        return f.build_features(frame, lambda b: on_two_timeframes(b, 3 + 2 * seed))

    whole = build(bars)
    assert whole.notna().any().all()
    for cut in (20, 64, *random.randint(20, 500, 3)):
        for changed in (bars[:cut], pd.concat([bars[:cut], other[cut:]])):
            pd.testing.assert_frame_equal(build(changed)[:cut], whole[:cut], check_exact=True, check_freq=False)


def test_a_window_longer_than_the_data_is_missing():
    table = f.build_features(random_bars(0, 40), lambda b: on_two_timeframes(b, 10**9 - 3))
    assert table.filter(regex=r"\bsum|wma|hma|roc|adx|cci|mfi|corr|supertrend|macd|upper").isna().all().all()
    assert table.filter(regex="linreg|median|percent_rank|williams_r|span").isna().all().all()


def test_a_candidate_gets_the_same_result_alone_and_among_others():
    def define(kit, bars, n):
        votes = [series > series.shift() for series in on_two_timeframes(bars, n).values()]
        rising = sum(votes)
        return Rules(long=Side(rising > f.sma(rising, 4), stop=Level.distance(rising / 9), max_hold=n))

    test = Backtest(strategy_of(define, n=Int(3, 9, default=3)), random_bars(3, 600))
    table = test.run_many([{"n": n} for n in range(3, 9)])
    for n in (3, 8):
        assert test.run({"n": n}).metrics == table.iloc[n - 3].to_dict()
    assert table["trades"].min() > 10
