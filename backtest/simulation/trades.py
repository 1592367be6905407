"""What follows from a log of fills. The logs of consecutive spans can be joined with `np.concatenate`."""

import numpy as np

from backtest.market.costs import Costs
from backtest.simulation import trade_loop as loop
from features.arrays import Floats

Fills = Floats


def count_trades(fills: Fills) -> int:
    return len(fills)


def exposure(fills: Fills, bars: int) -> Floats:
    """The units that are held just after the open of each of the job's bars; negative for a short.

    So a position that an order began inside a bar counts from the next, and one that a level ended counts to the end
    of that bar.
    """
    held = np.zeros(bars)
    for row in fills:
        end = row[loop.EXIT_BAR] + (row[loop.REASON] > loop.TIME)
        held[int(row[loop.ENTRY_BAR] + row[loop.ENTERED_INSIDE]) : int(end)] = row[loop.SIGN] * row[loop.QUANTITY]
    return held


def holding_costs(log: Fills, costs: Costs) -> float:
    """The trades' funding and interest, each as a share of its value: what prices and fees leave of its return."""
    if not (costs.funding or costs.borrow_rate):
        return 0.0  # exactly, without the rounding of that difference
    entries, exits = log[:, loop.ENTRY_PRICE], log[:, loop.EXIT_PRICE]
    without = log[:, loop.SIGN] * (exits - entries) - (entries + np.abs(exits)) * costs.fee_bps / 10_000
    return float((without / entries - log[:, loop.RETURN]).sum())
