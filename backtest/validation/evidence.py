"""Gathers what stands beside the verdict, as plain data that JSON can hold."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from backtest.backtester import Backtest
from backtest.execution.engine import Engine
from backtest.markets import Markets
from backtest.search.evolution import Evolution
from backtest.search.trials import from_numbers, join
from backtest.simulation.metrics import METRICS, bar_returns
from backtest.simulation.result import Result
from backtest.validation.bootstrap import CONFIDENCE, bootstrap_intervals
from backtest.validation.deflated_sharpe import deflate
from backtest.validation.overfitting import BLOCKS, overfitting_probability
from backtest.validation.sensitivity import sensitivity
from backtest.validation.splits import Legs, Span
from backtest.validation.timing import SHUFFLES, compare_with_random_timing
from backtest.validation.verdict import Verdict, judge
from features.arrays import Floats

Evidence = dict[str, Any]

_TRIALS_COMPARED = 64  # where each one's curve must be simulated again


def judge_unseen(markets: Markets, unseen: Result, seed: int, legs: Legs | None = None) -> tuple[Verdict, Evidence]:
    """`unseen` is the result on all of the markets' span: with one set of parameters, unless there are `legs`."""
    legs = legs or [(Span(markets.first, markets.last), unseen.params)]
    timing = compare_with_random_timing(markets, legs, np.random.default_rng([seed, 1]))
    returns = bar_returns(unseen.equity.to_numpy())
    mean_hold = float(unseen.trades["bars"].mean()) if timing else 0.0
    intervals = bootstrap_intervals(returns, mean_hold, len(returns) / markets.years, np.random.default_rng([seed, 2]))
    evidence: Evidence = {
        "timing": timing and {"p_value": timing.p_value, "gain_per_trade": timing.gain, "shuffles": SHUFFLES},
        "intervals": {"confidence": CONFIDENCE, **intervals} if intervals else None,
    }
    dearest = max((test._job.costs for test in markets.tests), key=lambda costs: costs.fee_bps + costs.slippage_bps)
    return judge(unseen, timing, dearest), evidence


def examine_search(evolution: Evolution, winner: Result, engine: Engine) -> Evidence:
    """Diagnostics from the training span alone."""
    trials, returns = join(evolution.blocks), bar_returns(winner.equity.to_numpy())
    sharpes = trials.metrics[:, METRICS.index("sharpe")]
    periods = len(returns) / evolution.markets.years
    if evolution.markets.names:  # the trials hold the markets' own Sharpe ratios, and the winner is a portfolio
        defined = trials.values[np.isfinite(sharpes)]
        sample = [_sharpe(each) * math.sqrt(periods) for each in _sampled_returns(evolution, defined)]
        deflated = deflate(returns, np.array(sample), periods, len(defined))
    else:
        deflated = deflate(returns, sharpes, periods)
    return {
        "deflated_sharpe": deflated,
        "overfitting": _overfitting(evolution, trials.values[(trials.misses == 0) & np.isfinite(sharpes)]),
        "sensitivity": sensitivity(evolution, engine),
    }


def at_doubled_costs(test: Backtest) -> Backtest:
    costs, other = test._job.costs, test._between(test._job.first, test._job.bars - 1)
    fee, slippage = (min(2 * each, 9_999.0) for each in (costs.fee_bps, costs.slippage_bps))  # 10,000 is all of it
    doubled = replace(costs, fee_bps=fee, slippage_bps=slippage, borrow_rate=2 * costs.borrow_rate)
    other._job = replace(other._job, costs=doubled, surcharge=2.0)
    return other


def _overfitting(evolution: Evolution, qualified: Floats) -> Evidence | None:
    if len(qualified) < 2 or evolution.markets.last - evolution.markets.first < 2 * BLOCKS:
        return None
    probability = overfitting_probability(_sampled_returns(evolution, qualified))
    return {"probability": probability, "trials": min(len(qualified), _TRIALS_COMPARED), "blocks": BLOCKS}


def _sampled_returns(evolution: Evolution, trials: Floats) -> Iterator[Floats]:
    # Evenly spread over the search, so that early and late generations count by their numbers.
    sample = trials[np.linspace(0, len(trials) - 1, min(len(trials), _TRIALS_COMPARED)).astype(np.int64)]
    candidates = map(evolution.genome.params, from_numbers(evolution.columns, sample))
    return map(bar_returns, evolution.markets.curves(candidates))


def _sharpe(returns: Floats) -> float:
    return float(returns.mean() / returns.std(ddof=1)) if np.ptp(returns) > 0 else math.nan
