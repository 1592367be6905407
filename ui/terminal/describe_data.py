"""The `data` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from ui.labels import data_facts
from ui.sections.model import Table
from ui.terminal.command import warn
from ui.terminal.data_options import ReadFlags
from ui.terminal.options import Json


def data(
    file: Annotated[Path, Argument(metavar="FILE", help="A file, a folder of them, or a glob in quotes.")],
    flags: ReadFlags,
    as_json: Json = False,
) -> None:
    """Show how a data file is understood: its columns, zone, timeframe, span, gaps and repairs."""
    from backtest.runs import describe_with_flaws
    from ui.sections.dates import Dates
    from ui.terminal import printing

    reading = flags.source(file).read()
    found = describe_with_flaws(reading)
    if as_json:
        printing.print_json(found)
    else:
        dated = Dates([reading.source_index, reading.bars.index])
        printing.say(found["source"], "bold")
        printing.print_table(Table(("", ""), list(data_facts(dated(found))), left=2))
        ends = dated(reading.bars.iloc[sorted({0, len(reading.bars) - 1})])
        rows = [
            [str(time).removesuffix("+00:00"), *(f"{value:.12g}" for value in bar)] for time, *bar in ends.itertuples()
        ]
        printing.print_table(Table(("First and last", *map(str.title, ends.columns)), rows))
        if found["notes"]:
            printing.say("\n" + "\n".join(found["notes"]))
    for message in found["warnings"]:
        warn(message)
