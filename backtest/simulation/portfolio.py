"""The loop that trades several markets from one account: it follows their common clock, and passes over idle markets.

It calls the steps that one_market.py calls, in the same order for each market. Rule numbers are those of
docs/trading-rules.md. The GPU runs this same code, so it keeps to the Python that `features.gpu.translate` takes.
"""

from backtest.simulation.account import close_account, mark, open_account
from backtest.simulation.exits import exit_at_close, exit_at_open
from backtest.simulation.inside_bar import held_part, trade_bar
from backtest.simulation.ledger import (
    appraise,
    back,
    check_equity,
    check_worst_prices,
    deposit_for,
    give_up_place,
    leave,
    leave_all,
)
from backtest.simulation.levels import aim, protect
from backtest.simulation.money import has_carry, settle
from backtest.simulation.orders import lapses, wait
from backtest.simulation.places import (
    ask_for_place,
    cancel_orders,
    fill_order,
    give_places,
    has_order,
    is_shown,
    log_orders,
)
from backtest.simulation.portfolio_records import Basket, Book, Holding, Ledger, listing_at, market_at
from backtest.simulation.records import (
    ABSENT,
    DELISTED,
    END,
    HELD,
    LONG,
    NEITHER,
    PRICE,
    RUIN,
    SHORT,
    STAY,
    ExitOrder,
    Log,
    SideSettings,
    Structs,
    Tally,
)
from backtest.simulation.signal_bits import LONG_ENTRY, SHORT_ENTRY, TRAILS, Bits, is_set, next_signal
from backtest.simulation.weights import read_weights, rebalance
from features.arrays import Floats, Ints
from features.jit import copy, kernel, step


@kernel
def trade_all_portfolios(
    basket: Basket,
    bits: Bits,
    starts: Ints,
    values: Floats,
    settings: Structs,
    holdings: Structs,
    lists: Ints,
    tallies: Structs,
    log: Log,
) -> None:
    """As `trade_all`, with signals for each candidate and market. `holdings` and the three `lists` are for a `Book`."""
    for each in range(len(settings)):
        own = slice(each * len(holdings), (each + 1) * len(holdings))
        book = Book(basket, bits[own], starts[own], values, holdings, lists[0], lists[1], lists[2])
        trade_portfolio(book, settings[each], Ledger(), basket.first, basket.last + 1, tallies[each], log)


@step
def trade_portfolio(
    book: Book, settings: Structs, ledger: Ledger, first: int, stop: int, tally: Tally, log: Log
) -> None:
    """One candidate, over a slice of the times. Its ledger begins as zeros, and the last slice completes the tally."""
    basket = book.basket
    if first == basket.first:
        _begin(book, ledger, settings, log)
    for time in range(first, first if ledger.is_ruined else stop):
        ledger.time = time
        _find_busy(book, ledger)
        _at_open(book, ledger, log)
        if not ledger.is_ruined:
            _inside_bars(book, ledger, log)
        if not ledger.is_ruined:
            _at_close(book, ledger, log)
        if ledger.is_ruined or time == basket.last:
            break
        places_used = ledger.positions / basket.max_positions
        ledger.exposure += ledger.value / ledger.equity if ledger.max_weights > 0.0 else places_used
        if time > basket.first:  # the span's first point stays the cash
            mark(ledger.account, time, ledger.equity, log)
    if stop <= basket.last:
        return
    leave_all(book, ledger, RUIN if ledger.is_ruined else END, log)
    if ledger.is_ruined:
        ledger.account.cash = 0.0
    close_account(ledger.account, basket.last, ledger.tally, log)
    ledger.tally.bars_held = ledger.exposure
    copy(tally, ledger.tally)


@step
def _begin(book: Book, ledger: Ledger, settings: Structs, log: Log) -> None:
    open_account(ledger.account, book.basket.first, book.basket.cash, log)
    appraise(book, ledger)
    _note_side(ledger, settings[LONG])
    _note_side(ledger, settings[SHORT])
    empty = Holding()
    for at in range(len(book.holdings)):
        first = market_at(book.basket.markets, at).first
        holding = book.holdings[at]
        copy(holding, empty)
        holding.market = at
        holding.held = NEITHER
        holding.bar = first - 1
        holding.weight_bar = first - 1
        holding.next_signal = first
        for each in range(2):
            position = holding.sides.positions[each]
            copy(position.side, settings[each])
            position.market = at
            if position.side.trail_kind == PRICE:
                position.cursor.trail_index = book.starts[at, TRAILS + each] - first
        _idle(book, ledger, holding)


