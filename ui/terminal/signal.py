"""The `signal` command."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ui.labels import time_text
from ui.terminal.data_options import ReadFlags
from ui.terminal.options import DEFAULT_STORE, Json, StoreFile, option
from ui.terminal.streams import tell

if TYPE_CHECKING:
    import pandas as pd

    from backtest.runs import Backtester, DataSource, NextOrder, StoredRun


def signal(
    run: Annotated[str, option("Store", "The stored run whose winner to follow: its ID, or last.", metavar="ID")],
    data: Annotated[list[Path], option("Data", "One market's latest bars, with enough history.", metavar="FILE")],
    flags: ReadFlags,
    start: Annotated[
        str | None,
        option("Data", "When trading began, without a position.", "--from", default="the first bar", metavar="TIME"),
    ] = None,
    end: Annotated[
        str | None, option("Data", "The last bar to use.", "--to", default="the last bar", metavar="TIME")
    ] = None,
    strategy: Annotated[
        str | None, Option(metavar="FILE", help="The run's strategy, if it was defined in a notebook or script.")
    ] = None,
    store: StoreFile = DEFAULT_STORE,
    as_json: Json = False,
) -> None:
    """Show the position that a run's winner holds, and its order for the next open. No order is placed."""
    from backtest import InputError, load_strategy
    from backtest.runs import BacktestRequest, Store, next_order, plain, stored_costs, stored_strategy, winner_record
    from ui.terminal import printing
    from ui.terminal.signal_text import signal_lines

    file, *others = data  # a list, since a single option would silently keep the last
    if others:
        raise InputError(f"signal follows one market, and --data was given {len(data)} times. Run it once for each.")
    stored = Store(store).run(run)
    winner, warnings = winner_record(stored), list[str]()
    rules, origin = stored_strategy(stored) if strategy is None else (load_strategy(strategy), strategy)
    tell(f"Following the {'last fold' if stored.folds > 1 else 'run'}'s winner from {stored.id}, with {origin}.")
    if strategy is not None and stored.strategy.changes_in(rules):
        warnings.append(f"{strategy} is not the source that the run searched with, so its verdict may not hold.")
    costs, cash = stored_costs(stored, file.stem), stored.request.backtest.cash
    request = BacktestRequest.on([flags.source(file)], costs, cash=cash, start=start, end=end)
    tester = request.open(rules, lambda source: _read(stored, source, warnings))
    if tester.timeframe != stored.timeframe:
        raise _other_timeframe(stored, tester.timeframe)
    winner["params"], (job,) = tester.complete(winner["params"]), tester.jobs
    found = next_order(job, winner["params"])
    warnings += [*_about_run(winner), *_about_bars(tester, winner), *_about_trading(found)]
    summary = plain(
        {
            **{key: winner[key] for key in ("run", "strategy", "params", "verdict", "timeframe")},
            "last_bar": {"time": tester.markets.times[-1], "close": job.columns["close"][-1]},
            "position": found.position,
            "order": found.order,
            "cooldown": found.cooldown,
            "warnings": warnings,
        }
    )
    if as_json:
        printing.print_json(summary)
    else:
        for line, style in signal_lines(summary):
            printing.say(line, style)
    for warning in warnings:
        tell(f"Warning: {warning}")


def _read(run: "StoredRun", source: "DataSource", warnings: list[str]) -> "pd.DataFrame":
    """Shorter bars are resampled to the run's. Its other options describe one file, so they do not carry over."""
    from features.durations import format_duration, parse_duration
    from ui.terminal.replay import read_otherwise

    wanted, reading = run.timeframe, source.read()
    found = parse_duration(reading.description["timeframe"] or format_duration(wanted))
    if found < wanted and wanted % found == 0 and "timeframe" not in source.options:
        tell(f"Resampling the {format_duration(found)} bars to the run's {format_duration(wanted)}.")
        reading = replace(source, options={**source.options, "timeframe": format_duration(wanted)}).read()
    warnings += filter(None, [read_otherwise(run, source)])
    warnings += reading.description["warnings"]
    return reading.bars


def _other_timeframe(run: "StoredRun", found: int) -> Exception:
    from backtest import InputError
    from features.durations import format_duration

    wanted = format_duration(run.timeframe)
    return InputError(
        f"The winner of run {run.id} trades {wanted} bars, and these are {format_duration(found)} bars. "
        f"Give {wanted} bars, or shorter ones that add up to them, without --timeframe."
    )


def _about_run(winner: dict[str, Any]) -> Iterator[str]:
    if winner["verdict"] != "edge":
        yield f"The run's verdict was {winner['verdict']}: it has not shown that these orders make money."
    if not winner["qualified"]:
        yield "These parameters are only their search's nearest miss: no candidate kept its limits."


def _about_bars(tester: "Backtester", winner: dict[str, Any]) -> Iterator[str]:
    from backtest.runs import warm_up

    (job,), times = tester.jobs, tester.markets.times
    length, now = timedelta(microseconds=job.timeframe // 1000), _now()
    closes = times[-1] + length
    when = f"{time_text(closes)} UTC"
    if now < closes:
        before = f"{times[-2]:%Y-%m-%dT%H:%M:%S}"
        yield (
            f"The last bar may be unfinished: it lasts until {when}, and its signal can change until then. "
            f"Wait for its close, or leave it out with --to {before}."
        )
    elif now >= closes + length:
        yield f"The last bar is old: it closed at {when}. Unless the market has been shut since, get the latest bars."
    needs = warm_up(job, winner["params"])
    if job.bars < needs.bars:
        yield (
            f"Too few bars: the indicators need about {needs.bars:,} to warm up, and there are {job.bars:,}. "
            "A signal may be absent or wrong. Give more history."
        )
    elif needs.has_missing:
        yield (
            "Part of an entry or an exit has no value at the last bar, and so cannot fire. "
            "The bars may be too few, or lack a value that it reads."
        )


def _about_trading(found: "NextOrder") -> Iterator[str]:
    if found.is_refused:
        yield "The last bar signals an entry, but its levels refuse it: one is missing, or on the wrong side."
    if found.ruined_at:
        yield (
            f"The winner lost all its equity on these bars at {time_text(found.ruined_at)} UTC, "
            "and trades no more. To start afresh after that, use --from."
        )


def _now() -> datetime:
    return datetime.now(UTC)
