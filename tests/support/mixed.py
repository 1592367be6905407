"""Several markets with a strategy that needs the host, longer bars, an extra column, orders, funding and a calendar."""

import numpy as np
import pandas as pd

import features as f
from backtest import Backtest, Costs, Engine, Float, Int, Level, Rules, Side, Strategy, optimize
from tests.support.bars import random_bars


@f.indicator
def median(values, window):
    return pd.Series(values).rolling(window).median()


class Mixed(Strategy):
    window = Int(3, 12, default=5)
    dip = Float(0.1, 1.0, default=0.3)

    def rules(self, bars):
        longer, is_early = bars.resample("4h"), f.hour(bars, tz="America/New_York") < 16
        is_early &= bars.session("01:00-23:00").minutes > 60
        is_dear = longer["funding"] > median(longer["funding"], self.window)
        is_up = bars.close > median(longer.close, self.window)
        order = {"limit": Level.distance(self.dip * f.atr(bars, 14)), "expires": "2h", "max_hold": 9, "cooldown": 2}
        money = {
            "stop": Level.distance(f.atr(longer, 5) + f.atr(bars, "0.3w") / 9),
            "break_even": Level.risk(1),
            "risk": 0.01,
            "leverage": 3,
        }
        return Rules(
            long=Side(is_early & is_up & ~is_dear, **order, **money), short=Side(~is_up & is_dear, **order, **money)
        )


def assert_finds_what_one_process_does(engine):
    def market(seed, days, calendar=None):
        bars = random_bars(seed, 900, price=1000).assign(funding=np.random.RandomState(seed).normal(0, 1e-3, 900))
        costs = Costs(funding="funding", borrow_rate=0.1)
        return Backtest(Mixed, bars[bars.index.day_of_week < days], costs=costs, calendar=calendar)

    def search(engine):
        markets = {"always": market(1, 7), "weekdays": market(2, 5, "24/5")}
        options = {"population": 8, "generations": 2, "min_trades": 3, "holdout": 0, "seed": 1, "permutations": 1}
        return optimize(markets, **options, engine=engine)

    expected, found = search(Engine(workers=1, device="cpu")), search(engine)
    assert expected.trials["trades"].min() > 10
    pd.testing.assert_frame_equal(found.trials, expected.trials, check_exact=True)
    assert repr(found.evidence) == repr(expected.evidence)
