"""Trades against backtesting.py, on the real bars that it ships, with TA-Lib's indicators on its side."""

import backtesting
import numpy as np
import pytest
import talib
from backtesting.test import EURUSD, GOOG

import features as f
from backtest import Backtest, Costs, Level, Rules, Side, Strategy

CASH, FEE_BPS, MAX_HOLD = 1e13, 2, 9  # it trades whole units, which so much cash makes negligible
MARKETS = {"EURUSD": EURUSD, "GOOG": GOOG}


def our_trades(bars, sign, size):
    class Ours(Strategy):
        def rules(self, bars):
            atr, average = f.atr(bars, 14), f.ema(bars.close, 10)
            side = Side(
                sign * (bars.close - average) > 0,
                exit=sign * (f.rsi(bars.close, 7) - 50) > 25,
                stop=Level.price(bars.close - sign * 1.5 * atr),
                target=Level.price(bars.close + sign * 2.5 * atr),
                max_hold=MAX_HOLD,
                size=size,
            )
            return Rules(long=side) if sign > 0 else Rules(short=side)

    trades = Backtest(Ours, bars, costs=Costs(fee_bps=FEE_BPS, slippage_bps=0), cash=CASH).run().trades
    return trades[trades.reason != "end"]  # it leaves the last trade open


def their_trades(bars, sign, size):
    close, next_open = bars.Close.to_numpy(), bars.Open.shift(-1).to_numpy()
    atr = talib.ATR(bars.High, bars.Low, bars.Close, 14).to_numpy()
    stop, target = close - sign * 1.5 * atr, close + sign * 2.5 * atr
    leave = sign * (talib.RSI(close, 7) - 50) > 25
    between = (sign * stop < sign * next_open) & (sign * next_open < sign * target)
    enter = (sign * (close - talib.EMA(close, 10)) > 0) & between & ~leave

    class Theirs(backtesting.Strategy):
        def init(self):
            pass

        def next(self):
            bar = len(self.data) - 1
            due = self.position and (leave[bar] or bar + 1 - self.trades[0].entry_bar == MAX_HOLD)
            if due:
                self.position.close()
            if enter[bar] and (due or not self.position):
                (self.buy if sign > 0 else self.sell)(size=size, sl=stop[bar], tp=target[bar])

    return backtesting.Backtest(bars, Theirs, cash=CASH, commission=FEE_BPS / 10_000, spread=0).run()._trades


@pytest.mark.filterwarnings("ignore:DatetimeIndex.dayofweek", "ignore:Some trades remain open")
@pytest.mark.parametrize("size", [0.5, 1 - 1e-12], ids=["half", "all"])  # it reads a size of 1 as one unit
@pytest.mark.parametrize("sign", [1, -1], ids=["long", "short"])
@pytest.mark.parametrize("market", MARKETS)
def test_the_same_trades(market, sign, size):
    bars = MARKETS[market].tz_localize("UTC")
    ours, theirs = our_trades(bars, sign, size), their_trades(bars, sign, size)
    assert len(ours) > 100
    assert set(ours.reason) == {"signal", "time", "stop", "target"}
    assert_same_fills(ours, theirs)
    np.testing.assert_allclose(sign * ours.quantity, theirs.Size, rtol=1e-8)
    np.testing.assert_allclose(ours.pnl, theirs.PnL, rtol=1e-8)


def order_trades(bars, sign, order):
    """Theirs and ours, for an order half an ATR from the close that stands for three bars.

    It fills a limit on a touch, so the prices lie off the ticks. It has other rules for levels on the entry's bar, so
    only time ends a trade.
    """
    away = sign * (-0.5 if order == "limit" else 0.5)
    close = bars.Close.to_numpy()
    price = close + away * talib.ATR(bars.High, bars.Low, bars.Close, 14).to_numpy()
    enter = (sign * (talib.RSI(close, 7) - 50) > 10) & ~np.isnan(price)

    class Ours(Strategy):
        def rules(self, bars):
            level = Level.price(bars.close + away * f.atr(bars, 14))
            side = Side(sign * (f.rsi(bars.close, 7) - 50) > 10, max_hold=4, expires=3, size=0.5, **{order: level})
            return Rules(long=side) if sign > 0 else Rules(short=side)

    class Theirs(backtesting.Strategy):
        def init(self):
            self.placed = None

        def next(self):
            bar = len(self.data) - 1
            if self.orders and (enter[bar] or bar - self.placed == 3):
                self.orders[0].cancel()
            due = self.position and bar + 1 - self.trades[0].entry_bar == 4
            if due:
                self.position.close()
            if enter[bar] and (due or not self.position):
                self.placed = bar
                (self.buy if sign > 0 else self.sell)(size=0.5, **{"limit" if order == "limit" else "stop": price[bar]})

    ours = Backtest(Ours, bars, costs=Costs(fee_bps=FEE_BPS, slippage_bps=0), cash=CASH).run().trades
    theirs = backtesting.Backtest(bars, Theirs, cash=CASH, commission=FEE_BPS / 10_000, spread=0).run()._trades
    return ours[ours.reason != "end"], theirs


@pytest.mark.filterwarnings("ignore:DatetimeIndex.dayofweek", "ignore:Some trades remain open")
@pytest.mark.parametrize("order", ["limit", "trigger"])
@pytest.mark.parametrize("sign", [1, -1], ids=["long", "short"])
def test_the_same_fills_of_waiting_orders(sign, order):
    bars = GOOG.tz_localize("UTC")
    ours, theirs = order_trades(bars, sign, order)
    at_open = ours.entry_price.to_numpy() == bars.Open[ours.entry_time].to_numpy()
    assert 5 < at_open.sum() < len(ours) - 50
    assert_same_fills(ours, theirs)


def assert_same_fills(ours, theirs):
    assert ours.entry_time.tolist() == theirs.EntryTime.tolist()
    assert ours.exit_time.tolist() == theirs.ExitTime.tolist()
    np.testing.assert_allclose(ours.entry_price, theirs.EntryPrice, rtol=1e-12)
    np.testing.assert_allclose(ours.exit_price, theirs.ExitPrice, rtol=1e-12)
