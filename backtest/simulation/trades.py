"""What follows from a log of fills. The logs of consecutive spans can be joined with `np.concatenate`."""

from typing import NamedTuple

import numpy as np

from backtest.market.costs import Costs
from backtest.simulation.records import ENTRY
from backtest.simulation.records import Fills as Fills
from features.arrays import Floats


class Trades(NamedTuple):
    """Each from flat to flat. Every array has an item for each trade."""

    entries: Fills
    exits: Fills
    sign: Floats
    quantity: Floats
    pnl: Floats
    returns: Floats


def trades_of(fills: Fills) -> Trades:
    """A trade has two fills. The arithmetic is that of `close_position`, so the trades add up to the equity exactly."""
    is_entry = fills["reason"] == ENTRY
    entries, exits = fills[is_entry], fills[~is_entry]
    units = entries["quantity"]
    with np.errstate(all="ignore"):  # as in the kernel, an equity that has grown past the largest float is infinite
        pnl = units * (exits["price"] - entries["price"]) - entries["costs"] - exits["costs"]
        returns = pnl / (np.abs(units) * entries["price"])
    return Trades(entries, exits, np.copysign(1.0, units), np.abs(units), pnl, returns)


def count_trades(fills: Fills) -> int:
    return int(np.count_nonzero(fills["reason"] == ENTRY))


def exposure(fills: Fills, bars: int) -> Floats:
    """The units that are held just after the open of each of the job's bars; negative for a short.

    So a position that an order began inside a bar counts from the next, and one that a level ended counts to the end
    of that bar.
    """
    changes = fills["bar"] + fills["is_inside"]
    return np.repeat(np.append(0.0, fills["position"]), np.diff(changes, prepend=0, append=bars))


def holding_costs(fills: Fills, costs: Costs) -> float:
    """The trades' funding and interest, each as a share of its value: what prices and fees leave of its return."""
    if not (costs.funding or costs.borrow_rate):
        return 0.0  # exactly, without the rounding of that difference
    trades = trades_of(fills)
    entries, exits = trades.entries["price"], trades.exits["price"]
    without = trades.sign * (exits - entries) - (entries + np.abs(exits)) * costs.fee_bps / 10_000
    return float((without / entries - trades.returns).sum())
