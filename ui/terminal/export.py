"""The `export` command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ui.terminal.command import warn
from ui.terminal.data_options import DataOptions, load
from ui.terminal.options import DEFAULT_STORE, Json, LiveOptions, ParamFlags, StoreFile, given, option
from ui.terminal.report import strategy_file
from ui.terminal.streams import tell

if TYPE_CHECKING:
    from backtest.runs import StoredRun

_USUAL_TIMEFRAME = "15m"  # as in the other commands, whose demo market has it


def export(
    out: Annotated[Path, Option(metavar="FILE", help=".py: the strategy with new defaults. .pine: for TradingView.")],
    data: DataOptions,
    setup: LiveOptions,
    chosen: ParamFlags,
    run: Annotated[str | None, option("Store", "Export this run's winner: its ID, or last.", metavar="ID")] = None,
    store: StoreFile = DEFAULT_STORE,
    as_json: Json = False,
) -> None:
    """Write a strategy with its parameters as Python, or as a Pine script."""
    from backtest import InputError
    from backtest.runs import Store
    from ui.terminal import files, printing

    setup.check(run)
    if (suffix := out.suffix.lower()) not in (".py", ".pine"):
        raise InputError(
            "End the name of --out with .py for Python, or with .pine for TradingView. "
            "`runs export` writes a run's trials, and its winner as JSON."
        )
    stored = None if run is None else Store(store).run(run)
    source = strategy_file(setup.strategy or (stored.strategy.reference if stored else ""))
    files.check_output(
        out, [*data.inputs, *(stored.files if stored else ()), chosen.params, source, store.expanduser()]
    )
    written, warnings = (_python if suffix == ".py" else _pine)(out, stored, data, setup, chosen)
    if as_json:
        printing.print_json({"run": stored and stored.id, "files": list(map(str, written)), "warnings": warnings})
    else:
        printing.say(f"Wrote {', '.join(map(str, written))}{f' from run {stored.id}' if stored else ''}.")
        if suffix == ".pine":
            printing.say("Paste it into TradingView's Pine editor. Its header says where the fills differ from ours.")
    for warning in warnings:
        warn(warning)


def _python(
    out: Path, run: "StoredRun | None", data: DataOptions, setup: LiveOptions, chosen: ParamFlags
) -> tuple[list[Path], list[str]]:
    from backtest import InputError
    from backtest.runs import python_export
    from ui.terminal import files
    from ui.terminal.following import follow

    if given(data) or given(setup).keys() - {"strategy"}:
        raise InputError("A .py strategy holds no bars, costs or cash. Give those when you run it.")
    followed = follow(run, setup.strategy, chosen, "Exporting")
    code = python_export(followed.strategy, followed.params, followed.record)
    return files.write_code(out, code), followed.warnings


def _pine(
    out: Path, run: "StoredRun | None", data: DataOptions, setup: LiveOptions, chosen: ParamFlags
) -> tuple[list[Path], list[str]]:
    from backtest.runs import pine_export
    from features.durations import format_duration, parse_duration
    from ui.terminal import files
    from ui.terminal.following import follow
    from ui.terminal.replay import backtester_for
    from ui.terminal.stand_in_bars import stand_in_bars

    followed = follow(run, setup.strategy, chosen, "Exporting")
    if run:
        tester = backtester_for(run, followed.strategy, data, setup)
    elif data.names_markets or data.reading.keys() - {"timeframe"}:
        tester = setup.request(data).open(followed.strategy, load)
    else:
        timeframe = data.timeframe or followed.record.get("timeframe")
        request = setup.request(replace(data, timeframe=timeframe))
        length = str(timeframe or _USUAL_TIMEFRAME)
        bars = stand_in_bars(length, request.markets[0].terms.calendar)
        request = replace(request, start=None, end=None)
        tester = request.on_bars(followed.strategy, [bars], request.read_references(load), parse_duration(length))
    script = pine_export(tester, followed.params, followed.record)
    files.write_bytes(out, script.text.encode())
    tell(f"The script is for {format_duration(tester.timeframe)} bars.")
    return [out], [*followed.warnings, *followed.about_timeframe(tester), *script.warnings]
