"""The `data` command."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from ui.terminal.command import tell
from ui.terminal.data_options import ReadFlags
from ui.terminal.options import Json

_SEPARATORS = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}


def data(
    file: Annotated[Path, Argument(metavar="FILE", help="A file, a folder of them, or a glob in quotes.")],
    flags: ReadFlags,
    as_json: Json = False,
) -> None:
    """Show how a data file is understood: its columns, zone, timeframe, span, gaps and repairs."""
    from ui.terminal import printing

    reading = flags.read(file)
    found = reading.description
    if as_json:
        printing.print_json(found)
    else:
        printing.say(found["source"], "bold")
        printing.print_table(("", ""), _facts(found), left=2)
        ends = reading.bars.iloc[sorted({0, len(reading.bars) - 1})]
        rows = [
            [str(time).removesuffix("+00:00"), *(f"{value:.12g}" for value in bar)] for time, *bar in ends.itertuples()
        ]
        printing.print_table(("First and last", *map(str.title, ends.columns)), rows)
        if found["notes"]:
            printing.say("\n" + "\n".join(found["notes"]))
    for message in found["warnings"]:
        tell(f"Warning: {message}")


def _facts(found: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    from ui.labels import span_text

    first, gaps = found["files"][0], found["gaps"]
    separator = first["separator"] and f"separated by {_SEPARATORS.get(first['separator'], repr(first['separator']))}"
    sheet, decimal = first["sheet"] and f"sheet {first['sheet']!r}", first["decimal"] == "," and "decimal commas"
    if len(found["files"]) > 1:
        yield "Files", f"{len(found['files']):,}; the format and columns are those of {first['name']}"
    yield "Format", ", ".join(filter(None, (first["format"], first["encoding"], separator, sheet, decimal)))
    yield "Columns", ", ".join(f"{role} = {label}" for role, label in found["columns"].items())
    if first["unused_columns"]:
        yield "Not used", ", ".join(first["unused_columns"])
    yield "Times", first["dates"]
    yield "Zone", found["zone"]
    resampled = f", resampled from {found['source_timeframe']}" * (found["timeframe"] != found["source_timeframe"])
    yield "Timeframe", f"{found['timeframe'] or 'unknown: there is one bar'}{resampled}"
    yield "Span", f"{span_text(found['span'])} UTC, {found['bars']:,} bars"
    lacking = f"{gaps['count']:,} ({gaps['unusual']:,} unusual), with room for {gaps['missing_bars']:,} bars"
    yield "Gaps", lacking if gaps["count"] else "none"
    for gap in gaps["longest"]:
        yield "", f"{span_text(gap)}: {gap['missing_bars']:,} missing"
    repairs = [f"{kind.replace('_', ' ')}: {count:,}" for kind, count in found["repairs"].items() if count]
    yield "Repairs", ", ".join(repairs) or "none"
