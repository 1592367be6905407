"""Sets up `backtest --run`: a stored winner, with the run's bars, span, costs and cash unless flags give others."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from backtest import InputError, Strategy, load_strategy
from backtest.runs import (
    Backtester,
    BacktestRequest,
    DataSource,
    StoredRun,
    same_metrics,
    stored_backtester,
    stored_strategy,
    stored_terms,
    winner_record,
)
from backtest.strategy import Params
from features.durations import format_duration
from ui.labels import flag, flag_words
from ui.terminal.data_options import DataOptions, load
from ui.terminal.options import BacktestOptions
from ui.terminal.streams import tell


def replay(run: StoredRun, data: DataOptions, setup: BacktestOptions) -> tuple[Backtester, Params]:
    winner = run.winner()
    strategy, origin = (
        stored_strategy(run) if setup.strategy is None else (load_strategy(setup.strategy), setup.strategy)
    )
    tell(f"Replaying the {winner_of(run)}'s winner from {run.id}, with {origin}.")
    if setup.strategy is not None and run.strategy.changes_in(strategy):
        tell("Warning: that is not the source that the run searched with, so the results may differ.")
    tester = backtester_for(run, strategy, data, setup)
    warn_about_winner(winner_record(run), tester)
    return tester, winner.params


def backtester_for(run: StoredRun, strategy: type[Strategy], data: DataOptions, setup: BacktestOptions) -> Backtester:
    stored = run.request.backtest
    if data.reading and not (data.names_markets or data.reference):
        flags = " and ".join(map(flag, data.reading))
        bars = "--universe" if stored.is_portfolio else "--data"
        raise InputError(f"The bars of run {run.id} are stored as they were read. To use {flags}, give {bars} too.")
    cash = stored.cash if setup.cash is None else setup.cash
    if data.names_markets or data.reference:  # the other options describe one file, so they do not carry over
        data = replace(data, timeframe=data.timeframe or stored.markets[0].source.options.get("timeframe"))
    if data.names_markets:
        tester = replace(on_other_bars(run, data, setup), cash=cash).open(strategy, load)
        if difference := read_otherwise(run, data.sources()[0]):
            tell(f"Warning: {difference}")
    else:
        first, last = (time.isoformat() for time in run.winner().equity.index[[0, -1]])
        asked = replace(
            stored,
            markets=[replace(market, terms=setup.terms(market.terms)) for market in stored.markets],
            max_positions=data.limit(is_portfolio=stored.is_portfolio) or stored.max_positions,
            references={**stored.references, **data.references()},
            start=setup.start or first,
            end=last if setup.start is None and setup.end is None else setup.end,
            cash=cash,
        )
        tester = stored_backtester(run, strategy, asked, load)
    return tester


def winner_of(run: StoredRun) -> str:
    return "refit" if run.has_refit else "last fold" if run.folds > 1 else "run"


def on_other_bars(
    run: StoredRun, data: DataOptions, setup: BacktestOptions, market: str | None = None
) -> BacktestRequest:
    """With the run's terms and limit on positions, where no flag gives others. `market` is whose terms to take."""
    stored = run.request.backtest
    if missing := [name for name in stored.references if name not in data.references()]:
        raise InputError(
            f"Run {run.id} has the reference {missing[0]}. Give its bars too, with --reference {missing[0]}=FILE."
        )
    if not (stored.is_portfolio and (basket := data.basket())):
        return setup.request(data, stored_terms(run, market))
    asked = setup.request(data, stored.markets[0].terms)
    markets = [replace(each, source=basket, terms=setup.terms(each.terms)) for each in stored.markets]
    return replace(asked, markets=markets, max_positions=asked.max_positions or stored.max_positions)


def read_otherwise(run: StoredRun, source: DataSource) -> str | None:
    """A warning, if the run's bars were read with an option that these lack."""
    options = run.request.backtest.markets[0].source.options
    words = flag_words({name: each for name, each in options.items() if name not in (*source.options, "timeframe")})
    return f"The run's own bars were read with {' '.join(words)}, and these are not." if words else None


def warn_about_winner(record: dict[str, Any], tester: Backtester) -> None:
    """`record` is an exported winner, or any other JSON that holds parameters."""
    old, new = record.get("timeframe"), format_duration(tester.timeframe)
    if old not in (None, new):
        tell(f"Warning: the winner's windows count {old} bars, and these are {new} bars.")
    if record.get("qualified") is False:
        tell("Warning: these parameters fail their search's constraints, as every candidate did.")


def compare_with_stored(run: StoredRun, metrics: Mapping[str, float]) -> None:
    """For a replay that no flag has changed."""
    stored = run.winner().metrics
    if not same_metrics([metrics[name] for name in stored], list(stored.values())):
        tell(
            f"Warning: these results differ from those stored in run {run.id}. "
            "Evoback, or something that the strategy depends on, has changed since."
        )
