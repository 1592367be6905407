"""Ranks parents and children together. The first of them survive, so the best is never lost."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from deap import base
from deap.tools import emo
from numpy.typing import NDArray

from backtest.search.cohort import Cohort
from features.arrays import Floats
from features.jit import kernel

Rows = NDArray[np.intp]

_GROUP = 256  # individuals compared with each other, so that the work grows only in proportion to the population
_NICHE_PLACES = 4
_NICHE_RADIUS = 0.2  # as the root mean square difference of genes
_RESOLUTION = 4096  # genes are compared as whole numbers, which every machine adds up alike


def rank(cohort: Cohort) -> Rows:
    """Best first. Those that miss a limit come last, by how far they miss; of equals, the older leads."""
    competes = cohort.block.competes
    ordered = np.lexsort((cohort.trials, np.fmin(-cohort.scores[:, 0], np.inf), ~competes, cohort.misses))
    competing = ordered[: np.count_nonzero(competes)]
    if len(competing) > 1:
        competing[:] = _by_niche(cohort, competing) if cohort.scores.shape[1] == 1 else _by_front(cohort, competing)
    return ordered


def _by_niche(cohort: Cohort, ordered: Rows) -> Rows:
    """Sends to the back whoever has several better ones close by, or only repeats a better one's score.

    Without this a population soon fills with variants of its first lucky find, and stops looking elsewhere.
    """
    genes = np.rint(cohort.genes.take(ordered, axis=0) * _RESOLUTION)
    crowded = _repeats(cohort.scores.take(ordered, axis=0))
    reach = genes.shape[1] * (_NICHE_RADIUS * _RESOLUTION) ** 2
    _mark_crowded(genes, reach, math.ceil(len(ordered) / _GROUP), crowded)
    return ordered[np.argsort(crowded, kind="stable")]


def _repeats(scores: Floats) -> NDArray[np.bool_]:
    """Whether each row equals the one before."""
    repeats = np.zeros(len(scores), dtype=np.bool_)
    repeats[1:] = (scores[1:] == scores[:-1]).all(axis=1)
    return repeats


@kernel
def _mark_crowded(genes: Floats, reach: float, groups: int, crowded: NDArray[np.bool_]) -> None:
    for at in range(len(genes)):
        better_nearby, other = 0, at % groups
        while other < at and not crowded[at]:
            if not crowded[other]:
                distance = 0.0
                for gene in range(genes.shape[1]):
                    distance += (genes[at, gene] - genes[other, gene]) ** 2
                better_nearby += distance < reach
                crowded[at] = better_nearby >= _NICHE_PLACES
            other += groups


def _by_front(cohort: Cohort, rows: Rows) -> Rows:
    """NSGA-II's order: by Pareto front, and within one the least crowded first."""
    fitness: Any = type("Fitness", (base.Fitness,), {"weights": (1.0,) * cohort.scores.shape[1]})
    facts = zip(rows.tolist(), cohort.trials[rows].tolist(), cohort.scores[rows].tolist(), strict=True)
    entries = [SimpleNamespace(row=row, trial=trial, fitness=fitness(scores)) for row, trial, scores in facts]
    ranked = []
    for front in emo.sortLogNondominated(entries, len(entries)):
        emo.assignCrowdingDist(front)
        ranked += sorted(front, key=lambda entry: (-entry.fitness.crowding_dist, entry.trial))
    return np.array([entry.row for entry in ranked])


def pareto_front(cohort: Cohort) -> Rows:
    """Those within the limits that no other matches on every objective and beats on one. Of equals, the oldest."""
    rows = np.flatnonzero(cohort.block.competes)
    rows = rows[np.lexsort((cohort.trials[rows], *-cohort.scores[rows].T[::-1]))]
    if cohort.scores.shape[1] == 1 or not len(rows):
        return rows[:1]
    import moocore  # slow to import, and only several objectives need it

    rows = rows[~_repeats(cohort.scores[rows])]
    return rows[np.asarray(moocore.is_nondominated(cohort.scores[rows], maximise=True), dtype=np.bool_)]


def compromise(front: Cohort) -> int:
    """The row nearest to the ideal point, with each objective scaled to its range on the front."""
    if front.size == 1:
        return 0
    extent = np.ptp(front.scores, axis=0)
    shortfall = (front.scores.max(axis=0) - front.scores) / np.where(extent > 0, extent, 1.0)
    return int(np.argmin((shortfall**2).sum(axis=1)))
