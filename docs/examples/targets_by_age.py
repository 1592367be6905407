import features as f
from backtest import Exit, Float, Level, Rules, Side, Strategy, Target, Trail


class TargetsByAge(Strategy):
    """In freqtrade's manner. The comments name its settings."""

    oversold = Float(15, 40, default=30)
    roi = Float(0.01, 0.08, default=0.04)
    offset = Float(0.015, 0.04, default=0.02)

    def rules(self, bars: f.Bars) -> Rules:
        rsi = f.rsi(bars.close, 14)
        buy = Side(
            f.cross_above(rsi, self.oversold),
            exit=Exit(rsi > 70, min_profit=0.0),  # exit_profit_only
            stop=Level.fraction(0.10),  # stoploss
            target=[  # minimal_roi, but before fees
                Target(Level.fraction(self.roi)),
                Target(Level.fraction(self.roi / 2), after="2h"),
                Target(Level.fraction(self.roi / 4), after="6h"),
            ],
            # trailing_stop_positive and its offset, with trailing_only_offset_is_reached
            trail=Trail(Level.fraction(0.01), after=Level.fraction(self.offset)),
        )
        return Rules(long=buy)
