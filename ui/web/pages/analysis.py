"""Panels that take a result apart. Each does its work only while it is open."""

import streamlit as st

from backtest.runs import PlottedResult, StoredRun, heat_map_axes, stored_heat_map
from ui.sections.analysis import analysis_sections, heat_map_section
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
    names = heat_map_axes(run) if run.overview()["verdict"] else []
    if len(names) < 2 or run.strategy.origin == "python":
        return
    panel = st.expander("Heat map of two parameters (this runs the strategy)", key=f"heat/{run.id}", on_change="rerun")
    if panel.open:
        with panel, show.plain_errors():
            with st.container(horizontal=True):
                x = state.choose("Across", f"heat/x/{run.id}", names, names[0])
                y = state.choose("Up", f"heat/y/{run.id}", names, names[x == names[0]])
            show.sections([heat_map_section(run, stored_heat_map(run, x, y, loading.whole(run)))])
