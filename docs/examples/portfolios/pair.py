import features as f
from backtest import Float, Rules, Side, Strategy, Window

ONE, OTHER = "COLA", "FIZZ"  # in the demo basket; put your own two here


class Pair(Strategy):
    """When two related markets drift apart, buy the cheap one and short the dear one. Give it two places."""

    window = Window(10, 250, default=60)
    apart = Float(1.0, 3.0, default=1.5)

    def rules(self, bars: f.Bars) -> Rules:
        spread = f.zscore(f.log(bars.market(ONE).close / bars.market(OTHER).close), self.window)
        dearness = f.where(bars.is_market(ONE), spread, -spread)
        is_leg = bars.is_market(ONE) | bars.is_market(OTHER)
        return Rules(
            long=Side(is_leg & (dearness < -self.apart), exit=dearness >= 0),
            short=Side(is_leg & (dearness > self.apart), exit=dearness <= 0),
        )
