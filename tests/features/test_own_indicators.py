"""`@f.indicator`: what the function is given, and which functions are refused."""

import re

import numba
import numpy as np
import pandas as pd
import pytest
import talib

import features as f
from backtest import Backtest, Engine, InputError, Int, Rules, Side, load_strategy
from backtest.execution import worker_group
from tests.support.bars import random_bars
from tests.support.strategies import compute, strategy_of

BARS = random_bars(2, 3_000)


def of_closes(function, *args, bars=BARS):
    return compute(bars, lambda f, b: f.indicator(function)(b.close, *args))


def test_the_function_gets_arrays_and_its_other_arguments_as_they_were():
    seen = []

    @f.indicator
    def spread(high, count, *, low, scale, label, flag):
        seen.append([type(each) for each in (high, count, low, scale, label, flag)])
        high -= low
        return high * scale

    table = f.build_features(
        BARS, lambda b: {"x": spread(b.high, 3, low=b.low, scale=2.0, label="a", flag=True), "high": b.high}
    )
    assert seen[0] == [np.ndarray, int, np.ndarray, float, str, bool]
    np.testing.assert_array_equal(table, np.column_stack([(BARS.high - BARS.low) * 2, BARS.high]))


@pytest.mark.parametrize(
    "function",
    [
        talib.KAMA,
        lambda x, n: pd.Series(x).rolling(n).median(),
        lambda x, n: pd.Series(x).ewm(span=n).mean() > x,
        lambda x, n: np.convolve(x, np.ones(n) / n)[: len(x)],
        lambda x, n: np.fft.irfft(np.fft.rfft(x, 2 * len(x)) * np.fft.rfft(np.ones(n), 2 * len(x)))[: len(x)],
        lambda x, n: np.r_[np.full(n - 1, np.nan), np.lib.stride_tricks.sliding_window_view(x, n).max(axis=1)],
    ],
)
@pytest.mark.parametrize("window", [5, 700])
def test_an_honest_function_is_accepted(function, window):
    np.testing.assert_array_equal(of_closes(function, window), function(BARS.close.to_numpy().copy(), window))


def test_on_longer_bars_it_gets_only_those():
    found = compute(BARS, lambda f, b: f.indicator(talib.SMA)(b.resample("4h").close, 9))
    np.testing.assert_allclose(found, compute(BARS, lambda f, b: f.sma(b.resample("4h").close, 9)), rtol=1e-12)


PEEKS = {
    "the next bar": lambda x: np.roll(x, -1),
    "a centred window": lambda x: pd.Series(x).rolling(5, center=True).mean(),
    "the whole mean": lambda x: x - x.mean(),
    "the whole range": lambda x: x / x.max(),
    "a backward fill": lambda x: pd.Series(x).rolling(14).mean().bfill(),
    "a rare peak": lambda x: pd.Series(x).rolling(401, center=True).max() == x,
    "a peak, carried on": lambda x: pd.Series(x).where(pd.Series(x).rolling(41, center=True).max() == x).ffill(),
    "a tiny leak": lambda x: x + 1e-4 * np.roll(x, -1),
    "the last bar": lambda x: np.arange(len(x)) == len(x) - 1,
}


@pytest.mark.parametrize("name", PEEKS)
def test_a_function_that_peeks_is_refused(name):
    with pytest.raises(InputError, match=r"looks into the future: its value at bar [\d,]+ \(2024-"):
        of_closes(PEEKS[name])


def spoilt(value, *gaps):
    bars = BARS.copy()
    for start, length in gaps:
        bars.loc[bars.index[start : start + length], "close"] = value
    return bars


