"""How many units a fill takes. Rule numbers are those of docs/trading-rules.md."""

from backtest.simulation.money import equity_at
from backtest.simulation.prices import ROUNDING, above, round_down, slipped
from backtest.simulation.records import DOWN, UP, MarketData, Position
from features.jit import step


@step
def entry_quantity(market: MarketData, position: Position, price: float, equity: float) -> float:
    """Rules 21, 22 and 37, for an order that fills at this price. A gap and `risk` only ever make it smaller."""
    side = position.side
    order = position.order
    quantity = order.amount
    free = equity - position.shortfall
    if not side.has_quantity:
        planned = slipped(market, order.bar, order.price, UP)
        dearest = max(side.sign * planned, side.sign * slipped(market, order.bar, price, UP))
        quantity = _affordable(market, side.cover, dearest, min(order.amount * equity, free))
        if side.risk > 0.0:
            stop = slipped(market, order.bar, max(position.levels.stop, position.levels.trail), DOWN)
            quantity = min(quantity, _within_risk(market, planned, stop, side.risk * (equity + position.reserve)))
    if market.margin > 0.0:
        quantity = min(quantity, free / market.margin)
    return round_down(quantity, market.lot)


@step
def add_quantity(market: MarketData, position: Position, bar: int, price: float, cash: float) -> float:
    """Rule 29. It is 0 if there is no room."""
    side = position.side
    held = position.quantity
    equity = equity_at(market, position, cash, price) - position.shortfall
    quantity = side.add_scale * position.last_bought
    if not side.has_quantity:
        paid = side.sign * slipped(market, bar, price, UP)
        room = equity - held * paid * market.point_value * side.cover
        quantity = min(quantity, _affordable(market, side.cover, paid, room))
    if market.margin > 0.0:
        quantity = min(quantity, equity / market.margin - held)
    quantity = round_down(quantity, market.lot)
    return quantity if above(held + quantity, held) else 0.0


@step
def target_quantity(market: MarketData, position: Position, target: int) -> float:
    """Rule 27. It is exactly what is held if the rest would be only rounding."""
    part = round_down(position.side.targets[target].share * position.largest, market.lot)
    return part if position.quantity - part > ROUNDING * position.largest else position.quantity


@step
def in_whole_lots(market: MarketData, quantity: float) -> float:
    """Takes the rounding out of a sum of lots."""
    return round_down(quantity + 0.5 * market.lot, market.lot)


@step
def _affordable(market: MarketData, cover: float, price: float, money: float) -> float:
    """Rules 7 and 13: the most units whose value over the leverage, with their fee, is within the money."""
    value = price * market.point_value
    most = money / (value * (cover + market.fee) + market.fee_per_unit)
    if market.minimum_fee > 0.0:
        most = min(most, (money - market.minimum_fee) / (value * cover))
    return most


@step
def _within_risk(market: MarketData, entry: float, stop: float, money: float) -> float:
    """Rule 12: the most units that lose no more than the money from one fill to the other, with both fees."""
    move = (entry - stop) * market.point_value
    fee = market.fee * market.point_value
    most = money / (move + (abs(entry) + abs(stop)) * fee + 2.0 * market.fee_per_unit)
    if market.minimum_fee > 0.0:  # the cheaper fill pays the minimum, or both do
        dearer_fee = max(abs(entry), abs(stop)) * fee + market.fee_per_unit
        most = min(most, (money - market.minimum_fee) / (move + dearer_fee))
        most = min(most, (money - 2.0 * market.minimum_fee) / move)
    return most
