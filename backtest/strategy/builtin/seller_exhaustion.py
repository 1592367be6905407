import features as f
from backtest import Choice, Float, Level, Rules, Side, Strategy, Window
from features import Bars


class SellerExhaustion(Strategy):
    """Buy a wide, heavy bar that closes strong in a downtrend."""

    ema_fast = Window("12h", "2d", default="1d")
    ema_slow = Window("84h", "14d", default="7d")
    z_window = Window("84h", "14d", default="7d")
    atr_window = Window("12h", "2d", default="1d")
    vol_z = Float(1.0, 3.5, default=2.0)
    tr_z = Float(0.8, 2.0, default=1.2)
    cloc_min = Float(0.4, 0.8, default=0.6)
    swing_lookback = Window("12h", "2d", default="1d")
    fib = Choice([0.382, 0.5, 0.618, 0.786, 1.0], default=0.618)
    stop_atr = Float(0.3, 3.0, default=0.7)
    max_hold = Window("4h", "4d", default="1d")

    def rules(self, bars: Bars) -> Rules:
        fast, slow = f.ema(bars.close, self.ema_fast), f.ema(bars.close, self.ema_slow)
        entry = (
            (fast < slow)
            & (f.zscore(bars.volume, self.z_window) > self.vol_z)
            & (f.zscore(f.true_range(bars), self.z_window) > self.tr_z)
            & ((bars.close - bars.low) / (bars.high - bars.low) > self.cloc_min)
        )
        stop = bars.low - self.stop_atr * f.atr(bars, self.atr_window)
        target = bars.low + self.fib * (f.highest(bars.high, self.swing_lookback) - bars.low)
        buy = Side(entry, stop=Level.price(stop), target=Level.price(target), max_hold=self.max_hold)
        return Rules(long=buy, require=self.ema_fast < self.ema_slow, plot={"fast": fast, "slow": slow})
