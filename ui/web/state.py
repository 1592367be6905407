"""A tab's settings. They are kept in its address, so a reload or a restart loses none, and tabs share none."""

import base64
import json
import re
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import streamlit as st

from backtest import InputError

Settings = dict[str, Any]

_LARGEST = 2**20  # bytes, unpacked


def encode(values: Settings) -> str:
    return (
        base64.urlsafe_b64encode(zlib.compress(json.dumps(values, separators=(",", ":")).encode(), 9))
        .decode()
        .rstrip("=")
    )


def decode(text: str) -> Settings:
    problem = "The settings in this address are damaged, so this tab starts from the defaults."
    unpacker = zlib.decompressobj()
    try:
        values = json.loads(unpacker.decompress(base64.urlsafe_b64decode(text + "=="), _LARGEST))
    except (ValueError, zlib.error) as error:
        raise InputError(problem) from error
    if not (unpacker.eof and isinstance(values, dict)):
        raise InputError(problem)
    return values


def restore() -> None:
    """Once in each session."""
    if "settings" not in st.session_state:
        st.session_state["settings"] = {}
        if "s" in st.query_params:
            settings().update(decode(st.query_params["s"]))


def address_script(page: str) -> str:
    """Setting st.query_params would add to the browser's history at every change, and trap its Back button."""
    query = f"?s={encode(settings())}" if settings() else ""
    return f'<script>history.replaceState(history.state, "", location.pathname + "{query}") // {page}</script>'


def settings() -> Settings:
    """Only what the user has set."""
    values: Settings = st.session_state["settings"]
    return values


def text(name: str, default: str = "") -> str | None:
    """What a box holds, unless it is blank. Messages put their advice in quotes, and those get pasted with it."""
    typed = as_text(settings().get(name, default)).strip()
    quoted = re.fullmatch(r"""(['"`])((?:(?!\1).)*)\1""", typed, re.DOTALL)
    return (quoted[2] if quoted else typed) or None


def as_text(value: object) -> str:
    return "" if value is None else str(value).removesuffix(".0" * isinstance(value, float))


def forget(prefix: str) -> None:
    for name in [name for name in settings() if name.startswith(prefix)]:
        del settings()[name]


def field(
    name: str, default: object, *, argument: str = "value", then: Callable[[], None] = lambda: None
) -> dict[str, Any]:
    """The arguments that tie a widget to a setting. `argument` is the widget's name for its starting value."""

    def keep() -> None:
        settings()[name] = st.session_state[key]
        then()

    key, value = f"field/{name}", settings().get(name, default)
    value = as_text(value) if isinstance(default, str) else value
    if st.session_state.get(key, value) != value:  # only then, or it would undo typing in progress
        st.session_state[key] = value
    return {"key": key, argument: value, "on_change": keep}


def choose(
    label: str,
    name: str,
    options: Sequence[str],
    default: str,
    *,
    words: Callable[[str], str] = str,
    then: Callable[[], None] = lambda: None,
    **more: Any,
) -> str:
    """A choice that is no longer on offer stays chosen, so that it is refused and not silently replaced."""
    chosen = settings().get(name, default)
    offered = [*options, *[chosen] * (chosen not in options)]
    tie: dict[str, Any] = field(name, default, argument="index", then=then) | {"index": offered.index(chosen)}
    return str(st.selectbox(label, offered, format_func=words, **tie, **more))


def choose_several(label: str, name: str, options: Sequence[str], **more: Any) -> None:
    """Likewise."""
    offered = list(dict.fromkeys([*options, *settings().get(name, [])]))
    st.multiselect(label, offered, **field(name, [], argument="default"), **more)


def go_to(page: str) -> None:
    """For a callback."""
    st.session_state["page"] = page
