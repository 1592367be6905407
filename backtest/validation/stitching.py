"""Joins the results on consecutive spans into one."""

from dataclasses import replace
from itertools import zip_longest

from backtest.backtester import Backtester
from backtest.market.market import Market, Span, years_of
from backtest.portfolio import PortfolioTester
from backtest.simulation.job import Job
from backtest.simulation.result import Result, join_records, result_of
from backtest.simulation.simulator import Record, Simulator
from backtest.strategy.base import Params
from backtest.validation.splits import Legs, legs_in


def trade_in_turn(tester: Backtester, legs: Legs) -> tuple[list[Result], Result]:
    """Trades each span with its own parameters and the equity that the last one left.

    Returns each span's result and the whole. After ruin nothing more is traded, so the list stops there. Each
    market carries on with its own equity, unless they are a portfolio.
    """
    if isinstance(tester, PortfolioTester):
        return _trade_portfolio(tester, legs)
    own_legs = [legs_in(tester.markets, market, legs) for market in tester.markets]
    results, wholes = zip(*map(_trade_one, tester.jobs, tester.markets, own_legs), strict=True)
    return list(map(tester.join, zip_longest(*results))), tester.join(wholes)


def job_between(job: Job, span: Span) -> Job:
    columns = {name: values[: span.last + 1] for name, values in job.columns.items()}
    return job.with_market(columns=columns, first=span.first)


def _trade_one(job: Job, market: Market, legs: Legs) -> tuple[list[Result], Result]:
    def result(job: Job, params: Params, record: Record) -> Result:
        times = market.times[: job.bars]
        return result_of(job, params, record, times, years_of(times[job.first :]))

    cash, results, records = job.cash, [], []
    for span, params in legs:
        if cash > 0:
            leg = replace(job_between(job, span), cash=cash)
            records.append(Simulator(leg).record(params))
            results.append(result(leg, params, records[-1]))
            cash = float(records[-1].equity[-1])
    if len(legs) == 1:
        return results, results[0]
    whole = job_between(job, Span(legs[0][0].first, legs[-1][0].last))
    return results, result(whole, legs[-1][1], join_records(records, whole.bars - whole.first))


def _trade_portfolio(tester: PortfolioTester, legs: Legs) -> tuple[list[Result], Result]:
    cash, results, records = tester.cash, list[Result](), []
    for span, params in legs:
        if cash > 0:
            leg = replace(tester, markets=tester.markets.between(span), cash=cash)
            records.append(Simulator(leg.job).record(params))
            results.append(leg.result(params, records[-1]))
            cash = float(records[-1].equity[-1])
    if len(legs) == 1:
        return results, results[0]
    whole = tester.between(Span(legs[0][0].first, legs[-1][0].last))
    return results, whole.result(legs[-1][1], join_records(records, len(whole.markets.span_times)))
