"""Panels that take a result apart. Each does its work only while it is open."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from backtest import InputError
from backtest.runs import PlottedResult, StoredRun, heat_map_axes, stored_heat_map
from ui.sections.analysis import analysis_sections, heat_map_section, usual_heat_map
from ui.sections.model import Section
from ui.web import loading, show, state


def analysis_panel(result: PlottedResult, timeframe: int, where: str = "") -> None:
    if result.trades.empty:
        return
    label = "Trade analysis: sides, exits, hours, streaks and Monte Carlo"
    panel = st.expander(label, key="analysis", on_change="rerun")
    if panel.open:
        with panel:
            show.sections(analysis_sections(result, timeframe, where))


def heat_map_panel(run: StoredRun) -> None:
    if not (names := _axes(run)):
        return
    panel = st.expander("Heat map of two parameters (this runs the strategy)", key=_key(run), on_change="rerun")
    if panel.open:
        with panel, show.plain_errors():
            with st.container(horizontal=True):
                x, y = _chosen(run, names)
                state.choose("Across", f"heat/x/{run.id}", names, x)
                state.choose("Up", f"heat/y/{run.id}", names, y)
            show.sections([heat_map_section(run, stored_heat_map(run, x, y, loading.whole(run)))])


def report_heat_map(run: StoredRun, *, is_trusted: bool) -> Callable[[], list[Section]]:
    """The panel's, made on demand. It runs the strategy, so a run that is only being looked at needs the panel open."""
    if not ((is_trusted or st.session_state.get(_key(run))) and (names := _axes(run))):
        return list
    try:
        return partial(usual_heat_map, run, loading.whole(run), _chosen(run, names))
    except InputError:  # the strategy no longer loads, and the open panel says why
        return list


def _key(run: StoredRun) -> str:
    return f"heat/{run.id}"


def _axes(run: StoredRun) -> list[str]:
    """None unless it can have a heat map."""
    names = heat_map_axes(run) if run.overview()["verdict"] and run.strategy.origin != "python" else []
    return names if len(names) > 1 else []


def _chosen(run: StoredRun, names: list[str]) -> tuple[str, str]:
    x = state.settings().get(f"heat/x/{run.id}", names[0])
    return x, state.settings().get(f"heat/y/{run.id}", names[x == names[0]])
