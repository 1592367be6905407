import features as f
from backtest import Choice, Float, Level, Rules, Side, Strategy, Window


class TripleScreen(Strategy):
    """Elder's three screens: the tide on a longer timeframe, a wave against it, and a stop entry with the tide."""

    tide = Choice(["4h", "1d"], default="4h")
    wave = Window(5, 30, default=14)
    extreme = Float(10, 40, default=25)
    stop_atr = Float(1.0, 6.0, default=3.0)
    reward = Float(1.0, 5.0, default=2.0)

    def rules(self, bars: f.Bars) -> Rules:
        histogram = f.macd(bars.resample(self.tide).close).histogram
        rising, falling = histogram > histogram.shift(), histogram < histogram.shift()
        k = f.stochastic(bars, self.wave).k
        stop, target = Level.distance(self.stop_atr * f.atr(bars, 14)), Level.risk(self.reward)
        return Rules(
            long=Side(rising & (k < self.extreme), trigger=Level.price(bars.high), stop=stop, target=target),
            short=Side(falling & (k > 100 - self.extreme), trigger=Level.price(bars.low), stop=stop, target=target),
        )
