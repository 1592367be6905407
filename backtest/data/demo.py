"""A synthetic market and a synthetic basket, so that everything can be tried without a file."""

import numpy as np
import pandas as pd

from features.arrays import Floats

DEMO_BASKET = "demo"  # as --universe takes it

_SEED = 2024
_VOLATILITY = 0.003  # of a typical bar
_CALM_BARS = (150, 420)  # between sell-offs
_SELL_OFF_BARS, _REBOUND_BARS = 40, 32
_STOCKS = ("ARGO", "BOLT", "COLA", "DYNA", "ECHO", "FIZZ", "GALE", "HALO", "IRIS", "JADE", "KILN", "LATE")


def demo_bars() -> pd.DataFrame:
    """15-minute bars for 2024 and 2025, with clustered volatility and volume spikes.

    The planted edge: every few days a sell-off ends in a wide, heavy bar that closes near its high, and the price then
    tends to recover part of the fall. Unrelated volume spikes, with nothing after them, are the decoys.
    """
    index = pd.date_range("2024-01-01", "2025-12-31 23:45", freq="15min", tz="UTC", name="timestamp", unit="ns")
    count = len(index)
    random = np.random.RandomState(_SEED)  # unlike Generator's, this stream is the same in every NumPy release
    scale = _VOLATILITY * np.exp(_wandering(random, count))
    spike = random.random_sample(count) < 0.01
    burst = np.where(spike, 2.0, 1.0)
    change = scale * burst * random.standard_normal(count)
    upper, lower = 0.5 * scale * burst * np.abs(random.standard_normal((2, count)))
    volume = 2e5 * scale / _VOLATILITY * burst**1.5 * random.lognormal(0.0, 0.35, count)

    climax = random.randint(*_CALM_BARS)
    while climax + _REBOUND_BARS < count:
        fall = random.uniform(0.02, 0.04)
        recovery = fall * random.uniform(0.1, 1.0)
        change[climax - _SELL_OFF_BARS : climax] -= fall / _SELL_OFF_BARS
        change[climax], upper[climax], lower[climax] = scale[climax] * np.array([0.5, 0.3, random.uniform(3.0, 6.0)])
        volume[climax] *= random.uniform(4.0, 8.0)
        change[climax + 1 : climax + 1 + _REBOUND_BARS] += recovery / _REBOUND_BARS
        climax += random.randint(*_CALM_BARS)

    close = 100.0 * np.exp(np.cumsum(change - change.mean()))
    open_ = np.concatenate(([100.0], close[:-1]))
    high, low = np.maximum(open_, close) * (1 + upper), np.minimum(open_, close) * (1 - lower)
    prices = {"open": open_, "high": high, "low": low, "close": close}
    return pd.DataFrame({**prices, "volume": volume.round()}, index=index).round(3)


def _wandering(random: np.random.RandomState, count: int, kept: float = 0.995, deviation: float = 0.35) -> Floats:
    """Noise around 0, of which each bar keeps that share: by default, it has a memory of about 200 bars."""
    memory = kept ** np.arange(2_000)
    noise = np.convolve(random.standard_normal(count + len(memory) - 1), memory, mode="valid")
    return np.asarray(deviation * noise / np.sqrt(np.sum(memory**2)))


def demo_basket() -> tuple[dict[str, pd.DataFrame], dict[str, pd.DataFrame]]:
    """The markets and the references of a synthetic portfolio: twelve stocks' weekdays from 2010 to 2025, and "INDEX".

    LATE is listed in 2016, and KILN fails in 2020. The planted edges: each stock has trends that last for months, part
    of a day's move is taken back in the next few, and FIZZ keeps returning to COLA.
    """
    index = pd.date_range("2010-01-01", "2025-12-31", freq="B", tz="UTC", name="timestamp", unit="ns")
    count, random = len(index), np.random.RandomState(_SEED)
    scale = np.exp(_wandering(random, count))

    def noise(memory: float, deviation: float) -> Floats:
        return _wandering(random, count, memory, deviation)

    common = np.cumsum(0.0003 + noise(0.99, 0.0005) + 0.008 * scale * random.standard_normal(count))
    paths = {}
    for name in _STOCKS:
        own = np.cumsum(noise(0.995, 0.0009) + 0.01 * random.standard_normal(count))
        paths[name] = random.uniform(0.7, 1.3) * common + own + noise(0.6, 0.007)
    paths["FIZZ"] = paths["COLA"] + noise(0.93, 0.02)
    paths["KILN"] -= 0.006 * np.cumsum(index >= pd.Timestamp("2019-09-01", tz=index.tz))
    markets = {name: _days(random, index, random.uniform(20, 120) * np.exp(path)) for name, path in paths.items()}
    markets["LATE"], markets["KILN"] = markets["LATE"].loc["2016-05-02":], markets["KILN"].loc[:"2020-06-30"]
    return markets, {"INDEX": _days(random, index, 1_000 * np.exp(common))}


def _days(random: np.random.RandomState, index: pd.DatetimeIndex, close: Floats) -> pd.DataFrame:
    """Bars that open after a random part of their move."""
    before = np.concatenate((close[:1], close[:-1]))
    open_ = before * (close / before) ** random.uniform(0.0, 0.4, len(close))
    upper, lower = 0.005 * np.abs(random.standard_normal((2, len(close))))
    high, low = np.maximum(open_, close) * (1 + upper), np.minimum(open_, close) * (1 - lower)
    volume = (1e6 * random.lognormal(0.0, 0.35, len(close))).round()
    return pd.DataFrame({"open": open_, "high": high, "low": low, "close": close, "volume": volume}, index).round(3)
