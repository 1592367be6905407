"""A section's parts as HTML. Every plain string is escaped, so that users' text stays text."""

import html
import math
import re
from collections.abc import Sequence
from importlib import resources

import numpy as np
import pandas as pd

from ui.report.months import monthly_returns
from ui.sections.model import Banner, Cards, Code, Facts, HtmlPart, MonthlyReturns, Notice, Table, Text

_SHADES = 4  # each has a class in sections.css


class Html(str):
    """Markup that is safe as it stands."""


def tag(name: str, *children: object, kind: str | None = None) -> Html:
    """`kind` is the element's class."""
    inside = "".join(each if isinstance(each, Html) else _escaped(each) for each in children)
    return Html(f'<{name} class="{_escaped(kind)}">{inside}</{name}>' if kind else f"<{name}>{inside}</{name}>")


def title_block(title: str, subtitle: str = "") -> Html:
    return tag("header", tag("h1", title), tag("p", subtitle) if subtitle else "", kind="evo-title")


def heading(title: str, note: str = "") -> Html:
    return tag("div", tag("h2", title), tag("p", note) if note else "", kind="evo-heading")


def render(part: HtmlPart) -> Html:
    match part:
        case Text(text):
            return tag("p", text, kind="evo-aside")
        case Notice(kind, text):
            return tag("div", text, kind=f"evo-notice evo-{kind}")
        case Banner(kind, title, lines):
            return tag("div", tag("h2", title), *(tag("p", line) for line in lines), kind=f"evo-verdict evo-{kind}")
        case Facts(items):
            return tag("dl", *(Html(tag("dt", name) + tag("dd", value)) for name, value in items), kind="evo-facts")
        case Cards(items):
            cards = (tag("div", tag("span", label), tag("strong", value)) for label, value in items)
            return tag("div", *cards, kind="evo-figures")
        case Code(text, is_command):  # a command's lines break between options, and not at the hyphens inside them
            pieces = [tag("span", each) for each in re.split(r"(?<= )(?=--)", text)] if is_command else [text]
            return tag("pre", *pieces, kind="evo-code")
        case Table():
            return _table(part)
        case MonthlyReturns(equity):
            return _monthly_table(equity)


def asset(name: str) -> str:
    return resources.files("ui.report").joinpath(name).read_text(encoding="utf-8")


def _table(table: Table) -> Html:
    kinds = [None if at < table.left else "evo-right" for at in range(len(table.headers))]
    if table.layout == "remarks":
        kinds = ["evo-name", *kinds[1:-1], "evo-remark"]

    def line(cell: str, values: Sequence[object]) -> Html:
        return tag("tr", *(tag(cell, each, kind=kind) for each, kind in zip(values, kinds, strict=True)))

    body = tag("tbody", *(line("td", row) for row in table.rows))
    whole = tag("div", tag("table", tag("thead", line("th", table.headers)), body), kind="evo-table")
    return tag("div", whole, kind=f"evo-{table.layout}") if table.layout in ("long", "even") else whole


def _monthly_table(equity: pd.Series) -> Html:
    returns = monthly_returns(equity)
    reach = float(np.nanmax(np.abs(returns.to_numpy()[:, :12])))

    def cell(value: float) -> Html:
        if math.isnan(value) or value == 0:
            return tag("span", "0%" * (value == 0))
        shade = min(math.ceil(_SHADES * abs(value) / reach), _SHADES)
        return tag("span", f"{value:+,.1%}", kind=f"evo-{'gain' if value > 0 else 'loss'} evo-shade-{shade}")

    rows = [[year, *map(cell, values)] for year, *values in returns.itertuples()]
    return tag("div", _table(Table(["", *returns.columns], rows)), kind="evo-months")


def _escaped(value: object) -> str:
    return html.escape(str(value)).encode(errors="replace").decode()  # a file's name may hold bytes that are no text
