import features as f
from backtest import Float, Level, Rules, Side, Strategy, Window
from features import Bars


class DonchianBreakout(Strategy):
    """Follow a close beyond the recent range, and leave on a break of a shorter range the other way."""

    entry_window = Window(10, 300, default=55)
    exit_window = Window(5, 150, default=20)
    atr_window = Window(5, 100, default=20)
    stop_atr = Float(1.0, 8.0, default=2.0)

    def rules(self, bars: Bars) -> Rules:
        high, low = f.shift(bars.high), f.shift(bars.low)  # the range ends one bar before the close that breaks it
        upper, lower = f.highest(high, self.entry_window), f.lowest(low, self.entry_window)
        stop = Level.distance(self.stop_atr * f.atr(bars, self.atr_window))
        return Rules(
            long=Side(bars.close > upper, exit=bars.close < f.lowest(low, self.exit_window), stop=stop),
            short=Side(bars.close < lower, exit=bars.close > f.highest(high, self.exit_window), stop=stop),
            require=self.exit_window <= self.entry_window,
            plot={"upper": upper, "lower": lower},
        )
