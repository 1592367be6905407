"""Signals take a portfolio's free places. Rule numbers are those of docs/trading-rules.md."""

import numpy as np

from backtest.simulation.fills import open_position
from backtest.simulation.ledger import back, give_up_place, tied_by
from backtest.simulation.one_market import first_to_fill
from backtest.simulation.orders import read_signals
from backtest.simulation.portfolio_records import Basket, Book, Holding, Ledger, market_at
from backtest.simulation.records import HELD, LONG, MARKET, NEITHER, SHORT, Log
from backtest.simulation.sessions import count_entry
from backtest.simulation.signal_bits import next_value
from features.jit import copy, helper, step


@step
def has_order(holding: Holding) -> bool:
    return bool(holding.sides.positions[LONG].order.stands or holding.sides.positions[SHORT].order.stands)


@step
def cancel_orders(holding: Holding) -> None:
    holding.sides.positions[LONG].order.stands = False
    holding.sides.positions[SHORT].order.stands = False


@step
def ask_for_place(book: Book, ledger: Ledger, holding: Holding, signal: int, log: Log) -> None:
    """Rule 35: places the orders that a bar's close signals. A market that has no place joins the queue."""
    at = holding.market
    market = market_at(book.basket.markets, at)
    read_signals(market, book.bits[at], book.starts[at], book.values, holding.sides, signal, ledger.tally)
    if not holding.has_place:
        holding.rank = -np.inf
        for each in range(2):
            position = holding.sides.positions[each]
            position.share = 0.0
            if position.order.stands and position.side.has_rank:
                holding.rank = max(holding.rank, next_value(book.values, position.cursor, True))  # not if missing
        if has_order(holding):
            book.queue[ledger.queued] = at
            ledger.queued += 1
    log_orders(book, ledger, holding, log)


@step
def give_places(book: Book, ledger: Ledger, log: Log) -> None:
    """Rule 35: empties the queue, best first. An order that is dropped at once leaves its place to the next."""
    _sort_queue(book, ledger.queued)
    for each in range(ledger.queued):
        holding = book.holdings[book.queue[each]]
        if ledger.places < book.basket.max_positions:
            _take_place(book, ledger, holding, log)
        else:
            cancel_orders(holding)
    ledger.queued = 0


@step
def _sort_queue(book: Book, count: int) -> None:
    """Shell's sort, which needs no memory and no recursion."""
    gap = 1
    while 3 * gap < count:
        gap = 2 * gap + 1
    while gap > 0:
        for each in range(gap, count):
            market = book.queue[each]
            at = each
            while at >= gap and _is_ahead(book.holdings[market], book.holdings[book.queue[at - gap]]):
                book.queue[at] = book.queue[at - gap]
                at -= gap
            book.queue[at] = market
        gap >>= 1


@step
def _is_ahead(one: Holding, other: Holding) -> bool:
    return one.rank > other.rank or (one.rank == other.rank and one.market < other.market)


@step
def _take_place(book: Book, ledger: Ledger, holding: Holding, log: Log) -> None:
    """Rules 36 and 37: a market order fills now, and any other sets aside the most that it can spend."""
    market = market_at(book.basket.markets, holding.market)
    for each in range(2):
        holding.sides.positions[each].share = ledger.equity / book.basket.max_positions
        back(market, ledger, holding, holding.sides.positions[each])
    holding.has_place = True
    log_orders(book, ledger, holding, log)
    position = holding.sides.positions[LONG if holding.sides.positions[LONG].order.stands else SHORT]
    if position.side.order_type == MARKET:
        fill_order(book.basket, ledger, holding, log)
        if holding.held == NEITHER:
            give_up_place(ledger, holding)
            return
        holding.tied = tied_by(market, position)
    else:
        size = 1.0 if position.side.has_quantity or position.side.in_bracket else position.order.amount
        holding.tied = max(min(size * position.share, position.share - position.shortfall), 0.0)
    ledger.tied += holding.tied
    ledger.places += 1


@helper
def fill_order(basket: Basket, ledger: Ledger, holding: Holding, log: Log) -> None:
    """Rules 10 and 31: opens a position, if the market's latest bar fills one of its orders."""
    market = market_at(basket.markets, holding.market)
    sides = holding.sides
    share = sides.positions[LONG].share
    holding.held = first_to_fill(market, sides, holding.bar, share, ledger.tally, log)
    if holding.held != NEITHER:
        position = sides.positions[holding.held]
        cancel_orders(holding)
        open_position(market, position, share, ledger.tally, log)
        count_entry(sides, position)
        holding.price = position.order.filled_at
        ledger.is_stale = True


@step
def is_shown(book: Book, ledger: Ledger, log: Log) -> bool:
    """Whether `Log.last` is to be filled now. It has three rows for each market."""
    return len(log.last) > 0 and ledger.time == book.basket.last


@step
def log_orders(book: Book, ledger: Ledger, holding: Holding, log: Log) -> None:
    if is_shown(book, ledger, log):
        for each in range(2):
            copy(log.last[(HELD + 1) * holding.market + each], holding.sides.positions[each])
