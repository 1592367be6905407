"""The `signal` command."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ui.labels import time_text
from ui.terminal.data_options import ReadFlags
from ui.terminal.options import DEFAULT_STORE, DisplayTz, Json, StoreFile, option
from ui.terminal.streams import tell

if TYPE_CHECKING:
    from backtest.data import Reading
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
    display_tz: DisplayTz = None,
    as_json: Json = False,
) -> None:
    """Show the position that a run's winner holds, and its order for the next open. No order is placed."""
    from backtest import InputError, load_strategy
    from backtest.runs import BacktestRequest, Store, next_order, plain, stored_strategy, stored_terms, winner_record
    from ui.sections.dates import Dates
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
    terms, cash = stored_terms(stored, file.stem), stored.request.backtest.cash
    request = BacktestRequest.on([flags.source(file)], terms, cash=cash, start=start, end=end)
    reading = _read(stored, request.markets[0].source, terms.calendar, warnings)
    tester = request.open(rules, lambda _: reading.bars)
    if tester.timeframe != stored.timeframe:
        raise _other_timeframe(stored, tester.timeframe)
    winner["params"], (job,) = tester.complete(winner["params"]), tester.jobs
    found = next_order(job, winner["params"])
    dated, is_late = Dates.of(tester, display_tz), _is_next_bar_under_way(reading, tester.timeframe, end)
    if is_late:
        found = found._replace(orders=[order for order in found.orders if order["type"] != "market"])
    warnings += [
        *_about_run(winner),
        *(_about_lateness(tester, reading) if is_late else _about_last_bar(tester, reading)),
        *_about_history(tester, winner),
        *_about_trading(found, tester),
    ]
    summary = plain(
        {
            **{key: winner[key] for key in ("run", "strategy", "params", "verdict", "timeframe")},
            "last_bar": {"time": tester.markets.times[-1], "close": job.columns["close"][-1]},
            "position": found.position,
            "order": found.order,
            "orders": found.orders,
            "at_close": found.at_close,
            "cooldown": found.cooldown,
            "warnings": warnings,
        }
    )
    if as_json:
        printing.print_json(summary)
    else:
        for line, style in signal_lines(dated(summary), is_late=is_late):
            printing.say(line, style)
    for warning in warnings:
        tell(f"Warning: {warning}")


def _read(run: "StoredRun", source: "DataSource", calendar: str | None, warnings: list[str]) -> "Reading":
    """Shorter bars are resampled to the run's. Its other options describe one file, so they do not carry over."""
    from features.durations import format_duration, parse_duration, whole_months
    from ui.terminal.replay import read_otherwise

    wanted, reading = run.timeframe, source.on_calendar(calendar).read()
    found = parse_duration(reading.description["timeframe"] or format_duration(wanted))
    if found < wanted and wanted % found == 0 and "timeframe" not in source.options:
        asked = run.request.backtest.markets[0].source.options.get("timeframe", "")
        longer = asked if asked and whole_months(asked)[0] else format_duration(wanted)  # months have no one length
        tell(f"Resampling the {format_duration(found)} bars to the run's {longer}.")
        reading = replace(source, options={**source.options, "timeframe": longer}).on_calendar(calendar).read()
    warnings += filter(None, [read_otherwise(run, source)])
    warnings += reading.description["warnings"]
    return reading


def _is_next_bar_under_way(reading: "Reading", timeframe: int, end: str | None) -> bool:
    """Whether resampling dropped an unfinished last bar that `--to` does not leave out anyway."""
    import pandas as pd

    from backtest.data import find_span

    if not reading.description["repairs"]["unfinished"]:
        return False
    times = pd.DatetimeIndex(reading.bars.index)
    with_next = pd.DatetimeIndex(times.append(times[-1:] + pd.Timedelta(timeframe)))
    return find_span(with_next, None, end)[1] == len(times)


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
        yield "These parameters fail their search's constraints, as every candidate did."


def _about_lateness(tester: "Backtester", reading: "Reading") -> Iterator[str]:
    yield (
        f"The last {reading.description['timeframe']} bar is unfinished, and was left out: the data ends at "
        f"{time_text(reading.end)} UTC. Its open has passed, so there is no order for it. Run this again after its "
        f"close, or see what was due at that open with --to {tester.markets.times[-1]:%Y-%m-%dT%H:%M:%S}."
    )


def _about_last_bar(tester: "Backtester", reading: "Reading") -> Iterator[str]:
    times = tester.markets.times
    length, now = timedelta(microseconds=tester.timeframe // 1000), _now()
    closes = min(times[-1] + length, reading.end)  # the market's close may cut a resampled bar short
    when = f"{time_text(closes)} UTC"
    if now < closes:
        before = f"{times[-2]:%Y-%m-%dT%H:%M:%S}"
        yield (
            f"The last bar may be unfinished: it lasts until {when}, and its signal can change until then. "
            f"Wait for its close, or leave it out with --to {before}."
        )
    elif now >= _next_bar(tester, closes) + length:
        yield f"The last bar is old: it closed at {when}. Unless the market has been shut since, get the latest bars."


def _next_bar(tester: "Backtester", closes: datetime) -> datetime:
    """When the bar after the last can start. Only a calendar knows of nights, weekends and holidays."""
    import numpy as np

    from features.durations import Timeframe

    if not isinstance(timeframe := tester.jobs[0].timeframe, Timeframe) or timeframe.misfit:
        return closes
    resumes = timeframe.calendar.resumes(np.array([int(closes.timestamp() * 10**6)]))
    return datetime.fromtimestamp(resumes[0] / 10**6, UTC)


def _about_history(tester: "Backtester", winner: dict[str, Any]) -> Iterator[str]:
    from backtest.runs import warm_up

    (job,) = tester.jobs
    yield from tester.all_warnings([winner["params"]])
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


def _about_trading(found: "NextOrder", tester: "Backtester") -> Iterator[str]:
    from backtest.runs import lot_note
    from ui.sections.dates import Dates

    if found.is_refused:
        yield "The last bar signals an entry, but its levels refuse it: one is missing, or on the wrong side."
    if found.is_too_small:
        yield f"An entry is signalled, but its quantity comes to nothing. {lot_note(tester.jobs[0])}".rstrip()
    if found.ruined_at:
        yield (
            f"The winner lost all its equity on these bars at {time_text(Dates.of(tester)(found.ruined_at))} UTC, "
            "and trades no more. To start afresh after that, use --from."
        )


def _now() -> datetime:
    return datetime.now(UTC)
