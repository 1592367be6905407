"""Judges the strategies that a discovery keeps, allowing for how many they are."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

from backtest.backtester import Backtester
from backtest.discovery.keeping import Funnel, Keeper
from backtest.discovery.source import discovered_code
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.search.search import Search
from backtest.simulation.result import Result
from backtest.validation.checks import Evidence
from backtest.validation.data_checks import withheld
from backtest.validation.outcome import Chosen, Outcome
from backtest.validation.trained_until import trained_until

_NONE_KEPT = "It failed the checks on the training bars, and was not kept."


@dataclass(frozen=True, eq=False)
class Kept:
    outcome: Outcome
    source: str | None
    """None, after a warning, if the template's text does not allow it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Discovered(Outcome):
    """As an outcome it is that of the first strategy kept, or else of the search's best candidate."""

    kept: list[Kept]
    funnel: Funnel


def judge_discovery(search: Search, keep: int, judge: Callable[[Chosen | None], Outcome], engine: Engine) -> Discovered:
    """`judge` gives the outcome for a candidate, or for the search's own winner."""
    candidates, funnel = Keeper(search.evolution, engine).choose(keep)
    outcomes = [judge(Chosen(params, rank, len(candidates))) for rank, params in enumerate(candidates)]
    kept = [Kept(each, _source(search.evolution.tester, each.folds[0].best)) for each in outcomes]
    first = outcomes[0] if outcomes else withheld(judge(None), [_NONE_KEPT], Evidence())
    return Discovered(**vars(first), kept=kept, funnel=funnel)


def _source(training: Backtester, result: Result) -> str | None:
    """It is run once, since a template may use its conditions in ways that its text does not show."""
    try:
        until = max(filter(None, [training.markets.times[-1], trained_until(training.strategy)]))
        code = discovered_code(training.strategy, result.params, until)
        if not replace(training, strategy=code.load_copy()).run({}).trades.equals(result.trades):
            raise InputError("It makes other trades than the search did.")
    except InputError as error:
        name = training.strategy.__name__
        warnings.warn(
            f"A strategy could not be written as a file. {error}\nDeclare all parameters of {name} in its own file, "
            "and use each condition only as self.NAME(bars) or self.NAME.mirrored(bars).",
            stacklevel=1,
        )
        return None
    return code.text
