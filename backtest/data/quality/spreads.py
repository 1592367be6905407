"""The spread between bid and ask that the bars imply. Their prices move by that much without the market moving."""

import numpy as np

from backtest.data.quality.flaw import BLOCK, Flaw, Prices, blocks, earlier
from backtest.data.quality.stretches import ERRORS, ERRORS_OF_ONE, related

_LEAST_TICK = 0.3  # of a typical move. A finer one is lost in the moves
_LEAST_SPREAD = 0.6  # the same. Liquid markets show half of that at times, when their moves truly reverse
_REVERSAL = 0.05  # the correlation of successive moves that such a spread gives
_ESTIMATED_OVER = 16 * BLOCK


def coarse_tick(prices: Prices) -> Flaw | None:
    """No spread is narrower than a tick."""
    where = (prices.move > 0) & (prices.tick >= _LEAST_TICK * prices.move)
    if where.sum() < 2 * BLOCK:
        return None
    return Flaw("tick", where, float(np.median((prices.tick / prices.move)[where])), _LEAST_TICK, spread=prices.tick)


def bounce(prices: Prices) -> Flaw | None:
    """Where moves tend to reverse, the estimator of Ardia, Guidotti and Kroencke says if a spread explains it."""
    change = prices.in_moves(prices.close - prices.before)
    # A bounce that the next open does not share is harder to trade, and stocks' true reversals in a crisis look alike.
    errors = ERRORS_OF_ONE if _opens_at_the_last_close(prices) else ERRORS
    found = related(earlier(change), change, lambda fit: fit.correlation <= -_REVERSAL, errors)
    if found is None:
        return None
    spread, rows = np.zeros(len(change)), np.flatnonzero(found.where)
    for part in np.split(rows, blocks(len(rows), _ESTIMATED_OVER)[0][1:]):
        spread[part] = _estimate(Prices(*(each[part] for each in prices)))
    where = (spread > 1.5 * prices.tick) & (prices.move > 0)
    if where.sum() < 4 * BLOCK or (in_moves := float(np.median((spread / prices.move)[where]))) < _LEAST_SPREAD:
        return None
    return Flaw("spread", where, in_moves, _LEAST_SPREAD, spread=spread)


def _opens_at_the_last_close(prices: Prices) -> bool:
    return bool((prices.open == prices.before).mean() > 0.5)


def _estimate(prices: Prices) -> float:
    """In units of price; negative or NaN if there is none."""
    from bidask import edge  # check-device runs without it

    open_, scale = prices.open, 1.0
    if _opens_at_the_last_close(prices):
        # The estimator adds what the opens and the closes show, and gives 0 if they are the same trades. An open in the
        # bar's middle adds nothing, which leaves the closes' half of the squared spread.
        open_, scale = (prices.high + prices.low) / 2, 2**0.5
    table = np.stack([open_, prices.high, prices.low, prices.close])
    unit = np.abs(table).max()  # it takes logarithms, and prices may be negative
    return float(edge(*np.exp(table / unit), sign=True) * unit * scale)
