"""Buttons that take a stored run elsewhere: into a file, or to the Backtest page."""

from functools import partial

import streamlit as st

from backtest.runs import StoredRun, export
from ui.report.document import document
from ui.sections.reports import run_report
from ui.web import controls, show, state


def code_hint(run: StoredRun) -> str:
    """For a button that needs the run's strategy."""
    return "Its strategy was not defined in a file." if run.strategy.origin == "python" else "This runs the strategy."


def winner_button(run: StoredRun) -> None:
    winner = run.leader(run.folds) if run.overview()["verdict"] else None
    st.button(
        "Backtest the winner",
        icon=":material/candlestick_chart:",
        help=code_hint(run),
        disabled=run.strategy.origin == "python" or winner is None,
        on_click=controls.pick,
        args=(run, run.folds, winner),
    )


def export_buttons(run: StoredRun, *, is_judged: bool) -> None:
    files = {
        "Trials, CSV": (".csv", True),
        "Trials, Parquet": (".parquet", True),
        "Winner, JSON": (".json", is_judged),
        "Strategy": (".py", bool(run.strategy.text)),
    }
    tz = state.text("display_tz")
    show.download("Report", f"run-{run.id}.html", lambda: document(run_report(run, tz)))
    for label, (suffix, is_there) in files.items():
        show.download(label, f"run-{run.id}{suffix}", partial(export, run, suffix), disabled=not is_there)
