"""The `optimize`, `walk-forward` and `discover` commands."""

import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ui.labels import STOPS, flag, flag_words
from ui.terminal.command import advise, warn
from ui.terminal.data_options import DataOptions, load
from ui.terminal.engine_options import EngineOptions, brief_mode
from ui.terminal.options import (
    DEFAULT_STORE,
    DISCOVERY,
    BacktestOptions,
    DiscoveryOptions,
    Json,
    SearchOptions,
    StoreFile,
    given,
    option,
)
from ui.terminal.report import ReportFile, inputs_of, strategy_file, write_report
from ui.terminal.streams import tell

if TYPE_CHECKING:
    from backtest import Engine
    from backtest.runs import Holdout, Runner, WalkForward

_LENGTH = "Bars, or a duration such as 180d, in each"
_Holdout = Annotated[
    float | None, option("Search", "The last share of the span, for judging out-of-sample.", default="0.2")
]


@dataclass(frozen=True)
class StoreOptions:
    store: StoreFile = DEFAULT_STORE
    resume: Annotated[
        str | None, option("Store", "Finish or extend this stored run: its ID, or last.", metavar="ID")
    ] = None
    report: ReportFile = None


def optimize(
    data: DataOptions,
    setup: BacktestOptions,
    search: SearchOptions,
    machine: EngineOptions,
    storing: StoreOptions,
    holdout: _Holdout = None,
    as_json: Json = False,
) -> None:
    """Evolve a strategy's parameters, and judge the winner out-of-sample."""
    from backtest.runs import Holdout

    _run(_Flags(data, setup, search, machine, storing, Holdout, _set(holdout=holdout)), as_json)


def walk_forward(
    data: DataOptions,
    setup: BacktestOptions,
    search: SearchOptions,
    machine: EngineOptions,
    storing: StoreOptions,
    train: Annotated[str | None, option("Folds", f"{_LENGTH} training span.", default="half of the span")] = None,
    test: Annotated[str | None, option("Folds", f"{_LENGTH} test span.", default="a tenth of the span")] = None,
    anchored: Annotated[bool, option("Folds", "Start every training span at the first bar.", "--anchored")] = False,
    refit: Annotated[bool, option("Folds", "End with a search on the latest bars, for `signal`.", "--refit")] = False,
    as_json: Json = False,
) -> None:
    """Search afresh before each of several test spans, and judge those spans joined together."""
    from backtest.runs import WalkForward

    folds = _set(train=_length(train), test=_length(test), anchored=anchored or None, refit=refit or None)
    _run(_Flags(data, setup, search, machine, storing, WalkForward, folds), as_json)


def discover(
    data: DataOptions,
    setup: BacktestOptions,
    search: DiscoveryOptions,
    machine: EngineOptions,
    storing: StoreOptions,
    holdout: _Holdout = None,
    keep: Annotated[int | None, option(DISCOVERY, "At most this many strategies.", default="10")] = None,
    template: Annotated[
        str | None, option(DISCOVERY, "A strategy with a Condition.", default="discover", metavar="FILE")
    ] = None,
    out: Annotated[Path | None, option(DISCOVERY, "Write each strategy into this folder.", metavar="DIR")] = None,
    as_json: Json = False,
) -> None:
    """Search for trading rules, keep a few that differ, and judge each out-of-sample."""
    from backtest import InputError
    from backtest.runs import Discovery
    from backtest.strategy import DISCOVERY_TEMPLATE

    if template and setup.strategy:
        raise InputError("--template and --strategy both name the template. Give one of them.")
    setup = replace(setup, strategy=template or setup.strategy or (None if storing.resume else DISCOVERY_TEMPLATE))
    _run(_Flags(data, setup, search, machine, storing, Discovery, _set(holdout=holdout, keep=keep), out), as_json)


