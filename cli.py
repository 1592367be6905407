"""evoback's command line: `poetry run python cli.py COMMAND` in a checkout, `evoback COMMAND` once installed."""

import typer

from ui.terminal.command import command
from ui.terminal.list_strategies import strategies
from ui.terminal.run_backtest import backtest
from ui.terminal.run_search import optimize, walk_forward

COMMANDS = {
    "backtest": command(backtest),
    "optimize": command(optimize),
    "walk-forward": command(walk_forward),
    "strategies": command(strategies),
}

app = typer.Typer(
    help="Backtest a trading strategy, evolve its parameters, and learn whether the result is an edge or luck.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for name, function in COMMANDS.items():
    app.command(name)(function)


def main() -> None:
    app()


if __name__ == "__main__":
    main()
