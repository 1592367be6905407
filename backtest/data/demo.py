"""A synthetic market, so that everything can be tried without a file."""

import numpy as np
import pandas as pd

from features.arrays import Floats

_SEED = 2024
_VOLATILITY = 0.003  # of a typical bar
_CALM_BARS = (150, 420)  # between sell-offs
_SELL_OFF_BARS, _REBOUND_BARS = 40, 32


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


def _wandering(random: np.random.RandomState, count: int) -> Floats:
    """Noise around 0 with a deviation of 0.35 and a memory of about two days."""
    memory = 0.995 ** np.arange(2_000)
    noise = np.convolve(random.standard_normal(count + len(memory) - 1), memory, mode="valid")
    return np.asarray(0.35 * noise / np.sqrt(np.sum(memory**2)))
