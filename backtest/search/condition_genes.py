"""The values that one `Condition` can take in a search. Each is a sorted tuple of the positions of its terms."""

import math
from bisect import bisect
from collections.abc import Iterable, Sequence
from itertools import accumulate, combinations
from random import Random

import numpy as np

from backtest.search.random_streams import drawing_from
from backtest.search.screening import Screened, Vocabulary, neighbours_of
from backtest.strategy.conditions.language import AND, split
from features.arrays import Floats

Chosen = tuple[int, ...]

AXES = 16
LEFT_OUT = 0.75
"""How often a new candidate lacks each part that it can do without."""
_PROMISING = 0.4  # the share of new conditions that are among those found to predict well
_BY_LUCK = 3.0  # about the strength of the best terms in noise
_ABOVE, _BELOW = (">", ">="), ("<", "<=")


class ConditionGene:
    def __init__(self, vocabulary: Vocabulary, max_terms: int, empty: str | None) -> None:
        """`empty` is its text without terms; None if it must have one."""
        terms = vocabulary.terms
        self._terms, self._max_terms, self._empty = terms, max_terms, empty
        self._texts = [term.text for term in terms]
        self._positions = {text: at for at, text in enumerate(self._texts)}
        self._near, self._odds = neighbours_of(terms), list(accumulate(_odds(vocabulary)))
        together = {each: strength for each, strength in vocabulary.combinations.items() if len(each) <= max_terms}
        ranked = sorted(together, key=lambda each: -together[each])
        self._promising = list(map(self._without_clashes, ranked))
        self._promising_odds = list(accumulate(_share(together[each], rank) for rank, each in enumerate(ranked)))
        self._counts = self._count_by_size()
        self.count = float(sum(self._counts))
        corners = {kind: _corner(kind) for kind in {term.kind for term in terms}}
        self._points = np.array([*(corners[term.kind] for term in terms), [0.0] * AXES])

    def sample(self, rng: Random, *, evenly: bool = False) -> Chosen:
        if evenly:
            (size,) = rng.choices(range(len(self._counts)), self._counts)
            while len(chosen := self._without_clashes(rng.sample(range(len(self._terms)), size))) < size:
                continue
            return chosen
        if self._empty and rng.random() < LEFT_OUT:
            return ()
        if self._promising and rng.random() < _PROMISING:
            return rng.choices(self._promising, cum_weights=self._promising_odds)[0]
        return self._without_clashes([self._draw(rng) for _ in range(rng.randint(1, self._max_terms))])

    def cross(self, one: Chosen, other: Chosen, rng: Random) -> tuple[Chosen, Chosen]:
        """Only whole terms change places, so a child never compares series of different units."""
        first, second = drawing_from(rng, "cxMessyOnePoint")(list(one), list(other))
        return self._without_clashes(first) or one, self._without_clashes(second) or other

    def mutate(self, chosen: Chosen, rng: Random) -> Chosen:
        """Moves a term a small step, replaces one, adds one or drops one."""
        if not chosen:
            return (self._draw(rng),)
        others, kind = list(chosen), rng.random()
        term = others.pop(int(rng.random() * len(others)))
        if kind < 0.45 and (near := self._near[term]):
            return self._without_clashes([near[int(rng.random() * len(near))], *others])
        if kind > 0.85 and (others or self._empty):
            return tuple(others)
        return self._without_clashes([self._draw(rng), *others, *([term] if kind > 0.65 else [])])

    def text(self, chosen: Chosen) -> str:
        return AND.join([self._texts[at] for at in chosen]) or str(self._empty)

    def chosen(self, text: str) -> Chosen:
        """Raises KeyError for a term that it does not have."""
        return tuple(self._positions[each] for each in split(text))

    def neighbours(self, chosen: Chosen) -> list[Chosen]:
        """With one of its terms moved a small step."""
        moved = ([near, *chosen[:at], *chosen[at + 1 :]] for at, term in enumerate(chosen) for near in self._near[term])
        return [each for each in map(self._without_clashes, moved) if len(each) == len(chosen)]

    def simpler(self, chosen: Chosen) -> list[Chosen]:
        """With one term less."""
        return list(combinations(chosen, len(chosen) - 1)) if len(chosen) > (0 if self._empty else 1) else []

    def kinds(self, chosen: Chosen) -> frozenset[tuple[int, str | None]]:
        """What it has in common with those that differ from it only in their numbers."""
        return frozenset(self._terms[at].kind for at in chosen)

    def coordinates(self, population: Sequence[Chosen]) -> Floats:
        """Those that share kinds of term lie close together."""
        padding = (len(self._terms),) * self._max_terms
        table = np.array([(each + padding)[: self._max_terms] for each in population], dtype=np.intp)
        table = table.reshape(len(population), self._max_terms)
        sizes = np.maximum((table < len(self._terms)).sum(axis=1, keepdims=True), 1)
        points: Floats = self._points[table].sum(axis=1) / sizes
        return points

    def _draw(self, rng: Random) -> int:
        return min(bisect(self._odds, rng.random() * self._odds[-1]), len(self._odds) - 1)

    def _without_clashes(self, wanted: Iterable[int]) -> Chosen:
        """As many as it may have, the earlier before the later, and in their one order."""
        kept: list[int] = []
        for at in wanted:
            if len(kept) < self._max_terms and not any(_clash(self._terms[at], self._terms[each]) for each in kept):
                kept.append(at)
        return tuple(sorted(kept))

    def _count_by_size(self) -> list[int]:
        by_series: dict[int, list[Screened]] = {}
        for term in self._terms:
            by_series.setdefault(term.series, []).append(term)
        counts = [1] + [0] * self._max_terms
        for terms in by_series.values():
            pairs = sum(not _clash(*pair) for pair in combinations(terms, 2))
            for size in range(self._max_terms, 0, -1):
                counts[size] += len(terms) * counts[size - 1] + (pairs * counts[size - 2] if size > 1 else 0)
        return [int(self._empty is not None), *counts[1:]]


def _clash(one: Screened, other: Screened) -> bool:
    """Two terms on one series make a range, or else one of them says nothing, or all."""
    if one.series != other.series:
        return False
    low, high = (one, other) if one.number < other.number else (other, one)
    return not (low.number < high.number and low.comparison in _ABOVE and high.comparison in _BELOW)


def _corner(kind: tuple[int, str | None]) -> list[float]:
    rng = Random(str(kind))
    return [float(rng.random() < 0.5) for _ in range(AXES)]


def _odds(vocabulary: Vocabulary) -> list[float]:
    """How often to draw each term. Kinds are ranked first, or the variants of one strong term would crowd out all."""
    by_kind: dict[tuple[int, str | None], list[int]] = {}
    for at in np.argsort(-vocabulary.strengths, kind="stable").tolist():
        by_kind.setdefault(vocabulary.terms[at].kind, []).append(at)
    odds = [0.0] * len(vocabulary.terms)
    for rank, members in enumerate(by_kind.values()):
        weights = [1 / ((place + 3) * (place + 3)) for place in range(len(members))]
        share = _share(float(vocabulary.strengths[members[0]]), rank) / math.fsum(weights)
        for at, weight in zip(members, weights, strict=True):
            odds[at] = share * weight
    return odds


def _share(strength: float, rank: int) -> float:
    beyond_luck = min(max(strength / _BY_LUCK, 1.0), 3.0)
    return beyond_luck * beyond_luck * beyond_luck / (rank + 3)
