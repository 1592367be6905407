"""Indicators have TA-Lib's values and warm-up."""

import numpy as np
import pytest
import talib
from backtesting.test import EURUSD, GOOG

from tests.support.bars import candles
from tests.support.strategies import compute

MARKETS = {"EURUSD": EURUSD, "GOOG": GOOG}
INDICATORS = {
    "sma": (lambda f, b, n: f.sma(b.close, n), lambda d, n: talib.SMA(d.Close, n)),
    "ema": (lambda f, b, n: f.ema(b.close, n), lambda d, n: talib.EMA(d.Close, n)),
    "std": (lambda f, b, n: f.std(b.volume, n), lambda d, n: talib.STDDEV(d.Volume, n)),
    "rsi": (lambda f, b, n: f.rsi(b.close, n), lambda d, n: talib.RSI(d.Close, n)),
    "atr": (lambda f, b, n: f.atr(b, n), lambda d, n: talib.ATR(d.High, d.Low, d.Close, n)),
    "highest": (lambda f, b, n: f.highest(b.high, n), lambda d, n: talib.MAX(d.High, n)),
    "lowest": (lambda f, b, n: f.lowest(b.low, n), lambda d, n: talib.MIN(d.Low, n)),
    "zscore": (
        lambda f, b, n: f.zscore(b.volume, n),
        lambda d, n: (d.Volume - talib.SMA(d.Volume, n)) / talib.STDDEV(d.Volume, n),
    ),
    "sma of true_range": (
        lambda f, b, n: f.sma(f.true_range(b), n),
        lambda d, n: talib.SMA(talib.TRANGE(d.High, d.Low, d.Close), n),
    ),
    "ema of rsi": (lambda f, b, n: f.ema(f.rsi(b.close, 14), n), lambda d, n: talib.EMA(talib.RSI(d.Close, 14), n)),
}


@pytest.mark.parametrize("market", MARKETS)
@pytest.mark.parametrize("name", INDICATORS)
def test_values_and_warm_up(name, market):
    ours, theirs = INDICATORS[name]
    bars = MARKETS[market].astype(float)
    for n in (2, 3, 14, 64, 200, 672):
        actual = compute(bars, lambda f, b, n=n: ours(f, b, n))
        np.testing.assert_allclose(actual, theirs(bars, n), rtol=1e-8, atol=1e-10, err_msg=f"window {n}")


@pytest.mark.parametrize("market", MARKETS)
def test_true_range_is_exact(market):
    bars = MARKETS[market]
    expected = talib.TRANGE(bars.High, bars.Low, bars.Close)
    np.testing.assert_array_equal(compute(bars, lambda f, b: f.true_range(b)), expected)


@pytest.mark.parametrize(
    "closes", [[5] * 12, [5] * 8 + [6, 4, 7], range(12), range(12, 0, -1)], ids=["flat", "late", "rising", "falling"]
)
def test_rsi_at_its_extremes(closes):
    bars = candles(closes)
    np.testing.assert_allclose(compute(bars, lambda f, b: f.rsi(b.close, 3)), talib.RSI(bars.close, 3), atol=1e-12)
