"""The `optimize` and `walk-forward` commands."""

import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ui.terminal.command import advise, tell
from ui.terminal.engine_options import EngineOptions
from ui.terminal.market_options import MarketOptions
from ui.terminal.options import DEFAULT_STORE, BacktestOptions, Json, SearchOptions, StoreFile, as_flags, flag, option
from ui.terminal.report import ReportFile, inputs_of, strategy_file, write_report

if TYPE_CHECKING:
    from backtest import Engine
    from backtest.markets import Markets
    from backtest.runs.search import SearchSettings
    from backtest.runs.session import Session
    from backtest.runs.store.recording import Recorder

_LENGTH = "Bars, or a duration such as 180d, in each"
_HOLDOUT = 0.2


@dataclass(frozen=True)
class StoreOptions:
    store: StoreFile = DEFAULT_STORE
    resume: Annotated[
        str | None, option("Store", "Finish or extend this stored run: its ID, or last.", metavar="ID")
    ] = None
    report: ReportFile = None


def optimize(
    source: MarketOptions,
    setup: BacktestOptions,
    search: SearchOptions,
    machine: EngineOptions,
    keep: StoreOptions,
    holdout: Annotated[
        float | None, option("Search", "The last share of the span, kept back to judge the winner.", default="0.2")
    ] = None,
    as_json: Json = False,
) -> None:
    """Evolve a strategy's parameters, and judge the winner on bars that the search never saw."""
    from backtest.runs.optimization import Optimization

    request = _Request(Optimization.kind, source, setup, search, keep, {"holdout": holdout})
    share = _HOLDOUT if holdout is None else holdout
    _run(request, lambda markets, settings: Optimization(markets, settings, share), machine, as_json)


def walk_forward(
    source: MarketOptions,
    setup: BacktestOptions,
    search: SearchOptions,
    machine: EngineOptions,
    keep: StoreOptions,
    train: Annotated[str | None, option("Folds", f"{_LENGTH} training span.", default="half of the span")] = None,
    test: Annotated[str | None, option("Folds", f"{_LENGTH} test span.", default="a tenth of the span")] = None,
    anchored: Annotated[bool, option("Folds", "Start every training span at the first bar.", "--anchored")] = False,
    as_json: Json = False,
) -> None:
    """Search afresh before each of several test spans, and judge those spans joined together."""
    from backtest.runs.walking import WalkForward

    lengths = _length(train), _length(test)
    own: dict[str, object] = {"train": lengths[0], "test": lengths[1], "anchored": anchored or None}
    request = _Request(WalkForward.kind, source, setup, search, keep, own)
    _run(request, lambda markets, settings: WalkForward(markets, settings, *lengths, anchored), machine, as_json)


@dataclass(frozen=True)
class _Request:
    kind: str
    source: MarketOptions
    setup: BacktestOptions
    search: SearchOptions
    keep: StoreOptions
    own: dict[str, object]
    """The settings that only this command has; None where no flag was given."""


_Begin = Callable[["Markets", "SearchSettings"], "Session[Any]"]


def _run(request: _Request, begin: _Begin, machine: EngineOptions, as_json: bool) -> None:
    from ui.terminal import printing

    if report := request.keep.report:
        _check_report(request, report)
    # What a strategy prints must not land among the results.
    with redirect_stdout(sys.stderr), machine.start() as engine:
        resume = request.keep.resume
        with _create(request, begin) if resume is None else _reopen(request, resume) as recorder:
            command = _resume_command(request, recorder.id, machine)
            advise(f"To carry on: {command}")
            tell(f"Run {recorder.id} | Seed {recorder.session.seed} | {engine}")
            _advance(recorder, engine, command)
            summary, mode = recorder.stored.summary(), str(engine)
    assert summary  # it was judged, and nobody else could step it since
    if report:
        from ui.report.contents import run_account

        write_report(report, run_account(recorder.stored))
    if as_json:
        printing.print_json(summary)
        if summary["looks"] and summary["looks"]["warning"]:
            tell(f"Warning: {summary['looks']['warning']}")
        return
    printing.say(f"{recorder.stored.strategy.name} on {recorder.stored.data['label']} | {mode}", "bold")
    printing.print_run(summary)
    printing.say(f"\nStored as run {recorder.id} in {request.keep.store}.")


