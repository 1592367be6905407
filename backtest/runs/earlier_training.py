"""Finds the out-of-sample bars that earlier runs in the store were trained on, and judges the run without them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from backtest.backtester import Backtester
from backtest.data.quality import Mask
from backtest.market.market import Market
from backtest.market.markets import Markets
from backtest.store.database import reading
from backtest.store.matching import Matcher
from backtest.store.reading import StoredRun
from backtest.store.training import Trainee, Training, kept_trainings
from backtest.validation.checks import EarlierTraining, Evidence
from backtest.validation.data_checks import withheld
from backtest.validation.outcome import Outcome
from backtest.validation.stress import gain_without, significance
from features.arrays import Ints

_NEGLIGIBLE = 0.01  # of the out-of-sample bars, as where a cut falls a little later in another timeframe
_MOST_AFTER_A_CHANGE = 0.1
_MOST_NAMED = 3
_Marks = dict[str, Mask]
"""By market: for each of its bars, whether it is out-of-sample now and was trained on before."""


def despite_earlier_training(outcome: Outcome, run: StoredRun, tester: Backtester, held_out: Markets) -> Outcome:
    ours, total = run.trainee(), sum(len(market.span_times) for market in held_out)
    found = {id: each for id, each in _trained(run, held_out).items() if _count([each[1]]) > _NEGLIGIBLE * total}
    if not (found and outcome.holdout):
        return outcome
    same = {id: marks for id, (theirs, marks) in found.items() if ours.strategy.is_like(theirs.strategy)}
    share = _count(list(same.values()) or [marks for _, marks in found.values()]) / total
    warning = f"{share:.0%} of the out-of-sample bars are not new: {_runs(list(same or found))} trained " + (
        "this strategy on them."
        if same
        else "another strategy on them, and what you saw there may make this one look too good."
    )
    rest, reasons, level = None, [], significance(outcome.evidence)
    if same:
        changed = _count([marks for id, marks in same.items() if found[id][0].setup != ours.setup]) / total
        if share < 1 and changed <= _MOST_AFTER_A_CHANGE:
            rest = gain_without(tester, outcome.holdout, _joined(list(same.values())))
        if not (rest and rest.is_significant(level)):
            figures = f" The rest return {rest.total_return:+.1%} (p = {rest.p_value:.2g})." if rest else ""
            reasons = [f"{warning}{figures} Only bars that come after all training can show an edge."]
    check = EarlierTraining(
        runs=list(found),
        same_strategy=list(same),
        share=share,
        p_value_of_the_rest=rest.p_value if rest else None,
        significance=level,
        most_after_a_change=_MOST_AFTER_A_CHANGE,
        withholds_edge=bool(reasons),
        warning=warning,
    )
    return withheld(outcome, reasons, Evidence(earlier_training=check))


def _trained(run: StoredRun, held_out: Markets) -> dict[str, tuple[Trainee, _Marks]]:
    """By the IDs of the earlier runs."""
    found, setup, matcher = dict[str, tuple[Trainee, _Marks]](), run.trainee().setup, Matcher(held_out)
    for trainees, training in _earlier(run, held_out.span_times[0]):
        ends = training.bars["ends"]
        for market in matcher.matches(training.bars) if ends[-1] > held_out.span_times[0].value else ():
            trained, untested = _out_of_sample(market, ends), _out_of_sample(market, ends[: training.untested])
            for theirs in trainees:
                # To repeat a walk-forward unchanged only reuses its test spans, and that is counted as such.
                marks = found.setdefault(theirs.run, (theirs, {}))[1]
                marks[market.name] = marks.get(market.name, False) | (untested if theirs.setup == setup else trained)
    return found


def _earlier(run: StoredRun, after: pd.Timestamp) -> Iterator[tuple[list[Trainee], Training]]:
    """Runs that began later do not count, since nothing of theirs can be in this one."""
    runs, alike = run.store.runs(), defaultdict[object, list[StoredRun]](list)
    for other in reversed(runs[[each.id for each in runs].index(run.id) + 1 :]):
        if pd.Timestamp(other.span["to"]) >= after and (spans := other.spans_trained_on()):
            alike[*other.digests, *spans].append(other)
    for group in alike.values():
        trainees = [each.trainee() for each in group]
        yield from ((trainees, training) for training in group[0].trainings())
    with reading(run.store.path) as db:
        for trainees, training in kept_trainings(db, after.value):
            yield [each for each in trainees if each.created <= run.created], training


def _out_of_sample(market: Market, ends: Ints) -> Mask:
    """The bars of its span that share some time with the bars that have those ends."""
    starts = market.times.to_numpy("M8[ns]").view(np.int64)
    shared = (starts + int(market.timeframe) >= ends[0]) & (starts < ends[-1]) if len(ends) else False
    return shared & (np.arange(len(starts)) >= market.first)


def _joined(marks: Sequence[_Marks]) -> _Marks:
    names = dict.fromkeys(name for each in marks for name in each)
    return {name: np.any([each[name] for each in marks if name in each], axis=0) for name in names}


def _count(marks: Sequence[_Marks]) -> int:
    return sum(int(each.sum()) for each in _joined(marks).values())


def _runs(ids: Sequence[str]) -> str:
    more = f" and {len(ids) - _MOST_NAMED:,} more" * (len(ids) > _MOST_NAMED)
    return f"run{'s' * (len(ids) > 1)} {', '.join(ids[:_MOST_NAMED])}{more}"
