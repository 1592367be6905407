"""The spread between bid and ask that the bars imply. Their prices move by that much without the market moving."""

import numpy as np
from bidask import edge

from backtest.data.quality.flaw import BLOCK, Flaw, Prices, blocks, earlier
from backtest.data.quality.stretches import related

_LEAST = 0.3  # of a typical move. A narrower spread is lost in the moves, and no strategy can feed on it
_REVERSAL = 0.04  # the correlation of successive moves that such a spread gives
_ESTIMATED_OVER = 16 * BLOCK


def coarse_tick(prices: Prices) -> Flaw | None:
    """No spread is narrower than a tick."""
    where = (prices.move > 0) & (prices.tick >= _LEAST * prices.move)
    if where.sum() < 2 * BLOCK:
        return None
    return Flaw("tick", where, float(np.median((prices.tick / prices.move)[where])), _LEAST, spread=prices.tick)


def bounce(prices: Prices) -> Flaw | None:
    """Where moves tend to reverse, the estimator of Ardia, Guidotti and Kroencke says if a spread explains it."""
    change = prices.in_moves(prices.close - prices.before)
    found = related(earlier(change), change, lambda fit: fit.correlation <= -_REVERSAL)
    if found is None:
        return None
    spread, rows = np.zeros(len(change)), np.flatnonzero(found.where)
    for part in np.split(rows, blocks(len(rows), _ESTIMATED_OVER)[0][1:]):
        spread[part] = _estimate(Prices(*(each[part] for each in prices)))
    where = (spread >= _LEAST * prices.move) & (spread > 1.5 * prices.tick)
    if where.sum() < 4 * BLOCK:
        return None
    return Flaw("spread", where, float(np.median((spread / prices.move)[where])), _LEAST, spread=spread)


def _estimate(prices: Prices) -> float:
    """In units of price; negative or NaN if there is none."""
    open_, scale = prices.open, 1.0
    if (open_ == prices.before).mean() > 0.5:
        # The estimator adds what the opens and the closes show, and gives 0 if they are the same trades. An open in the
        # bar's middle adds nothing, which leaves the closes' half of the squared spread.
        open_, scale = (prices.high + prices.low) / 2, 2**0.5
    table = np.stack([open_, prices.high, prices.low, prices.close])
    unit = np.abs(table).max()  # it takes logarithms, and prices may be negative
    return float(edge(*np.exp(table / unit), sign=True) * unit * scale)
