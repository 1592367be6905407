"""What follows from a log of fills. The logs of consecutive spans can be joined with `np.concatenate`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.job import Job
from backtest.simulation.records import ADD, ENTRY, SESSION, SIGNAL
from backtest.simulation.records import Fills as Fills
from features.arrays import Floats


class Trades(NamedTuple):
    """Rule 32: each from flat to flat. Every array has an item for each trade."""

    entries: Fills
    exits: Fills
    """The last fill of each, which has its `pnl` and `returns`."""
    sign: Floats
    quantity: Floats
    entry_price: Floats
    exit_price: Floats


def trades_of(fills: Fills) -> Trades:
    is_entry = fills["reason"] == ENTRY
    is_buy, trade = is_entry | (fills["reason"] == ADD), is_entry.cumsum() - 1
    entries, exits = fills[is_entry], fills[np.roll(is_entry, -1)]

    def total_and_mean(chosen: NDArray[np.bool_], one: Fills) -> tuple[Floats, Floats]:
        # Measured from one of the prices, so that the mean of a single fill is exactly its price.
        owner, units = trade[chosen], np.abs(fills["quantity"][chosen])
        offsets, total = fills["price"][chosen] - one["price"][owner], np.bincount(owner, units).astype(float)
        weighted = np.multiply(units, offsets, out=np.zeros(len(units)), where=offsets != 0)
        return total, one["price"] + np.bincount(owner, weighted) / total

    quantity, entry_price = total_and_mean(is_buy, entries)
    exit_price = total_and_mean(~is_buy, exits)[1]
    return Trades(entries, exits, np.copysign(1.0, entries["quantity"]), quantity, entry_price, exit_price)


def count_trades(fills: Fills) -> int:
    return int(np.count_nonzero(fills["reason"] == ENTRY))


def per_entry(fills: Fills) -> Fills:
    """Each trade scaled to an entry of one unit. Unlike its largest size, that is known from the start."""
    is_entry, scaled = fills["reason"] == ENTRY, fills.copy()
    units = np.abs(fills["quantity"][is_entry])[is_entry.cumsum() - 1]
    with np.errstate(invalid="ignore"):  # an equity that has grown past the largest float buys an infinite quantity
        for name in ("quantity", "position", "fee", "carry"):
            scaled[name] = np.where(np.abs(fills[name]) == units, np.sign(fills[name]), fills[name] / units)
    return scaled


def exposure(fills: Fills, bars: int) -> Floats:
    """The units that are held just after the open of each of the job's bars; negative for a short.

    So what an order bought inside a bar counts from the next, and what a level sold counts to the end of that bar.
    """
    changes = np.maximum.accumulate(fills["bar"] + fills["is_inside"])
    return np.repeat(np.append(0.0, fills["position"]), np.diff(changes, prepend=0, append=bars))


def made_at_close(fills: Fills) -> Fills:
    """Those of rules 23 and 25, which a trader orders: not the span's end, or ruin."""
    chosen: Fills = fills[fills["is_at_close"] & np.isin(fills["reason"], (ENTRY, SIGNAL, SESSION))]
    return chosen


def holding_costs(fills: Fills, job: Job) -> float:
    """The trades' funding, swaps and interest, each as a share of its entry's value."""
    return _over_entry_values(per_entry(fills)["carry"], fills, job)


def further_costs(fills: Fills, job: Job) -> float:
    """The same for what their fills cost beyond `fee_bps` and `slippage_bps` of one entry and one exit."""
    costs, point_value, scaled = job.costs, job.instrument.point_value, per_entry(fills)
    share, units = (costs.fee_bps + costs.slippage_bps) / 10_000, np.abs(scaled["quantity"])
    further = share * float(units.sum() - 2 * count_trades(fills))
    if (
        job.instrument.tick or costs.fee_per_unit or costs.minimum_fee or costs.spread
    ):  # or all that follows is rounding
        prices, unslipped = fills["price"], fills["unslipped"]
        slippage = np.abs(prices - unslipped) - np.abs(unslipped) * costs.slippage_bps / 10_000
        fees = scaled["fee"] - units * np.abs(prices) * point_value * costs.fee_bps / 10_000
        further += _over_entry_values(units * slippage * point_value + fees, fills, job)
    return further


def _over_entry_values(money: Floats, fills: Fills, job: Job) -> float:
    """`money` is for each fill, and for an entry of one unit. An entry at a price of zero is left out."""
    is_entry = fills["reason"] == ENTRY
    values = np.abs(fills["price"][is_entry])[is_entry.cumsum() - 1] * job.instrument.point_value
    return float(np.divide(money, values, out=np.zeros(len(money)), where=values > 0).sum())
