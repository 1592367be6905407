"""The library's messages name flags, arguments and paths. On a page they name its boxes, and open their panels."""

import re
from dataclasses import replace
from typing import Any

import streamlit as st

from ui.sections.model import Banner, Facts, HtmlPart, Notice, Text
from ui.web.boxes import BOXES, ON_DATA, quoted
from ui.web.paths import without_upload_folders

_VALUE = r"'[^']*'|(?:start|end|cpu)\b|\w+[=/][\w=,/]*\w|\d[\w.]*\b|time(?:,\w+)+"
_FLAG = re.compile(rf"`[^`]*`|(?<![^\s(])--([a-z][a-z-]*)(?: NAME=FILE| ({_VALUE}))?")  # a whole command stays as it is
_ARGUMENT = re.compile(r"^(\w+)(?=,? (?:must|needs|names the|is a fraction|unless)\b)")
_FOR_PYTHON = re.compile(r" \(\w+=\w* in (?:Python|load_bars)\)|, or (?:as a Portfolio|\w+=) in Python")


def in_page_words(text: str) -> str:
    def box(found: re.Match[str]) -> str:
        name, value = (found[1] or "").replace("-", "_"), found[2] if found.re is _FLAG else None
        return found[0] if name not in BOXES else f"{value} in {quoted(name)}" if value else quoted(name)

    return _FLAG.sub(box, _ARGUMENT.sub(box, _FOR_PYTHON.sub("", without_upload_folders(text))))


def reworded(part: HtmlPart) -> HtmlPart:
    match part:
        case Notice(_, text):
            return replace(part, text=_pointing_to_boxes(in_page_words(text)))
        case Text(text):
            return Text(in_page_words(text))
        case Banner(_, _, lines):
            return replace(part, lines=list(map(in_page_words, lines)))
        case Facts(items):
            return Facts([(name, in_page_words(str(value))) for name, value in items])
    return part


def open_panel(title: str, message: str) -> None:
    """When it is next drawn."""
    st.session_state.setdefault(f"messages/{title}", set()).add(message)


def panel(title: str, *, expanded: bool = False) -> Any:
    """An expander, to draw after the messages. Each new one that names a box in it opens it; it can be closed again."""
    key, messages = f"panel/{title}", st.session_state.pop(f"messages/{title}", set())
    if messages - st.session_state.get(f"earlier/{title}", set()):
        st.session_state[key] = True
    st.session_state[f"earlier/{title}"] = messages
    return st.expander(title, expanded, key=key, on_change="rerun")


def _pointing_to_boxes(text: str) -> str:
    """With a line for each that is out of sight. An open panel may be below the screen's edge."""
    lines, is_on_data = [text], st.session_state.get("open page") == "Data"
    for name, box in BOXES.items():
        if quoted(name) not in text:
            continue
        places = ["on the Data page"] * (name in ON_DATA and not is_on_data)
        if box.panel:
            open_panel(box.panel, text)
            places.append(f"in the sidebar under “{box.panel}”")
        lines += [f"{quoted(name)} is {', '.join(places)}."] * bool(places)
    return "\n".join(lines)
