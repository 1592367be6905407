"""Puts sections on the page. Streamlit reads most labels as Markdown, so users' text goes through here as HTML text."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import pandas as pd
import streamlit as st

from backtest import DeviceError, InputError, WorkerError
from ui.charts.style import CONFIG, Figure
from ui.report import html
from ui.sections.model import HtmlPart, Notice, Section, Text
from ui.web.messages import in_page_words, reworded

_ROW_HEIGHT = 33  # pixels, as the header has


def title(text: str, subtitle: str = "") -> None:
    st.html(html.title_block(text, subtitle))


def heading(text: str, note: str = "") -> None:
    st.html(html.heading(text, in_page_words(note)))


def part(shown: HtmlPart) -> None:
    st.html(html.render(reworded(shown)))


def warnings(texts: Iterable[str | None]) -> None:
    for text in filter(None, texts):
        notice("warning", text)


def aside(text: str) -> None:
    part(Text(text))


def notice(kind: Literal["info", "warning", "error"], text: str) -> None:
    part(Notice(kind, text))


def chart(figure: Figure, key: str, **options: Any) -> None:
    st.plotly_chart(figure, config=CONFIG, key=f"chart-{key}", **options)


def sections(many: Iterable[Section]) -> None:
    for section in many:
        if section.title:
            heading(section.title, section.note)
        for at, each in enumerate(section.parts):
            if isinstance(each, HtmlPart):
                part(each)
            else:
                chart(each, section.title + f"-{at}" * bool(at))


def button(
    label: str, icon: str | None = None, *, why_not: str | None = None, hint: str | None = None, **options: Any
) -> None:
    """A reason `why_not` disables it. That and the hint are Markdown, and so must hold no text of a user's."""
    st.button(label, icon=icon and f":material/{icon}:", help=why_not or hint, disabled=bool(why_not), **options)


def download(
    label: str, name: str, content: Callable[[], bytes], *, why_not: str | None = None, **options: Any
) -> None:
    """The file is made only when it is asked for."""
    options |= {"help": why_not, "disabled": True} if why_not else {}
    st.download_button(label, content, name, on_click="ignore", icon=":material/download:", **options)


def zipped(files: Mapping[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def name_label(name: str) -> str:
    """A parameter's name, for a label. In an identifier, only underscores at its ends mean anything to Markdown."""
    return re.sub(r"^_+|_+$", lambda ends: "\\_" * len(ends[0]), name)


def number_column(values: pd.Series, label: str, form: str, hint: str | None = None) -> tuple[pd.Series, Any]:
    """The values to show, and their column, for one of Python's formats.

    Streamlit's own percentages cut off the digits that they should round.
    """
    scale, printf = (100, form.replace("%", "f%%")) if form.endswith("%") else (1, form)
    return values * scale, st.column_config.NumberColumn(label, help=hint, format="%" + printf.replace(",", ""))


@contextmanager
def plain_errors() -> Iterator[None]:
    """An expected failure shows its message in place of what was left to draw."""
    try:
        yield
    except (InputError, DeviceError, WorkerError) as error:
        notice("error", str(error))


def grid(table: pd.DataFrame, columns: dict[str, Any], key: str, *, rows: int) -> None:
    """The configured columns, in their order. It scrolls beyond `rows`."""
    size = {"height": (min(len(table), rows) + 1) * _ROW_HEIGHT + 2, "row_height": _ROW_HEIGHT}
    options: dict[str, Any] = {"hide_index": True, "placeholder": "n/a", "lazy": False, **size}
    st.container(key=f"table-{key}").dataframe(table[list(columns)], column_config=columns, **options)
