"""Each series has our values in an independent Pine runtime, from the first bar on."""

import numpy as np
import pytest

import features as f
from backtest import Backtest, Rules, Side, Strategy
from tests.export.comparing import script_of
from tests.support.bars import random_bars
from tests.support.operators import every_use, of_a_session

BARS = random_bars(5, 260, price=300, tick=0.1, freq="30min").drop(random_bars(5, 260, freq="30min").index[[44, 92]])
OTHER = random_bars(6, 260, price=50, tick=0.25, freq="30min").iloc[np.arange(260) % 17 != 5]
NO_PINE = ["rank.", "market_mean.", "market_sum.", "indicator.", "session atr", "session volume"]


def with_gaps(bars):
    """Pine's windows pass over a missing value, and its conditions cannot be missing."""
    x, late = f.where(bars.volume > 8, bars.close, np.nan), f.sma(bars.close, 9)
    high, heavy = x > late, bars.volume > 50
    windows = "sma sum ema wma hma std zscore rsi roc highest lowest linreg median percent_rank"
    return {
        **{f"{name} over gaps": getattr(f, name)(x, 4) for name in windows.split()},
        **{f"{name} from late": getattr(f, name)(late, 4) for name in windows.split()},
        "correlation": f.correlation(x, bars.volume, 4),
        "highest before": f.highest(bars.high.shift(2), 5),
        "not": ~high,
        "unequal": f.where(bars.volume > 20, f.hour(bars), np.nan) != 3,
        "not and": ~(high & heavy),
        "not or": ~(high | heavy),
        "not cross": ~f.cross_above(bars.close, late),
        "cross": f.cross_below(x, late),
        "not before": ~high.shift(),
        "where": f.where(high, bars.high, -bars.low) ** 2,
        "where of conditions": f.where(heavy, high, True),
        "count": f.sum(high, 3),
        "since": f.bars_since(high),
        "when": f.value_when(high, heavy),
        "log": f.log(bars.close - late + 0.003),
        "root": (bars.close - late + 0.003) ** 0.5,
        "over zero": f.sum(bars.close > bars.open, 2) / f.sum(bars.close < bars.open, 2),
        "over a plain zero": bars.close / 0 > 1,
        "roc from zero": f.roc(f.where(heavy, bars.volume, 0), 1),
        "zscore of a constant": f.zscore(f.where(heavy, 0.1, 0.7), 3),
        "brackets": 1 - (bars.close - (late - 2)) / (2 / -late),
    }


def on_other_bars(bars):
    longer, night = bars.resample("4h"), bars.session("21:00-23:00")
    return {
        "longer": f.ema(longer.close, 3) - bars.close,
        "cross of longer": f.cross_above(f.vwap(bars), longer.close),
        "no cross of longer": ~f.cross_below(bars.close + 0.003, longer.close),  # PyneCore moves a tie by a tick
        "other market": f.sma(bars.market("OTHER").close, 3) / bars.close,
        "session's bars": f.pivots(night.bars).r1,
    }


def plotting(series):
    class Plots(Strategy):
        def rules(self, bars):
            return Rules(long=Side(False), plot=series(bars))

    return Plots


@pytest.mark.parametrize("series", [lambda b: every_use(b, 7) | of_a_session(b, 3), with_gaps, on_other_bars])
def test_series_have_our_values(pine, series):
    strategy, markets = plotting(series), {"OTHER": OTHER} if series is on_other_bars else None
    test = Backtest(strategy, BARS, references=markets)
    _, theirs = pine(script_of(test), BARS, period="30", markets=markets)
    tester = test._tester
    ours = tester.plots(tester.markets.members[0], {}, BARS.index[-1]).drop(columns=NO_PINE, errors="ignore")
    assert sorted(theirs) == sorted(ours)
    is_same = np.isclose(theirs[ours.columns], ours, rtol=1e-7, atol=1e-7, equal_nan=True)
    assert {name: np.flatnonzero(~same)[:5] for name, same in zip(ours, is_same.T, strict=True) if not same.all()} == {}
