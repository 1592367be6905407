import features as f
from backtest import Float, Level, Rules, Side, Strategy, Window
from features import Bars


class RsiReversion(Strategy):
    """Fade an extreme RSI, and leave when it is back at 50."""

    rsi_window = Window(2, 50, default=14)
    oversold = Float(10.0, 40.0, default=30.0)
    overbought = Float(60.0, 90.0, default=70.0)
    atr_window = Window(5, 100, default=14)
    stop_atr = Float(1.0, 8.0, default=3.0)
    max_hold = Window(5, 200, default=50)

    def rules(self, bars: Bars) -> Rules:
        rsi = f.rsi(bars.close, self.rsi_window)
        stop = Level.distance(self.stop_atr * f.atr(bars, self.atr_window))
        return Rules(
            long=Side(rsi < self.oversold, exit=rsi >= 50, stop=stop, max_hold=self.max_hold),
            short=Side(rsi > self.overbought, exit=rsi <= 50, stop=stop, max_hold=self.max_hold),
        )
