"""One or more markets on their common clock: over the span that they share, or as the basket of a portfolio.

docs/markets.md and docs/trading-rules.md give the rules.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import permutations
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backtest.data import Moment, check_basket_size, find_span, midnight_as_date
from backtest.errors import DataWarning, InputError
from backtest.market.market import Market, Span, years_of
from backtest.market.references import attach, seen_by
from features.arrays import Ints
from features.durations import format_duration
from features.panel import MarketBars, shared_timeframe
from features.trading_dates import date_index

_MOST_ASKEW = 0.1  # the share of a market's bars that may overlap another's without coinciding
_WORTH_A_WARNING = 0.01  # the share of a market's span that is not traded
_LONG_HISTORY = 5  # years, in which some market of a fair sample would have ended
_STALE = pd.Timedelta(days=31)  # files that end less far apart may only have been fetched on different days


@dataclass(frozen=True, eq=False)
class Markets:
    members: Sequence[Market]
    times: pd.DatetimeIndex
    """The clock: every time at which any market has a bar, up to the span's last. Spans count on it."""
    dates: pd.DatetimeIndex
    """The same, with daily bars on their trading dates. Durations count on these."""
    first: int
    is_basket: bool = False
    """Then each market joins and leaves in its own time, and may have no bar in the span, or none at all."""
    references: Sequence[Market] = ()
    """Each has only the bars that close by the markets' last."""

    @classmethod
    def of(cls, given: Sequence[Market]) -> Self:
        """They are checked, and narrowed to the span that they share."""
        _require_one_timeframe(given)
        clocks = on_one_clock([market.bars.index for market in given])
        members = _on_shared_span([replace(market, clock=clock) for market, clock in zip(given, clocks, strict=True)])
        _require_aligned(members)
        times = common_clock(market.clock[: len(market.times)] for market in members)
        first = int(times.searchsorted(min(market.span_clock[0] for market in members)))
        return cls(members, times, date_index(times), first)

    @classmethod
    def basket(cls, given: Sequence[Market], start: Moment = None, end: Moment = None) -> Self:
        """Rule 33, for markets whose spans are all their bars. They are checked, and put in order of name."""
        given = sorted(given, key=lambda market: market.name)
        _require_one_timeframe(given)
        check_basket_size(len(given), max(len(market.bars) for market in given))
        indexes = [market.bars.index for market in given]
        if by_date := meet_by_date(indexes):
            start, end = midnight_as_date(start, "start"), midnight_as_date(end, "end")
        members = [replace(market, clock=date_index(market.bars.index)) if by_date else market for market in given]
        times = common_clock(market.clock for market in members)
        check_basket_size(len(members), len(times))
        span = Span(*find_span(times, start, end))
        cut = cls(members, times, date_index(times), 0, is_basket=True).between(span)
        _require_basket_aligned(cut.traded)
        if warning := survivors_warning(indexes, cut.span_times):
            warnings.warn(warning, DataWarning, stacklevel=3)
        pairs = zip(cut.members, members, strict=True)
        return replace(cut, members=[replace(part, bars=whole.bars, clock=whole.clock) for part, whole in pairs])

    def with_references(self, references: Sequence[Market]) -> Self:
        return replace(self, references=attach(references, self.members))

    @property
    def reference_bars(self) -> list[MarketBars]:
        """The references as a job takes them."""
        return [MarketBars(name=each.name, columns=each.columns, timeframe=each.timeframe) for each in self.references]

    def __iter__(self) -> Iterator[Market]:
        return iter(self.members)

    @cached_property
    def timeframe(self) -> int:
        """For parameters, which are the same number of bars on every market."""
        return shared_timeframe([market.timeframe for market in self])

    @property
    def span(self) -> Span:
        return Span(self.first, len(self.times) - 1)

    @property
    def span_times(self) -> pd.DatetimeIndex:
        return self.times[self.first :]

    @property
    def traded(self) -> list[Market]:
        """Those that have a bar in the span."""
        return [market for market in self if market.first < len(market.times)]

    def places(self, market: Market) -> Ints:
        """Where on the clock each of a market's bars lies, up to the span's last."""
        return self.times.to_numpy("M8[ns]").searchsorted(market.clock.to_numpy("M8[ns]")[: len(market.times)])

    def is_delisted(self, market: Market) -> bool:
        """Whether it has ended before the clock does, and is not merely closed."""
        return not market.goes_on and market.times.size > 0 and market.clock[len(market.times) - 1] < self.times[-1]

    def span_in(self, market: Market, span: Span) -> Span:
        """That span, as positions among one market's bars."""
        return market.find(self.times[span.first], self.times[span.last])

    def between(self, span: Span) -> Self:
        """The same markets on another span. They hold no later bar."""
        self.require_open(span)
        members = [market.between(self.span_in(market, span)) for market in self]
        times, dates = self.times[: span.last + 1], self.dates[: span.last + 1]
        references = [seen_by(each, members) for each in self.references]
        return replace(self, members=members, times=times, dates=dates, first=span.first, references=references)

    def closed_in(self, span: Span) -> Market | None:
        """A market that has too few bars there to be traded. A basket does without it."""
        spans = ((market, self.span_in(market, span)) for market in (() if self.is_basket else self))
        return next((market for market, own in spans if own.last <= own.first), None)

    def require_open(self, span: Span) -> None:
        if closed := self.closed_in(span):
            start, end = (_text(self.dates[each]) for each in span)
            raise InputError(
                f"{closed.name} has fewer than two bars from {start} to {end} UTC, which is to be a training or test "
                "span. Make those spans longer, or leave that market out."
            )


