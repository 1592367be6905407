"""The bars, the instrument and the costs, and what counts as a touch."""

import math
from statistics import multimode

import pandas as pd

HOUR = pd.Timedelta(hours=1)
HOURS_A_YEAR = 24 * 365.25
UP, DOWN = 1, -1
ROUNDING = 1e-12


def same(a, b):
    """Equal up to rounding."""
    return math.isclose(a, b, rel_tol=ROUNDING)


def at_least(a, b):
    return a >= b or same(a, b)


def above(a, b):
    return a > b and not same(a, b)


def plus(price, distance):
    return 0.0 if same(price, -distance) else price + distance


def to_multiple(x, step, direction):
    if not step or not math.isfinite(x) or same(x, round(x / step) * step):
        return x
    return (math.ceil if direction == UP else math.floor)(x / step) * step


class Market:
    """`instrument` is a dict of the arguments of `Instrument`, and `costs` are those of `Costs`."""

    def __init__(self, frame, last, instrument, **costs):
        self.times = frame.index.tolist()
        self.hours = ((frame.index[1 : last + 1] - frame.index[:last]) / HOUR).tolist()  # from each open to the next
        self.timeframe = min(multimode(self.hours))
        self._candles = frame[["open", "high", "low", "close"]].to_numpy(dtype=float).tolist()

        def for_each_bar(name):
            given = costs.pop(name, 0.0)
            return frame[given].ffill().tolist() if isinstance(given, str) else [given] * len(frame)

        self.point_value = instrument.get("point_value", 1.0)
        self.tick, self.lot, self.margin = (instrument.get(name) for name in ("tick", "lot", "margin"))
        self.fee_rate = costs.pop("fee_bps", 0 if "fee_per_unit" in costs else 5) / 10_000
        self.slippage = costs.pop("slippage_bps", 0 if costs.keys() & {"slippage_ticks", "spread"} else 5) / 10_000
        self.fee_per_unit, self.minimum_fee = costs.pop("fee_per_unit", 0.0), costs.pop("minimum_fee", 0.0)
        self.slippage_ticks, self.spreads = costs.pop("slippage_ticks", 0), for_each_bar("spread")
        self.funding, self.funding_hours = (
            for_each_bar("funding"),
            pd.Timedelta(costs.pop("funding_period", "8h")) / HOUR,
        )
        self.borrow_rate = costs.pop("borrow_rate", 0.0)
        self.swaps = {1: costs.pop("swap_long", 0.0), -1: costs.pop("swap_short", 0.0)}
        assert not costs, costs

    def candle(self, bar, sign):
        """Open, high, low and close, as that side sees them."""
        open_, high, low, close = self._candles[bar]
        return (open_, high, low, close) if sign > 0 else (-open_, -low, -high, -close)

    def value(self, quantity, price):
        """Rule 17."""
        return quantity * abs(price) * self.point_value

    def to_tick(self, price, direction):
        """Rule 18."""
        return to_multiple(price, self.tick, direction)

    def slipped(self, bar, price, direction):
        """Rule 19: a buy slips up, and a sale down."""
        slip = abs(price) * self.slippage + self.slippage_ticks * (self.tick or 0) + self.spreads[bar] / 2
        return self.to_tick(plus(price, direction * slip), direction)

    def unit_fee(self, price):
        return self.value(1, price) * self.fee_rate + self.fee_per_unit

    def fee(self, quantity, price):
        return max(quantity * self.unit_fee(price), self.minimum_fee)

    def to_lots(self, quantity):
        """Rule 21."""
        return max(to_multiple(quantity, self.lot, DOWN), 0.0)

    def affordable(self, budget, each, *fill_prices):
        """The largest quantity that costs at most `budget`, at `each` a unit and with the fees of those fills.

        Each fee is the larger of two amounts, so the budget must hold for every choice between them.
        """
        choices = [(budget, each)]
        for price in fill_prices:
            by_rate = [(left, unit + self.unit_fee(price)) for left, unit in choices]
            choices = by_rate + [(left - self.minimum_fee, unit) for left, unit in choices]
        return min(left / unit if unit else math.copysign(math.inf, left) for left, unit in choices)
