"""The probability of backtest overfitting, by combinatorially symmetric cross-validation."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from features.arrays import Floats

BLOCKS = 16


def overfitting_probability(trial_returns: Iterable[Floats], blocks: int = BLOCKS) -> float:
    """Over every choice of half the blocks of time: how often the trial with the best Sharpe ratio in that half is
    below the median in the other. Exactly at the median counts half. Each trial needs a return in each block."""
    rows = []
    for returns in trial_returns:
        edges = np.arange(blocks) * len(returns) // blocks
        rows.append([np.add.reduceat(each, edges) for each in (np.ones(len(returns)), returns, returns * returns)])
    totals: Floats = np.array(rows).transpose(1, 2, 0)  # [count or sum or squares, block, trial]
    halves = np.array(list(combinations(range(blocks), blocks // 2)))
    count, total, squares = (sum(each[halves[:, k]] for k in range(blocks // 2)) for each in totals)
    variance = np.asarray(squares / count - (total / count) ** 2)
    sharpe = np.where(variance > 0, total / count / np.sqrt(np.where(variance > 0, variance, 1.0)), 0.0)

    others = sharpe[::-1]  # in lexical order, the k-th half from the end is the complement of the k-th
    chosen = np.take_along_axis(others, sharpe.argmax(axis=1)[:, None], axis=1)
    lead = (others < chosen).sum(axis=1) - (others > chosen).sum(axis=1)
    return float(np.mean((lead < 0) + 0.5 * (lead == 0)))
