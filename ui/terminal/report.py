"""The `report` command, and the `--report` option of others."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ui.terminal.options import DEFAULT_STORE, DisplayTz, StoreFile
from ui.terminal.stored_runs import Id
from ui.terminal.streams import tell

if TYPE_CHECKING:
    from backtest.runs import StoredRun
    from ui.sections.model import Report, Section

ReportFile = Annotated[Path | None, Option(metavar="FILE", help="Also write a report, as one HTML file.")]


def report(
    id: Id,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write it.", show_default="run-ID.html")] = None,
    store: StoreFile = DEFAULT_STORE,
    display_tz: DisplayTz = None,
    heat_map: Annotated[
        str | None, Option(metavar="X,Y", help="Add a heat map of two parameters. This runs the run's strategy.")
    ] = None,
) -> None:
    """Write a stored run's report: one HTML file that opens offline."""
    from backtest.runs import Store
    from ui.sections.reports import run_report
    from ui.terminal.files import check_output

    run = Store(store).run(id)
    file = out or Path(f"run-{run.id}.html")
    check_output(file, inputs_of(run))
    write_report(file, run_report(run, display_tz, _heat_map(run, heat_map)))


def _heat_map(run: "StoredRun", asked: str | None) -> "list[Section]":
    """Unless one is asked for, how to get one: a report runs no stored code by itself."""
    from backtest import InputError
    from backtest.runs import heat_map_axes, stored_heat_map
    from ui.sections.analysis import heat_map_section
    from ui.sections.model import Section

    usual = heat_map_axes(run)[:2]
    if asked is None:
        how = f"`report {run.id} --heat-map {','.join(usual)}` adds one here. That runs the strategy."
        return [Section("Heat map around the winner", how, [])] * (len(usual) == 2 and run.strategy.origin != "python")
    if len(names := [name.strip() for name in asked.split(",")]) != 2:
        raise InputError(f"--heat-map takes two parameters with a comma between them, not {asked!r}.")
    return [heat_map_section(run, stored_heat_map(run, names[0], names[1]))]


def inputs_of(run: "StoredRun") -> list[Path]:
    """The files that a report must not replace."""
    return [run.store.path, *run.files, *([Path(run.strategy.path)] if run.strategy.path else [])]


def strategy_file(name: str) -> Path:
    """The file that --strategy would name."""
    return Path(name.partition(".py:")[0].removesuffix(".py") + ".py")


def write_report(file: Path, shown: "Report") -> None:
    from ui.report.document import document
    from ui.terminal.files import write_file

    content = document(shown)
    write_file(file, lambda draft: draft.write_bytes(content))
    tell(f"Wrote the report to {file}.")
