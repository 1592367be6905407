"""Prints JSON, lines, tables and sections. Users' text is never read as markup, by Rich or by the terminal."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from ui.sections.model import Banner, Facts, Notice, Section, Table, Text
from ui.terminal.streams import printable, results

_VERDICT_STYLES = {"edge": "bold green", "inconclusive": "bold yellow", "no_edge": "bold red"}


def print_json(summary: Mapping[str, Any]) -> None:
    print(json.dumps(summary, allow_nan=False), file=results())


def say(text: str = "", style: str | None = None) -> None:
    """Lines are left whole, so that they can be copied."""
    _console().print(printable(text), style=style, soft_wrap=True)


def print_table(table: Table) -> None:
    """Without a terminal to fit, no cell is wrapped."""
    headers = table.headers
    shown = RichTable(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, show_header=any(headers)
    )
    for number, header in enumerate(headers):
        is_left = number < table.left or (table.layout == "remarks" and number == len(headers) - 1)
        shown.add_column(printable(header), justify="left" if is_left else "right", overflow="fold")
    for row in table.rows:
        shown.add_row(*(printable(str(cell)) for cell in row))
    console = _console(width=None if _console().is_terminal else 1000)
    console.print()
    console.print(shown)


def print_sections(sections: Iterable[Section]) -> None:
    for section in sections:
        if section.title:
            say(f"\n{section.title}", "bold")
        if section.note:
            say(section.note, "dim")
        for part in section.parts:
            _print_part(part)


def _console(width: int | None = None) -> Console:
    return Console(file=results(), markup=False, highlight=False, emoji=False, width=width)


def _print_part(part: object) -> None:
    match part:
        case Table():
            print_table(part)
        case Text(text):
            say(f"\n{text}")
        case Notice(kind, text):
            say(f"\n{kind.capitalize()}: {text}", "yellow")
        case Banner(kind, title, lines):
            say(f"\n{title}", _VERDICT_STYLES[kind])
            say("\n".join(lines))
        case Facts(items):
            say("".join(f"\n{name}: {value}" for name, value in items))
        case _:
            raise TypeError(f"A terminal cannot show {type(part).__name__}.")
