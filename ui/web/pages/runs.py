"""The Runs page: open, compare, resume and export what is in the store. Looking runs no stored code."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import streamlit as st

from backtest.runs import StoredRun
from ui.charts.equity import comparison_chart
from ui.labels import VERDICTS
from ui.sections.compare import comparison_sections
from ui.sections.dates import Dates
from ui.sections.model import Section
from ui.sections.reports import run_report, run_title
from ui.web import controls, show, state
from ui.web.loading import Workbench
from ui.web.pages import found
from ui.web.pages.analysis import heat_map_panel
from ui.web.pages.exports import RUNS_CODE, export_buttons, why_no_code, winner_button
from ui.web.pages.orders import why_no_other_run
from ui.web.pages.resume import resume

_MOST_COMPARED, _MOST_LISTED = 6, 200


def page(bench: Workbench) -> None:
    runs = {run.id: run for run in bench.store.runs()}
    show.title("Runs", "Every search from this workbench and from the command line, newest first.")
    if not runs:
        show.notice("info", "There are no runs yet. Start one on the Optimize page, or with the optimize command.")
        return
    _list(list(runs.values())[:_MOST_LISTED])
    if len(runs) > _MOST_LISTED:
        show.aside(f"The latest {_MOST_LISTED} of {len(runs):,} are listed. The box below has them all.")
    state.settings()["opened"] = [id for id in state.settings().get("opened", []) if id in runs]
    chosen = st.multiselect(
        "Open one run, or compare several",
        list(runs),
        format_func=lambda id: f"{id}: {run_title(runs[id])}",
        max_selections=_MOST_COMPARED,
        placeholder="Choose runs",
        **state.field("opened", [], argument="default"),
    )
    if len(chosen) == 1:
        _open(bench, runs[chosen[0]])
    elif chosen:
        _compare([runs[id] for id in chosen])


def _list(runs: Sequence[StoredRun]) -> None:
    def open_one() -> None:
        state.settings()["opened"] = [runs[st.session_state["open"].row].id]

    def add_one() -> None:
        ids = [*state.settings().get("opened", []), runs[st.session_state["compare"].row].id]
        state.settings()["opened"] = list(dict.fromkeys(ids))[-_MOST_COMPARED:]

    column, rows = st.column_config, pd.DataFrame([run.overview() for run in runs])
    result = [
        VERDICTS.get(verdict, status.capitalize())
        for verdict, status in zip(rows["verdict"], rows["status"], strict=True)
    ]
    columns: dict[str, Any] = {
        "open": column.ButtonColumn("", width=70, pinned=True, on_click=open_one, key="open"),
        "compare": column.ButtonColumn("", width=90, pinned=True, on_click=add_one, key="compare"),
        "run": "Run",
        "result": "Result",
        "strategy": "Strategy",
        "data": "Bars",
        "kind": "Kind",
        "generations": column.NumberColumn("Generations", format="localized"),
        "evaluations": column.NumberColumn("Trials", format="localized"),
        "created": column.DatetimeColumn("Started, UTC", format="YYYY-MM-DD HH:mm", timezone="UTC"),
    }
    rows = rows.assign(open="Open", compare="Compare", result=result, created=pd.to_datetime(rows["created"]))
    show.grid(rows, columns, "runs", rows=7)


def _open(bench: Workbench, run: StoredRun) -> None:
    tz = controls.display_zone(width=280)
    report = run_report(run, tz)
    st.divider()
    show.title(report.title, report.subtitle)
    with st.container(horizontal=True):
        why_not = why_no_code(run) or ("Its objective was a Python function." if run.has_function_objective else None)
        why_not = why_not or (None if state.settings().get("run") == run.id else why_no_other_run(bench))
        show.button("Resume", "play_arrow", hint=RUNS_CODE, why_not=why_not, on_click=resume, args=(run, bench.paths))
        winner_button(run)
        export_buttons(run, tz, is_judged=run.overview()["verdict"] is not None, is_trusted=False)
    heat_map_panel(run)
    found.sections(run, report.sections)


def _compare(runs: Sequence[StoredRun]) -> None:
    settings, results = comparison_sections(runs)
    curves = {run.id: Dates.of(run)(result.equity) for run in runs if (result := run.result("holdout"))}
    charts = [Section("Out-of-sample return", "", [comparison_chart(curves)])] if curves else []
    show.sections([settings, *charts, results])
