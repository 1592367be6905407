"""What follows from a log of fills. The logs of consecutive spans can be joined with `np.concatenate`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.records import ADD, ENTRY, SESSION, SIGNAL
from backtest.simulation.records import Fills as Fills
from features.arrays import Floats, Ints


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


def exposure(fills: Fills, bars: int) -> Floats:
    """The units that are held just after the open of each of the job's bars; negative for a short.

    So what an order bought inside a bar counts from the next, and what a level sold counts to the end of that bar.
    """
    return _held(fills, np.maximum.accumulate(fills["bar"] + fills["is_inside"]), bars)


def exposure_before_opens(fills: Fills, bars: int) -> Floats:
    """The units that are held from the close before each bar to its open."""
    return _held(fills, fills["bar"] + 1, bars)


def _held(fills: Fills, changes: Ints, bars: int) -> Floats:
    return np.repeat(np.append(0.0, fills["position"]), np.diff(changes, prepend=0, append=bars))


def made_at_close(fills: Fills) -> Fills:
    """Those of rules 23 and 25, which a trader orders: not the span's end, or ruin."""
    chosen: Fills = fills[fills["is_at_close"] & np.isin(fills["reason"], (ENTRY, SIGNAL, SESSION))]
    return chosen
