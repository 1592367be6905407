"""Data checks: finds prices that nobody could trade at, and columns that know the future."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from backtest.data.bars import DAY, STANDARD
from backtest.data.quality.flaw import Flaw, Kind, Mask, Prices
from backtest.data.quality.leaks import leaks
from backtest.data.quality.prices import copied_opens, filled_bars, smoothed_prices, stale_opens, without_filled
from backtest.data.quality.spreads import bounce, coarse_tick
from backtest.data.quality.stretches import ERRORS
from features.arrays import Floats
from features.series import TIME

__all__ = ["ERRORS", "Flaw", "Kind", "Mask", "find_flaws", "without_filled"]


@np.errstate(all="ignore")
def find_flaws(columns: Mapping[str, Floats], timeframe: int) -> list[Flaw]:
    """`columns` are as the features take them. A spread or a tick is found whether or not the costs cover it."""
    if len(columns[TIME]) < 2:
        return []
    prices = Prices.of(columns)
    if filled := filled_bars(prices, columns.get("volume")):  # or they would fail the other checks too
        columns = without_filled(columns, filled.where)
        prices = Prices.of(columns)
    tick, spread = coarse_tick(prices), bounce(prices)
    is_coarse, bounces = (each.where if each else np.zeros(len(prices.close), dtype=bool) for each in (tick, spread))
    smoothed, stale = smoothed_prices(prices, is_coarse | bounces), stale_opens(prices, bounces)
    if smoothed and stale:  # one cause, as in Heikin-Ashi candles
        smoothed, stale = replace(smoothed, where=smoothed.where | stale.where), None
    follows_a_break = (np.diff(columns[TIME], prepend=np.nan) * 1_000 >= 1.5 * timeframe) | (timeframe >= DAY)
    extras = {name: values for name, values in columns.items() if name not in (*STANDARD, TIME)}
    found = [filled, smoothed, stale, copied_opens(prices, follows_a_break), tick, spread, *leaks(prices, extras)]
    return list(filter(None, found))
