"""Who breeds, and who survives. Parents and children are ranked together, so the best is never lost."""

import math
from random import Random
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.search.random_streams import drawing_from
from backtest.search.trials import Trials
from features.arrays import Floats
from features.jit import kernel

Rows = NDArray[np.intp]

_TOURNAMENT = 4
_GROUP = 256  # individuals compared with each other, so that the work grows only in proportion to the population
_NICHE_PLACES = 4
_NICHE_RADIUS = 0.2  # as the root mean square difference of coordinates
_ROUNDING = 1e-12
_RESOLUTION = 4096  # coordinates are compared as whole numbers, which every machine adds up alike


def tournament_winners(size: int, count: int, rng: Random) -> list[int]:
    """The ranks of `count` parents from a population of that size, 0 being its best."""
    entrants = range(0, -size, -1)  # DEAP keeps the one whose attribute is the largest
    return [-each for each in drawing_from(rng, "selTournament")(entrants, count, _TOURNAMENT, "real")]


def rank(trials: Trials, coordinates: Floats) -> Rows:
    """Best first. Those that fail a constraint come last, by how far they fail; of equals, the older leads."""
    competes = trials.competes
    ordered = np.lexsort((trials.numbers, np.fmin(-trials.scores[:, 0], np.inf), ~competes, trials.misses))
    competing = ordered[: np.count_nonzero(competes)]
    if len(competing) > 1:
        has_one_goal = trials.scores.shape[1] == 1
        competing[:] = _by_niche(trials, coordinates, competing) if has_one_goal else _by_front(trials, competing)
    return ordered


def in_turn(one: Rows, other: Rows) -> Rows:
    """From two orders of the same rows, by turns, each where it first comes."""
    both = np.column_stack([one, other]).ravel()
    return both[np.sort(np.unique(both, return_index=True)[1])]


def _by_niche(trials: Trials, coordinates: Floats, ordered: Rows) -> Rows:
    """Sends to the back whoever has several better ones close by, or only repeats a better one's score.

    Without this a population soon fills with variants of its first lucky find, and stops looking elsewhere.
    """
    points = np.rint(coordinates.take(ordered, axis=0) * _RESOLUTION)
    crowded = _repeats(trials.scores.take(ordered, axis=0))
    reach = points.shape[1] * (_NICHE_RADIUS * _RESOLUTION) ** 2
    _mark_crowded(points, reach, math.ceil(len(ordered) / _GROUP), crowded)
    return ordered[np.argsort(crowded, kind="stable")]


def _repeats(scores: Floats) -> NDArray[np.bool_]:
    """Whether each row equals the one before."""
    repeats = np.zeros(len(scores), dtype=np.bool_)
    repeats[1:] = (scores[1:] == scores[:-1]).all(axis=1)
    return repeats


@kernel
def _mark_crowded(points: Floats, reach: float, groups: int, crowded: NDArray[np.bool_]) -> None:
    for at in range(len(points)):
        better_nearby, other = 0, at % groups
        while other < at and not crowded[at]:
            if not crowded[other]:
                distance = 0.0
                for axis in range(points.shape[1]):
                    distance += (points[at, axis] - points[other, axis]) ** 2
                better_nearby += distance < reach
                crowded[at] = better_nearby >= _NICHE_PLACES
            other += groups


def _by_front(trials: Trials, rows: Rows) -> Rows:
    """NSGA-II's order: by Pareto front, and within one the least crowded first."""
    from deap import base
    from deap.tools import emo

    fitness: Any = type("Fitness", (base.Fitness,), {"weights": (1.0,) * trials.scores.shape[1]})
    facts = zip(rows.tolist(), trials.numbers[rows].tolist(), trials.scores[rows].tolist(), strict=True)
    entries = [SimpleNamespace(row=row, trial=trial, fitness=fitness(scores)) for row, trial, scores in facts]
    ranked = []
    for front in emo.sortLogNondominated(entries, len(entries)):
        emo.assignCrowdingDist(front)
        ranked += sorted(front, key=lambda entry: (-entry.fitness.crowding_dist, entry.trial))
    return np.array([entry.row for entry in ranked])


def pareto_front(trials: Trials) -> Rows:
    """Those that compete, and that no other matches on every objective and beats on one. Of equals, the oldest."""
    rows = np.flatnonzero(trials.competes)
    if trials.scores.shape[1] == 1 or not len(rows):
        return rows[np.lexsort((trials.numbers[rows], -trials.scores[rows, 0]))[:1]]
    import moocore  # slow to import, and only several objectives need it

    grades = np.column_stack(list(map(_grades, trials.scores[rows].T)))
    order = np.lexsort((trials.numbers[rows], *-grades.T[::-1]))
    order = order[~_repeats(grades[order])]
    return rows[order[np.asarray(moocore.is_nondominated(grades[order], maximise=True), dtype=np.bool_)]]


def _grades(scores: Floats) -> Floats:
    """Numbers in the order of the scores, which are equal where those differ only by rounding."""
    distinct, positions = np.unique(scores, return_inverse=True)
    sizes = np.abs(distinct)
    scale = np.maximum(sizes[1:], min(sizes.max(), 1.0))  # a ratio near 0 has the rounding of the 1 taken from it
    return np.append(0.0, np.cumsum(np.diff(distinct) > _ROUNDING * scale))[positions]


def compromise(front: Trials) -> int:
    """The row nearest to the ideal point, with each objective scaled to its range on the front."""
    if front.size == 1:
        return 0
    extent = np.ptp(front.scores, axis=0)
    shortfall = (front.scores.max(axis=0) - front.scores) / np.where(extent > 0, extent, 1.0)
    return int(np.argmin((shortfall**2).sum(axis=1)))
