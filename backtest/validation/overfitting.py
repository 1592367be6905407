"""The probability of backtest overfitting, by combinatorially symmetric cross-validation."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from features.arrays import Floats

BLOCKS = 16


def block_sums(returns: Floats, blocks: int = BLOCKS) -> Floats:
    """[count or sum or squares, block of time] of one trial's returns. Each block needs one."""
    edges = np.arange(blocks) * len(returns) // blocks
    return np.array([np.add.reduceat(each, edges) for each in (np.ones(len(returns)), returns, returns * returns)])


def overfitting_probability(trial_sums: Sequence[Floats]) -> float:
    """Over every choice of half the blocks of time: how often the trial with the best Sharpe ratio in that half is
    below the median in the other. Exactly at the median counts half."""
    totals: Floats = np.array(trial_sums).transpose(1, 2, 0)  # [count or sum or squares, block, trial]
    blocks = totals.shape[1]
    halves = np.array(list(combinations(range(blocks), blocks // 2)))
    count, total, squares = (sum(each[halves[:, k]] for k in range(blocks // 2)) for each in totals)
    variance = np.asarray(squares / count - (total / count) ** 2)
    sharpe = np.where(variance > 0, total / count / np.sqrt(np.where(variance > 0, variance, 1.0)), 0.0)

    others = sharpe[::-1]  # in lexical order, the k-th half from the end is the complement of the k-th
    chosen = np.take_along_axis(others, sharpe.argmax(axis=1)[:, None], axis=1)
    lead = (others < chosen).sum(axis=1) - (others > chosen).sum(axis=1)
    return float(np.mean((lead < 0) + 0.5 * (lead == 0)))
