"""HTML in which every plain string is escaped, so that users' text stays text."""

import html
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources

from ui.charts.style import Figure


class Html(str):
    """Markup that is safe as it stands."""


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    parts: Sequence[Html | Figure]


def tag(name: str, *children: object, kind: str | None = None) -> Html:
    """`kind` is the element's class."""
    inside = "".join(each if isinstance(each, Html) else _escaped(each) for each in children)
    return Html(f'<{name} class="{_escaped(kind)}">{inside}</{name}>' if kind else f"<{name}>{inside}</{name}>")


def heading(title: str, note: str = "") -> Html:
    return tag("div", tag("h2", title), tag("p", note) if note else "", kind="evo-heading")


def aside(text: str) -> Html:
    return tag("p", text, kind="evo-aside")


def notice(kind: str, text: str) -> Html:
    """`kind` is "info", "warning" or "error"."""
    return tag("div", text, kind=f"evo-notice evo-{kind}")


def code(text: str) -> Html:
    return tag("pre", text, kind="evo-code")


def command_line(text: str) -> Html:
    """Its lines break between options, and not at the hyphens inside them."""
    return tag("pre", *(tag("span", part) for part in re.split(r"(?<= )(?=--)", text)), kind="evo-code")


def figures(items: Iterable[tuple[str, str]]) -> Html:
    """A row of cards, each a label and its value."""
    cards = (tag("div", tag("span", label), tag("strong", value)) for label, value in items)
    return tag("div", *cards, kind="evo-figures")


def facts(items: Iterable[tuple[str, object]]) -> Html:
    return tag(
        "dl",
        *(tag(name, each) for pair in items for name, each in zip(("dt", "dd"), pair, strict=True)),
        kind="evo-facts",
    )


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1, remarks: bool = False) -> Html:
    """The first `left` columns are aligned to the left. With `remarks`, the last one explains its row."""
    kinds = [None if at < left else "evo-right" for at in range(len(headers))]
    if remarks:
        kinds = ["evo-name", *kinds[1:-1], "evo-remark"]

    def line(cell: str, values: Sequence[object]) -> Html:
        return tag("tr", *(tag(cell, each, kind=kind) for each, kind in zip(values, kinds, strict=True)))

    body = tag("tbody", *(line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", headers)), body), kind="evo-table")


def asset(name: str) -> str:
    return resources.files("ui.report").joinpath(name).read_text(encoding="utf-8")


def _escaped(value: object) -> str:
    return html.escape(str(value)).encode(errors="replace").decode()  # a file's name may hold bytes that are no text
