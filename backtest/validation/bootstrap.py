"""Intervals for return, Sharpe ratio and drawdown, by drawing blocks of consecutive bars again with replacement."""

import math

import numpy as np

from backtest.validation.checks import Intervals
from features.arrays import Floats

CONFIDENCE = 0.9
_RESAMPLES = 1_000
_FEWEST_BLOCKS, _MOST_BLOCKS = 10, 500


def bootstrap_intervals(
    returns: Floats, mean_hold: float, periods_a_year: float, rng: np.random.Generator
) -> Intervals | None:
    """Blocks are at least as long as a typical trade, if the bars allow. None if too few."""
    if len(returns) < _FEWEST_BLOCKS or not np.ptp(returns) > 0:
        return None
    length = max(len(returns) ** (1 / 3), mean_hold)
    blocks = np.array_split(returns, min(max(int(len(returns) / length), _FEWEST_BLOCKS), _MOST_BLOCKS))
    drawn = np.array([_summarize(block) for block in blocks]).T[
        :, rng.integers(len(blocks), size=(_RESAMPLES, len(blocks)))
    ]
    counts, sums, squares, growth, highest, lowest, own_trough = drawn

    after = growth.cumprod(axis=1)
    before = np.column_stack([np.ones(_RESAMPLES), after[:, :-1]])
    peak_before = np.maximum.accumulate(np.column_stack([np.ones(_RESAMPLES), (before * highest)[:, :-1]]), axis=1)
    trough = np.minimum(own_trough, before * lowest / peak_before).min(axis=1)
    count, total = counts.sum(axis=1), sums.sum(axis=1)
    variance = (squares.sum(axis=1) - total * total / count) / (count - 1)
    sharpe = (total / count)[variance > 0] / np.sqrt(variance[variance > 0]) * math.sqrt(periods_a_year)

    tails = [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]
    samples = {"total_return": after[:, -1] - 1, "sharpe": sharpe, "max_drawdown": 1 - trough}
    return Intervals(CONFIDENCE, **{name: np.quantile(values, tails).tolist() for name, values in samples.items()})


def _summarize(returns: Floats) -> list[float]:
    """All that is needed of a block to get the exact metrics of any sequence of blocks."""
    path = np.cumprod(np.concatenate(([1.0], 1 + returns)))
    trough = (path / np.maximum.accumulate(path)).min()
    return [len(returns), returns.sum(), (returns * returns).sum(), path[-1], path.max(), path.min(), trough]
