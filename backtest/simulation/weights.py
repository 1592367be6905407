"""Trades a portfolio to its target weights. Rule numbers are those of docs/trading-rules.md."""

import numpy as np

from backtest.simulation.fills import grow_position, open_position, reduce_position
from backtest.simulation.ledger import appraise, leave
from backtest.simulation.levels import place_levels
from backtest.simulation.portfolio_records import Book, Holding, Ledger, listing_at, market_at
from backtest.simulation.prices import ROUNDING, above, fee_of, is_tradable, round_down, slipped
from backtest.simulation.records import AT_OPEN, LONG, NEITHER, REBALANCE, SHORT, UP, ExitOrder, Log, MarketData
from backtest.simulation.signal_bits import WEIGHTS, count_signals
from backtest.simulation.sizing import in_whole_lots
from features.jit import helper, step


@helper
def read_weights(book: Book, ledger: Ledger) -> None:
    """Rule 41: after a close that asks for it, gives each market the weight that it is to have from its next open."""
    total = 0.0
    for at in range(len(book.holdings)):
        holding = book.holdings[at]
        holding.weight = _latest_weight(book, holding, ledger.time)
        total += abs(holding.weight)
    is_too_much = above(total, ledger.max_weights)
    ledger.tally.scaled_weights += 1.0 if is_too_much else 0.0
    for at in range(len(book.holdings)):
        holding = book.holdings[at]
        if is_too_much:
            holding.weight *= ledger.max_weights / total
        holding.is_due = holding.weight != 0.0 or holding.held != NEITHER
        holding.has_place = holding.is_due
        if holding.is_due:
            holding.bar = holding.weight_bar
            book.wakes[at] = ledger.time


@step
def _latest_weight(book: Book, holding: Holding, time: int) -> float:
    """It is 0 if it is missing, and for a market that has not begun or has ended."""
    market = market_at(book.basket.markets, holding.market)
    listing = listing_at(book.basket.listings, holding.market)
    cursor = holding.weights_read
    bar = holding.weight_bar
    if bar < market.last:  # it cannot have more bars than the clock has times
        bar = min(bar + max(1 + time - int(listing.times[bar + 1]), 0), market.last)
    while bar > holding.weight_bar and listing.times[bar] > time:
        bar -= 1
    holding.weight_bar = bar
    if holding.weight_bar < market.first or (listing.is_delisted != 0 and listing.times[market.last] < time):
        return 0.0
    cursor.signals += count_signals(book.bits[holding.market], WEIGHTS, cursor.bar, bar)
    cursor.bar = bar
    weight = float(book.values[book.starts[holding.market, WEIGHTS] + cursor.signals])
    return weight if abs(weight) < np.inf else 0.0


@helper
def rebalance(book: Book, ledger: Ledger, log: Log) -> None:
    """Rule 42: trades the markets that are due and open now."""
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.has_bar and holding.held != NEITHER:
            opening = market_at(book.basket.markets, holding.market).open[holding.bar]
            holding.price = holding.sides.positions[holding.held].side.sign * opening
    appraise(book, ledger)
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        holding.lacking = 0.0
        if holding.has_bar and holding.is_due:
            holding.is_due = False
            _reduce(book, ledger, holding, log)
    appraise(book, ledger)
    scale = 0.0 if ledger.is_ruined else _affordable_share(book, ledger)
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.lacking > 0.0:
            _add(book, ledger, holding, scale * holding.lacking, log)
        holding.has_place = holding.is_due or holding.held != NEITHER
    if ledger.max_weights > 1.0:
        _share_loan(book, ledger)


@step
def _side_of(holding: Holding) -> int:
    return LONG if holding.weight > 0.0 else SHORT


@step
def _wanted(market: MarketData, holding: Holding, ledger: Ledger) -> float:
    """The units that are worth its weight at this open."""
    side = holding.sides.positions[_side_of(holding)].side
    price = float(market.open[holding.bar])
    if holding.weight == 0.0:
        return 0.0
    if not is_tradable(market, side, holding.bar, side.sign * price):
        ledger.tally.dropped_price += 1.0
        return 0.0
    units = round_down(abs(holding.weight) * max(ledger.equity, 0.0) / (price * market.point_value), market.lot)
    ledger.tally.dropped_too_small += 1.0 if units == 0.0 else 0.0
    return units