def _set(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class _Flags:
    data: DataOptions
    setup: BacktestOptions
    search: SearchOptions
    machine: EngineOptions
    storing: StoreOptions
    method: "type[Holdout | WalkForward]"
    of_method: dict[str, Any]
    """The fields of `method` that flags have set."""
    out: Path | None = None
    """The folder for discovered strategies."""


def _run(flags: _Flags, as_json: bool) -> None:
    from backtest.runs import reuse_warnings
    from ui.sections.verdict import permutations_advice
    from ui.terminal import found_files, printing
    from ui.terminal.summaries import costs_lines, print_run

    storing = flags.storing
    if storing.report:
        _check_report(flags, storing.report)
    if flags.out:
        found_files.prepare_folder(flags.out, is_new_run=storing.resume is None)
    with (
        flags.machine.start() as engine,
        _start(flags) if storing.resume is None else _reopen(flags, storing.resume) as runner,
    ):
        run = runner.stored
        command = _resume_command(flags, run.id)
        advise(f"To carry on: {command}")
        started_on = str(engine)
        tell(f"Run {run.id} | Seed {run.request.search.seed} | {started_on}")
        costs = costs_lines(runner.tester)
        if as_json:
            tell(costs)
        _finish(runner, engine, command)
        judged, mode = run.judged(), brief_mode(engine) if str(engine) == started_on else str(engine)
    assert judged  # nobody else could step it since
    summary, evidence = judged
    if flags.out:
        summary = found_files.write_strategies(flags.out, run, summary)
    if storing.report:
        from ui.sections.analysis import usual_heat_map
        from ui.sections.reports import run_report

        write_report(storing.report, run_report(run, None, usual_heat_map(run, runner.tester)))
    advice = permutations_advice(run, command)
    if as_json:
        printing.print_json(summary)
        if advice:
            tell(" ".join(advice))
        for warning in reuse_warnings(summary):
            warn(warning)
        return
    printing.say(f"{run.strategy.name} on {run.label} | {mode}", "bold")
    printing.say(costs)
    print_run(run, summary, evidence)
    if advice:
        printing.say("\n{}\n  {}".format(*advice))
    printing.say(f"\nStored as run {run.id} in {storing.store}.")
    if summary.get("strategies"):
        printing.say(found_files.whereabouts(summary, command))


def _check_report(flags: _Flags, report: Path) -> None:
    from backtest.runs import Store
    from ui.terminal.files import check_output

    storing = flags.storing
    run = None if storing.resume is None else Store(storing.store).run(storing.resume)
    inputs = [*flags.data.inputs, strategy_file(flags.setup.strategy_name), storing.store.expanduser()]
    check_output(report, [*inputs, *inputs_of(run)] if run else inputs)


def _finish(runner: "Runner", engine: "Engine", command: str) -> None:
    from backtest import InputError, WorkerError
    from backtest.runs import StoreError
    from ui.terminal.progress import SearchProgress

    with SearchProgress(runner.searches) as progress:
        try:
            runner.advance(engine, progress.show)
        except (InputError, WorkerError) as error:
            # A resumed search breeds the same candidates again, so it would fail in the same place for ever.
            if not isinstance(error, StoreError) and (done := runner.stored.generations_to_end_at()):
                error.add_note(f"To end the search here and judge what it has found: {command} --generations {done}")
            raise
        runner.conclude(engine, progress.show_stage)


def _start(flags: _Flags) -> "Runner":
    from backtest import load_strategy
    from backtest.runs import Request, Runner

    strategy = load_strategy(flags.setup.strategy_name)
    request = Request(flags.setup.request(flags.data), flags.search.settings(strategy), flags.method(**flags.of_method))
    return Runner.start(request, strategy, flags.storing.store, load)


def _reopen(flags: _Flags, id: str) -> "Runner":
    from backtest import InputError
    from backtest.runs import Store, reopen
    from ui.terminal.resume_checks import check_resume_flags

    run, search = Store(flags.storing.store).run(id), flags.search
    if run.kind != flags.method.kind:
        raise InputError(f"Run {run.id} was made by `{run.kind}`. Resume it with `{run.kind} --resume {run.id}`.")
    runner = reopen(
        run,
        strategy=flags.setup.strategy,
        generations=search.generations,
        patience=search.patience,
        time_limit=search.time_limit,
        permutations=search.permutations,
        check=lambda runner: check_resume_flags(runner, flags.data, flags.setup, search, flags.of_method),
    )
    if flags.setup.strategy is None and not run.strategy.is_in_place():
        tell(f"{run.strategy.path or run.strategy.name} is gone, so this runs the stored copy of the strategy.")
    tell(f"Resuming on the stored bars, after {runner.generations:,} generations.")
    if runner.is_over:
        reasons = runner.searches[-1].limits_reached
        remedy = "" if "exhausted" in reasons else f" A larger {' and '.join(map(flag, reasons))} would extend it."
        tell(f"The search is over: {STOPS[reasons[0]]}.{remedy}")
    return runner


def _resume_command(flags: _Flags, id: str) -> str:
    script, storing = sys.argv[0], flags.storing
    program = [sys.executable, script] if script.endswith(".py") else [script]
    store = None if storing.store == DEFAULT_STORE else Path(storing.store).expanduser().absolute()
    settings = {"resume": id, "store": store, "report": storing.report and storing.report.absolute()}
    settings["out"] = flags.out and flags.out.absolute()
    return shlex.join([*program, flags.method.kind, *flag_words(settings | given(flags.machine))])


def _length(text: str | None) -> int | str | None:
    return int(text) if text and text.isascii() and text.isdigit() else text
