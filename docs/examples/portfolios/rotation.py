import features as f
from backtest import Int, Rules, Strategy, Window


class Rotation(Strategy):
    """Each month, hold equal parts of the markets that have risen most, and keep 4% in cash."""

    lookback = Window(20, 252, default=126)
    top = Int(1, 5, default=3)

    def rules(self, bars: f.Bars) -> Rules:
        is_leader = f.rank(f.roc(bars.close, self.lookback)) <= self.top
        return Rules(weights=f.where(is_leader, 0.96 / self.top, 0), rebalance=f.month(bars) != f.month(bars).shift())