@step
def _reduce(book: Book, ledger: Ledger, holding: Holding, log: Log) -> None:
    """Closes what is too much or on the wrong side, and notes what is lacking."""
    market = market_at(book.basket.markets, holding.market)
    wanted = _wanted(market, holding, ledger)
    holding.lacking = wanted
    if holding.held == NEITHER:
        return
    position = holding.sides.positions[holding.held]
    order = ExitOrder(bar=holding.bar, moment=AT_OPEN, price=holding.price, reason=REBALANCE)
    if holding.held != _side_of(holding) or wanted <= ROUNDING * position.quantity:
        leave(book.basket, ledger, holding, order, log)
        return
    if above(position.quantity, wanted):
        excess = in_whole_lots(market, position.quantity - wanted)
        reduce_position(market, position, order, excess, position.share, ledger.tally, log)
    holding.lacking = in_whole_lots(market, wanted - position.quantity) if above(wanted, position.quantity) else 0.0


@step
def _deposit(market: MarketData, quantity: float, price: float, ledger: Ledger) -> float:
    """What so many units tie up: their value over the leverage, or their margin if that is more."""
    return quantity * max(abs(price) * market.point_value / ledger.max_weights, market.margin)


@step
def _affordable_share(book: Book, ledger: Ledger) -> float:
    """How much of all additions the free cash pays for, with their costs."""
    free = ledger.equity
    cost = 0.0
    minimum_fees = 0.0  # which do not shrink with the additions
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        market = market_at(book.basket.markets, holding.market)
        if holding.held != NEITHER:
            free -= _deposit(market, holding.sides.positions[holding.held].quantity, holding.price, ledger)
        if holding.lacking > 0.0:
            price = holding.sides.positions[_side_of(holding)].side.sign * market.open[holding.bar]
            paid = slipped(market, holding.bar, price, UP)
            cost += _deposit(market, holding.lacking, price, ledger) + fee_of(market, holding.lacking, paid)
            cost += holding.lacking * (paid - price) * market.point_value
            minimum_fees += market.minimum_fee
    if not above(cost, free):
        return 1.0
    return (free - minimum_fees) / cost if free - minimum_fees > ROUNDING * ledger.equity else 0.0


@step
def _add(book: Book, ledger: Ledger, holding: Holding, units: float, log: Log) -> None:
    market = market_at(book.basket.markets, holding.market)
    position = holding.sides.positions[_side_of(holding)]
    quantity = round_down(units, market.lot)
    if quantity == 0.0:
        ledger.tally.dropped_too_small += 1.0 if holding.held == NEITHER else 0.0
        return
    holding.price = position.side.sign * market.open[holding.bar]
    if holding.held != NEITHER:
        grow_position(
            market, position, holding.bar, AT_OPEN, holding.price, quantity, position.share, ledger.tally, log
        )
        return
    holding.held = _side_of(holding)
    position.order.bar = holding.bar
    position.order.moment = AT_OPEN
    position.order.filled_at = holding.price
    position.order.quantity = quantity
    place_levels(market, position, book.values)  # it has none
    open_position(market, position, position.share, ledger.tally, log)


@step
def _share_loan(book: Book, ledger: Ledger) -> None:
    """Rule 43: the longs owe what they are worth beyond the equity, each in proportion to its value."""
    appraise(book, ledger)
    total = 0.0
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.held == LONG:
            position = holding.sides.positions[LONG]
            point_value = market_at(book.basket.markets, holding.market).point_value
            position.loan = position.quantity * abs(holding.price) * point_value
            total += position.loan
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.held == LONG:
            holding.sides.positions[LONG].loan *= 1.0 - ledger.equity / total if total > ledger.equity else 0.0
