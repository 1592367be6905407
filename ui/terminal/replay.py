"""Sets up `backtest --run`: a stored winner, with the run's bars, span, costs and cash unless flags give others."""

from dataclasses import replace
from typing import Any

import pandas as pd

from backtest import Backtest, InputError, Strategy, load_strategy
from backtest.data import find_span
from backtest.markets import Markets
from backtest.runs.exporting import winner_record
from backtest.runs.resuming import same_metrics, stored_costs, stored_strategy
from backtest.runs.store.reading import StoredRun
from backtest.simulation.result import Result
from backtest.strategy.base import Params
from features.durations import format_duration
from ui.terminal.command import tell
from ui.terminal.market_options import MarketOptions
from ui.terminal.options import BacktestOptions, as_flags, flag, given


def replay(run: StoredRun, source: MarketOptions, setup: BacktestOptions) -> tuple[Markets, Params]:
    winner = run.winner()
    if not source.files and given(source.common):
        flags = " and ".join(map(flag, given(source.common)))
        raise InputError(f"The bars of run {run.id} are stored as they were read. To use {flags}, give --data too.")
    strategy, origin = (
        stored_strategy(run) if setup.strategy is None else (load_strategy(setup.strategy), setup.strategy)
    )
    tell(f"Replaying the {'last fold' if run.folds > 1 else 'run'}'s winner from {run.id}, with {origin}.")
    if setup.strategy is not None and run.strategy.changes_in(strategy):
        tell("Warning: that is not the source that the run searched with, so the results may differ.")
    setup = replace(setup, cash=run.settings["cash"] if setup.cash is None else setup.cash)
    if source.files:
        markets = setup.on(strategy, _resampled_alike(run, source), stored_costs(run))
    else:
        several = {name: _on_stored_bars(run, name, strategy, setup, winner.equity.index) for name in run.markets}
        markets = Markets.of(several or _on_stored_bars(run, None, strategy, setup, winner.equity.index))
    warn_about_winner(winner_record(run), markets)
    return markets, winner.params


def warn_about_winner(record: dict[str, Any], markets: Markets) -> None:
    """`record` is an exported winner, or any other JSON that holds parameters."""
    old, new = record.get("timeframe"), format_duration(markets.lead._job.timeframe)
    if old not in (None, new):
        tell(f"Warning: the winner's windows count {old} bars, and these are {new} bars.")
    if record.get("qualified") is False:
        tell("Warning: these parameters are only their search's nearest miss: no candidate kept its limits.")


def _on_stored_bars(
    run: StoredRun, market: str | None, strategy: type[Strategy], setup: BacktestOptions, training: pd.Index
) -> Backtest:
    bars, money = run.bars(market), setup.money(stored_costs(run, market))
    end = training[-1] if setup.start is None and setup.end is None else setup.end
    span = find_span(pd.DatetimeIndex(bars.index), training[0] if setup.start is None else setup.start, end)
    return Backtest._of_checked(strategy, bars, span, run.data["timeframe"], *money)


def _resampled_alike(run: StoredRun, source: MarketOptions) -> MarketOptions:
    """The other options describe one file, so they do not carry over."""
    options = run.data["options"]
    source = replace(source, timeframe=source.timeframe or options.get("--timeframe"))
    if left_out := [f"{name} {text}".strip() for name, text in options.items() if name not in as_flags(source)]:
        tell(f"Warning: the run's own bars were read with {' '.join(left_out)}, and these are not.")
    return source


def compare_with_stored(run: StoredRun, result: Result) -> None:
    """For a replay that no flag has changed."""
    stored = run.winner().metrics
    if not same_metrics([result.metrics[name] for name in stored], list(stored.values())):
        tell(
            f"Warning: these results differ from those stored in run {run.id}. "
            "Evoback, or something that the strategy depends on, has changed since."
        )
