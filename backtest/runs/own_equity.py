"""The next orders for an account of another size than the simulated one.

The past is traded in fractions of a lot and without a minimum fee, so that an account that was once small loses no
signal, and from the cash that ends at the trader's equity. What is held is then put into whole lots, and the steps of
the trading rules size each order with the real lot, fee and margin.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from backtest.errors import InputError, finite_number
from backtest.simulation.added_bar import AddedBar, Run, goes_on
from backtest.simulation.basket_orders import BasketOrders, read_basket, with_paused_markets
from backtest.simulation.job import Job, JobMarket, market_data
from backtest.simulation.next_order import Facts, NextOrder, next_orders
from backtest.simulation.prices import fee_of, round_down, slipped
from backtest.simulation.records import ADD, ENTRY, HELD, UP, Fills, MarketData
from backtest.simulation.sizing import entry_quantity, in_whole_lots
from backtest.simulation.trades import made_at_close
from backtest.strategy.base import Params


def next_order_for(job: Job, params: Params, equity: float) -> NextOrder:
    added, run = _simulated(job, params, equity)
    closing = _put_into_lots(added, run, 0)
    return _with_fills(next_orders(added, run, [0])[0], closing)


def basket_orders_for(job: Job, params: Params, equity: float) -> BasketOrders:
    """Where places are scarce, a market that the account cannot buy is left out, so that it holds none of them."""
    job, left_out = with_paused_markets(job), list[str]()
    while True:
        added, run = _simulated(job, params, equity)
        trading = {market.name: at for at, market in enumerate(job.markets) if goes_on(market)}
        closing = {name: _put_into_lots(added, run, at) for name, at in trading.items()}
        found = read_basket(added, run)
        markets = {name: _with_fills(each, closing[name]) for name, each in found.markets.items()}
        found = found._replace(markets=markets, equity=equity, left_out=sorted(left_out))
        if added.rules.weights:
            return found._replace(rebalance=_rebalance(found, job, added.rules.weights.leverage))
        dear = [name for name, at in trading.items() if _is_too_dear(added, job.markets[at], markets.get(name), equity)]
        if len(dear) in (0, len(trading)) or len(trading) <= (job.max_positions or 1):
            return found
        left_out += dear
        job = replace(job, markets=[replace(x, first=x.bars) if x.name in dear else x for x in job.markets])


def _simulated(job: Job, params: Params, equity: float) -> tuple[AddedBar, Run]:
    """The run is to be read with the real terms."""
    if finite_number(equity, "--equity") <= 0:
        raise InputError(f"--equity must be above zero, not {equity:g}.")
    fractional = [
        replace(each, instrument=replace(each.instrument, lot=None), costs=replace(each.costs, minimum_fee=0.0))
        for each in job.markets
    ]
    added = AddedBar(replace(job, markets=fractional), params)
    if any(side and side.quantity is not None for side in (added.rules.long, added.rules.short)):
        raise InputError(f"{job.strategy.__name__} names its own `quantity`, so it has no use for --equity.")
    run = added.run({})
    if reached := float(run.log.equity[-2]):  # unless it was ruined
        added.job = replace(added.job, cash=job.cash * equity / reached)
        run = added.run({})
    pairs = zip(run.job.markets, job.markets, strict=True)
    markets = [replace(longer, instrument=real.instrument, costs=real.costs) for longer, real in pairs]
    return added, run._replace(job=replace(run.job, markets=markets))


def _put_into_lots(added: AddedBar, run: Run, at: int) -> list[float]:
    """Changes what the log shows as held. Returns the quantities of the fills at the last close."""
    trial, closing = run.trial(at), list[float]()
    market, held, fills = trial.market, trial.last[HELD], trial.fills
    if added.rules.weights:
        held.quantity = round_down(held.quantity, market.lot)
        return closing
    starts = np.flatnonzero(fills["reason"] == ENTRY)
    for start, trade in zip(starts, np.split(fills, starts)[1:], strict=True):
        if trade["bar"][-1] < market.last - 1:
            continue
        is_held, past = trade["bar"][-1] == market.last, trade[trade["bar"] < market.last]
        first = _first_quantity(added, run, at, int(start)) if is_held else abs(past["quantity"][0])
        units = np.array(list(_units_held(market, past, first)))
        changes = [in_whole_lots(market, abs(each)) for each in np.diff(units, prepend=0)]
        past["quantity"] = np.copysign(changes, past["quantity"])
        closing += made_at_close(past[past["bar"] == market.last - 1])["quantity"].tolist()
        if is_held:
            held.quantity, held.largest = units[-1], units.max()
            held.last_bought = abs(past["quantity"][np.isin(past["reason"], (ENTRY, ADD))][-1])
    return closing


def _first_quantity(added: AddedBar, run: Run, at: int, start: int) -> float:
    """Rule 21 for the open position's entry, which is that of the market's fills: a minimum fee makes it smaller."""
    trial, row = run.trial(at), np.flatnonzero(run.log.fills["market"] == at)[start]
    entry, then = trial.fills[start], run.log.last[[(HELD + 1) * at + HELD]].view(np.recarray)[0]
    if not trial.market.minimum_fee:
        return float(abs(entry["quantity"]))
    price = then.side.sign * entry["unslipped"]
    then.order.bar, then.order.price, then.order.amount, then.shortfall = entry["bar"], price, 1.0, 0.0
    then.levels.stop, then.levels.trail = run.log.levels[row]["stop"], run.log.levels[row]["trail"]
    cash = then.share if added.job.max_positions else added.job.cash + trial.fills["pnl"][:start].sum()
    with np.errstate(all="ignore"):
        return float(np.clip(entry_quantity(trial.market, then, price, cash), 0, abs(entry["quantity"])))


def _units_held(market: MarketData, trade: Fills, first: float) -> Iterator[float]:
    """Rules 27 and 29: after each fill of a trade in fractions, had it been made in lots."""
    held, largest, ratio = 0.0, 0.0, first / abs(trade["quantity"][0])
    for fill, whole in zip(trade, np.maximum.accumulate(np.abs(trade["position"])), strict=True):
        asked = abs(fill["quantity"])
        if fill["reason"] in (ENTRY, ADD):
            change = round_down(asked * ratio, market.lot)
            ratio = change / asked
        else:
            change = -min(round_down(asked / whole * largest, market.lot), held) if fill["position"] else -held
        held = in_whole_lots(market, held + change)
        largest = max(largest, held)
        yield held


def _with_fills(found: NextOrder, quantities: list[float]) -> NextOrder:
    fills = zip(found.at_close, quantities, strict=True)
    return found._replace(at_close=[each | {"quantity": units} for each, units in fills if units])


def _is_too_dear(added: AddedBar, market: JobMarket, found: NextOrder | None, equity: float) -> bool:
    """Whether it has nothing for the account, and either that or one lot's price shows that it is for lack of money."""
    if found and (found.orders or found.at_close or (found.position and found.position["quantity"])):
        return False
    if found and (found.is_too_small or found.position):
        return True
    terms, sides = market.instrument, filter(None, (added.rules.long, added.rules.short))
    deposit = abs(market.columns["close"][-1]) * terms.point_value / max(side.leverage for side in sides)
    return bool((terms.lot or 0) * max(deposit, terms.margin or 0) > equity / (added.job.max_positions or 1))


