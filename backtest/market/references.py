"""References: markets that a strategy looks at, and does not trade."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from backtest.data import check_bars
from backtest.errors import DataWarning, InputError
from backtest.market.data_source import DataSource
from backtest.market.market import Market, Span
from backtest.market.terms import Terms
from features.durations import Timeframe
from features.other_markets import closed_bars, read_references
from features.series import TIME
from features.trading_time import on_calendar_if_inside

_LONG_PAUSE = pd.Timedelta(days=7)  # longer than a weekend with holidays


def reference_markets(given: Mapping[str, pd.DataFrame] | None) -> list[Market]:
    """From the argument `references`."""
    return read_references(
        given, lambda name, bars: Market.of(name, DataSource(), check_bars(bars), Terms(), start=None, end=None)
    )


def shared_references(by_market: Mapping[str, Sequence[Market]]) -> list[Market]:
    """Those of backtests that are run together. One name must mean the same bars, as far as each has them."""
    found: dict[str, tuple[str, Market]] = {}
    for owner, references in by_market.items():
        for reference in references:
            other, known = found.setdefault(reference.name, (owner, reference))
            both = Span(0, min(len(known.times), len(reference.times)) - 1)
            if known.between(both).digest() != reference.between(both).digest():
                raise InputError(
                    f"{other} and {owner} have different bars under the reference {reference.name}. "
                    "Give both the same, or name them differently."
                )
            if len(reference.times) > len(known.times):
                found[reference.name] = owner, reference
    return [reference for _, reference in found.values()]


def attach(references: Sequence[Market], markets: Sequence[Market]) -> list[Market]:
    """Checks them, and gives them as those markets see them, in order of name."""
    attached: list[Market] = []
    traded = {market.name: market for market in markets}
    for reference in sorted(references, key=lambda each: each.name):
        if any(each.name == reference.name for each in attached):
            raise InputError(f"Two references are named {reference.name}. Keep one, or rename it.")
        seen = seen_by(_on_their_calendar(reference, markets), markets)
        if not len(seen.times):
            raise InputError(
                f"No bar of the reference {reference.name} has closed by the end of the span. Give one that covers it."
            )
        if reference.name in traded and not _agree(seen, traded[reference.name]):
            raise InputError(
                f"{reference.name} names a market and a reference with other bars. bars.market() sees the markets too, "
                "so leave the reference out, or rename it."
            )
        _warn_if_it_ends(reference, markets)
        attached.append(replace(seen, bars=reference.bars, clock=reference.clock))  # as a market's, they may go on
    return attached


def seen_by(reference: Market, markets: Sequence[Market]) -> Market:
    """Without the bars that close after the markets' last. None may be left."""
    theirs, count = reference.columns[TIME], 0
    ends = {market.columns[TIME][-1]: market for market in markets if len(market.times)}  # most end together
    for market in ends.values():
        count = max(count, int(closed_bars(market.columns[TIME], market.timeframe, theirs, reference.timeframe)[-1]))
    return reference.between(Span(0, count - 1))


def _agree(reference: Market, market: Market) -> bool:
    ours, theirs = (pd.Series(each.columns["close"], each.times) for each in (reference, market))
    return reference.timeframe == market.timeframe and ours.reindex(theirs.index).equals(theirs)


def _on_their_calendar(reference: Market, markets: Sequence[Market]) -> Market:
    name, *others = {market.terms.calendar for market in markets}
    if others or isinstance(reference.timeframe, Timeframe):
        return reference
    times = reference.times.to_numpy("M8[ns]").view(np.int64)
    return replace(reference, timeframe=on_calendar_if_inside(name, times, reference.timeframe))


def _warn_if_it_ends(reference: Market, markets: Sequence[Market]) -> None:
    last, end = reference.times[-1], max(market.times[-1] for market in markets if len(market.times))
    if end - last > _LONG_PAUSE + 2 * pd.Timedelta(int(reference.timeframe)):
        warnings.warn(
            f"The reference {reference.name} ends at {last:%Y-%m-%d %H:%M} UTC, and the span at {end:%Y-%m-%d %H:%M}. "
            "In between, the strategy sees only its last bar.",
            DataWarning,
            stacklevel=4,
        )
