import features as f
from backtest import Float, Level, Rules, Side, Strategy, Window


class BollingerReversion(Strategy):
    """Buy a close below the lower Bollinger band while RSI is low, and sell at the middle band."""

    window = Window(10, 200, default=20)
    width = Float(1.5, 3.5, default=2.0)
    rsi_window = Window(5, 30, default=14)
    oversold = Float(20, 45, default=30)
    stop = Float(0.01, 0.10, default=0.05)

    def rules(self, bars: f.Bars) -> Rules:
        upper, middle, lower = f.bollinger(bars.close, self.window, self.width)
        entry = (bars.close < lower) & (f.rsi(bars.close, self.rsi_window) < self.oversold)
        buy = Side(entry, exit=bars.close > middle, stop=Level.fraction(self.stop))
        return Rules(long=buy, plot={"upper": upper, "middle": middle, "lower": lower})
