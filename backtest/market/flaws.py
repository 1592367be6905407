"""The flaws in the bars that are traded, gathered over the markets and put into words."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from backtest.data import Reading
from backtest.data.quality import Flaw, Kind, without_filled
from backtest.market.data_source import DataSource
from backtest.market.lead_lag import led_markets
from backtest.market.market import Market
from backtest.market.markets import Markets
from backtest.market.terms import Terms
from features.arrays import Floats

_MOST_NAMED = 3
_FEWEST_WIDE = 100  # bars on which a spread exceeds the costs
_MARGINS = {"tick": 1.01, "spread": 1.5}  # times the costs. An estimate is rough, and takes true reversals for a bounce
_PROBLEMS: dict[Kind, str] = {
    "filled": "look filled in: they repeat their neighbours, or lie on a line between them",
    "smoothed": "look smoothed, like Heikin-Ashi, Renko or averaged candles: each foretells the next",
    "stale_opens": "have stale opens: the gap from the last close to the open is undone within the bar",
    "copied_opens": "have opens that are copies of a close, so the real opening prices are unknown",
    "tick": "move in ticks of about {spread}, which is more than the costs of a trade",
    "spread": "imply a spread of about {spread} between bid and ask, which is more than the costs of a trade",
    "leak": "have a column {column!r} that predicts later prices implausibly well, and may have been made from them",
    "lead_lag": "follow earlier bars of {leader} implausibly closely, as if those closed later than their times say",
}
_REMEDIES: dict[Kind, str] = {
    "filled": "Delete those rows: a gap needs no filling.",
    "smoothed": "Export plain candles, and smooth them in the strategy.",
    "stale_opens": "Use bars whose open is their first trade, and that were not made from smoothed or filled ones.",
    "copied_opens": "Use bars whose open is their first trade.",
    "tick": "Pay it, as with --slippage-bps {half}, or use longer bars.",
    "spread": "Pay it, as with --slippage-bps {half}, or use mid prices or longer bars.",
    "leak": "Shift the column to when each value was known, or leave it out.",
    "lead_lag": "Check each file's time zone and --stamps. If one market's day ends later, read it with shift().",
}


@dataclass(frozen=True, eq=False)
class SharedFlaw:
    """One kind of flaw, on every market that has it within its span."""

    kind: Kind
    column: str | None
    found: dict[Market, Flaw]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(market.name for market in self.found))

    @property
    def bars(self) -> int:
        return sum(int(flaw.where.sum()) for flaw in self.found.values())

    @property
    def ends(self) -> tuple[pd.Timestamp, pd.Timestamp]:
        times = [market.times[flaw.where] for market, flaw in self.found.items()]
        return min(each[0] for each in times), max(each[-1] for each in times)

    @property
    def problem(self) -> str:
        names, total = self.names, sum(len(market.span_times) for market in self.found)
        where = ", ".join(names[:_MOST_NAMED]) + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
        bars = f"All {total:,}" if self.bars == total else f"{self.bars:,} of the {total:,}"
        span = "" if self.bars == total else ", between {:%Y-%m-%d} and {:%Y-%m-%d},".format(*self.ends)
        spread, leader = f"{self._spread() * 100:.2g}%", self.column or "the other markets"
        problem = _PROBLEMS[self.kind].format(spread=spread, column=self.column, leader=leader)
        return f"{bars} bars of {where}{span} {problem}."

    @property
    def remedy(self) -> str:
        return _REMEDIES[self.kind].format(half=f"{float(f'{self._spread() * 10_000 / 2:.2g}'):g}")

    @property
    def warning(self) -> str:
        return f"{self.problem} A backtest can make money on that alone. {self.remedy}"

    @np.errstate(divide="ignore")
    def _spread(self) -> float:
        """As a share of the price."""
        shares = [
            flaw.spread[flaw.where] / np.abs(market.columns["close"][flaw.where])
            for market, flaw in self.found.items()
            if flaw.spread is not None
        ]
        return float(np.median(np.concatenate(shares))) if shares else 0.0


def flaws_in(markets: Markets) -> list[SharedFlaw]:
    by_kind = defaultdict[tuple[Kind, str | None], dict[Market, Flaw]](dict)
    found = [(market, flaw) for market in markets.traded for flaw in _within_span(market)]
    found += [(each, flaw) for each in markets.references for flaw in each.flaws if _may_know_the_future(each, flaw)]
    for market, flaw in (*found, *led_markets(markets)):
        by_kind[flaw.kind, flaw.column][market] = flaw
    return [SharedFlaw(*key, found) for key, found in by_kind.items()]


def describe_with_flaws(reading: Reading) -> dict[str, Any]:
    """Its description, with the warnings that a backtest at the default costs would add."""
    description = reading.description
    if len(reading.bars) < 2:
        return description
    market = Market.of(description["source"], DataSource(), reading.bars, Terms(), start=None, end=None)
    return description | {
        "warnings": description["warnings"] + [each.warning for each in flaws_in(Markets.of([market]))]
    }


def slippage_of(market: Market) -> Floats:
    """By how much a fill moves against the trader at each bar, in units of price."""
    costs, tick = market.terms.costs, market.terms.instrument.tick or 0.0
    slippage: Floats = np.abs(market.columns["close"]) * costs.slippage_bps / 10_000 + costs.slippage_ticks * tick
    if isinstance(costs.spread, str):
        return slippage + pd.Series(market.columns[costs.spread]).ffill().fillna(0.0).to_numpy() / 2
    return slippage + costs.spread / 2


def fee_of(market: Market) -> Floats:
    """For one unit at each bar, in units of price."""
    costs, point_value = market.terms.costs, market.terms.instrument.point_value
    return np.abs(market.columns["close"]) * costs.fee_bps / 10_000 + costs.fee_per_unit / point_value


def _may_know_the_future(reference: Market, flaw: Flaw) -> bool:
    """Nothing is traded at a reference's prices, so they may well be stale or smoothed."""
    close = reference.columns["close"]
    is_filled_with_news = (
        flaw.kind == "filled" and (without_filled(reference.columns, flaw.where)["close"] != close).any()
    )
    return flaw.kind == "leak" or bool(is_filled_with_news)


def _within_span(market: Market) -> Iterator[Flaw]:
    for flaw in market.flaws:
        where, fewest = flaw.where.copy(), 1
        where[: market.first] = False
        if flaw.spread is not None:
            where &= flaw.spread > _MARGINS[flaw.kind] * 2 * (slippage_of(market) + fee_of(market))
            fewest = _FEWEST_WIDE
        if where.sum() >= fewest:
            yield replace(flaw, where=where)
