"""The `report` command, and the `--report` option of others."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ui.terminal.options import DEFAULT_STORE, DisplayTz, StoreFile
from ui.terminal.stored_runs import Id
from ui.terminal.streams import tell

if TYPE_CHECKING:
    from backtest.runs import StoredRun
    from ui.sections.model import Report

ReportFile = Annotated[Path | None, Option(metavar="FILE", help="Also write a report, as one HTML file.")]


def report(
    id: Id,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write it.", show_default="run-ID.html")] = None,
    store: StoreFile = DEFAULT_STORE,
    display_tz: DisplayTz = None,
) -> None:
    """Write a stored run's report: one HTML file that opens offline."""
    from backtest.runs import Store
    from ui.sections.reports import run_report
    from ui.terminal.files import check_output

    run = Store(store).run(id)
    file = out or Path(f"run-{run.id}.html")
    check_output(file, inputs_of(run))
    write_report(file, run_report(run, display_tz))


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
