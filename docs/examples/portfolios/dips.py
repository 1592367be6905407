import features as f
from backtest import Float, Rules, Side, Strategy, Window


class Dips(Strategy):
    """Buy sharp dips in rising stocks while the index rises too, the most oversold first. Needs the reference INDEX."""

    oversold = Float(2.0, 30.0, default=10.0)
    recovered = Float(50.0, 90.0, default=70.0)
    trend = Window(50, 250, default=200)

    def rules(self, bars: f.Bars) -> Rules:
        index, rsi = bars.market("INDEX").close, f.rsi(bars.close, 2)
        rising = (bars.close > f.sma(bars.close, self.trend)) & (index > f.sma(index, self.trend))
        return Rules(long=Side(rising & (rsi < self.oversold), exit=rsi > self.recovered, rank=-rsi))
