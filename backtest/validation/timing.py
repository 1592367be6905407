"""Did the strategy beat random entries with the same exposure, by more than luck would?

Random entries earn the drift, so the excess return is what the bars returned beyond that, times the share of the equity
that was held in them. Its standard error comes from the volatility of those very bars: otherwise a strategy that trades
only in wild hours would often look skilled. Markets move together, so they are added up time by time first.

The ratio of the two is about normal without an edge, but not for every strategy. One that buys after long falls is long
just when the mean is low, and so gains by construction. So the strategy is also run on copies with nothing to predict,
and whatever bias or extra spread it shows there is taken off.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist, fmean, pstdev
from typing import NamedTuple, Self, cast

import numpy as np

from backtest.backtester import Backtester
from backtest.market.market import Span
from backtest.market.markets import Markets
from backtest.strategy.base import Params, Strategy
from backtest.validation.checks import Timing
from backtest.validation.exposure import Traded, trade
from backtest.validation.moves import BODY, Moves, Pair
from backtest.validation.null_model import NullModel
from backtest.validation.splits import Legs
from backtest.validation.warm_up import enough_warm_up, with_warm_up
from backtest.validation.workers import Workers, to_send
from features.arrays import Floats
from features.indicators.custom import already_checked

SHUFFLES = 100
_BLOCKS = 100
_NOISE = 0.02  # an exposure that varies by less than this share, as through fees or rounding, is a constant one


class ExcessReturn(NamedTuple):
    """Over random entries and before costs, as a share of the equity."""

    parts: Floats
    """[market, time]."""
    variance: float
    """Of their sum."""

    def t_statistic(self, more_variance: float = 0.0) -> float:
        error = math.sqrt(self.variance + more_variance)
        return float(self.parts.sum()) / error if error else 0.0


def excess_return(moves: Moves, markets: Markets, traded: Sequence[Sequence[Traded]]) -> ExcessReturn:
    """`traded` is [leg, market], for legs that make up the span.

    A position counts in a bar's body if it was held just after the open. So one that an order began inside a bar counts
    from that bar's close, and one that a level ended counts up to it. Random entries have no orders or levels, and this
    way neither gains from a price inside a bar.
    """

    def pair(legs: Sequence[Traded], bases: Pair) -> Pair:
        gaps, bodies = np.hstack([leg.held() for leg in legs])[:, 1:]
        return Pair(gaps * bases.gaps, bodies * bases.bodies)

    returns = moves.returns(markets.members)
    weights = moves.table(map(pair, zip(*traded, strict=True), moves.bases(markets.members)))
    growth = 1 + moves.pooled(weights[BODY + 1 :] * returns[BODY + 1 :]).sum(axis=0)  # of the equity, up to the open
    weights[BODY] /= np.where(growth > 0, growth, np.inf)
    surprises = returns - moves.drift(returns)
    parts = ((weights - moves.neutral(weights)) * surprises).sum(axis=0)
    joint, noise = parts.sum(axis=0), _NOISE * (weights * surprises).sum(axis=(0, 1))
    return ExcessReturn(parts, float((joint * joint).sum() + (noise * noise).sum()))


def compare_with_random_timing(tester: Backtester, legs: Legs, seed: int, workers: Workers) -> Timing | None:
    """`legs` make up the markets' span. None if there is no trade."""
    markets = tester.markets
    traded = [list(trade(tester.between(span), params)) for span, params in workers.counting("Out-of-sample", legs)]
    if not any(len(each.fills) for leg in traded for each in leg):
        return None
    excess = excess_return(Moves(markets.members, is_basket=markets.is_basket), markets, traded)
    figures = per_trade(excess, traded)
    if excess.t_statistic() <= 0:  # no copy could make it an edge
        return Timing(NormalDist().cdf(-excess.t_statistic()), *figures)
    pairs = zip(workers.counting("Warm-up", legs), traded, strict=True)
    warm_ups = [enough_warm_up(tester.between(span), params, each) for (span, params), each in pairs]
    numbers: list[Params] = [{"copy": number} for number in range(SHUFFLES)]
    found = workers.compute("Random entries", _OnCopies.of(tester, legs, warm_ups, seed), numbers)
    by_luck = [each for each in found if each is not None]
    # A strategy may trade differently on the copies, so they only ever raise the bar.
    bias, spread = (max(fmean(by_luck), 0.0), max(pstdev(by_luck), 1.0)) if by_luck else (0.0, 1.0)
    t_statistic = excess.t_statistic(_lagged_covariance(excess.parts))
    return Timing(NormalDist().cdf((bias - t_statistic) / spread), *figures, shuffles=SHUFFLES)


def per_trade(excess: ExcessReturn, traded: Sequence[Sequence[Traded]]) -> tuple[float, float, float]:
    """The excess return, the trading costs and the holding costs, as shares of the value that was opened."""
    opened, trading, holding = np.sum([each.paid() for leg in traded for each in leg], axis=0).tolist()
    return (float(excess.parts.sum()) / opened, trading / opened, holding / opened) if opened else (0.0, 0.0, 0.0)


@dataclass(eq=False)
class _OnCopies:
    """The t-statistic on each numbered copy of the span; None if nothing is traded there."""

    tester: Backtester
    legs: Legs
    warm_ups: Sequence[int]
    seed: int

    @classmethod
    def of(cls, tester: Backtester, legs: Legs, warm_ups: Sequence[int], seed: int) -> Self:
        markets = with_warm_up(tester.markets, max(warm_ups))
        dropped = tester.markets.first - markets.first
        legs = [(Span(span.first - dropped, span.last - dropped), params) for span, params in legs]
        return cls(to_send(tester, markets), legs, warm_ups, seed)

    @cached_property
    def null_model(self) -> NullModel:
        return NullModel(self.tester.markets)

    @property
    def strategy(self) -> type[Strategy]:
        return self.tester.strategy

    def __call__(self, items: Sequence[Params]) -> list[float | None]:
        return [self._t_statistic(np.random.default_rng([self.seed, 1, cast(int, item["copy"])])) for item in items]

    def _t_statistic(self, rng: np.random.Generator) -> float | None:
        copy, traded = self.null_model.copy(rng), []
        with already_checked():
            for (span, params), bars in zip(self.legs, self.warm_ups, strict=True):
                leg = copy if len(self.legs) == 1 else with_warm_up(copy.between(span), bars)
                traded.append(list(trade(replace(self.tester, markets=leg), params)))
        if not any(len(each.fills) for leg in traded for each in leg):
            return None
        return excess_return(self.null_model.moves, copy, traded).t_statistic()


def _lagged_covariance(parts: Floats) -> float:
    """What markets share at nearby times, beyond what they share at the same time; never below 0.

    One may open with a move that another made overnight, or a file's clock may be some hours off.
    """
    count = min(_BLOCKS, parts.shape[1])
    centred = parts - parts.mean(axis=1, keepdims=True)  # a steady gain on every market is no covariance
    blocks = np.add.reduceat(centred, np.arange(count) * parts.shape[1] // count, axis=1)
    nearby, at_once = ((each.sum(axis=0) ** 2 - (each**2).sum(axis=0)).sum() for each in (blocks, centred))
    return max(float(nearby - at_once), 0.0)
