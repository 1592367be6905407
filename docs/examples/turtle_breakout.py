import features as f
from backtest import Float, Level, Rules, Side, Strategy, Window


class TurtleBreakout(Strategy):
    """The Turtles' first system, without adding to a position: trade a channel's breakout, and risk 1% on each."""

    enter = Window(15, 400, default=20)
    leave = Window(5, 200, default=10)
    stop_atr = Float(1.0, 6.0, default=2.0)

    def rules(self, bars: f.Bars) -> Rules:
        wide, narrow = f.donchian(bars, self.enter), f.donchian(bars, self.leave)
        money = {"stop": Level.distance(self.stop_atr * f.atr(bars, 20)), "risk": 0.01, "leverage": 2}
        return Rules(
            long=Side(bars.close > wide.upper.shift(), exit=bars.close < narrow.lower.shift(), **money),
            short=Side(bars.close < wide.lower.shift(), exit=bars.close > narrow.upper.shift(), **money),
            require=self.leave < self.enter,
            plot={"upper": wide.upper, "lower": wide.lower},
        )
