"""Gathers what stands beside the verdict, as plain data that JSON can hold."""

from dataclasses import replace
from typing import Any

import numpy as np

from backtest.backtester import Backtest
from backtest.execution.engine import Engine
from backtest.search.evolution import Evolution
from backtest.search.trials import from_numbers, join
from backtest.simulation.job import Costs
from backtest.simulation.metrics import METRICS
from backtest.simulation.result import Result
from backtest.simulation.simulator import Simulator
from backtest.validation.bootstrap import CONFIDENCE, bootstrap_intervals
from backtest.validation.deflated_sharpe import deflate
from backtest.validation.overfitting import BLOCKS, overfitting_probability
from backtest.validation.sensitivity import sensitivity
from backtest.validation.splits import Span
from backtest.validation.timing import SHUFFLES, Legs, compare_with_random_timing
from backtest.validation.verdict import Verdict, judge
from features.backend import Floats

Evidence = dict[str, Any]

_TRIALS_COMPARED = 64  # for the probability of overfitting, which needs each one's curve simulated again


def judge_unseen(test: Backtest, unseen: Result, seed: int, legs: Legs | None = None) -> tuple[Verdict, Evidence]:
    """`unseen` is the result on all of the test's span: with one set of parameters, unless there are `legs`."""
    job = test._job
    legs = legs or [(Span(job.first, job.bars - 1), unseen.params)]
    timing = compare_with_random_timing(job, legs, np.random.default_rng([seed, 1]))
    returns = bar_returns(unseen.equity.to_numpy())
    mean_hold = float(unseen.trades["bars"].mean()) if timing else 0.0
    intervals = bootstrap_intervals(returns, mean_hold, len(returns) / test._years, np.random.default_rng([seed, 2]))
    evidence: Evidence = {
        "timing": timing and {"p_value": timing.p_value, "gain_per_trade": timing.gain, "shuffles": SHUFFLES},
        "intervals": {"confidence": CONFIDENCE, **intervals} if intervals else None,
    }
    return judge(unseen, timing, job.costs), evidence


def examine_search(evolution: Evolution, winner: Result, engine: Engine) -> Evidence:
    """Diagnostics from the training span alone."""
    trials, returns = join(evolution.blocks), bar_returns(winner.equity.to_numpy())
    sharpes = trials.metrics[:, METRICS.index("sharpe")]
    return {
        "deflated_sharpe": deflate(returns, sharpes, len(returns) / evolution.test._years),
        "overfitting": _overfitting(evolution, trials.values[(trials.misses == 0) & np.isfinite(sharpes)]),
        "sensitivity": sensitivity(evolution, engine),
    }


def at_doubled_costs(test: Backtest) -> Backtest:
    costs, other = test._job.costs, test._between(test._job.first, test._job.bars - 1)
    fee, slippage = (min(2 * each, 9_999.0) for each in (costs.fee_bps, costs.slippage_bps))  # 10,000 is all of it
    other._job = replace(other._job, costs=Costs(fee_bps=fee, slippage_bps=slippage))
    return other


def bar_returns(equity: Floats) -> Floats:
    """After ruin they are 0."""
    return np.divide(equity[1:], equity[:-1], out=np.ones(len(equity) - 1), where=equity[:-1] > 0) - 1


def _overfitting(evolution: Evolution, qualified: Floats) -> Evidence | None:
    job = evolution.test._job
    if len(qualified) < 2 or job.bars - job.first <= 2 * BLOCKS:
        return None
    # Evenly spread over the search, so that early and late generations count by their numbers.
    sample = qualified[np.linspace(0, len(qualified) - 1, min(len(qualified), _TRIALS_COMPARED)).astype(np.int64)]
    simulator = Simulator(job)
    records = (simulator.record(evolution.genome.params(values)) for values in from_numbers(evolution.columns, sample))
    probability = overfitting_probability(bar_returns(record.equity) for record in records)
    return {"probability": probability, "trials": len(sample), "blocks": BLOCKS}
