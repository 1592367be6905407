"""The sidebar of the Data page."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from backtest import Costs, InputError
from backtest.data import DEMO_BASKET
from ui.web import boxes, markets, messages, show, state
from ui.web.boxes import BOXES
from ui.web.paths import DATA_SUFFIXES, data_files, data_folders, file_label, save_upload, save_uploads

_DEMOS = {"": "Demo market", DEMO_BASKET: "Demo basket"}
Uploads = list[tuple[str, bytes]]


def main_boxes() -> None:
    files = data_files()
    offered, hint = [*_DEMOS, *data_folders(files), *files], BOXES["data"].hint
    state.choose(
        "Bars", "file", offered, "", words=lambda name: _DEMOS.get(name) or file_label(name), then=_new_bars, help=hint
    )
    _uploader("Or upload a file", _use_as_bars, help="Several files at once become a portfolio.")
    others: dict[str, Any] = {name: 0 for name in ("fee_per_unit", "slippage_ticks", "spread") if state.text(name)}
    usual = Costs(**others)
    with st.grid(2, min_column_width=110):
        for name in ("from", "to", "timeframe", "calendar"):
            boxes.text(name)
        boxes.text("cash", markets.CASH)
        boxes.text("fee_bps", usual.fee_bps)
        boxes.text("slippage_bps", usual.slippage_bps)


def panels() -> None:
    contents: dict[str, Callable[[], None]] = {boxes.READING: _reading} if markets.is_file() else {}
    contents[boxes.MARKETS] = _markets
    for title in (*contents, boxes.INSTRUMENT, boxes.HOLDING):
        if (panel := messages.panel(title)).open:
            with panel:
                contents[title]() if title in contents else _grid(boxes.names_in(title))


def _new_bars() -> None:
    """The last file's span and timeframe could hide all of this one."""
    for name in ("from", "to", "timeframe"):
        state.settings().pop(name, None)


def _uploader(label: str, use: Callable[[Uploads], None], **options: Any) -> None:
    """An upload becomes a file like any other, and the uploader is emptied."""

    def keep() -> None:
        if uploads := st.session_state[key]:
            st.session_state["uploads"] += 1
            try:
                use([(each.name, each.getvalue()) for each in uploads])
            except InputError as error:
                st.session_state["upload_problem"] = str(error)

    key = f"{label}-{st.session_state.setdefault('uploads', 0)}"
    st.file_uploader(label, DATA_SUFFIXES, accept_multiple_files=True, key=key, on_change=keep, **options)


def _use_as_bars(uploads: Uploads) -> None:
    state.settings()["file"] = save_uploads(uploads)
    _new_bars()


def _use_as_references(uploads: Uploads) -> None:
    files = [*state.settings().get("references", []), *(save_upload(*each) for each in uploads)]
    state.settings()["references"] = list(dict.fromkeys(files))


def _grid(names: list[str], of: str = "") -> None:
    sizes = markets.instrument_sizes()
    with st.grid(2, min_column_width=100):
        for name in names:
            boxes.text(name, of=of, empty=sizes.get(name))


def _reading() -> None:
    _grid([name for name in markets.READ_OPTIONS if name not in ("columns", "adjust")], markets.own())
    boxes.text("columns", of=markets.own())
    boxes.check("adjust", of=markets.own())


def _markets() -> None:
    files = data_files()
    if markets.is_file():
        boxes.check("universe", markets.chosen().endswith("/"), of=markets.own())
    if markets.is_portfolio():
        boxes.text("max_positions", of=markets.own())
    elif markets.is_file():
        _files("more", f"{markets.own()}more", [name for name in files if name != markets.chosen()])
    else:
        show.aside("For a portfolio, choose the demo basket or a folder, or upload several files.")
    _files("reference", "references", files)
    for at, file in enumerate(state.settings().get("references", []), 1):
        hint = "As the strategy names it. For a file of several symbols, list those that it reads, with commas."
        tie = state.field(f"reference/{file}", markets.usual_name(file))
        st.text_input(f"Name of reference {at}", placeholder=markets.usual_name(file), help=hint, **tie)
    _uploader("Or upload a reference", _use_as_references)


def _files(name: str, setting: str, files: list[str]) -> None:
    box = BOXES[name]
    state.choose_several(box.label, setting, files, format_func=file_label, placeholder=box.empty, help=box.hint)
