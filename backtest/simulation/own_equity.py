"""The next orders for an account of another size than the simulated one.

The simulation trades fractions of a lot, so that its own size decides nothing. Each quantity is then scaled, and
rounded down once.
"""

from dataclasses import replace

from backtest.errors import InputError, finite_number
from backtest.simulation.basket_orders import BasketOrders, basket_orders
from backtest.simulation.job import Job
from backtest.simulation.next_order import Facts, NextOrder, next_order
from backtest.simulation.prices import round_down
from backtest.strategy.base import Params, rules_for
from features.series import bars_of


def next_order_for(job: Job, params: Params, equity: float) -> NextOrder:
    found = next_order(_in_fractions(job, params, equity), params)
    return _Scale(equity, found.equity, job.instrument.lot).next_order(found)


def basket_orders_for(job: Job, params: Params, equity: float) -> BasketOrders:
    found = basket_orders(_in_fractions(job, params, equity), params)
    scales = {market.name: _Scale(equity, found.equity, market.instrument.lot) for market in job.markets}
    return found._replace(
        markets={name: scales[name].next_order(each) for name, each in found.markets.items()},
        rebalance=[scales[each["market"]].rebalancing(each) for each in found.rebalance],
        equity=equity,
    )


def _in_fractions(job: Job, params: Params, equity: float) -> Job:
    if finite_number(equity, "--equity") <= 0:
        raise InputError(f"--equity must be above zero, not {equity:g}.")
    rules = rules_for(job.strategy, params, bars_of(job.panel), job.timeframe)
    if any(side and side.quantity is not None for side in (rules.long, rules.short)):
        raise InputError(f"{job.strategy.__name__} names its own `quantity`, so it has no use for --equity.")
    markets = [
        replace(each, instrument=replace(each.instrument, lot=None), costs=replace(each.costs, minimum_fee=0.0))
        for each in job.markets
    ]
    return replace(job, markets=markets)


class _Scale:
    def __init__(self, equity: float, simulated: float, lot: float | None) -> None:
        self._factor, self._lot = equity / simulated if simulated else 0.0, lot or 0.0

    def next_order(self, found: NextOrder) -> NextOrder:
        orders = list(map(self._sized, found.orders))
        fills = [each | {"quantity": self._units(each["quantity"])} for each in found.at_close]
        return found._replace(
            position=found.position and self._position(found.position),
            orders=[each for each in orders if each["quantity"] != 0],
            at_close=[each for each in fills if each["quantity"]],
            is_too_small=found.is_too_small or any(each["quantity"] == 0 for each in orders),
        )

    def rebalancing(self, trade: Facts) -> Facts:
        held, wanted = self._units(trade["held"]), self._units(trade["held"] + trade["quantity"])
        return trade | {"held": held, "quantity": self._whole(wanted - held)}

    def _position(self, position: Facts) -> Facts:
        sized, add = self._sized(position), position["add"]
        left, targets = sized["quantity"], []
        rest = position["quantity"]
        for target in position["targets"]:
            is_all = target["quantity"] >= rest * (1 - 1e-9)
            part = left if is_all else self._whole(sized["quantity"] * target["quantity"] / position["quantity"])
            targets.append(target | {"quantity": part})
            if not target["bars_until_live"]:
                left, rest = self._whole(left - part), rest - target["quantity"]
        return sized | {"targets": targets, "add": add and add | {"quantity": self._units(add["quantity"])}}

    def _sized(self, facts: Facts) -> Facts:
        if facts["quantity"] is None:
            return facts
        units = self._units(facts["quantity"])
        return facts | {"quantity": units, "size": facts["size"] * units / (facts["quantity"] * self._factor)}

    def _units(self, quantity: float) -> float:
        return self._whole(quantity * self._factor)

    def _whole(self, quantity: float) -> float:
        units = float(round_down(abs(quantity), self._lot))
        return -units if quantity < 0 and units else units
