"""A duration becomes the nearest whole number of bars."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from backtest import InputError
from tests.support.bars import times
from tests.support.strategies import compute


def bars_in(window, index):
    counting = pd.DataFrame({"close": np.arange(len(index))}, index=index)
    return compute(counting, lambda f, b: b.close - f.lowest(b.close, window) + 1)[-1]


@pytest.mark.parametrize(
    ("window", "freq", "expected"),
    [
        ("1d", "15min", 96),
        ("84h", "15min", 336),
        ("1w", "1h", 168),
        ("90m", "15min", 6),
        ("1h30m", "15min", 6),
        ("1.5h", "15min", 6),
        ("2 days", "1h", 48),
        ("45s", "5s", 9),
        ("1y", "1D", 365),
        ("3 months", "1D", 91),
        ("1mo1m", "1D", 30),
        ("10y", "MS", 120),
        ("18mo", "MS", 18),
        ("25y", "QS", 100),
        ("149m", "1h", 2),
        ("150m", "1h", 3),
        ("210m", "1h", 4),
        ("1m", "1D", 1),
        (timedelta(hours=5), "1h", 5),
        (pd.Timedelta("2h"), "15min", 8),
        (np.int64(7), "1h", 7),
        (7.0, "1h", 7),
    ],
)
def test_window_in_bars(window, freq, expected):
    assert bars_in(window, times(400, freq)) == expected


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_the_index_may_have_any_resolution(unit):
    assert bars_in("1d", times(50).as_unit(unit)) == 24


def test_the_timeframe_is_the_commonest_gap():
    minutes = np.cumsum([0, 1, 3_000] + [60] * 30 + [5_000, 7])
    assert bars_in("4h", pd.to_datetime(minutes, unit="m")) == 4


def test_a_shift_may_be_a_duration():
    bars = pd.DataFrame({"close": np.arange(9.0)}, index=times(9, "15min"))
    np.testing.assert_array_equal(compute(bars, lambda f, b: f.shift(b.close, "1h")), bars.close.shift(4))


@pytest.mark.parametrize("window", ["", "d", "12", "1x", "1M", "1mon", "1ms", "-1h", "0h", timedelta(hours=-1)])
def test_a_malformed_duration_is_refused(window):
    with pytest.raises(InputError, match="duration"):
        bars_in(window, times(5))


def test_a_duration_needs_timestamps():
    with pytest.raises(InputError, match="timestamps"):
        bars_in("1h", pd.RangeIndex(5))
