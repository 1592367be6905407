"""Hourly markets whose truth is known: three kinds without an edge, and one with a planted edge of a chosen Sharpe."""

import math

import numpy as np
import pandas as pd

import features as f
from backtest import Float, Level, Rules, Side, Strategy, Window
from features.backend import Floats

KINDS = ("flat", "rising", "wild")
BARS_A_YEAR = 8_766
_VOLATILITY = 0.005  # of a bar
_RISING_SHARPE = 3.0  # of buy-and-hold
_TICKS = 8  # within a bar, so that its high and low are prices that the path really took
_SPIKE_RATE, _SPIKE_SIZE, _DRIFT_BARS = 1 / 60, 8.0, 12
_ROUND_TRIP = 0.002  # at the default costs


def without_edge(kind: str, bars: int, seed: int) -> pd.DataFrame:
    """The expected return of a bar never depends on the past. "wild" has fat tails and clustered volatility."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    scale = np.full(bars, _VOLATILITY)
    if kind == "wild":
        mood = np.convolve(rng.standard_normal(bars + 499), 0.99 ** np.arange(500), mode="valid")
        scale *= np.exp(0.6 * mood / mood.std()) * np.sqrt(2 / rng.chisquare(4, bars))
    drift = _RISING_SHARPE * _VOLATILITY / math.sqrt(BARS_A_YEAR) if kind == "rising" else 0.0
    return _bars(rng, scale, np.full(bars, drift), scale / _VOLATILITY * rng.lognormal(0.0, 0.5, bars))


def with_edge(sharpe: float, bars: int, seed: int) -> pd.DataFrame:
    """Prices drift up after each volume spike, so that `AfterSpike` at its defaults has this Sharpe after costs."""
    rng = np.random.default_rng([seed, len(KINDS)])
    spike, drifting, bar = np.zeros(bars, dtype=bool), np.zeros(bars), 200
    while (bar := bar + _DRIFT_BARS + int(rng.geometric(_SPIKE_RATE))) < bars:
        spike[bar], drifting[bar + 1 : bar + 1 + _DRIFT_BARS] = True, 1.0
    held = _DRIFT_BARS / (_DRIFT_BARS + 1 / _SPIKE_RATE)
    drift = sharpe * _VOLATILITY / math.sqrt(held * BARS_A_YEAR) + _ROUND_TRIP / _DRIFT_BARS
    volume = rng.lognormal(0.0, 0.25, bars) * np.where(spike, _SPIKE_SIZE, 1.0)
    return _bars(rng, np.full(bars, _VOLATILITY), drift * drifting, volume)


class AfterSpike(Strategy):
    """Buy after unusual volume. The search must find how unusual and for how long, and that the rest does not help."""

    window = Window(10, 200, default=100)
    ratio = Float(1.0, 8.0, default=3.0)
    hold = Window(1, 60, default=_DRIFT_BARS)
    rsi_below = Float(30.0, 100.0, default=100.0)
    stop = Float(0.005, 0.2, default=0.2)

    def rules(self, bars: f.Bars) -> Rules:
        entry = (bars.volume > self.ratio * f.sma(bars.volume, self.window)) & (f.rsi(bars.close, 14) <= self.rsi_below)
        return Rules(long=Side(entry, stop=Level.fraction(self.stop), max_hold=self.hold))


def _bars(rng: np.random.Generator, scale: Floats, drift: Floats, volume: Floats) -> pd.DataFrame:
    tick = scale[:, None] / math.sqrt(_TICKS)
    steps = tick * rng.standard_normal((len(scale), _TICKS)) - tick**2 / 2 + drift[:, None] / _TICKS
    path = 100 * np.exp(steps.cumsum()).reshape(steps.shape)
    open_ = np.concatenate(([100.0], path[:-1, -1]))
    high, low = np.maximum(open_, path.max(axis=1)), np.minimum(open_, path.min(axis=1))
    index = pd.date_range("2020-01-01", periods=len(scale), freq="h", tz="UTC")
    return pd.DataFrame({"open": open_, "high": high, "low": low, "close": path[:, -1], "volume": volume}, index=index)
