"""Judges fixed rules on all of a backtest's span, as if that were out-of-sample."""

from backtest import Costs, Engine, Strategy
from backtest.backtester import backtester_of
from backtest.validation.timing import compare_with_random_timing
from backtest.validation.verdict import judge
from backtest.validation.workers import Workers

FREE = Costs(fee_bps=0, slippage_bps=0)


def fixed(rules):
    return type("Fixed", (Strategy,), {"rules": lambda _, bars: rules(bars)})


def in_process():
    return Engine(workers=1, device="cpu")


def timing_of(test, seed=0):
    tester = backtester_of(test)
    return compare_with_random_timing(tester, [(tester.markets.span, tester.complete({}))], seed, Workers(in_process()))


def verdict_of(test, seed=0):
    """With its timing and its result."""
    timing, result = timing_of(test, seed), backtester_of(test).run({})
    return judge(result, timing), timing, result
