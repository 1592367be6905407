"""evoback's command line: `poetry run python cli.py COMMAND` in a checkout, `evoback COMMAND` once installed."""

import atexit
import gc
from typing import Annotated

import typer

from ui.terminal import stored_runs
from ui.terminal.check_device import check_device
from ui.terminal.command import command
from ui.terminal.describe_data import data
from ui.terminal.export import export
from ui.terminal.fetch import fetch
from ui.terminal.list_strategies import strategies
from ui.terminal.new_strategy import new
from ui.terminal.report import report
from ui.terminal.run_backtest import backtest
from ui.terminal.run_search import discover, optimize, walk_forward
from ui.terminal.serve_ui import ui
from ui.terminal.signal import signal
from ui.terminal.streams import own_descriptors

COMMANDS = {
    "backtest": command(backtest),
    "optimize": command(optimize),
    "walk-forward": command(walk_forward),
    "discover": command(discover),
    "report": command(report),
    "signal": command(signal),
    "export": command(export),
    "ui": command(ui),
    "strategies": command(strategies),
    "new": command(new),
    "data": command(data),
    "fetch": command(fetch),
    "check-device": command(check_device),
}
RUNS_COMMANDS = {
    "list": command(stored_runs.list_runs),
    "show": command(stored_runs.show),
    "compare": command(stored_runs.compare),
    "export": command(stored_runs.export),
    "delete": command(stored_runs.delete),
}

app = typer.Typer(
    help="Backtest a trading strategy, evolve its parameters, and learn whether the result is an edge or luck.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
runs = typer.Typer(help="List, show, compare, export and delete stored runs.", no_args_is_help=True)
app.add_typer(runs, name="runs")
for group, commands in ((app, COMMANDS), (runs, RUNS_COMMANDS)):
    for name, function in commands.items():
        group.command(name)(function)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import distributions

        print("evoback", next((each.version for each in distributions(name="evoback")), "(not installed)"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Those that come before a command."""


def main() -> None:
    # The libraries make many objects that last, which the collector need not look through again and again.
    gc.set_threshold(50_000, 20, 20)
    atexit.register(gc.freeze)
    with own_descriptors():
        app()


if __name__ == "__main__":
    main()
