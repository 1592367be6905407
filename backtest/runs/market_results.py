"""A run's results on each of several markets."""

from dataclasses import dataclass

from backtest.simulation.combined import markets_in
from backtest.simulation.result import Result


@dataclass(frozen=True, eq=False, kw_only=True)
class MarketResults:
    """The winner on one of several markets, as a backtest of that alone gives it."""

    best: Result
    holdout: Result | None


def by_market(best: Result, holdout: Result | None) -> dict[str, MarketResults]:
    out_of_sample = markets_in(holdout)
    return {name: MarketResults(best=each, holdout=out_of_sample.get(name)) for name, each in markets_in(best).items()}
