import features as f
from backtest import Add, Float, Int, Level, Rules, Side, Strategy, Window


class TurtlePyramid(Strategy):
    """The Turtles' first system: enter as the channel breaks, add every half N, and keep the stop 2 N behind."""

    enter = Window(15, 200, default=20)
    leave = Window(5, 100, default=10)
    step_atr = Float(0.25, 2.0, default=0.5)
    adds = Int(1, 5, default=3)

    def rules(self, bars: f.Bars) -> Rules:
        n, wide, narrow = f.atr(bars, 20), f.donchian(bars, self.enter), f.donchian(bars, self.leave)
        add = Add(Level.distance(self.step_atr * n), times=self.adds)
        units = {"stop": Level.distance(2 * n), "add": add, "risk": 0.02, "leverage": 4}
        above_middle = bars.close > (wide.upper + wide.lower) / 2  # only the nearer order stands
        return Rules(
            long=Side(above_middle, trigger=Level.price(wide.upper), trail=Level.price(narrow.lower), **units),
            short=Side(~above_middle, trigger=Level.price(wide.lower), trail=Level.price(narrow.upper), **units),
            require=self.leave < self.enter,
            plot={"upper": wide.upper, "lower": wide.lower},
        )
