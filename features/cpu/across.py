"""Ranks, means and sums across the markets, one time of the common clock after another."""

from typing import Any

import numpy as np

from features.arrays import Floats, Ints
from features.jit import floats_at, helper, kernel

RANK, MEAN, SUM, SEEN_WHEN = range(4)
BUCKETS = 2  # for each market


@kernel
def fill_across(kind: int, rows: Ints, latest: Ints, stride: int, times: Ints, floats: Floats, ints: Ints) -> None:
    """At these times alone. `rows` is [job, `Stored.slots`], and `latest` is `Panel.latest`.

    The rest is scratch: `floats` is [2, market], and `ints` is [4, BUCKETS * markets + 2].
    """
    for job in range(len(rows)):
        x, out, count = floats_at(rows[job, 0]), floats_at(rows[job, 2]), 0
        for time in times:
            if kind == SEEN_WHEN:
                _mark_seen(x, out, latest, stride, time)
            else:
                count = _fill_time(kind, x, out, latest, stride, time, count, floats, ints)


@helper
def _has_bar(latest: Ints, time: int, market: int) -> bool:
    return bool(latest[time, market] >= 0 and (time == 0 or latest[time - 1, market] != latest[time, market]))


@helper
def _mark_seen(x: Any, out: Any, latest: Ints, stride: int, time: int) -> None:
    """Leaves 1 at each bar that is still its market's latest at a time when x is true for any, and 0 at the others."""
    is_true = False
    for market in range(latest.shape[1]):
        is_true |= _has_bar(latest, time, market) and x[market * stride + latest[time, market]] == 1.0
    for market in range(latest.shape[1]):
        if _has_bar(latest, time, market) or (is_true and latest[time, market] >= 0):
            out[market * stride + latest[time, market]] = 1.0 if is_true else 0.0


@helper
def _fill_time(
    kind: int, x: Any, out: Any, latest: Ints, stride: int, time: int, before: int, floats: Floats, ints: Ints
) -> int:
    """Returns how many markets have a value. `before` is what the last call returned."""
    values, places, count, total = floats[0], ints[0], 0, 0.0
    for market in range(latest.shape[1]):
        if latest[time, market] >= 0:
            at, has_bar = market * stride + latest[time, market], _has_bar(latest, time, market)
            if abs(x[at]) < np.inf:
                values[count], places[count] = x[at], at if has_bar else -1
                count += 1
                total += x[at]
            elif has_bar:
                out[at] = np.nan
    if kind == RANK:
        _rank(out, count, before, floats, ints)
    elif count:
        for market in range(latest.shape[1]):
            if _has_bar(latest, time, market):
                out[market * stride + latest[time, market]] = total / count if kind == MEAN else total
    return count


@helper
def _rank(out: Any, count: int, before: int, floats: Floats, ints: Ints) -> None:
    """Sorts the values, highest first and stably, and writes each one's rank to its place unless that is -1.

    They are dealt into buckets around the quartiles of the time before, which were `before` values. That leaves the
    insertion sort little to do, and has no bearing on its result.
    """
    values, ordered, places, ordered_places, buckets, starts = floats[0], floats[1], ints[0], ints[1], ints[2], ints[3]
    middle = ordered[before // 2] if before else 0.0
    spread = (ordered[before // 4] - ordered[3 * before // 4] if before else 1.0) + 1e-300
    last = BUCKETS * count
    for i in range(count):
        distance = middle - values[i]
        share = 0.5 + 0.5 * distance / (spread + abs(distance))
        buckets[i] = int((share if 0.0 <= share <= 1.0 else 0.5) * last)
    for bucket in range(last + 2):
        starts[bucket] = 0
    for i in range(count):
        starts[buckets[i] + 1] += 1
    total = 0
    for bucket in range(last + 1):
        total += starts[bucket]
        starts[bucket] = total
    for i in range(count):
        at = starts[buckets[i]]
        starts[buckets[i]] = at + 1
        ordered[at], ordered_places[at] = values[i], places[i]
    for i in range(1, count):
        value, place, at = ordered[i], ordered_places[i], i
        while at > 0 and ordered[at - 1] < value:
            ordered[at], ordered_places[at] = ordered[at - 1], ordered_places[at - 1]
            at -= 1
        ordered[at], ordered_places[at] = value, place
    for i in range(count):
        if ordered_places[i] >= 0:
            out[ordered_places[i]] = i + 1.0
