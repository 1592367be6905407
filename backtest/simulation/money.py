"""What a position is worth, and what holding it costs. Rule numbers are those of docs/trading-rules.md.

`cash` is what backs the position, before its costs. No step changes it until the trade has ended.
"""

from backtest.simulation.prices import moved
from backtest.simulation.records import MarketData, Position
from features.jit import step


@step
def equity_at(market: MarketData, position: Position, cash: float, price: float) -> float:
    """Rule 17."""
    return _funds(position, cash) + position.quantity * market.point_value * (price - position.entry_price)


@step
def _funds(position: Position, cash: float) -> float:
    return cash + position.booked - position.carry


@step
def finance(market: MarketData, position: Position, cash: float) -> None:
    """Rules 13, 16 and 22: if it can be worth more than the equity, its loan and the price at which equity is zero."""
    if position.side.cover < 1.0 or position.side.has_quantity:
        per_point = position.quantity * market.point_value
        position.loan = max(per_point * position.entry_price - (cash + position.booked), 0.0)
        position.levels.ruin = moved(position.entry_price, -_funds(position, cash + position.reserve) / per_point)


@step
def has_carry(market: MarketData) -> bool:
    return len(market.funding) > 0


@step
def settle(market: MarketData, position: Position, bar: int, cash: float) -> None:
    """Rules 16, 20 and 25: the time from this bar's open to the next. A bar that is held only in part earns nothing."""
    if has_carry(market):
        since = market.time[bar] + (market.timeframe if bar < position.first_bar else 0.0)
        due = _carry_rate(market, position, bar) * max(market.time[bar + 1] - since, 0.0)
        position.carry += max(due, 0.0) if bar == position.grown_bar else due
        finance(market, position, cash)


@step
def settle_leaving(market: MarketData, position: Position, bar: int, share: float) -> None:
    """Rules 16 and 20: a share that leaves after a bar's open pays for all of that bar, and earns nothing."""
    if has_carry(market):
        position.carry += share * max(_carry_rate(market, position, bar), 0.0) * market.timeframe


@step
def _carry_rate(market: MarketData, position: Position, bar: int) -> float:
    """Rules 16 and 20: what the position pays for each microsecond from this bar's open on."""
    is_long = position.side.sign > 0.0
    value = position.quantity * abs(float(market.open[bar])) * market.point_value
    funding = position.side.sign * value * float(market.funding[bar])
    swap = value * (market.swap_long if is_long else market.swap_short)
    interest = (position.loan if is_long else value) * market.borrow
    return max(funding, funding * market.surcharge) + max(swap, swap * market.surcharge) + interest
