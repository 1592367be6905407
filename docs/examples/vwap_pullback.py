import features as f
from backtest import Float, Level, Rules, Side, Strategy, Window


class VwapPullback(Strategy):
    """Once a trending market has stretched above the day's VWAP, wait for it there with a limit order."""

    stretch_atr = Float(0.5, 4.0, default=2.0)
    min_adx = Float(15, 40, default=25)
    wait = Window("1h", "8h", default="4h")
    stop_atr = Float(1.0, 5.0, default=2.0)
    reward = Float(1.2, 4.0, default=2.0)

    def rules(self, bars: f.Bars) -> Rules:
        vwap, atr = f.vwap(bars), f.atr(bars, 14)
        stretched = f.cross_above(bars.close, vwap + self.stretch_atr * atr)
        buy = Side(
            stretched & (f.adx(bars) > self.min_adx) & (f.hour(bars) >= 2),
            limit=Level.price(vwap),
            expires=self.wait,
            stop=Level.distance(self.stop_atr * atr),
            target=Level.risk(self.reward),
            break_even=Level.risk(1),
            cooldown="2h",
        )
        return Rules(long=buy, plot={"vwap": vwap})
