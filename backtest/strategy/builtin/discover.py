from typing import Any

import features as f
from backtest import Choice, Condition, Level, Rules, Side, Strategy


class Discovered(Strategy):
    """No rule of its own: a search finds the entry, the side, and the ways out. `discover` starts from it."""

    entry = Condition(max_terms=3)
    exit = Condition(max_terms=1, default=False)
    side = Choice(["long", "both", "short"])
    hold = Choice([1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72, 96, 144, 192], default=24)
    stop_atr = Choice([1, 1.5, 2, 3, 4, 6, None], default=None)
    target_atr = Choice([1, 1.5, 2, 3, 4, 6, None], default=None)
    trail_atr = Choice([2, 3, 4, 6, None], default=None)

    def rules(self, bars: f.Bars) -> Rules:
        atr = f.atr(bars, 14)
        stop, target, trail = (
            Level.distance(size * atr) if size else None for size in (self.stop_atr, self.target_atr, self.trail_atr)
        )

        def side(entry: Any, leave: Any) -> Side:
            return Side(entry, exit=leave, stop=stop, target=target, trail=trail, max_hold=self.hold)

        found = side(self.entry(bars), self.exit(bars))
        if self.side == "both":
            return Rules(long=found, short=side(self.entry.mirrored(bars), self.exit.mirrored(bars)))
        return Rules(long=found) if self.side == "long" else Rules(short=found)
