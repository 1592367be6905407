import features as f
from backtest import Float, Rules, Strategy, Window


class TrendFollowing(Strategy):
    """Long above a slow average and short below it, with less in the markets that swing more. Rebalanced weekly."""

    trend = Window(40, 250, default=120)
    swing = Window(20, 120, default=60)
    invested = Float(0.3, 0.95, default=0.9)

    def rules(self, bars: f.Bars) -> Rules:
        calm = 1 / f.std(f.roc(bars.close, 1), self.swing)
        direction = f.where(bars.close > f.sma(bars.close, self.trend), 1, -1)
        is_new_week = f.weekday(bars) < f.weekday(bars).shift()
        return Rules(weights=self.invested * direction * calm / f.market_sum(calm), rebalance=is_new_week)
