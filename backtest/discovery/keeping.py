"""Chooses a few different, robust strategies from a search's trials. It sees the training bars alone."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from itertools import compress, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from backtest.backtester import Backtester
from backtest.execution.engine import Engine
from backtest.search.evolution import Evolution
from backtest.search.rule_space import RuleSpace
from backtest.search.selection import in_turn
from backtest.search.trials import join
from backtest.simulation.metrics import METRICS
from backtest.strategy.base import Params
from features.arrays import Floats

_EXAMINED = 30  # for each that is to be kept
_LEAST_EXAMINED, _LOOKED_AT = 100, 20_000
_VARIANTS = 2  # of one outline
_WORTH_A_TERM = 0.07  # the share of the score that must be lost without it
_PARTS, _PARTS_WITH_A_PROFIT = 4, 3
_LOSS_NEARBY = 0.5  # the most of its score that the median neighbour may lose
_CORRELATION = 0.7
_LEAST_DAYS = 30  # with fewer, the returns of bars are correlated instead


class Funnel(NamedTuple):
    """How many candidates were examined, and how many of them fell at each check in turn."""

    examined: int
    duplicates: int
    """Equal to a better one, once pruned."""
    doubled_costs: int
    unsteady: int
    neighbours: int
    correlated: int
    surplus: int
    """They passed, but enough had been kept."""
    kept: int


class Keeper:
    def __init__(self, search: Evolution[Any], engine: Engine) -> None:
        assert isinstance(search.space, RuleSpace)
        self._search, self._space, self._tester, self._engine = search, search.space, search.tester, engine

    def choose(self, keep: int) -> tuple[list[Params], Funnel]:
        """The best first. The cheap checks come before the dear ones."""
        examined = list(islice(self._best_of_each_outline(), max(_EXAMINED * keep, _LEAST_EXAMINED)))
        stages = [examined, self._pruned(examined)]
        for check in (self._survives_doubled_costs, self._is_steady, self._has_good_neighbours):
            stages.append(list(compress(stages[-1], check(stages[-1]))))
        stages.append(self._uncorrelated(stages[-1]))
        stages.append(stages[-1][:keep])
        counts = list(map(len, stages))
        return stages[-1], Funnel._make([counts[0], *(-np.diff(counts)).tolist(), counts[-1]])

    def _best_of_each_outline(self) -> Iterator[Params]:
        trials, seen = join(self._search.generations), Counter[Hashable]()
        rows = np.flatnonzero(trials.competes & (trials.metrics[:, METRICS.index("total_return")] > 0))
        best = trials.take(rows[np.argsort(-trials.fitness[rows], kind="stable")[:_LOOKED_AT]])
        for params in self._in_order(self._search.params_of(best), best.metrics, best.fitness):
            seen[outline := self._space.outline(params)] += 1
            if seen[outline] <= _VARIANTS:
                yield params

    def _in_order(self, candidates: Sequence[Params], metrics: Floats, fitness: Floats) -> list[Params]:
        """By turns the one furthest beyond luck, which is before costs, and the best on the objective."""
        guide = self._space.guide(list(map(self._space.genes_of, candidates)), metrics)
        return [candidates[at] for at in in_turn(*(np.argsort(-each, kind="stable") for each in (guide, fitness)))]

    def _pruned(self, candidates: Sequence[Params]) -> list[Params]:
        """Each without the parts that add next to nothing; once each, and the best first."""
        pruned, scores = list(candidates), self._scores(candidates)
        unsettled = list(range(len(pruned)))
        while unsettled:
            options = [self._space.simpler(pruned[at]) for at in unsettled]
            changed = []
            for at, simpler, theirs in zip(unsettled, options, self._scores_of_each(options), strict=True):
                if len(theirs) and theirs.max() >= scores[at] - _WORTH_A_TERM * abs(scores[at]):
                    pruned[at], scores[at] = simpler[int(theirs.argmax())], theirs.max()
                    changed.append(at)
            unsettled = changed
        distinct = list({tuple(each.values()): each for each in pruned}.values())
        metrics, scores, _ = self._assess(self._tester, distinct)
        prices = np.array([self._space.price(self._space.genes_of(each)) for each in distinct])
        return self._in_order(distinct, metrics, scores[:, 0] - np.abs(scores[:, 0]) * prices)

    def _survives_doubled_costs(self, candidates: Sequence[Params]) -> list[bool]:
        metrics = self._assess(self._tester.at_doubled_costs(), candidates)[0]
        return list((metrics[:, METRICS.index("total_return")] > 0).tolist())

    def _is_steady(self, candidates: Sequence[Params]) -> list[bool]:
        ends = np.linspace(0, len(self._tester.markets.span_times) - 1, _PARTS + 1).astype(np.int64)
        return [(np.diff(equity[ends]) > 0).sum() >= _PARTS_WITH_A_PROFIT for equity in self._tester.curves(candidates)]

    def _has_good_neighbours(self, candidates: Sequence[Params]) -> list[bool]:
        nearby = self._scores_of_each([list(self._neighbours(each)) for each in candidates])
        pairs = zip(self._scores(candidates), nearby, strict=True)
        return [not len(theirs) or np.median(theirs) >= own - _LOSS_NEARBY * abs(own) for own, theirs in pairs]

    def _neighbours(self, params: Params) -> Iterator[Params]:
        """With one number moved a step. A choice between names has no neighbours."""
        for name, values in self._space.neighbours(params).items():
            for value in values[1:] if name in self._space.conditions else _adjacent(params[name], values):
                yield params | {name: value}

    def _uncorrelated(self, candidates: Sequence[Params]) -> list[Params]:
        dates = pd.DatetimeIndex(self._tester.markets.dates[self._tester.markets.first :]).normalize()
        closes = np.flatnonzero(~dates.duplicated(keep="last"))
        kept, returns = [], list[Floats]()
        for params, equity in zip(candidates, self._tester.curves(candidates), strict=True):
            daily = equity[closes] if len(closes) >= _LEAST_DAYS else equity
            own = daily[1:] / daily[:-1] - 1  # it is not ruined, or it would fail the constraints
            own = (own - own.mean()) / (own.std() or 1.0)
            if all((own * theirs).mean() < _CORRELATION for theirs in returns):
                kept.append(params)
                returns.append(own)
        return kept

    def _scores_of_each(self, groups: Sequence[Sequence[Params]]) -> list[Floats]:
        scores = self._scores([params for group in groups for params in group])
        return np.split(scores, np.cumsum(list(map(len, groups)))[:-1]) if groups else []

    def _scores(self, candidates: Sequence[Params]) -> Floats:
        """On the first objective, without the price of complexity. Minus infinity for one that does not compete."""
        _, scores, misses = self._assess(self._tester, candidates)
        return np.where((misses == 0) & ~np.isnan(scores).any(axis=1), scores[:, 0], -np.inf)

    def _assess(self, tester: Backtester, candidates: Sequence[Params]) -> tuple[Floats, Floats, Floats]:
        return self._search.scoring.assess(tester.measure(candidates, self._engine))


def _adjacent(own: Any, values: Sequence[Any]) -> list[float]:
    """The next number below, and the next above."""
    numbers = sorted(each for each in values if {type(each), type(own)} <= {int, float})
    return [each for each in numbers if each < own][-1:] + [each for each in numbers if each > own][:1]
