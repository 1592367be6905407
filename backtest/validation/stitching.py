"""Joins the results on consecutive spans into one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from backtest.backtester import Backtest
from backtest.simulation import trade_loop as loop
from backtest.simulation.result import Result
from backtest.simulation.simulator import Record, Simulator
from backtest.strategy.base import Params
from backtest.validation.evidence import bar_returns
from backtest.validation.splits import Span

_ADDED_UP = slice(loop.TRADES, loop.TALLY_SIZE)


def trade_in_turn(test: Backtest, legs: Sequence[tuple[Span, Params]]) -> tuple[list[Result], Result]:
    """Trades each span with its own parameters and the equity that the last one left.

    Returns each span's result and the whole. After ruin nothing more is traded, so the list stops there.
    """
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
    returns = bar_returns(equity)
    tally = np.zeros(loop.TALLY_SIZE)
    tally[_ADDED_UP] = np.sum([record.tally[_ADDED_UP] for record in records], axis=0)
    tally[loop.EQUITY], tally[loop.DRAWDOWN] = cash, 1 - (equity / np.maximum.accumulate(equity)).min()
    tally[loop.RETURNS], tally[loop.SQUARED_RETURNS] = returns.sum(), (returns**2).sum()
    tally[loop.SQUARED_LOSSES] = (np.minimum(returns, 0) ** 2).sum()
    return results, whole._result(legs[-1][1], Record(tally, np.concatenate([each.log for each in records]), equity))
