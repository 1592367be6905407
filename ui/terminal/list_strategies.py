"""The `strategies` command."""

from typing import Annotated, Any

from typer import Option

from ui.sections.model import Table
from ui.terminal.options import Json


def strategies(
    strategy: Annotated[
        str | None, Option(metavar="NAME", help="Only this built-in, file.py or file.py:Class.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the built-in strategies and their parameters."""
    from backtest import load_strategy
    from backtest.strategy import builtin_names, describe_strategy
    from ui.terminal import printing

    names = builtin_names() if strategy is None else [strategy]
    found = [{"name": name, **describe_strategy(load_strategy(name))} for name in names]
    if as_json:
        printing.print_json({"strategies": found})
        return
    for each in found:
        printing.say(each["name"], "bold")
        printing.say(each["description"])
        rows = [[name, spec["kind"], _searched(spec), str(spec["default"])] for name, spec in each["params"].items()]
        if rows:
            printing.print_table(Table(("Parameter", "Kind", "Searched", "Default"), rows, left=4))
        printing.say()


def _searched(spec: dict[str, Any]) -> str:
    if "options" in spec:
        return ", ".join(map(str, spec["options"]))
    if "blocks" in spec:
        return f"up to {spec['max_terms']} terms of {', '.join(spec['blocks'])}"
    is_unstepped = spec["step"] is None or (spec["step"] == 1 and spec["kind"] != "float")
    step = "" if is_unstepped else f" by {spec['step']}"
    return f"{spec['low']} to {spec['high']}{step}{', log scale' if spec['log'] else ''}"