@pytest.mark.parametrize(
    ("clean", "bars"),
    [
        (lambda x: x.interpolate(), spoilt(np.nan, (2_111, 6))),
        (lambda x: x.bfill(), spoilt(np.nan, (2_700, 1))),
        (lambda x: x.bfill(limit=1), spoilt(np.nan, (2_111, 9))),
        (lambda x: x.interpolate(), spoilt(np.nan, (100, 3))),
        (lambda x: x.ffill(limit=3).bfill(), spoilt(np.nan, (900, 1), (950, 2), (1_700, 5), (2_700, 1))),
        (lambda x: x.mask(x == 0).interpolate(), spoilt(0.0, (2_222, 2))),
        (lambda x: x.mask(x > 5_000).interpolate(), spoilt(9_999.0, (2_222, 1))),
        (lambda x: x.mask(x.diff() == 0).interpolate(), spoilt(BARS.close.iloc[2_221], (2_222, 2))),
    ],
)
def test_filling_a_rare_gap_from_the_value_after_it_is_refused(clean, bars):
    with pytest.raises(InputError, match="looks into the future"):
        of_closes(lambda x: clean(pd.Series(x)), bars=bars)
    np.testing.assert_array_equal(of_closes(lambda x: pd.Series(x).ffill(), bars=bars), bars.close.ffill())


def test_the_bar_is_named():
    def warns_of_a_crash(x):
        return np.r_[np.diff(x) < -500, False]

    bars = BARS.copy()
    bars.loc[bars.index[2_222:], "close"] -= 1_000
    with pytest.raises(InputError, match=re.escape("warns_of_a_crash looks into the future: its value at bar 2,221 (")):
        of_closes(warns_of_a_crash, bars=bars)


def test_a_candidate_that_peeks_is_refused_when_run_alone_however_many_were_honest():
    lagged = f.indicator(lambda x, lag: pd.Series(x).shift(lag))
    strategy = strategy_of(lambda kit, b, lag: Rules(long=Side(lagged(b.close, lag) > b.close)), lag=Int(-1, 30))
    test = Backtest(strategy, BARS)
    test.run_many([{"lag": lag} for lag in range(30)])
    with pytest.raises(InputError, match="future"):
        test.run({"lag": -1})


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[1:], r"shape \(2999,\)"),
        (lambda x: (x, x), "returned a tuple"),
        (lambda x: None, "returned a NoneType"),
        (lambda x: x.astype(str), "a number for each bar"),
        (lambda x: x[len(x)], r"(?s)given 3,000 bars, failed at .*line \d+:.*x\[len\(x\)\].*IndexError"),
        (lambda x, missing: x, "TypeError"),
    ],
)
def test_a_faulty_function_is_explained(function, message):
    with pytest.raises(InputError, match=message):
        of_closes(function)


@pytest.mark.parametrize(
    ("call", "message"), [(lambda own, b: own(b), "bars themselves"), (lambda own, b: own(3), "one series")]
)
def test_wrong_arguments(call, message):
    with pytest.raises(InputError, match=message):
        compute(BARS, lambda f, b: call(f.indicator(numba.njit(lambda x: x)), b))


FILE = """
import numba, numpy as np
import features as f
from backtest import Int, Rules, Side, Strategy

@f.indicator
@numba.njit
def lagged(x, lag):
    out = np.full(len(x), np.nan)
    for i in range(max(lag, 0), len(x) + min(lag, 0)):
        out[i] = x[i - lag]
    return out

class Own(Strategy):
    lag = Int(1, 20)
    def rules(self, bars):
        return Rules(long=Side(bars.close > lagged(bars.close, self.lag), max_hold=3))
"""


@pytest.mark.parametrize("spawned", [False, True])
def test_a_numba_function_in_a_strategy_file_reaches_workers(spawned, tmp_path, monkeypatch):
    if spawned:
        monkeypatch.setattr(worker_group, "can_fork", lambda: False)
    (tmp_path / "own.py").write_text(FILE)
    test, candidates = Backtest(load_strategy(tmp_path / "own.py"), BARS), [{"lag": lag} for lag in range(1, 21)]
    same = strategy_of(lambda kit, b, lag: Rules(long=Side(b.close > b.close.shift(lag), max_hold=3)), lag=Int(1, 20))
    with Engine(workers=2, device="cpu") as engine:
        with pytest.raises(InputError, match="lagged looks into the future"):
            test.run_many([{"lag": -lag} for lag in range(1, 21)], engine=engine)
        pd.testing.assert_frame_equal(
            test.run_many(candidates, engine=engine), Backtest(same, BARS).run_many(candidates)
        )
