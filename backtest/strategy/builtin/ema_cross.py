import features as f
from backtest import Rules, Side, Strategy, Window
from features import Bars


class EmaCross(Strategy):
    """Go long when a fast average crosses above a slow one, and short when it crosses below."""

    fast = Window(5, 100, default=20)
    slow = Window(20, 400, default=100)

    def rules(self, bars: Bars) -> Rules:
        fast, slow = f.ema(bars.close, self.fast), f.ema(bars.close, self.slow)
        up, down = f.cross_above(fast, slow), f.cross_below(fast, slow)
        return Rules(
            long=Side(up, exit=down),
            short=Side(down, exit=up),
            require=self.fast < self.slow,
            plot={"fast": fast, "slow": slow},
        )
