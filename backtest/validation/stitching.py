"""Joins the results on consecutive spans into one."""

from dataclasses import replace
from itertools import zip_longest

from backtest.backtester import Backtest
from backtest.markets import Markets
from backtest.simulation.result import Result, join_records
from backtest.simulation.simulator import Simulator
from backtest.validation.splits import Legs, legs_in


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

    return results, whole._result(legs[-1][1], join_records(records, whole._job.bars - whole._job.first))
