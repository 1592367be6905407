import numba
import numpy as np

import features as f
from backtest import Float, Level, Rules, Side, Strategy, Window


@f.indicator
@numba.njit
def kama(close: np.ndarray, window: int) -> np.ndarray:
    """Kaufman's adaptive average: fast while the price moves straight, and slow while it goes back and forth."""
    out = np.full(len(close), np.nan)
    path = 0.0
    for i in range(1, len(close)):
        path += abs(close[i] - close[i - 1])
        if i > window:
            path -= abs(close[i - window] - close[i - window - 1])
        if i >= window:
            efficiency = min(abs(close[i] - close[i - window]) / path, 1.0) if path > 0 else 1.0
            before = close[i - 1] if i == window else out[i - 1]
            out[i] = before + (efficiency * (2 / 3 - 2 / 31) + 2 / 31) ** 2 * (close[i] - before)
    return out


class KamaTrend(Strategy):
    """Buy a close well above Kaufman's adaptive average, and leave below it or by a trailing stop."""

    window = Window(5, 100, default=30)
    margin_atr = Float(0.0, 4.0, default=2.0)
    trail_atr = Float(2.0, 10.0, default=6.0)

    def rules(self, bars: f.Bars) -> Rules:
        average, atr = kama(bars.close, self.window), f.atr(bars, 14)
        entry = f.cross_above(bars.close, average + self.margin_atr * atr)
        buy = Side(entry, exit=bars.close < average, trail=Level.distance(self.trail_atr * atr))
        return Rules(long=buy, plot={"kama": average})
