"""Divides a span into folds: bars to search on, and later bars to judge on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import ClassVar, NamedTuple, Self, TypeGuard

import numpy as np
import pandas as pd

from backtest.errors import InputError, finite_number, whole_number
from backtest.market.market import Market, Span
from backtest.market.markets import Markets
from backtest.strategy.base import Params
from features.durations import WindowLike, format_duration, parse_duration, whole_bars, whole_months

MAX_FOLDS, MAX_KEEP = 1_000, 100

Legs = Sequence[tuple[Span, Params]]
"""Consecutive spans, each traded with its own parameters."""


class Split(NamedTuple):
    train: Span
    test: Span | None


@dataclass(frozen=True)
class Holdout:
    """One fold, which keeps back the last share of the span's bars. With a share of 0 it has no test span."""

    kind: ClassVar[str] = "optimize"
    """The command that makes and resumes such a run."""
    holdout: float = 0.2

    def splits(self, markets: Markets) -> list[Split]:
        span, share = markets.span, self.holdout
        if not 0 <= finite_number(share, "holdout") < 1:
            raise InputError(f"holdout is a fraction from 0 to below 1 (0.2 is 20%), not {share!r}.")
        if share == 0:
            return [Split(span, None)]
        bars = span.last - span.first + 1
        held = round(bars * share)
        if min(held, bars - held) < 2:
            raise InputError(
                f"A holdout of {share:g} of {bars:,} bars leaves fewer than two on one side. "
                "Use more bars, or another holdout."
            )
        return [Split(Span(span.first, span.last - held), Span(span.last - held + 1, span.last))]

    def plain(self) -> Self:
        """As JSON can hold it."""
        return replace(self, holdout=float(self.holdout))


@dataclass(frozen=True)
class Discovery(Holdout):
    """A holdout on which several of the search's candidates are judged."""

    kind: ClassVar[str] = "discover"
    keep: int = 10

    def plain(self) -> Self:
        return replace(super().plain(), keep=whole_number(self.keep, "keep", least=1, most=MAX_KEEP))


@dataclass(frozen=True)
class WalkForward:
    """Test spans follow each other without a gap, and the last may be short.

    A duration is calendar time, so that "365d" is a year on a market that closes at night too. By default, half of the
    span is the first training span and a tenth is each test span.
    """

    kind: ClassVar[str] = "walk-forward"
    train: WindowLike | None = None
    test: WindowLike | None = None
    anchored: bool = False
    refit: bool = False
    """It ends with one more fold, which trains on the latest bars and has no test span."""

    def splits(self, markets: Markets) -> list[Split]:
        folds = _walk(markets.dates, markets.span, self.train, self.test, anchored=self.anchored)
        if len(folds) > 1 and markets.closed_in(folds[-1][1]):  # a short last test span joins the one before
            (train, test), (_, last) = folds[-2:]
            folds[-2:] = [(train, Span(test.first, last.last))]
        return [*(Split(*fold) for fold in folds), *([Split(self._latest(markets), None)] if self.refit else [])]

    def refit_due(self, trained_to: pd.Timestamp, first_test: pd.Timedelta) -> pd.Timestamp:
        """One test span later. A number of bars is taken to last as long as in the first fold."""
        if not isinstance(self.test, str | timedelta):
            return trained_to + first_test
        return pd.Timestamp(_later(trained_to.value, self.test, 1) // 1000, unit="us", tz="UTC")

    def _latest(self, markets: Markets) -> Span:
        span, train = markets.span, self.train
        if isinstance(train, str | timedelta):
            clock = markets.dates.tz_localize(None).to_numpy().view(np.int64)
            first = int(np.searchsorted(clock, _later(int(clock[span.last]), train, -1), side="right"))
        else:
            first = span.last + 1 - (_default_train(span) if train is None else int(train))
        return Span(span.first if self.anchored else max(span.first, min(first, span.last - 1)), span.last)

    def plain(self) -> Self:
        flags = {"anchored": bool(self.anchored), "refit": bool(self.refit)}
        return replace(self, train=_plain(self.train), test=_plain(self.test), **flags)


Method = Holdout | WalkForward
METHODS: dict[str, type[Method]] = {each.kind: each for each in (Holdout, Discovery, WalkForward)}


def legs_in(markets: Markets, market: Market, legs: Legs) -> Legs:
    """The same legs, as positions among the bars of one of the markets."""
    return [(markets.span_in(market, span), params) for span, params in legs]


def _plain(length: WindowLike | None) -> int | str | None:
    if isinstance(length, timedelta):
        return format_duration(parse_duration(length))
    return length if length is None or isinstance(length, str) else int(length)


def _default_train(span: Span) -> int:
    return max(2, (span.last - span.first + 1) // 2)


def _has_months(length: WindowLike) -> TypeGuard[str]:
    return isinstance(length, str) and whole_months(length)[0] > 0


def _later(moment: int, length: str | timedelta, times: int) -> int:
    """That duration after it, so many times over. Months are the calendar's."""
    months, rest = whole_months(length)
    microseconds, nanoseconds = divmod(moment, 1000)  # which reach further than any duration
    moved = pd.Timestamp(np.datetime64(microseconds, "us")) + pd.DateOffset(months=times * months)
    return int(moved.to_datetime64().astype(np.int64)) * 1000 + nanoseconds + times * rest


def _walk(
    times: pd.DatetimeIndex, span: Span, train: WindowLike | None, test: WindowLike | None, *, anchored: bool
) -> list[tuple[Span, Span]]:
    bars, clock = span.last - span.first + 1, times.tz_localize(None).to_numpy().view(np.int64)

    def bar_at(moment: int) -> int:
        return int(np.searchsorted(clock, min(max(moment, int(clock[0])), int(clock[-1]) + 1)))

    def move(bar: int, length: WindowLike, name: str, direction: int) -> int:
        if isinstance(length, str | timedelta):
            return bar_at(_later(int(clock[bar]), length, direction))
        return bar + direction * whole_bars(length, name, least=2)

    train = _default_train(span) if train is None else train
    test = max(2, -(-bars // 10)) if test is None else test
    splits: list[tuple[Span, Span]] = []
    start = move(span.first, train, "train", 1)
    # Months count on from one moment, or each weekend at the turn of a month would push all later spans back.
    anchor = _later(int(clock[span.first]), train, 1) if _has_months(train) else int(clock[min(start, span.last)])
    while start < span.last:
        stop = bar_at(_later(anchor, test, len(splits) + 1)) if _has_months(test) else move(start, test, "test", 1)
        stop = min(stop, span.last + 1)
        stop = max(stop, start + 2)  # a market's closed hours can leave a single bar
        stop += stop == span.last  # and a lone last bar joins the span before it
        first = span.first if anchored or not splits else max(span.first, move(start, train, "train", -1))
        if start - first < 2:
            raise InputError(f"The training span before {times[start]} holds under two bars. Lengthen train.")
        splits.append((Span(first, start - 1), Span(start, stop - 1)))
        if len(splits) > MAX_FOLDS:
            raise InputError(f"That makes more than {MAX_FOLDS:,} folds. Lengthen test.")
        start = stop
    if not splits:
        raise InputError(
            f"A training span of {train} leaves nothing to test on: the span has {bars:,} bars, from "
            f"{times[span.first]:%Y-%m-%d} to {times[span.last]:%Y-%m-%d}. Shorten train, or use more bars."
        )
    return splits
