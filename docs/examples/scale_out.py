import features as f
from backtest import Float, Level, Rules, Side, Strategy, Target, Trail, Window


class ScaleOut(Strategy):
    """Buy a new high, take half off at 1R, and trail the rest from there."""

    lookback = Window(20, 400, default=100)
    stop_atr = Float(1.0, 8.0, default=4.0)
    trail_atr = Float(1.0, 10.0, default=4.0)

    def rules(self, bars: f.Bars) -> Rules:
        atr, one_r = f.atr(bars, 14), Level.risk(1)
        buy = Side(
            bars.close > f.highest(bars.high, self.lookback).shift(),
            stop=Level.distance(self.stop_atr * atr),
            target=Target(one_r, share=0.5),
            trail=Trail(Level.distance(self.trail_atr * atr), after=one_r),
            risk=0.01,
        )
        return Rules(long=buy)
