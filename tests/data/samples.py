"""Bars with numbers of our own, and ways to write them down."""

import numpy as np
import pandas as pd

from backtest.data import ReadOptions, read_bars

NAMES = ["open", "high", "low", "close", "volume"]
HEADER = "time,open,high,low,close,volume"


def market(count=40, freq="1D", start="2024-01-01", seed=0, price=1500.0, digits=2):
    random = np.random.RandomState(seed)
    path = price * np.exp(np.cumsum(random.normal(0, 0.01, count + 1)))
    open_, close = path[:-1], path[1:]
    above, below = 1 + 0.01 * random.random_sample((2, count))
    prices = [open_, np.maximum(open_, close) * above, np.minimum(open_, close) / below, close]
    columns = [[float(f"{value:.{digits}f}") for value in each] for each in prices]
    columns.append(10.0 * random.randint(100, 90_000, count))
    index = pd.date_range(start, periods=count, freq=freq, tz="UTC", unit="ns", name="timestamp")
    return pd.DataFrame(dict(zip(NAMES, columns, strict=True)), index=index)


def lines(bars, row="{t:%Y-%m-%d %H:%M:%S},{o},{h},{l},{c},{v}"):
    """A line for each bar. `s`, `ms`, `us` and `ns` are its time since 1970."""
    return [
        row.format(
            t=t,
            ns=t.value,
            us=t.value // 10**3,
            ms=t.value // 10**6,
            s=t.value // 10**9,
            k=bar[4] / 1000,
            **dict(zip("ohlcv", bar, strict=True)),
        )
        for t, *bar in bars.itertuples()
    ]


def text_of(bars, *row, header=HEADER):
    return "\n".join([*filter(None, [header]), *lines(bars, *row)]) + "\n"


def at_times(*times, header=HEADER):
    """A file with a different bar at each of these times, as they are written."""
    return "\n".join([header, *(f"{time},{10 + at},{12 + at},{9 + at},{11 + at},5" for at, time in enumerate(times))])


def read(folder, content, name="bars.csv", **options):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_bars(path, ReadOptions(**options))


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found, expected, check_exact=True, check_freq=False)


def warnings_of(reading):
    return "\n".join(reading.description["warnings"])