def _rebalance(found: BasketOrders, job: Job, leverage: float) -> list[Facts]:
    """Rule 42 in lots. The additions shrink if the cash does not cover the minimum fees."""
    markets = {market.name: market_data(job, at) for at, market in enumerate(job.markets)}
    free, additions, moves = found.equity, 0.0, []
    for trade in found.rebalance:
        market, price, wanted = markets[trade["market"]], trade["price"], trade["held"] + trade["quantity"]
        deposit, units = max(abs(price) * market.point_value / leverage, market.margin), abs(trade["quantity"])
        way = np.sign(trade["quantity"]) * price
        paid = slipped(market, market.last, way, UP)
        free -= abs(wanted) * deposit + fee_of(market, units, paid) + units * (paid - way) * market.point_value
        more = max(abs(wanted) - abs(trade["held"]) * (wanted * trade["held"] > 0), 0.0)
        additions += more * deposit
        moves.append((trade, market, wanted, more))
    cut = min(max(-free, 0.0) / additions, 1.0) if additions else 0.0
    orders = []
    for trade, market, wanted, more in moves:
        held = np.sign(trade["held"]) * round_down(abs(trade["held"]), market.lot)
        change = np.sign(wanted) * round_down(abs(wanted) - cut * more, market.lot) - held
        quantity = np.sign(change) * in_whole_lots(market, abs(change))
        orders.append(trade | {"held": float(held) + 0.0, "quantity": float(quantity) + 0.0})
    return orders
