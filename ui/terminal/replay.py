"""Sets up `backtest --run`: a stored winner, with the run's bars, span, costs and cash unless flags give others."""

from dataclasses import replace

import pandas as pd

from backtest import Backtest, InputError, load_strategy
from backtest.data.span import find_span
from backtest.runs.resuming import same_metrics, stored_backtest, stored_strategy
from backtest.runs.store.reading import StoredRun
from backtest.simulation.result import Result
from backtest.strategy.base import Params
from features.durations import format_duration
from ui.terminal.command import tell
from ui.terminal.data_options import DataOptions
from ui.terminal.options import BacktestOptions, as_flags, flag, given


def replay(run: StoredRun, source: DataOptions, setup: BacktestOptions) -> tuple[Backtest, Params]:
    winner = run.winner()
    if source.data is None and given(source):
        flags = " and ".join(map(flag, given(source)))
        raise InputError(f"The bars of run {run.id} are stored as they were read. To use {flags}, give --data too.")
    strategy, origin = (
        stored_strategy(run) if setup.strategy is None else (load_strategy(setup.strategy), setup.strategy)
    )
    tell(f"Replaying the {'last fold' if run.folds > 1 else 'run'}'s winner from {run.id}, with {origin}.")
    if setup.strategy is not None and run.strategy.changes_in(strategy):
        tell("Warning: that is not the source that the run searched with, so the results may differ.")
    money = {name: given(setup).get(name, run.settings[name]) for name in ("fee_bps", "slippage_bps", "cash")}
    setup = replace(setup, **money)
    if source.data is not None:
        test = setup.on(strategy, _other_bars(run, source))
        if test._job.timeframe != run.data["timeframe"]:
            old, new = format_duration(run.data["timeframe"]), format_duration(test._job.timeframe)
            tell(f"Warning: the winner's windows count {old} bars, and these are {new} bars.")
        return test, winner.params
    stored = stored_backtest(run, strategy)
    bars, training = stored._bars, winner.equity.index
    end = training[-1] if setup.start is None and setup.end is None else setup.end
    span = find_span(pd.DatetimeIndex(bars.index), training[0] if setup.start is None else setup.start, end)
    return Backtest._of_checked(strategy, bars, span, stored._job.timeframe, *setup.money()), winner.params


def _other_bars(run: StoredRun, source: DataOptions) -> pd.DataFrame:
    """They are resampled as the run's were. The other options describe one file, so they do not carry over."""
    options = run.data["options"]
    source = replace(source, timeframe=source.timeframe or options.get("--timeframe"))
    if left_out := [f"{name} {text}".strip() for name, text in options.items() if name not in as_flags(source)]:
        tell(f"Warning: the run's own bars were read with {' '.join(left_out)}, and these are not.")
    return source.load()


def compare_with_stored(run: StoredRun, result: Result) -> None:
    """For a replay that no flag has changed."""
    stored = run.winner().metrics
    if not same_metrics([result.metrics[name] for name in stored], list(stored.values())):
        tell(
            f"Warning: these results differ from those stored in run {run.id}. "
            "Evoback, or something that the strategy depends on, has changed since."
        )
