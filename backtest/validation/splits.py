"""Divides a span into bars to search on and later bars to judge on. Spans are positions, both ends included."""

from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtest.backtester import Backtest
from backtest.errors import InputError, finite_number
from backtest.markets import Markets
from backtest.strategy.base import Params
from features.durations import WindowLike, parse_duration, whole_bars

MAX_FOLDS = 1_000


class Span(NamedTuple):
    first: int
    last: int


class Split(NamedTuple):
    train: Span
    test: Span


Legs = Sequence[tuple[Span, Params]]
"""Consecutive spans, each traded with its own parameters."""


def legs_in(markets: Markets, test: Backtest, legs: Legs) -> Legs:
    """The same legs, as positions among the bars of one of the markets."""
    return [(Span(*markets.span_in(test, *span)), params) for span, params in legs]


def hold_out(span: Span, share: float) -> Split | None:
    """Keeps back the last `share` of the span's bars. None if that is zero."""
    if not 0 <= finite_number(share, "holdout") < 1:
        raise InputError(f"holdout is a fraction from 0 to below 1 (0.2 is 20%), not {share!r}.")
    if share == 0:
        return None
    bars = span.last - span.first + 1
    held = round(bars * share)
    if min(held, bars - held) < 2:
        raise InputError(
            f"Holding out {share:g} of {bars:,} bars leaves fewer than two on one side. "
            "Use more bars, or another holdout."
        )
    return Split(Span(span.first, span.last - held), Span(span.last - held + 1, span.last))


def walk_forward_splits(
    times: pd.DatetimeIndex, span: Span, train: WindowLike | None, test: WindowLike | None, *, anchored: bool
) -> list[Split]:
    """Test spans follow each other without a gap, and the last may be short.

    A duration is calendar time, so that "365d" is a year on a market that closes at night too. By default, half of the
    span is the first training span and a tenth is each test span.
    """
    bars, clock = span.last - span.first + 1, times.tz_localize(None).to_numpy().view(np.int64)

    def move(bar: int, length: WindowLike, name: str, direction: int) -> int:
        if isinstance(length, str | timedelta):
            moment = int(clock[bar]) + direction * parse_duration(length)
            return int(np.searchsorted(clock, min(max(moment, int(clock[0])), int(clock[-1]) + 1)))
        return bar + direction * whole_bars(length, name, least=2)

    train = max(2, bars // 2) if train is None else train
    test = max(2, -(-bars // 10)) if test is None else test
    splits: list[Split] = []
    start = move(span.first, train, "train", 1)
    while start < span.last:
        stop = min(move(start, test, "test", 1), span.last + 1)
        stop = max(stop, start + 2)  # a market's closed hours can leave a single bar
        stop += stop == span.last  # and a lone last bar joins the span before it
        first = span.first if anchored or not splits else max(span.first, move(start, train, "train", -1))
        if start - first < 2:
            raise InputError(f"The training span before {times[start]} holds under two bars. Lengthen train.")
        splits.append(Split(Span(first, start - 1), Span(start, stop - 1)))
        if len(splits) > MAX_FOLDS:
            raise InputError(f"That makes more than {MAX_FOLDS:,} folds. Lengthen test.")
        start = stop
    if not splits:
        raise InputError(
            f"A training span of {train} leaves nothing to test on: the span has {bars:,} bars, from "
            f"{times[span.first]:%Y-%m-%d} to {times[span.last]:%Y-%m-%d}. Shorten train, or use more bars."
        )
    return splits
