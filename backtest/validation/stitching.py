"""Joins the results on consecutive spans into one."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from backtest.backtester import Backtest
from backtest.markets import Markets
from backtest.portfolio import curve_tally
from backtest.simulation import trade_loop as loop
from backtest.simulation.result import Result
from backtest.simulation.simulator import Record, Simulator
from backtest.validation.splits import Legs, legs_in

_ADDED_UP = slice(loop.TRADES, loop.TALLY_SIZE)


def trade_in_turn(markets: Markets, legs: Legs) -> tuple[list[Result], Result]:
    """Trades each span with its own parameters and the equity that the last one left.

    Returns each span's result and the whole. After ruin nothing more is traded, so the list stops there. Each
    market carries on with its own equity.
    """
    results, wholes = zip(*(_trade_one(test, legs_in(markets, test, legs)) for test in markets.tests), strict=True)
    return list(map(markets.join, zip_longest(*results))), markets.join(wholes)


def _trade_one(test: Backtest, legs: Legs) -> tuple[list[Result], Result]:
    whole = test._between(legs[0][0].first, legs[-1][0].last)
    cash, results, records = test._job.cash, [], []
    for span, params in legs:
        if cash > 0:
            leg = test._between(*span)
            leg._job = replace(leg._job, cash=cash)
            records.append(Simulator(leg._job).record(params))
            results.append(leg._result(params, records[-1]))
            cash = float(records[-1].equity[-1])

    equity = np.concatenate([record.equity for record in records])
    equity = np.pad(equity, (0, whole._job.bars - whole._job.first - len(equity)))
    tally = curve_tally(equity)
    tally[_ADDED_UP] = np.sum([record.tally[_ADDED_UP] for record in records], axis=0)
    return results, whole._result(legs[-1][1], Record(tally, np.concatenate([each.log for each in records]), equity))
