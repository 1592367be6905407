"""The strategy and the parameters that `signal` and `export` go by: a run's winner, or those that flags name."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from backtest import Strategy, load_strategy
from backtest.runs import Backtester, StoredRun, dated_record, stored_strategy, winner_record
from features.durations import format_duration
from ui.terminal import files
from ui.terminal.options import ParamFlags, parse_params
from ui.terminal.replay import winner_of
from ui.terminal.streams import tell


class Followed(NamedTuple):
    strategy: type[Strategy]
    params: dict[str, Any]
    record: dict[str, Any]
    """What is known of the winner that they are. Once a flag has changed one: the timeframe and `trained_to`."""
    warnings: list[str]

    def about_timeframe(self, tester: Backtester) -> Iterator[str]:
        old, new = self.record.get("timeframe"), format_duration(tester.timeframe)
        if old not in (None, new):
            yield f"The winner's windows count {old} bars, and these are {new} bars."


def follow(run: StoredRun | None, named: str | None, chosen: ParamFlags, doing: str) -> Followed:
    """One of `run` and `named` is given."""
    record, warnings = winner_record(run) if run else {}, list[str]()
    strategy, origin = stored_strategy(run) if run and named is None else (load_strategy(str(named)), named)
    if run:
        tell(f"{doing} the {winner_of(run)}'s winner from {run.id}, with {origin}.")
        if named is not None and run.strategy.changes_in(strategy):
            warnings.append(f"{named} is not the source that the run searched with, so its verdict may not hold.")
    from_file, beside = files.read_params(chosen.params) if chosen.params else ({}, {})
    params = record.get("params", {}) | from_file | parse_params(strategy, chosen.param)
    record = record or dated_record(beside)
    if record.get("verdict") and params != record["params"]:
        warnings.append("These are not the winner's parameters, so the run's verdict does not hold for them.")
        record = {name: record.get(name) for name in ("timeframe", "trained_to")}
    if record.get("verdict") not in (None, "edge"):
        warnings.append(f"The run's verdict was {record['verdict']}: it has not shown that these orders make money.")
    if record.get("qualified") is False:
        warnings.append("These parameters fail their search's constraints, as every candidate did.")
    return Followed(strategy, params, record, warnings)
