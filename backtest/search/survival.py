"""Ranks parents and children together. The first of them survive, so the best is never lost."""

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import moocore
import numpy as np
from deap import base
from deap.tools import emo

from backtest.search.individual import Individual

_GROUP = 256  # individuals compared with each other, so that the work grows only in proportion to the population
_NICHE_PLACES = 4
_NICHE_RADIUS = 0.2  # as the root mean square difference of genes
_RESOLUTION = 4096  # genes are compared as whole numbers, which every machine adds up alike


def rank(individuals: Sequence[Individual]) -> list[Individual]:
    """Best first. Those that miss a limit come last, by how far they miss; of equals, the older leads."""
    ordered = sorted(individuals, key=lambda each: (each._miss, not each._competes, -each._scores[0], each._trial))
    competing = [each for each in ordered if each._competes]
    if len(competing) < 2:
        return ordered
    leaders = _by_niche(competing) if len(competing[0]._scores) == 1 else _by_front(competing)
    return leaders + ordered[len(competing) :]


def _by_niche(ordered: list[Individual]) -> list[Individual]:
    """Sends to the back whoever has several better ones close by, or only repeats a better one's score.

    Without this a population soon fills with variants of its first lucky find, and stops looking elsewhere.
    """
    groups = math.ceil(len(ordered) / _GROUP)
    genes = np.rint(np.array([each._genes for each in ordered]) * _RESOLUTION)
    reach = genes.shape[1] * (_NICHE_RADIUS * _RESOLUTION) ** 2
    crowded = [at > 0 and each.fitness == ordered[at - 1].fitness for at, each in enumerate(ordered)]
    for group in range(groups):
        own = genes[group::groups]
        squares = (own * own).sum(axis=1)
        near = squares[:, None] + squares - 2 * np.einsum("ik,jk->ij", own, own) < reach
        better_nearby = np.zeros(len(own), dtype=np.int64)
        for member, at in enumerate(range(group, len(ordered), groups)):
            if crowded[at] or better_nearby[member] >= _NICHE_PLACES:
                crowded[at] = True
            else:
                better_nearby += near[member]
    return [ordered[at] for at in sorted(range(len(ordered)), key=crowded.__getitem__)]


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
    oldest = {each._scores: each for each in sorted(individuals, key=lambda each: -each._trial) if each._competes}
    if not oldest:
        return []
    scores = sorted(oldest, reverse=True)
    if len(scores[0]) == 1:
        return [oldest[scores[0]]]
    kept = moocore.is_nondominated(np.array(scores), maximise=True)
    return [oldest[each] for each, keep in zip(scores, kept, strict=True) if keep]


def compromise(front: Sequence[Individual]) -> Individual:
    """The member nearest to the ideal point, with each objective scaled to its range on the front."""
    scores = np.array([each._scores for each in front])
    extent = np.ptp(scores, axis=0)
    shortfall = (scores.max(axis=0) - scores) / np.where(extent > 0, extent, 1.0)
    return front[int(np.argmin((shortfall**2).sum(axis=1)))]
