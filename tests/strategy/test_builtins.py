"""The built-in strategies."""

import inspect
import shutil
import sys

import pandas as pd
import pytest

from backtest import Backtest, load_strategy
from backtest.data import demo_bars
from tests.support.compare import assert_same_outcome, reference_outcome

SIDES = {
    "seller_exhaustion": {"long"},
    "ema_cross": {"long", "short"},
    "rsi_reversion": {"long", "short"},
    "donchian_breakout": {"long", "short"},
}


@pytest.fixture(scope="module")
def bars():
    return demo_bars()[:6_000]


@pytest.mark.parametrize("name", SIDES)
def test_it_trades_with_its_defaults(name, bars):
    trades = Backtest(load_strategy(name), bars).run().trades
    assert len(trades) >= 5
    assert set(trades.side) == SIDES[name]


@pytest.mark.parametrize("name", SIDES)
def test_a_copy_works_as_a_users_file(name, bars, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    copy = shutil.copy(inspect.getfile(load_strategy(name)), tmp_path / "mine.py")
    original, copied = (Backtest(load_strategy(each), bars).run() for each in (name, copy))
    assert copied.params == original.params
    pd.testing.assert_frame_equal(copied.trades, original.trades, check_exact=True)


@pytest.mark.parametrize("name", [name for name, sides in SIDES.items() if len(sides) == 2])
def test_a_two_sided_one_suits_any_timeframe(name, bars):
    daily = bars.set_axis(pd.date_range("2000-01-01", periods=len(bars), freq="1D"))
    assert Backtest(name, daily).run().trades.pnl.tolist() == Backtest(name, bars).run().trades.pnl.tolist()


@pytest.mark.parametrize("name", [name for name, sides in SIDES.items() if len(sides) == 2])
def test_a_two_sided_one_sells_where_it_would_buy_in_a_mirror(name, bars):
    mirrored = (512 - bars).rename(columns={"high": "low", "low": "high"})
    ours, theirs = (Backtest(name, each).run().trades for each in (bars, mirrored))
    assert ours.side.map({"long": "short", "short": "long"}).tolist() == theirs.side.tolist()
    pd.testing.assert_frame_equal(*(trades[["entry_time", "exit_time", "reason"]] for trades in (ours, theirs)))


def test_seller_exhaustion_trades_as_it_is_defined(bars):
    def define(f, b):
        entry = (
            (f.ema(b.close, 96) < f.ema(b.close, 672))
            & (f.zscore(b.volume, 672) > 2.0)
            & (f.zscore(f.true_range(b), 672) > 1.2)
            & ((b.close - b.low) / (b.high - b.low) > 0.6)
        )
        stop, target = b.low - 0.7 * f.atr(b, 96), b.low + 0.618 * (f.highest(b.high, 96) - b.low)
        return f.Rules(long=f.Side(entry, stop=f.Level.price(stop), target=f.Level.price(target), max_hold=96))

    assert_same_outcome(Backtest("seller_exhaustion", bars).run(), reference_outcome(define, bars))