def meet_by_date(indexes: Sequence[pd.Index]) -> bool:
    """Whether these are daily bars that stamp one date with different times, as markets in different zones do."""
    if len(indexes) == 1:
        return False
    dates = list(map(date_index, indexes))
    return all(each.is_unique for each in dates) and len(common_clock(dates)) != len(common_clock(indexes))


def on_one_clock(indexes: Sequence[pd.Index]) -> list[pd.DatetimeIndex]:
    """Where each market's bars lie on the common clock."""
    by_date = meet_by_date(indexes)
    return [date_index(each) if by_date else pd.DatetimeIndex(each) for each in indexes]


def common_clock(times: Iterable[pd.Index]) -> pd.DatetimeIndex:
    """Every time at which any of them has a bar."""
    return pd.DatetimeIndex(reduce(lambda clock, more: clock.union(more), times))


def on_clock(own: pd.Index, clock: pd.Index) -> Ints:
    """For each time of the clock, the position of a market's latest bar; before its first, that of its first."""
    return np.maximum(np.asarray(own.searchsorted(clock, side="right")) - 1, 0)


def _require_one_timeframe(markets: Sequence[Market]) -> None:
    one, *others = markets
    for other in others:
        if other.timeframe != one.timeframe:
            ours, theirs = format_duration(one.timeframe), format_duration(other.timeframe)
            raise InputError(
                f"{one.name} has {ours} bars and {other.name} has {theirs} bars, so a window would not mean the same "
                f"on both. Resample them with --timeframe {format_duration(max(one.timeframe, other.timeframe))}."
            )


def _on_shared_span(markets: Sequence[Market]) -> list[Market]:
    # A span that was cut from longer bars reaches up to the bars on either side of it. So a market that is merely
    # closed at one end takes nothing from the others, and narrowing a second time changes nothing.
    tick, starts, ends = pd.Timedelta(1, "ns"), {}, {}
    for market in markets:
        times, after = market.clock, len(market.times)
        starts[market] = times[market.first - 1] + tick if market.first else times[0]
        ends[market] = times[after] - tick if after < len(times) else times[-1]
    late, early = max(starts, key=starts.__getitem__), min(ends, key=ends.__getitem__)
    start, end = _text(late.span_clock[0]), _text(early.span_clock[-1])
    limits = f"{late.name} starts at {start} and {'' if early is late else early.name + ' '}ends at {end} UTC"
    narrowed, losses = [], []
    for market in markets:
        span = market.find(starts[late], ends[early])
        if span.last <= span.first:
            raise InputError(
                f"The markets share too little time: {limits}, and {market.name} has fewer than two bars in between. "
                "Use markets whose spans overlap."
            )
        if (lost := 1 - (span.last + 1 - span.first) / len(market.span_times)) > _WORTH_A_WARNING:
            losses.append(f"{lost:.0%} of {market.name}")
        narrowed.append(replace(market.between(span), bars=market.bars, clock=market.clock))
    if losses:
        message = f"Only the span that all markets share is traded: {limits}. That leaves out {', '.join(losses)}."
        warnings.warn(message, DataWarning, stacklevel=2)
    return narrowed


def _require_aligned(markets: Sequence[Market]) -> None:
    """Moves that two markets share must fall on the same time, or they would pass for independent ones."""
    for one, other in permutations(markets, 2):
        _require_in_line(one, other)


def _require_basket_aligned(markets: Sequence[Market]) -> None:
    """Or one market's open could spend what another makes later in its bar. Comparing all pairs would take too long."""
    clock = markets[0].span_clock
    for at, market in enumerate(markets):
        if _askew(market, clock).mean() > _MOST_ASKEW:
            for other in markets[:at]:
                _require_in_line(market, other)
        clock = clock.union(market.span_clock)


def _require_in_line(one: Market, other: Market) -> None:
    askew = _askew(one, other.span_clock)
    if askew.mean() > _MOST_ASKEW:
        raise InputError(
            f"The bars of {one.name} and {other.name} do not line up: {askew.mean():.0%} of {one.name}'s, such as "
            f"the one at {_text(one.span_clock[int(askew.argmax())])} UTC, start in the middle of one of "
            f"{other.name}'s. Check each file's time zone, or resample them to longer bars with --timeframe."
        )


def _askew(market: Market, clock: pd.Index) -> NDArray[np.bool_]:
    """For each bar of its span, whether it overlaps one of that clock without coinciding."""
    ours, theirs = (each.to_numpy("M8[ns]").view(np.int64) for each in (market.span_clock, clock))
    at = np.searchsorted(theirs, ours)
    gaps = np.minimum(*(np.abs(ours - theirs[np.clip(each, 0, len(theirs) - 1)]) for each in (at - 1, at)))
    askew: NDArray[np.bool_] = (gaps > 0) & (gaps < market.timeframe)
    return askew


def survivors_warning(stamps: Sequence[pd.Index], span: pd.Index) -> str | None:
    """From the times of all of each market's bars."""
    ends, years = [each[-1] for each in stamps], years_of(span)
    if len(ends) < 2 or years < _LONG_HISTORY or max(ends) - min(ends) > _STALE:
        return None
    return (
        f"None of these {len(ends):,} markets ends in {years:.0f} years, so the basket may hold only survivors. "
        "Results then leave out the markets that failed, and are too good. Add those that were delisted."
    )


def _text(time: pd.Timestamp) -> str:
    return f"{time:%Y-%m-%d %H:%M}"
