"""How many units an entry takes. Rule numbers are those of docs/trading-rules.md."""

from backtest.simulation.prices import slipped
from backtest.simulation.records import MarketData, Order, SideSettings
from features.jit import step


@step
def largest_quantity(market: MarketData, side: SideSettings, price: float, equity: float) -> float:
    """Rules 7 and 13, for an entry at this price in the mirror."""
    entry_price = slipped(market, side.sign * price, side.sign)
    return side.size * equity / (entry_price * (side.margin + market.fee))


@step
def loss_at_stop(market: MarketData, order: Order) -> float:
    """Rule 12: what one unit loses, with the costs of both fills, at the tighter of the order's stop and trail."""
    sign = order.side.sign
    entry_price = slipped(market, sign * order.price, sign)
    exit_price = slipped(market, sign * max(order.levels.stop, order.levels.trail), -sign)
    return sign * (entry_price - exit_price) + (entry_price + abs(exit_price)) * market.fee


@step
def order_quantity(market: MarketData, order: Order, equity: float) -> float:
    """Rule 12: `risk` only ever makes it smaller."""
    quantity = largest_quantity(market, order.side, order.price, equity)
    if order.side.risk > 0.0:
        return min(quantity, order.side.risk * equity / loss_at_stop(market, order))
    return quantity
