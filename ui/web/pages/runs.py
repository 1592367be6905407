"""The Runs page: open, compare, resume and export what is in the store. Looking runs no stored code."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import streamlit as st

from backtest.runs import StoredRun, Summary
from ui.charts.equity import comparison_chart
from ui.labels import VERDICTS, account_words, costs_text, params_text, span_text
from ui.sections.dates import Dates
from ui.sections.metrics import metrics_section
from ui.sections.model import Section, Table
from ui.sections.reports import objective_text, run_report, run_title
from ui.web import controls, show, state
from ui.web.loading import Workbench
from ui.web.pages.exports import code_hint, export_buttons, winner_button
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
        st.button(
            "Resume",
            icon=":material/play_arrow:",
            help=code_hint(run),
            disabled=run.strategy.origin == "python" or run.has_function_objective,
            on_click=resume,
            args=(run, bench.paths),
        )
        winner_button(run)
        export_buttons(run, is_judged=run.overview()["verdict"] is not None)
    show.sections(report.sections)


def _compare(runs: Sequence[StoredRun]) -> None:
    summaries = {run.id: Dates.of(run)(run.summary()) for run in runs}
    facts = [_facts(run, summaries[run.id]) for run in runs]
    rows = [[name, *(each[name] for each in facts)] for name in facts[0]]
    even = Table(["", *summaries], rows, left=len(runs) + 1, layout="even")
    show.sections([Section("Side by side", "", [even])])
    holdouts = {run.id: Dates.of(run)(result) for run in runs if (result := run.result("holdout"))}
    if not holdouts:
        show.notice("info", "None of these has been judged out of sample, so there are no results to compare.")
        return
    note = "Picking the best of several verdicts is itself a search, so confirm the pick on newer bars."
    chart = comparison_chart({id: result.equity for id, result in holdouts.items()})
    columns = {id: result.metrics for id, result in holdouts.items()}
    of_portfolio = any(result.is_portfolio for result in holdouts.values())  # one market has one place
    metrics = metrics_section(columns, "On each run's holdout.", of_portfolio=of_portfolio)
    show.sections([Section("Out-of-sample return", note, [chart]), metrics])


def _facts(run: StoredRun, summary: Summary | None) -> dict[str, str]:
    settings, winner = run.settings, run.result("training")
    return {
        "Verdict": VERDICTS[summary["verdict"]] if summary else "None yet",
        "Strategy": run.strategy.name,
        "Bars": ", ".join([run.label, *account_words(run.request.backtest)]),
        "Span": span_text(Dates.of(run)(run.span)),
        "Holdout": span_text(summary["holdout"]["span"]) if summary and summary["holdout"] else "n/a",
        "Costs": costs_text(run.request.backtest.terms),
        "Search": f"{run.kind}, population {settings['population']:,}, seed {settings['seed']}",
        "Objective": objective_text(run),
        "Winner": "Of the last fold: " * (run.folds > 1) + params_text(winner.params) if winner else "n/a",
    }
