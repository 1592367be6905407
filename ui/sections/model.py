"""The parts that a section can have. All their text is plain, and a renderer must keep it so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    import pandas as pd

    from ui.charts.style import Figure


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Notice:
    kind: Literal["info", "warning", "error"]
    text: str


@dataclass(frozen=True)
class Banner:
    kind: str
    """A verdict, "unjudged", or the kind of a notice."""
    title: str
    lines: Sequence[str] = ()


@dataclass(frozen=True)
class Facts:
    items: Sequence[tuple[str, object]]


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    left: int = 1
    """So many columns are aligned to the left."""
    layout: Literal["remarks", "long", "even"] | None = None
    """With "remarks" the last column explains its row, a "long" one scrolls, and "even" columns are equally wide."""


@dataclass(frozen=True)
class Cards:
    """A row of figures, each a label and its value."""

    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Code:
    text: str
    is_command: bool = False


@dataclass(frozen=True, eq=False)
class MonthlyReturns:
    equity: "pd.Series"


HtmlPart: TypeAlias = Text | Notice | Banner | Facts | Table | Cards | Code | MonthlyReturns
"""All but charts. The terminal can show the first five."""


@dataclass(frozen=True)
class Section:
    title: str
    note: str
    parts: Sequence["HtmlPart | Figure"]


@dataclass(frozen=True)
class Report:
    title: str
    subtitle: str
    sections: list[Section]
