"""Indicators have TA-Lib's values and warm-up."""

import numpy as np
import pytest
import talib
from backtesting.test import EURUSD, GOOG

import features
from tests.support.bars import candles, with_holes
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
    "sum": (lambda f, b, n: f.sum(b.close, n), lambda d, n: talib.SUM(d.Close, n)),
    "wma": (lambda f, b, n: f.wma(b.close, n), lambda d, n: talib.WMA(d.Close, n)),
    "hma": (lambda f, b, n: f.hma(b.close, n), lambda d, n: talib.HMA(d.Close, n)),
    "roc": (lambda f, b, n: f.roc(b.close, n), lambda d, n: talib.ROC(d.Close, n)),
    "adx": (lambda f, b, n: f.adx(b, n), lambda d, n: talib.ADX(d.High, d.Low, d.Close, n)),
    "+DI": (lambda f, b, n: f.dmi(b, n).plus, lambda d, n: talib.PLUS_DI(d.High, d.Low, d.Close, n)),
    "-DI": (lambda f, b, n: f.dmi(b, n).minus, lambda d, n: talib.MINUS_DI(d.High, d.Low, d.Close, n)),
    "cci": (lambda f, b, n: f.cci(b, n + 3), lambda d, n: talib.CCI(d.High, d.Low, d.Close, n + 3)),
    "mfi": (lambda f, b, n: f.mfi(b, n + 3), lambda d, n: talib.MFI(d.High, d.Low, d.Close, d.Volume, n + 3)),
    "linreg": (lambda f, b, n: f.linreg(b.close, n), lambda d, n: talib.LINEARREG(d.Close, n)),
    "median": (lambda f, b, n: f.median(b.close, n), lambda d, n: talib.MEDIAN(d.Close, n)),
    "percent_rank": (lambda f, b, n: f.percent_rank(b.close, n), lambda d, n: talib.PERCENTRANK(d.Close, n)),
    "williams_r": (lambda f, b, n: f.williams_r(b, n), lambda d, n: talib.WILLR(d.High, d.Low, d.Close, n)),
    "sar": (lambda f, b, n: f.sar(b, 0.7 / n), lambda d, n: talib.SAR(d.High, d.Low, 0.7 / n)),
    "one of TA-Lib's own": (
        lambda f, b, n: f.indicator(talib.NATR)(b.high, b.low, b.close, timeperiod=n),
        lambda d, n: talib.NATR(d.High, d.Low, d.Close, n),
    ),
    "a part of one of TA-Lib's own": (
        lambda f, b, n: f.indicator(lambda *args: talib.AROON(*args)[1])(b.high, b.low, n),
        lambda d, n: talib.AROON(d.High, d.Low, n)[1],
    ),
    "obv": (lambda f, b, n: f.obv(b), lambda d, n: talib.OBV(d.Close, d.Volume)),
    "log": (lambda f, b, n: f.log(b.close / n), lambda d, n: talib.LN(d.Close / n)),
    "sqrt": (lambda f, b, n: f.sqrt(b.close), lambda d, n: talib.SQRT(d.Close)),
    "correlation": (
        lambda f, b, n: f.correlation(b.close, b.volume, n + 3),
        lambda d, n: talib.CORREL(d.Close, d.Volume, n + 3),
    ),
    "stochastic": (
        lambda f, b, n: f.stochastic(b, n, 4, 2).d,
        lambda d, n: talib.STOCH(d.High, d.Low, d.Close, n, 4, 0, 2, 0)[1],
    ),
    "supertrend": (
        lambda f, b, n: f.supertrend(b, n, 1.5).line,
        lambda d, n: talib.SUPERTREND(d.High, d.Low, d.Close, n, 1.5)[0],
    ),
    "supertrend's side": (
        lambda f, b, n: f.where(f.supertrend(b, n).up, 1, -1),
        lambda d, n: talib.SUPERTREND(d.High, d.Low, d.Close, n)[1].astype(float).where(np.arange(len(d)) >= n),
    ),
}
# TA-Lib starts the parts of these together, on the slowest one's first bar. Here each starts as early as it can.
SEVERAL = {
    "bollinger": (lambda f, b: f.bollinger(b.close, 20, 1.5), lambda d: talib.BBANDS(d.Close, 20, 1.5, 1.5), 0),
    "donchian": (lambda f, b: f.donchian(b), lambda d: talib.DONCHIAN(d.High, d.Low), 0),
    "heikin_ashi": (lambda f, b: f.heikin_ashi(b), lambda d: talib.HA(d.Open, d.High, d.Low, d.Close), 0),
    "ichimoku": (lambda f, b: f.ichimoku(b, displacement=0), lambda d: talib.ICHIMOKU(d.High, d.Low), 51),
    "keltner": (lambda f, b: f.keltner(b), lambda d: talib.KC(d.High, d.Low, d.Close), 200),
    "macd": (lambda f, b: f.macd(b.close), lambda d: talib.MACD(d.Close), 200),
    "stochastic": (lambda f, b: f.stochastic(b), lambda d: talib.STOCH(d.High, d.Low, d.Close, 14, 3, 0, 3, 0), 17),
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
@pytest.mark.parametrize("name", SEVERAL)
def test_indicators_of_several_parts(name, market):
    ours, theirs, same_from = SEVERAL[name]
    bars = MARKETS[market].astype(float)
    actual = features.build_features(bars, lambda b: ours(features, b)._asdict())
    expected = np.column_stack(theirs(bars))
    np.testing.assert_allclose(actual[same_from:], expected[same_from:], rtol=1e-8, atol=1e-10)
    assert actual.dropna().index[0] == bars.index[~np.isnan(expected).any(axis=1)][0]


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


@pytest.mark.parametrize("first", range(12))
def test_sar_starts_either_way_and_steps_over_gaps(first):
    bars = with_holes(GOOG[first:200].astype(float), first, 0.02)
    whole = bars.dropna(subset=["High", "Low"])
    expected = talib.SAR(whole.High, whole.Low).reindex(bars.index)
    np.testing.assert_allclose(compute(bars, lambda f, b: f.sar(b)), expected, rtol=1e-12)


def test_the_cloud_at_a_bar_is_that_of_26_bars_before():
    actual = features.build_features(GOOG, lambda b: features.ichimoku(b)._asdict())
    for name, line in zip(actual, talib.ICHIMOKU(GOOG.High, GOOG.Low), strict=True):
        np.testing.assert_allclose(actual[name][77:], line.shift(26 if "span" in name else 0)[77:], rtol=1e-12)
