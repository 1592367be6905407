"""Bars for tests: seeded random walks, and candles written out one by one."""

import numpy as np
import pandas as pd

PRICES = ["open", "high", "low", "close"]


def times(count, freq="1h"):
    return pd.date_range("2024-01-01", periods=count, freq=freq, tz="UTC", unit="ns")


def random_bars(seed, count, *, price=100.0, step=1.0, tick=None, gaps=0.1, missing_volume=0.0, freq="1h"):
    """A walk that moves about `step` a bar, and so can go negative.

    A share `gaps` of the bars open away from the last close. Prices on a coarse `tick` often tie.
    """
    random = np.random.RandomState(seed)
    jump = 3 * step * random.standard_normal(count) * (random.random_sample(count) < gaps)
    body = step * random.standard_normal(count)
    path = price + np.cumsum(np.column_stack([jump, body]))
    open_, close = path[0::2], path[1::2]
    above, below = step * np.abs(random.standard_normal((2, count)))
    prices = np.column_stack([open_, np.maximum(open_, close) + above, np.minimum(open_, close) - below, close])
    frame = pd.DataFrame(np.round(prices / tick) * tick if tick else prices, index=times(count, freq), columns=PRICES)
    frame["volume"] = random.randint(0, 100, count).astype(float)  # uniform, so `volume < 5` is true on 5% of bars
    frame.loc[random.random_sample(count) < missing_volume, "volume"] = np.nan
    return frame


def with_holes(frame, seed, share):
    """A copy in which that share of the values is missing."""
    return frame.mask(np.random.RandomState(seed).random_sample(frame.shape) < share)


def candles(rows, volume=0.0, freq="1h"):
    """Bars from (open, high, low, close) rows; a single number is a bar that does not move."""
    prices = [np.broadcast_to(row, 4) for row in rows]
    return pd.DataFrame(prices, index=times(len(rows), freq), columns=PRICES, dtype=float).assign(volume=volume)


def market_hours(opens, closes):
    """Half-hourly bars between two times in New York, from Monday to Friday. A day may start the evening before."""
    bars = random_bars(1, 48 * 330, price=1000, freq="30min").tz_convert("America/New_York")
    bars = bars.between_time(opens, closes, inclusive="left")
    day = bars.index + pd.Timedelta(hours=6 if opens > closes else 0)
    return bars[day.day_of_week < 5].tz_convert("UTC")
