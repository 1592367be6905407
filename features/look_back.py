"""How far back series read, and which parts a condition has."""

import math

from features.compiler.batches import TABLES
from features.durations import DAY, YEAR, Timeframe
from features.indicators.sequential import MEDIAN, PERCENT_RANK
from features.series import Series, Timeline

_SEED_LEFT = 0.01  # an exponential average has settled once its seed counts for no more than this


def condition_parts(conditions: list[Series]) -> list[Series]:
    """The conditions, and all that they join with & and |."""
    found, seen = list(conditions), set(map(id, conditions))
    for each in found:
        for arg in each.args if each.op in ("and", "or") else ():
            if isinstance(arg, Series) and id(arg) not in seen:
                seen.add(id(arg))
                found.append(arg)
    return found


def look_back(roots: list[Series]) -> float:
    """The nanoseconds of bars that fill every window and settle every average. Own indicators are not counted."""
    reach: dict[int, float] = {}
    waiting = list(roots)  # no recursion, since a loop in `rules` can nest expressions very deeply
    while waiting:
        inputs = [arg for arg in waiting[-1].args if isinstance(arg, Series)]
        if unknown := [arg for arg in inputs if id(arg) not in reach]:
            waiting += unknown
        else:
            series = waiting.pop()
            own = _own_bars(series) * _length(series.timeline)
            reach[id(series)] = own + max((reach[id(arg)] for arg in inputs), default=0.0)
    return max(reach.values(), default=0.0)


def _length(timeline: Timeline) -> float:
    """That of the data's own bars in one of these, laid end to end. Only a calendar knows that nights hold none."""
    length, own = timeline.timeframe or 0, timeline.base.timeframe
    if not isinstance(own, Timeframe) or own.misfit or length < DAY or length == own:
        return length
    return own.trading_time("1d") * max(1.0, length / YEAR * own.calendar.days_a_year)


def _own_bars(series: Series) -> float:
    """How many bars before the current one this operator itself reads."""
    numbers = [arg for arg in series.args if isinstance(arg, float)]
    if series.op == "smooth":
        return numbers[0] - 1 + math.log(_SEED_LEFT) / math.log1p(-numbers[1])
    if series.op in ("shift", PERCENT_RANK):
        return numbers[0]
    if series.op == "take":  # the last longer bar to have closed began up to two of them ago
        longer = series.args[0]
        assert isinstance(longer, Series)
        return 2 * _length(longer.timeline) / (series.timeline.timeframe or 1)
    return numbers[0] - 1 if series.op in TABLES or series.op == MEDIAN else 0.0
