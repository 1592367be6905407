"""Bounds the history that a copy is simulated with, or each copy of each fold would compute all earlier bars again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from backtest.backtester import Backtester
from backtest.errors import InputError
from backtest.market.market import Market
from backtest.market.markets import Markets
from backtest.strategy.base import Params
from backtest.validation.exposure import Traded, trade
from features.indicators.custom import already_checked

_SHORTEST = 256  # bars, with which a trader's own indicator must cope


def enough_warm_up(tester: Backtester, params: Params, traded: Sequence[Traded]) -> int:
    """So many bars before the span give the trades that all of them gave. A trial covers own indicators too."""
    markets = tester.markets
    bars = max(_SHORTEST, len(markets.span_times) // 4)
    most = max(*(market.first for market in markets), *(_bars_before(each, markets) for each in markets.references), 0)
    while bars < most:
        # An indicator may fail on fewer bars than its window. It has not failed on all of them.
        with already_checked(), suppress(InputError):
            again = trade(replace(tester, markets=with_warm_up(markets, bars)), params)
            if all(map(_same_trades, traded, again)):
                return bars
        bars *= 3
    return most


def with_warm_up(markets: Markets, bars: int) -> Markets:
    """Each market and reference keeps at most so many of its bars before the span."""
    members = [_from_bar(market, market.first - bars) for market in markets]
    start = int(markets.times.searchsorted(min(market.clock[0] for market in members if len(market.clock))))
    start = min(start, markets.first)
    times, dates = markets.times[start:], markets.dates[start:]
    references = [_from_bar(each, _bars_before(each, markets) - bars) for each in markets.references]
    return replace(
        markets, members=members, times=times, dates=dates, first=markets.first - start, references=references
    )


def _bars_before(reference: Market, markets: Markets) -> int:
    return int(reference.times.searchsorted(markets.times[markets.first]))


def _from_bar(market: Market, start: int) -> Market:
    if start <= 0:
        return market
    columns = {name: values[start:] for name, values in market.columns.items()}
    bars, clock = market.bars.iloc[start:], market.clock[start:]
    return replace(market, bars=bars, clock=clock, columns=columns, first=max(market.first - start, 0))


def _same_trades(one: Traded, other: Traded) -> bool:
    ours, theirs = one.fills, other.fills
    return np.array_equal(ours["bar"], theirs["bar"]) and np.allclose(ours["position"], theirs["position"], rtol=0.01)