@step
def _note_side(ledger: Ledger, side: SideSettings) -> None:
    """A side that is absent is all zeros."""
    ledger.max_weights = side.max_weights
    ledger.fills_at_close |= side.fills_at_close
    ledger.is_leveraged |= side.has_quantity or side.max_weights > 1.0 or (side.cover > 0.0 and side.cover < 1.0)
    has_stop = side.stop_kind != ABSENT or side.trail_kind != ABSENT or side.break_even_kind != ABSENT
    ledger.has_levels |= has_stop or side.target_count > 0 or side.add_times > 0 or ledger.is_leveraged


@step
def _idle(book: Book, ledger: Ledger, holding: Holding) -> None:
    """Leaves a market without a place alone, until the bar at which its next signal is acted on."""
    at = holding.market
    last = market_at(book.basket.markets, at).last
    signal = next_signal(book.bits[at], max(holding.next_signal, holding.bar), last)
    is_read_at_close = ledger.fills_at_close or ledger.max_weights > 0.0
    bar = max(signal if is_read_at_close else signal + 1, holding.bar + 1)
    holding.bar = bar - 1
    book.wakes[at] = listing_at(book.basket.listings, at).times[bar] if bar <= last else book.basket.last + 1


@step
def _find_busy(book: Book, ledger: Ledger) -> None:
    """Rule 33: lists the markets that are not idle, and moves those that have a bar now on to it."""
    time = ledger.time
    count = 0
    for at in range(len(book.wakes)):
        book.busy[count] = at
        count += 1 if book.wakes[at] <= time else 0
    ledger.busy = count
    for each in range(count):
        holding = book.holdings[book.busy[each]]
        times = listing_at(book.basket.listings, holding.market).times
        holding.has_bar = holding.bar + 1 < len(times) and times[holding.bar + 1] == time
        holding.bar += 1 if holding.has_bar else 0
        holding.worst = holding.price


@step
def _at_open(book: Book, ledger: Ledger, log: Log) -> None:
    """Rules 35 and 42: all due exits, and then the entries."""
    is_due = False
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.has_bar and holding.has_place:
            is_due |= holding.is_due
            _carry_over(book, ledger, holding, log)
    if ledger.is_ruined:
        return
    if ledger.max_weights > 0.0:
        if is_due:
            rebalance(book, ledger, log)
        return
    if ledger.is_stale:
        appraise(book, ledger)
    has_room = ledger.places < book.basket.max_positions or is_shown(book, ledger, log)
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        may_enter = holding.has_bar and holding.held == NEITHER and holding.next_signal < holding.bar
        if may_enter and (has_room or holding.has_place):
            ask_for_place(book, ledger, holding, holding.bar - 1, log)
    if ledger.queued > 0:
        give_places(book, ledger, log)


@step
def _carry_over(book: Book, ledger: Ledger, holding: Holding, log: Log) -> None:
    """Takes a position or an order from its market's last close to this open. Only now is its time known."""
    market = market_at(book.basket.markets, holding.market)
    bits = book.bits[holding.market]
    if holding.held != NEITHER:
        position = holding.sides.positions[holding.held]
        settle(market, position, holding.bar - 1, position.share)
        ledger.is_stale |= has_carry(market)
        if is_shown(book, ledger, log):
            back(market, ledger, holding, position)
            copy(log.last[(HELD + 1) * holding.market + HELD], position)
        order = exit_at_open(market, bits, position, holding.bar)
        if order.reason != STAY:
            leave(book.basket, ledger, holding, order, log)
    elif has_order(holding):
        for each in range(2):
            if holding.sides.positions[each].order.stands:
                wait(market, bits, holding.sides.positions[each])
        log_orders(book, ledger, holding, log)
        if not has_order(holding):
            give_up_place(ledger, holding)


@step
def _inside_bars(book: Book, ledger: Ledger, log: Log) -> None:
    """Rule 38: no market gains by what another does after the open, for that may have come later."""
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.has_bar and holding.held == NEITHER and has_order(holding):
            fill_order(book.basket, ledger, holding, log)
        if holding.has_bar and holding.held != NEITHER:
            _hold_through_bar(book, ledger, holding, log)
    check_equity(book, ledger)
    has_one_stop = ledger.positions == 1 and ledger.max_weights == 0.0  # whose price of ruin has done this
    if ledger.is_leveraged and not (has_one_stop or ledger.is_ruined):
        check_worst_prices(book, ledger)


