"""Finds the stretches of bars in which two series are related. A flaw may affect a whole file, or one week of it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from backtest.data.quality.flaw import BLOCK, Mask, blocks
from features.arrays import Floats

ERRORS = 6.0  # standard errors. Thousands of stretches are tried, and none may pass by chance
ERRORS_OF_ONE = 4.0  # for the whole file. A flaw that is any weaker seldom shows in a holdout
_ERRORS_NEARBY = 2.0  # for the rest of a stretch in which the flaw is already known
_GROWTH = 2  # from one length of stretch to the next


class Fit(NamedTuple):
    """Of y on x, with an item for each stretch."""

    correlation: Floats
    slope: Floats
    pairs: Floats


class Related(NamedTuple):
    where: Mask
    correlation: float
    """Over all those bars."""


def related(x: Floats, y: Floats, is_strong: Callable[[Fit], Mask], errors: float = ERRORS_OF_ONE) -> Related | None:
    """Where the fit is strong and far beyond chance. Pairs with a NaN are left out.

    Short stretches come first, and what they explain is left out of the longer ones. So one bad month does not condemn
    its year.
    """
    starts, lengths = blocks(len(x), BLOCK)
    known = np.isfinite(x + y)
    x, y = np.where(known, x, 0.0), np.where(known, y, 0.0)
    factors = ((known, 1.0), (x, 1.0), (y, 1.0), (x, x), (y, y), (x, y))
    sums = np.stack([np.add.reduceat(one * other, starts) for one, other in factors])
    found, length = np.zeros(len(starts), dtype=bool), 1
    while length < max(len(starts), 2):
        length *= _GROWTH
        firsts, sizes = blocks(len(starts), length)
        fit = _fit(np.add.reduceat(sums * ~found, firsts, axis=1))
        alone = min(errors + np.log2(len(firsts)) / 2, ERRORS)
        needed = np.where(np.logical_or.reduceat(found, firsts), _ERRORS_NEARBY, alone)
        is_sure = np.abs(fit.correlation) * np.sqrt(fit.pairs) >= needed
        found |= np.repeat(is_sure & is_strong(fit), sizes)
    if not found.any():
        return None
    correlation = float(_fit(sums[:, found].sum(axis=1)).correlation)
    return Related(np.repeat(_widened(found), lengths), correlation)


def _fit(sums: Floats) -> Fit:
    count, x, y, xx, yy, xy = sums
    spread_x, spread_y, joint = xx - x * x / count, yy - y * y / count, xy - x * y / count
    joint = np.where((spread_x > 1e-9 * xx) & (spread_y > 1e-9 * yy), joint, np.nan)  # or one of them is constant
    return Fit(joint / np.sqrt(spread_x * spread_y), joint / spread_x, count)


def _widened(found: Mask, by: int = 2) -> Mask:
    """A flaw seldom starts where a block does, and a stretch that it only touches is not found."""
    return np.convolve(found, np.ones(2 * by + 1))[by:-by] > 0
