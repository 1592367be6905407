import features as f
from backtest import Float, Level, Rules, Side, Strategy, Window


class LondonBreakout(Strategy):
    """As London opens, bracket the night's range. Risk 1% of the equity, and hold for up to two days."""

    buffer_atr = Float(0.0, 1.0, default=0.1)
    reward = Float(0.5, 3.0, default=1.5)
    hold = Window("4h", "2d", default="1d")

    def rules(self, bars: f.Bars) -> Rules:
        night = bars.session("00:00-08:00", tz="Europe/London")
        buffer = self.buffer_atr * f.atr(bars, 14)
        above, below = Level.price(night.high + buffer), Level.price(night.low - buffer)
        both = {"target": Level.risk(self.reward), "expires": "4h", "max_hold": self.hold, "risk": 0.01, "leverage": 20}
        return Rules(
            long=Side(night.last, trigger=above, stop=below, **both),
            short=Side(night.last, trigger=below, stop=above, **both),
            bracket=True,
            plot={"night high": night.bars.high, "night low": night.bars.low},
        )