@step
def _hold_through_bar(book: Book, ledger: Ledger, holding: Holding, log: Log) -> None:
    market = market_at(book.basket.markets, holding.market)
    position = holding.sides.positions[holding.held]
    if not ledger.has_levels:  # most of the time goes into fetching prices, so this fetches one in place of four
        holding.price = position.side.sign * market.close[holding.bar]
        return
    candle = held_part(market, position, holding.bar)
    holding.price = candle.close
    holding.worst = candle.worst
    if ledger.is_leveraged or position.adds_left > 0:
        back(market, ledger, holding, position)
    bought = position.bought
    cost = position.cost
    fees = position.fees
    order = trade_bar(market, position, candle, holding.bar, position.share, ledger.tally, log)
    if position.bought > bought:  # an add has spent free cash
        paid = (position.cost - cost) / position.last_bought
        ledger.tied += deposit_for(market, position.side, position.last_bought, paid) + (position.fees - fees)
    if order.reason != STAY:
        leave(book.basket, ledger, holding, order, log)
        return
    protect(market, position, book.values, holding.bar, candle.best)
    if position.side.has_late_target:
        aim(position, holding.bar + 1)


@step
def _at_close(book: Book, ledger: Ledger, log: Log) -> None:
    """Rules 34, 39 and 41: the exits, and then the entries."""
    rebalances = False
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.has_bar:
            if holding.has_place:
                _close_bar(book, ledger, holding, log)
            if ledger.max_weights > 0.0:
                rebalances |= is_set(book.bits[holding.market], LONG_ENTRY, holding.bar)
            if not (holding.has_place or ledger.fills_at_close):
                _idle(book, ledger, holding)
    if ledger.fills_at_close and not ledger.is_ruined:
        _enter_at_close(book, ledger, log)
    if ledger.is_stale:
        check_equity(book, ledger)
    if rebalances and ledger.time < book.basket.last:
        read_weights(book, ledger)


@step
def _close_bar(book: Book, ledger: Ledger, holding: Holding, log: Log) -> None:
    """A market that has merely no more bars in the span keeps its place until the span ends."""
    market = market_at(book.basket.markets, holding.market)
    bits = book.bits[holding.market]
    is_delisted = holding.bar == market.last and listing_at(book.basket.listings, holding.market).is_delisted != 0
    if holding.held != NEITHER:
        order = exit_at_close(market, bits, holding.sides.positions[holding.held], holding.bar, False)
        if order.reason == END:
            reason = DELISTED if is_delisted else STAY
            order = ExitOrder(bar=order.bar, moment=order.moment, price=order.price, reason=reason)
        if order.reason != STAY:
            leave(book.basket, ledger, holding, order, log)
        return
    for each in range(2):
        position = holding.sides.positions[each]
        position.order.stands = position.order.stands and not lapses(market, bits, position)
    if is_delisted or not has_order(holding):
        cancel_orders(holding)
        give_up_place(ledger, holding)


@step
def _enter_at_close(book: Book, ledger: Ledger, log: Log) -> None:
    """Rule 39."""
    appraise(book, ledger)
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.has_bar and not holding.has_place and _signals_at_close(book, ledger, holding):
            holding.next_signal = holding.bar + 1
            if ledger.places < book.basket.max_positions:
                ask_for_place(book, ledger, holding, holding.bar, log)
    if ledger.queued > 0:
        give_places(book, ledger, log)
    for each in range(ledger.busy):
        holding = book.holdings[book.busy[each]]
        if holding.has_bar and not holding.has_place:
            _idle(book, ledger, holding)


@step
def _signals_at_close(book: Book, ledger: Ledger, holding: Holding) -> bool:
    """Rule 25. If both sides signal, that is left to the next open, which drops them."""
    bits = book.bits[holding.market]
    buys = is_set(bits, LONG_ENTRY, holding.bar)
    sells = is_set(bits, SHORT_ENTRY, holding.bar)
    if (buys and sells) or not (buys or sells) or holding.bar < holding.next_signal:
        return False
    listing = listing_at(book.basket.listings, holding.market)
    is_last = ledger.time == book.basket.last or (listing.is_delisted != 0 and holding.bar + 1 == len(listing.times))
    return holding.sides.positions[LONG if buys else SHORT].side.fills_at_close and not is_last
