"""The account that all markets of a portfolio share. Rule numbers are those of docs/trading-rules.md."""

from backtest.simulation.account import is_lost
from backtest.simulation.exits import first_signal_after
from backtest.simulation.fills import close_position
from backtest.simulation.money import equity_at, finance
from backtest.simulation.portfolio_records import Basket, Book, Holding, Ledger, market_at
from backtest.simulation.prices import ROUNDING
from backtest.simulation.records import AT_CLOSE, NEITHER, RUIN, ExitOrder, Log, MarketData, Position, SideSettings
from features.jit import helper, step


@step
def appraise(book: Book, ledger: Ledger) -> None:
    """Rule 37: adds up the holdings, each at its `price`."""
    ledger.is_stale = False
    ledger.cash = ledger.account.cash
    ledger.equity = ledger.account.cash
    ledger.gains = 0.0
    ledger.gains_booked = 0.0
    ledger.tied = 0.0
    ledger.value = 0.0
    ledger.positions = 0
    ledger.places = 0
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.held != NEITHER:
            market = market_at(book.basket.markets, holding.market)
            position = holding.sides.positions[holding.held]
            holding.gain = equity_at(market, position, 0.0, holding.price)
            holding.tied = tied_by(market, position)
            ledger.equity = equity_at(market, position, ledger.equity, holding.price)
            ledger.value += position.quantity * abs(holding.price) * market.point_value
            ledger.positions += 1
        if holding.has_place:
            ledger.gains += holding.gain
            ledger.tied += holding.tied
            ledger.places += 1


@step
def check_equity(book: Book, ledger: Ledger) -> None:
    """Rule 40: appraises, and finds whether nothing is left."""
    cash = ledger.cash
    appraise(book, ledger)
    ledger.is_ruined |= is_lost(ledger.equity, cash)


@step
def check_worst_prices(book: Book, ledger: Ledger) -> None:
    """Rule 40: all positions may have had their worst prices at once. If that is ruin, they are valued at those."""
    equity = ledger.account.cash
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.held != NEITHER:
            market = market_at(book.basket.markets, holding.market)
            equity = equity_at(market, holding.sides.positions[holding.held], equity, holding.worst)
    if is_lost(equity, ledger.cash):
        ledger.is_ruined = True
        for each in range(ledger.busy):
            holding = book.holdings[book.busy[each]]
            holding.price = holding.worst


@step
def tied_by(market: MarketData, position: Position) -> float:
    """Rule 37: what a position has taken from the free cash, its costs included."""
    deposit = deposit_for(market, position.side, position.quantity, position.entry_price)
    return deposit - position.booked + position.carry


@step
def deposit_for(market: MarketData, side: SideSettings, quantity: float, price: float) -> float:
    """Rule 37: the value over the leverage, or the margin if that is more. A `quantity` needs only its margin."""
    margin = quantity * market.margin
    if side.has_quantity and market.margin > 0.0:
        return margin
    return max(quantity * abs(price) * market.point_value * side.cover, margin)


@step
def back(market: MarketData, ledger: Ledger, holding: Holding, position: Position) -> None:
    """Rules 37 and 38: tells a position what the other markets leave it. Where there are none, both are exactly 0."""
    free = ledger.cash - (ledger.tied - holding.tied)
    position.reserve = ledger.cash + (ledger.gains - holding.gain) - position.share
    position.shortfall = max(position.share - (0.0 if abs(free) < ROUNDING * ledger.equity else free), 0.0)
    if holding.held != NEITHER:
        finance(market, position, position.share)


@step
def give_up_place(ledger: Ledger, holding: Holding) -> None:
    holding.held = NEITHER
    holding.has_place = holding.is_due
    holding.gain = 0.0
    holding.tied = 0.0
    ledger.is_stale = True


@helper
def leave(basket: Basket, ledger: Ledger, holding: Holding, order: ExitOrder, log: Log) -> None:
    """Rules 32 and 40: closes a position, and books its trade."""
    market = market_at(basket.markets, holding.market)
    position = holding.sides.positions[holding.held]
    account = ledger.account
    before = account.cash
    account.cash += close_position(market, position, order, ledger.tally, log)
    ledger.gains_booked += holding.gain
    if order.reason == RUIN or is_lost(account.cash + (ledger.gains - ledger.gains_booked), before):
        ledger.is_ruined = True
    holding.sides.flat_from = order.bar
    holding.next_signal = first_signal_after(position, order)
    give_up_place(ledger, holding)


@step
def leave_all(book: Book, ledger: Ledger, reason: int, log: Log) -> None:
    """Rules 34 and 40: each at the price at which it was last valued."""
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.held != NEITHER:
            order = ExitOrder(bar=holding.bar, moment=AT_CLOSE, price=holding.price, reason=reason)
            leave(book.basket, ledger, holding, order, log)
