"""What stands above a script's code: its costs, and where TradingView's fills differ from the trading rules."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from backtest.market.terms import Terms
from backtest.pine.expressions import Expression, plain
from backtest.pine.levels import levels_of
from backtest.pine.side import LOSS, PineSide

WIDTH = 118


class Commission(NamedTuple):
    """Pine charges one kind. It includes our slippage, since Pine's would spare limit orders and move the levels."""

    share: float
    per_unit: float
    left_out: list[str]

    @classmethod
    def of(cls, terms: Terms) -> "Commission":
        costs, instrument = terms.costs, terms.instrument
        spread = 0.0 if isinstance(costs.spread, str) else costs.spread
        moved = costs.slippage_ticks * (instrument.tick or 0.0) + spread / 2
        share, per_unit = (
            (costs.fee_bps + costs.slippage_bps) / 10_000,
            costs.fee_per_unit + moved * instrument.point_value,
        )
        names = ["funding", "borrow_rate", "swap_long", "swap_short", "minimum_fee"]
        names += ["fee_per_unit", "slippage_ticks", "spread"] if share else ["spread"] * (not spread)
        return cls(share, 0.0 if share else per_unit, [name for name in names if getattr(costs, name)])

    @property
    def arguments(self) -> list[str]:
        kind, value = ("cash_per_contract", self.per_unit) if self.per_unit else ("percent", 100 * self.share)
        return [f"commission_type = strategy.commission.{kind}", f"commission_value = {value:.12g}"]

    @property
    def function(self) -> str:
        cost = f"{self.per_unit:.12g}" if self.per_unit else f"math.abs(price) * syminfo.pointvalue * {self.share:.12g}"
        return f"// The commission on one unit, as in strategy() above.\ncostOf(float price) =>\n    {cost}"


def comment(text: str, bullet: str = "") -> list[str]:
    """No line starts with an @, which would make it an instruction to the compiler."""
    lines = textwrap.wrap(plain(text), WIDTH - 3, initial_indent=bullet, subsequent_indent=" " * len(bullet))
    return [f"// {'. ' * line.lstrip().startswith(('@', '#'))}{line}" for line in lines]


def differences(sides: Sequence[PineSide], terms: Terms, series: Sequence[Expression]) -> Iterator[str]:
    """Each starts with its name."""
    yield from _of_fills(sides)
    specs, forms = [side.spec for side in sides], {each.form.partition("(")[0] for each in series}
    if any(spec.quantity is None for spec in specs):
        yield "Size: the quantity is worked out at the signal's close, and not cut if the fill is dearer."
    left_out = Commission.of(terms).left_out
    yield "Costs: slippage is charged as commission, so prices show none." + (
        f" Pine cannot charge these, and its profit lacks them: {', '.join(left_out)}." * bool(left_out)
    )
    point_value, tick = terms.instrument.point_value, terms.instrument.tick
    yield (
        f"Point value: evoback assumed {point_value:.12g}, and the script takes the symbol's. If that is another, "
        "so are the quantities, or else the profits."
    )
    yield (
        f"Ticks: evoback assumed {f'{tick:.12g}' if tick else 'none'}. Here prices and quantities are rounded to the "
        "symbol's own steps, and numbers compare to nine decimals."
    )
    if any(not side.is_long or side.spec.leverage > 1 or side.spec.quantity is not None for side in sides):
        yield "Ruin: a position is not closed when the equity reaches zero, and there are no margin calls."
    yield "End: a position that is open at the last bar stays open."
    if "minutesSince" in forms:
        yield (
            "Sessions: they follow the clock, also on the night that it changes, and know of no holiday or early "
            "close. If one's last bar is missing, an order may fill in the next bar, and a position closes at that "
            "bar's close."
        )
    if "request.security" in forms:
        yield (
            "Other bars: they are TradingView's, whose days and hours count from the start of the symbol's session. "
            "Only on a market that trades around the clock in UTC are they cut, and complete, just as in evoback."
        )
    if "ta.rsi" in forms:
        yield "RSI: that of a series that has never moved is 100, not 50."


def _of_fills(sides: Sequence[PineSide]) -> Iterator[str]:
    placed = [(side, each) for side in sides for each in levels_of(side)]
    has_stop = any(each.way == LOSS or each.role in ("breakEven", "trailStart") for _, each in placed)
    has_target, adds = any(side.spec.targets for side in sides), any(side.spec.add for side in sides)
    if (has_stop and has_target) or adds or any(side.waits for side in sides):
        yield (
            "Inside a bar: TradingView takes the price to the nearer extreme first. Where a bar reaches several "
            "orders, evoback takes the worst order of events, so this script can look better."
        )
    if any(side.is_at_open and each.level.kind in ("price", "fraction") for side, each in placed):
        yield (
            "The next open: a script cannot see it. A level that is a price allows or refuses the entry by the "
            "signal's close. In the entry's own bar, a fraction and the distance to such a level are measured from "
            "that close."
        )
    if any(side.spec.limit or (side.spec.add and side.spec.add.against) for side in sides):
        yield "Limits: a touch fills one. In evoback the price must pass it."
    if adds:
        yield (
            "Adds: the stop and targets that an add moves hold from the next bar, not at once. An add can fill after "
            "its position has ended in the same bar, and is then closed at the next open."
        )
    if any(side.spec.fills_at_close for side in sides):
        yield "At the close: an alert comes after it, too late for that price. A stop that lies beyond it fills there."
