"""What is left of a result if its bars are not taken at their word: if fills come later, or pay the spread that the
bars imply, or if filled bars and suspect columns are blank."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtest.backtester import Backtester
from backtest.data.quality import Flaw, Mask, without_filled
from backtest.market.flaws import SharedFlaw, fee_of, slippage_of
from backtest.market.market import Market
from backtest.simulation.metrics import bar_returns
from backtest.simulation.result import Result
from backtest.validation.checks import Evidence
from backtest.validation.splits import Legs
from backtest.validation.stitching import trade_in_turn
from features.arrays import Floats, Ints

_SIGNIFICANCE = 0.01


class Gain(NamedTuple):
    total_return: float
    """After costs."""
    excess: float
    """The sum of the bars' returns beyond those of holding the mean position, before the costs that were given."""
    excess_after_costs: float
    p_value: float
    """Of `excess`."""

    def is_significant(self, level: float) -> bool:
        return self.total_return > 0 and self.excess_after_costs > 0 and self.p_value <= level


class _Fills(NamedTuple):
    bar: Ints
    quantity: Floats
    price: Floats


def significance(evidence: Evidence) -> float:
    """The p-value that a gain needs to pass a stress test."""
    return _SIGNIFICANCE * (timing.share_of_level if (timing := evidence["timing"]) else 1.0)


def gain_despite(tester: Backtester, legs: Legs, result: Result, flaws: Sequence[SharedFlaw]) -> Gain:
    """`result` is that of trading the legs in turn."""
    markets, own = tester.markets, defaultdict[Market, list[Flaw]](list)
    for shared in flaws:
        for market, flaw in shared.found.items():
            own[market].append(flaw)
    if any(shared.kind in ("filled", "leak") for shared in flaws):
        members, references = ([_blanked(each, own[each]) for each in some] for some in (markets, markets.references))
        tester = replace(tester, markets=replace(markets, members=members, references=references))
        result = trade_in_turn(tester, legs)[1]
    return _gain(tester, result, {market.name: own[market] for market in markets}, {})


def gain_without(tester: Backtester, result: Result, left_out: Mapping[str, Mask]) -> Gain:
    """As if nothing had been held on some bars of the markets that are named."""
    return _gain(tester, result, {}, left_out)


def _blanked(market: Market, flaws: Sequence[Flaw]) -> Market:
    columns = dict(market.columns)
    for flaw in flaws:
        if flaw.kind == "filled":
            columns = without_filled(columns, flaw.where)
        elif flaw.kind == "leak" and flaw.column:  # a constant and not NaN, which a cost's column may not be
            columns[flaw.column] = np.where(flaw.where, np.nanmedian(market.columns[flaw.column]), columns[flaw.column])
    return replace(market, columns=columns)


@np.errstate(all="ignore")
def _gain(
    tester: Backtester, result: Result, flaws: Mapping[str, Sequence[Flaw]], left_out: Mapping[str, Mask]
) -> Gain:
    equity, table = result.equity.to_numpy(), result.fills
    before = np.append(equity[0], equity[:-1])
    returns, excess, drift = np.append(0.0, bar_returns(equity)), np.zeros(len(equity)), 0.0
    by_name = dict(iter(table.groupby("market"))) if "market" in table else {tester.markets.members[0].name: table}
    for market in (each for each in tester.markets if len(by_name.get(each.name, ()))):
        span = market.find(*result.equity.index[[0, -1]])
        bars, close = slice(span.first, span.last + 1), market.columns["close"]
        places = result.equity.index.searchsorted(market.clock[bars])
        share = np.where(before[places] > 0, market.terms.instrument.point_value / before[places], 0.0)
        counts = ~left_out[market.name][bars] if market.name in left_out else np.ones(len(places), dtype=bool)

        made = _fills_of(market, by_name[market.name])
        gross, net = _stressed(market, made, flaws.get(market.name, ()), span.last)
        fees = np.bincount(made.bar, np.abs(made.quantity) * fee_of(market)[made.bar], len(close))[bars]
        returns[places] += share * (np.where(counts, _profits(net, close)[bars], fees) - _profits(made, close)[bars])

        last = np.append(close[0], close[:-1])[bars]
        weights = share * _held(gross, len(close))[bars] * np.abs(last)
        moves = np.divide(close[bars] - last, np.abs(last), out=np.zeros(len(last)), where=last != 0)
        passive = counts * moves * (weights[counts].mean() if counts.any() else 0.0)
        excess[places] += counts * share * _profits(gross, close)[bars] - passive
        drift += float(passive.sum())
    total, error = float(excess.sum()), math.sqrt((excess * excess).sum())
    p_value = NormalDist().cdf(-total / error) if 0 < error < math.inf else 1.0
    return Gain(float(np.prod(np.maximum(1 + returns, 0.0))) - 1, total, float(returns.sum()) - drift, p_value)


def _fills_of(market: Market, table: pd.DataFrame) -> _Fills:
    bars = np.asarray(market.times.searchsorted(table["time"]))
    return _Fills(bars, table["quantity"].to_numpy(), table["price"].to_numpy())


def _stressed(market: Market, made: _Fills, flaws: Sequence[Flaw], last: int) -> tuple[_Fills, _Fills]:
    """The fills at prices that the flaws leave no doubt of: without the slippage that was given, and with it."""
    bar, side, slippage = made.bar, np.sign(made.quantity), slippage_of(market)
    price, half_spread = made.price - side * slippage[bar], np.zeros(len(bar))
    opens, closes = market.columns["open"], market.columns["close"]
    for flaw in sorted(flaws, key=lambda each: each.kind != "filled"):
        is_flawed = flaw.where[bar]
        if flaw.kind == "filled":  # at the next real open
            real = np.append(np.flatnonzero(~flaw.where[:last]), last)
            bar = real[real.searchsorted(bar)]
            price = np.where(is_flawed, np.where(flaw.where[bar], closes[bar], opens[bar]), price)
        elif flaw.delay:  # at a later close, and still in their order
            later = np.maximum.accumulate(np.minimum(bar + flaw.delay * is_flawed, last))
            bar, price = later, np.where(is_flawed | (later > bar), closes[later], price)
        elif flaw.spread is not None:
            half_spread = np.maximum(half_spread, np.where(is_flawed, flaw.spread[bar] / 2, 0.0))
    paid = np.maximum(half_spread, slippage[made.bar])
    return _Fills(bar, made.quantity, price + side * half_spread), _Fills(bar, made.quantity, price + side * paid)


def _held(fills: _Fills, bars: int) -> Floats:
    """The units that are carried into each bar."""
    return np.append(0.0, np.bincount(fills.bar, fills.quantity, bars).cumsum()[:-1])


def _profits(fills: _Fills, close: Floats) -> Floats:
    """From each close to the next, in points."""
    carried = _held(fills, len(close)) * np.diff(close, prepend=close[0])
    return carried + np.bincount(fills.bar, fills.quantity * (close[fills.bar] - fills.price), len(close))
