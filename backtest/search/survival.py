"""Ranks parents and children together. The first of them survive, so the best is never lost."""

import math
from collections.abc import Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
from deap import base
from deap.tools import emo
from numpy.typing import NDArray

from backtest.search.individual import Individual
from features.backend import Floats
from features.jit import kernel

_GROUP = 256  # individuals compared with each other, so that the work grows only in proportion to the population
_NICHE_PLACES = 4
_NICHE_RADIUS = 0.2  # as the root mean square difference of genes
_RESOLUTION = 4096  # genes are compared as whole numbers, which every machine adds up alike


def rank(individuals: Sequence[Individual]) -> list[Individual]:
    """Best first. Those that miss a limit come last, by how far they miss; of equals, the older leads."""
    keys = np.array([(each._trial, -each._scores[0], not each._competes, each._miss) for each in individuals])
    ordered = [individuals[at] for at in np.lexsort(keys.reshape(-1, 4).T).tolist()]
    competing = [each for each in ordered if each._competes]
    if len(competing) < 2:
        return ordered
    leaders = _by_niche(competing) if len(competing[0]._scores) == 1 else _by_front(competing)
    return leaders + ordered[len(competing) :]


def _by_niche(ordered: list[Individual]) -> list[Individual]:
    """Sends to the back whoever has several better ones close by, or only repeats a better one's score.

    Without this a population soon fills with variants of its first lucky find, and stops looking elsewhere.
    """
    genes = np.rint(np.array([each._genes for each in ordered]) * _RESOLUTION)
    fitness = np.array([each.fitness for each in ordered])
    crowded = np.r_[False, fitness[1:] == fitness[:-1]]
    reach = genes.shape[1] * (_NICHE_RADIUS * _RESOLUTION) ** 2
    _mark_crowded(genes, reach, math.ceil(len(ordered) / _GROUP), crowded)
    return [ordered[at] for at in np.argsort(crowded, kind="stable").tolist()]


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


def _by_front(individuals: list[Individual]) -> list[Individual]:
    """NSGA-II's order: by Pareto front, and within one the least crowded first."""
    fitness: Any = type("Fitness", (base.Fitness,), {"weights": (1.0,) * len(individuals[0]._scores)})
    entries = [SimpleNamespace(individual=each, fitness=fitness(each._scores)) for each in individuals]
    ranked = []
    for front in emo.sortLogNondominated(entries, len(entries)):
        emo.assignCrowdingDist(front)
        ranked += sorted(front, key=lambda entry: (-entry.fitness.crowding_dist, entry.individual._trial))
    return [entry.individual for entry in ranked]


def pareto_front(individuals: Sequence[Individual]) -> list[Individual]:
    """Those within the limits that no other matches on every objective and beats on one. Of equals, the oldest."""
    newest_first = sorted(individuals, key=attrgetter("_trial"), reverse=True)
    oldest = {each._scores: each for each in newest_first if each._competes}
    if not oldest:
        return []
    if len(best := max(oldest)) == 1:
        return [oldest[best]]
    scores = sorted(oldest, reverse=True)
    import moocore  # slow to import, and only several objectives need it

    kept = moocore.is_nondominated(np.array(scores), maximise=True)
    return [oldest[each] for each, keep in zip(scores, kept, strict=True) if keep]


def compromise(front: Sequence[Individual]) -> Individual:
    """The member nearest to the ideal point, with each objective scaled to its range on the front."""
    scores = np.array([each._scores for each in front])
    extent = np.ptp(scores, axis=0)
    shortfall = (scores.max(axis=0) - scores) / np.where(extent > 0, extent, 1.0)
    return front[int(np.argmin((shortfall**2).sum(axis=1)))]
