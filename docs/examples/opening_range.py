import features as f
from backtest import Choice, Float, Level, Rules, Side, Strategy


class OpeningRange(Strategy):
    """Bracket New York's opening range with one contract, once a day, and be flat by the close."""

    minutes = Choice([15, 30, 60], default=30)
    reward = Float(0.5, 4.0, default=2.0)

    def rules(self, bars: f.Bars) -> Rules:
        day = bars.session("09:30-16:00", tz="America/New_York")
        range_is_set = day.minutes == self.minutes
        high, low = Level.price(day.high), Level.price(day.low)
        both = {"target": Level.risk(self.reward), "expires": "3h", "quantity": 1, "session": day, "max_entries": 1}
        return Rules(
            long=Side(range_is_set, trigger=high, stop=low, **both),
            short=Side(range_is_set, trigger=low, stop=high, **both),
            bracket=True,
        )
