"""Markets whose truth is known: some without an edge, and some with a planted one, each with a strategy to search."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

import features as f
from backtest import Choice, Float, Level, Rules, Side, Strategy, Window
from features.arrays import Floats

KINDS = ("flat", "rising", "wild")
BARS_A_YEAR = 8_766
_VOLATILITY = 0.005  # of a bar
_RISING_SHARPE = 3.0  # of buy-and-hold
_TICKS = 8  # within a bar, so that its high and low are prices that the path really took
_SPIKE_RATE, _SPIKE_SIZE, _DRIFT_BARS = 1 / 60, 8.0, 12
_PRICES, _NEW_YORK = ["open", "high", "low", "close"], "America/New_York"
_TREND_BARS = 720
# Sharpe ratios, and the drift in volatilities that was found by trial to give each
_TREND_DRIFTS = ((1, 2, 3, 4), (0.04, 0.055, 0.0685, 0.081))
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


def with_spikes(sharpe: float, bars: int, seed: int) -> pd.DataFrame:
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


def with_trends(sharpe: float, bars: int, seed: int) -> pd.DataFrame:
    """A drift that turns about monthly, so that `FollowTrend` at its defaults has about this Sharpe after costs."""
    rng = np.random.default_rng([seed, len(KINDS) + 1])
    direction = 1 - 2 * (np.cumsum(rng.random(bars) < 1 / _TREND_BARS) % 2)
    drift = np.interp(sharpe, *_TREND_DRIFTS) * _VOLATILITY
    return _bars(rng, np.full(bars, _VOLATILITY), drift * direction, rng.lognormal(0.0, 0.25, bars))


class FollowTrend(Strategy):
    """Few, long trades: the hardest kind to tell from luck."""

    fast = Window(5, 100, default=40)
    slow = Window(101, 600, default=200)

    def rules(self, bars: f.Bars) -> Rules:
        up = f.ema(bars.close, self.fast) > f.ema(bars.close, self.slow)
        return Rules(long=Side(up, exit=~up), short=Side(~up, exit=up))


class FadeTrend(Strategy):
    """Long below a slow average and short above it, which tends to beat random entries even in noise."""

    window = Window(2_000, 8_000)
    hold = Window(10, 100)

    def rules(self, bars: f.Bars) -> Rules:
        below = bars.close < f.sma(bars.close, self.window)
        return Rules(long=Side(below, max_hold=self.hold), short=Side(~below, max_hold=self.hold))


EDGES: dict[str, tuple[type[Strategy], Callable[[float, int, int], pd.DataFrame]]] = {
    "spikes": (AfterSpike, with_spikes),
    "trends": (FollowTrend, with_trends),
}


def with_nights(days: int, seed: int) -> pd.DataFrame:
    """Seven hourly bars each weekday, wildest at both ends. It has no edge, and does all its rising while closed."""
    rng = np.random.default_rng([seed, len(KINDS) + 2])
    scale = np.tile([0.006, 0.004, 0.003, 0.002, 0.002, 0.003, 0.005], days)
    bars = _bars(rng, scale, np.zeros(len(scale)), scale / _VOLATILITY * rng.lognormal(0.0, 0.5, len(scale)))
    nights = 1 + 0.001 + 0.007 * rng.standard_t(5, days) / math.sqrt(5 / 3)
    bars[_PRICES] = bars[_PRICES].mul(np.repeat(nights.cumprod(), 7), axis=0)
    dates = pd.bdate_range("2020-01-01", periods=days).repeat(7)
    return bars.set_axis((dates + pd.to_timedelta(np.tile(np.arange(9, 16), days), "h")).tz_localize(_NEW_YORK))


class Breakout(Strategy):
    """Follow or fade the day's move so far, and be flat by the close."""

    move = Float(0.0, 0.015)
    stop = Float(0.003, 0.03)
    way = Choice([1, -1])

    def rules(self, bars: f.Bars) -> Rules:
        day = bars.session("09:00-16:00", tz=_NEW_YORK)
        change, stop = self.way * (bars.close / day.open - 1), Level.fraction(self.stop)
        long, short = (
            Side(each, stop=stop, session=day, max_entries=1) for each in (change > self.move, change < -self.move)
        )
        return Rules(long=long, short=short)


def basket(days: int, seed: int, persistence: float = 0.0) -> dict[str, pd.DataFrame]:
    """Eight markets that follow a strongly rising index, with betas from 0.5 to 1.9.

    One lists late, one ends early, and one lacks some bars. With `persistence`, each has a drift of its own, of so many
    volatilities, which turns about yearly.
    """
    rng = np.random.default_rng([seed, len(KINDS) + 3])
    index = 0.01 * (rng.standard_normal((days, 1)) + 1.5 / math.sqrt(252))
    dates, found = pd.bdate_range("2020-01-01", periods=days, tz="UTC"), {}
    for number in range(8):
        direction = rng.choice([-1, 1]) * (1 - 2 * (np.cumsum(rng.random(days) < 1 / 250) % 2))
        drift = np.log1p((0.5 + 0.2 * number) * index[:, 0]) + 0.012 * persistence * direction
        bars = _bars(rng, np.full(days, 0.012), drift, rng.lognormal(0.0, 0.5, days))
        found[f"M{number}"] = bars.set_axis(dates)
    late, ended, gappy = (found[name] for name in ("M1", "M4", "M6"))
    return found | {"M1": late[days // 3 :], "M4": ended[: days * 9 // 10], "M6": gappy[rng.random(days) > 0.03]}


class Rotation(Strategy):
    """Hold the markets that have risen most, and choose again each week."""

    window = Window(10, 150, default=60)
    count = Choice([2, 3])

    def rules(self, bars: f.Bars) -> Rules:
        is_chosen, day = f.rank(f.roc(bars.close, self.window)) <= self.count, f.weekday(bars)
        return Rules(weights=f.where(is_chosen, 0.98 / self.count, 0), rebalance=day < day.shift())


class RankedDips(Strategy):
    """Buy the most oversold first."""

    window = Window(2, 14)
    below = Float(10.0, 45.0)
    hold = Window(2, 20)

    def rules(self, bars: f.Bars) -> Rules:
        rsi = f.rsi(bars.close, self.window)
        return Rules(long=Side(rsi < self.below, rank=-rsi, max_hold=self.hold))


def _bars(rng: np.random.Generator, scale: Floats, drift: Floats, volume: Floats) -> pd.DataFrame:
    tick = scale[:, None] / math.sqrt(_TICKS)
    steps = tick * rng.standard_normal((len(scale), _TICKS)) - tick**2 / 2 + drift[:, None] / _TICKS
    path = 100 * np.exp(steps.cumsum()).reshape(steps.shape)
    open_ = np.concatenate(([100.0], path[:-1, -1]))
    high, low = np.maximum(open_, path.max(axis=1)), np.minimum(open_, path.min(axis=1))
    index = pd.date_range("2020-01-01", periods=len(scale), freq="h", tz="UTC")
    return pd.DataFrame({"open": open_, "high": high, "low": low, "close": path[:, -1], "volume": volume}, index=index)