def _check_report(request: _Request, report: Path) -> None:
    from backtest.runs.store.reading import Store
    from ui.terminal.files import check_output

    keep = request.keep
    run = None if keep.resume is None else Store(keep.store).run(keep.resume)
    inputs = [*request.source.files, strategy_file(request.setup.strategy_name), keep.store.expanduser()]
    check_output(report, [*inputs, *inputs_of(run)] if run else inputs)


def _advance(recorder: "Recorder[Any]", engine: "Engine", command: str) -> None:
    from backtest import InputError, WorkerError
    from backtest.runs.store.database import StoreError
    from ui.terminal.progress import SearchProgress

    try:
        with SearchProgress(recorder.session.searches) as progress:
            recorder.run(engine, progress.show)
    except (InputError, WorkerError) as error:
        # A resumed search breeds the same candidates again, so it would fail in the same place for ever.
        is_searching = not (isinstance(error, StoreError) or all(each.stopped for each in recorder.session.searches))
        if is_searching and (done := recorder.stored.generations_to_end_at()):
            error.add_note(f"To end the search here and judge what it has found: {command} --generations {done}")
        raise


def _create(request: _Request, begin: _Begin) -> "Recorder[Any]":
    from backtest.runs.store.recording import Recorder

    markets, source = request.setup.build(request.source), request.source
    session, files = begin(markets, request.search.settings(markets.lead)), source.files if source.names else ()
    return Recorder.create(
        request.keep.store, session, label=source.label, options=as_flags(source.common), files=files
    )


def _reopen(request: _Request, id: str) -> "Recorder[Any]":
    from backtest import InputError
    from backtest.runs.resuming import reopen
    from backtest.runs.store.reading import Store
    from ui.labels import STOPS
    from ui.terminal.contradictions import refuse_contradictions

    run, search = Store(request.keep.store).run(id), request.search
    if run.kind != request.kind:
        raise InputError(f"Run {run.id} was made by `{run.kind}`. Resume it with `{run.kind} --resume {run.id}`.")
    recorder = reopen(
        run,
        strategy=request.setup.strategy,
        generations=search.generations,
        patience=search.patience,
        time_limit=search.time_limit,
        check=lambda session: refuse_contradictions(run, session, request.source, request.setup, search, request.own),
    )
    if request.setup.strategy is None and not run.strategy.is_in_place():
        tell(f"{run.strategy.path or run.strategy.name} is gone, so this runs the stored copy of the strategy.")
    searches = recorder.session.searches
    tell(f"Resuming on the stored bars, after {sum(each.population.generation for each in searches):,} generations.")
    if all(each.stopped for each in searches):
        reasons = searches[-1].limits_reached
        remedy = "" if "exhausted" in reasons else f" A larger {' and '.join(map(flag, reasons))} would extend it."
        tell(f"The search is over: {STOPS[reasons[0]]}.{remedy}")
    return recorder


def _resume_command(request: _Request, id: str, machine: EngineOptions) -> str:
    script = sys.argv[0]
    words = [sys.executable, script] if script.endswith(".py") else [script]
    words += [request.kind, "--resume", id]
    if request.keep.store != DEFAULT_STORE:
        words += ["--store", str(Path(request.keep.store).expanduser().absolute())]
    if request.keep.report:
        words += ["--report", str(request.keep.report.absolute())]
    words += [word for pair in as_flags(machine).items() for word in pair if word]
    return shlex.join(words)


def _length(text: str | None) -> int | str | None:
    return int(text) if text and text.isascii() and text.isdigit() else text
