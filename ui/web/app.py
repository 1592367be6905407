"""What Streamlit runs at every click: the navigation, and the page that is open."""

from functools import partial
from importlib import resources

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from ui.report.html import asset
from ui.web import show, state
from ui.web.loading import Workbench
from ui.web.pages import backtest, data, device, optimize, runs

_PAGES = {
    "data": (data.page, "table_chart"),
    "backtest": (backtest.page, "candlestick_chart"),
    "optimize": (optimize.page, "genetics"),
    "runs": (runs.page, "history"),
    "device": (device.page, "memory"),
}
_STYLE = """
.st-key-scripts, [data-testid="stLayoutWrapper"]:has(> .st-key-scripts) { display: none; }
[data-testid="stMainBlockContainer"] { max-width: 84rem; padding: 4.5rem 2.5rem 4rem; }
/* A table fades out while it goes on to the right, so that a number that is cut is not taken for a whole one. */
@supports (animation-timeline: scroll()) {
  .dvn-scroller { animation: evo-more linear both; animation-timeline: scroll(self x); }
}
@keyframes evo-more {
  0%, 99% { background: linear-gradient(to left, light-dark(#fff, #11151c) 1rem, transparent 6rem); }
}
"""
_SCRIPT = resources.files("ui.web").joinpath("page.js").read_text(encoding="utf-8")
_MARK = """<rect width="24" height="24" rx="6" fill="#3b82f6"/><path d="M5 16l4.5-4.5 3.5 3 6-7" fill="none"
stroke="#fff" stroke-width="2.2" stroke-linecap="round" stroke-linejoin="round"/>"""
_NAME = '<text x="31" y="18" font-family="system-ui, sans-serif" font-size="17" font-weight="700" fill="#3b82f6">'
_ICON = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24">{_MARK}</svg>'
_LOGO = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 120 24">{_MARK}{_NAME}evoback</text></svg>'


def draw(bench: Workbench) -> None:
    st.set_page_config(page_title="evoback", page_icon=_ICON, layout="wide", initial_sidebar_state=330)
    st.logo(_LOGO)
    st.html(f"<style>{asset('sections.css')}{_STYLE}</style>")
    with st.container(key="scripts"):
        st.html(f"<script>{_SCRIPT}({list(_PAGES)})</script>", unsafe_allow_javascript=True)
        address = st.container(key="address").empty()
    with st.container(), show.plain_errors():
        state.restore()
    pages = {
        name: st.Page(
            partial(body, bench),
            title=name.capitalize(),
            icon=f":material/{icon}:",
            url_path=name,
            default=name == "data",
        )
        for name, (body, icon) in _PAGES.items()
    }
    page = st.navigation(list(pages.values()), position="top")
    wanted = st.session_state.pop("page", None)
    if wanted or page.title != st.session_state.get("open page"):
        _forget_fragments()
    if wanted:
        st.switch_page(pages[wanted])
    st.session_state["open page"] = page.title
    address.html(state.address_script(page.title), unsafe_allow_javascript=True)
    with show.plain_errors():
        page.run()
    address.html(state.address_script(page.title), unsafe_allow_javascript=True)  # a page may have started a run


def _forget_fragments() -> None:
    """Streamlit does so only once the new page is drawn. A tick of the old page's timer before then blanks the tab."""
    if context := get_script_run_ctx():
        context.fragment_storage.clear()


def on_fault(error: Exception) -> bool:
    """For a fault of ours. Streamlit has already logged its traceback."""
    show.notice(
        "error", f"The workbench failed: {type(error).__name__}: {error}\nThe server's terminal has the details."
    )
    return True
