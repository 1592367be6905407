"""What a portfolio holds after the last close, and what it orders for the next open. docs/signal.md has the fields."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from backtest.simulation.added_bar import AddedBar, Run, Trial, goes_on
from backtest.simulation.job import Job
from backtest.simulation.next_order import Facts, NextOrder, moment_of, next_orders
from backtest.strategy.base import Params, rules_for
from features.series import TIME, bars_of

_LONGEST_PAUSE = 7 * 86_400 * 10**6  # in microseconds, like the bars' times: longer than a weekend with holidays


class BasketOrders(NamedTuple):
    markets: dict[str, NextOrder]
    """Those with something to report. The orders are those that get a place, if each open equals its last close."""
    without_place: list[str]
    """The markets that signal and get none, best first."""
    rebalance: list[Facts]
    """With weights, each market's order at the next open, sized at its last close. Reductions come first."""
    ruined_at: datetime | None
    equity: float
    left_out: Sequence[str] = ()
    """The markets that a trader's own equity cannot buy."""


def has_weights(job: Job, params: Params) -> bool:
    return rules_for(job.strategy, params, bars_of(job.panel), job.timeframe).weights is not None


def basket_orders(job: Job, params: Params) -> BasketOrders:
    added = AddedBar(with_paused_markets(job), params)
    return read_basket(added, added.run({}))


def read_basket(added: AddedBar, run: Run) -> BasketOrders:
    job = added.job
    trading = [at for at, market in enumerate(job.markets) if goes_on(market)]
    if (equity := float(run.log.equity[-2])) == 0:
        fills = run.log.fills
        ruined_at = max(job.markets[each["market"]].columns[TIME][each["bar"]] for each in fills[-len(job.markets) :])
        return BasketOrders({}, [], [], moment_of(ruined_at), 0.0)
    found = {job.markets[at].name: each for at, each in next_orders(added, run, trading).items()}
    waiting = {name: each.rank_without_place for name, each in found.items() if each.rank_without_place is not None}
    orders = [_rebalancing(job.markets[at].name, run.trial(at)) for at in trading if added.rules.weights]
    return BasketOrders(
        markets={name: each for name, each in found.items() if each.has_news},
        without_place=sorted(waiting, key=lambda name: -waiting[name]),
        rebalance=sorted(filter(None, orders), key=lambda each: each["held"] * each["quantity"] >= 0),
        ruined_at=None,
        equity=equity,
    )


def with_paused_markets(job: Job) -> Job:
    """In the latest bars, a market that has been silent for a few days has more likely closed than ended."""
    ends = {at: market.columns[TIME][-1] for at, market in enumerate(job.markets) if market.bars}
    earliest = max(ends.values()) - _LONGEST_PAUSE
    paused = {at for at, end in ends.items() if end >= earliest}
    markets = [replace(each, is_delisted=False) if at in paused else each for at, each in enumerate(job.markets)]
    return replace(job, markets=markets)


def _rebalancing(name: str, trial: Trial) -> Facts | None:
    if not len(fills := trial.at_open):
        return None
    price, wanted = float(fills["unslipped"][0]), float(fills["position"][-1])
    earlier = trial.fills[trial.fills["bar"] < trial.market.last]
    return {
        "market": name,
        "weight": round(wanted * abs(price) * trial.market.point_value / trial.equity, 12) + 0.0,
        "held": float(earlier["position"][-1]) + 0.0 if len(earlier) else 0.0,
        "quantity": float(fills["quantity"].sum()),
        "price": price,
    }
