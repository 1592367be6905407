import features as f
from backtest import Add, Float, Int, Level, Rules, Side, Strategy


class DcaBot(Strategy):
    """Buy a dip, buy more at each further fall, and sell all a little above the mean entry price."""

    step = Float(0.005, 0.05, default=0.02)
    safety_orders = Int(1, 8, default=5)
    scale = Float(1.0, 2.0, default=1.5)
    take_profit = Float(0.005, 0.04, default=0.015)

    def rules(self, bars: f.Bars) -> Rules:
        parts = sum(self.scale**order for order in range(self.safety_orders + 1))
        buy = Side(
            f.rsi(bars.close, 14) < 30,
            size=1 / parts,  # leaves cash for every safety order
            add=Add(Level.fraction(self.step), times=self.safety_orders, against=True, scale=self.scale),
            target=Level.fraction(self.take_profit),
            stop=Level.fraction(self.step * (self.safety_orders + 2)),
        )
        return Rules(long=buy)
