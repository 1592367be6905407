"""How far each trade went against and for the trader, and its profit in units of its risk.

docs/trading-rules.md defines them. They follow from the fills and the bars, so no loop that a search runs has to track
them. The first risk is that of the entry alone, from its price before slippage, so a trade that is stopped without
costs has an `r` of -1. Prices are in the mirror.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from backtest.simulation.job import JobMarket
from backtest.simulation.prices import ROUNDING
from backtest.simulation.records import ENTRY, REBALANCE, Fills, Structs
from backtest.simulation.trades import Trades
from features.arrays import Floats, Ints


def excursions(trades: Trades, fills: Fills, levels: Structs, markets: Sequence[JobMarket]) -> dict[str, Floats]:
    """`mae`, `mfe` and `r`. The fills, with their levels, go market by market, and number all bars as one series."""
    if not len(fills):
        return {name: np.empty(0) for name in ("mae", "mfe", "r")}
    is_entry = fills["reason"] == ENTRY
    trade, firsts = is_entry.cumsum() - 1, np.flatnonzero(is_entry)
    sign, stops = trades.sign[trade], np.maximum(levels["stop"], levels["trail"])
    point_value = np.array([market.instrument.point_value for market in markets])[trades.entries["market"]]
    with np.errstate(all="ignore"):  # what has no value, such as a return on a price of 0, is NaN
        origin = (trades.sign * trades.entries["price"])[trade]
        paid = pd.Series(sign * fills["quantity"] * (sign * fills["price"] - origin)).groupby(trade).cumsum().to_numpy()
        # The position after each fill, at its worst and best price until the next. A last fill leaves none.
        held, is_held = np.abs(fills["position"]), ~np.roll(is_entry, -1)
        worst, best = (
            np.where(is_held, held * (prices - origin) - paid, 0.0) for prices in _reach(fills, sign, stops, markets)
        )
        value = np.abs(trades.quantity * trades.entry_price)
        # Over a rebalanced trade's life, the sum of its adds may be many times what it ever held.
        is_rebalanced = np.logical_or.reduceat((fills["reason"] == REBALANCE) & is_held, firsts)
        value = np.where(is_rebalanced, np.maximum.reduceat(held * np.abs(fills["price"]), firsts), value)
        value[value == 0] = np.nan
        price = trades.sign * trades.entries["unslipped"]
        distance = price - stops[firsts]
        distance[~np.isfinite(distance) | (distance <= ROUNDING * np.abs(price))] = np.nan
        return {
            "mae": np.abs(np.minimum.reduceat(worst, firsts)) / value,
            "mfe": np.maximum.reduceat(best, firsts) / value,
            "r": trades.exits["pnl"] / (np.abs(trades.entries["quantity"]) * point_value * distance),
        }


def _reach(fills: Fills, sign: Floats, stops: Floats, markets: Sequence[JobMarket]) -> tuple[Floats, Floats]:
    """The worst price that may have come between each fill and the next, and the best that must have."""
    opens, highs, lows, closes = (
        np.concatenate([market.columns[name] for market in markets]) for name in ("open", "high", "low", "close")
    )
    bar, price = fills["bar"], sign * fills["unslipped"]
    opening, closing = sign * opens[bar], sign * closes[bar]
    low, high = np.where(sign > 0, lows[bar], -highs[bar]), np.where(sign > 0, highs[bar], -lows[bar])
    is_at_close = fills["is_at_close"] & (price == closing)  # a portfolio's ruin may be valued at another price
    is_inside = fills["is_inside"] & ~is_at_close
    next_bar, next_price, next_is_inside = np.roll(bar, -1), np.roll(price, -1), np.roll(is_inside, -1)
    worst, best = np.minimum(price, next_price), np.maximum(price, next_price)

    first, stop = bar + fills["is_inside"], next_bar + np.roll(is_at_close, -1)
    (whole,) = np.nonzero((first < stop) & ~np.roll(fills["reason"] == ENTRY, -1))
    lowest, highest = (
        _over(np.minimum, lows, first[whole], stop[whole]),
        _over(np.maximum, highs, first[whole], stop[whole]),
    )
    worst[whole] = np.minimum(worst[whole], np.where(sign[whole] > 0, lowest, -highest))
    best[whole] = np.maximum(best[whole], np.where(sign[whole] > 0, highest, -lowest))

    # The rest of a bar, after a fill inside it. If the price fell to a fill, the high may have come before.
    has_rest = is_inside & (stop > bar)
    same_bar = np.cumsum((np.diff(bar, prepend=-1) != 0) | (fills["reason"] == ENTRY))
    has_fallen = np.bincount(same_bar, price < opening)[same_bar] > 0
    worst = np.where(has_rest, np.minimum(worst, np.maximum(low, stops)), worst)
    best = np.where(has_rest, np.maximum(best, np.where(has_fallen, closing, high)), best)

    # A bar up to a fill inside it. If the price rose to that fill, the low may have come before.
    start = np.where(next_bar > bar, np.roll(opening, -1), price)
    dip = np.where(next_price > start, np.minimum(np.maximum(np.roll(low, -1), stops), start), start)
    return np.where(next_is_inside, np.minimum(worst, dip), worst), np.where(
        next_is_inside, np.maximum(best, start), best
    )


def _over(extreme: np.ufunc, prices: Floats, first: Ints, stop: Ints) -> Floats:
    """Of each stretch of bars. They are in order, and none is empty."""
    found: Floats = extreme.reduceat(np.append(prices, 0.0), np.column_stack([first, stop]).ravel())[::2]
    return found
