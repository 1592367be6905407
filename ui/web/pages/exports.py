"""The files that a stored run can be downloaded as."""

from functools import partial

import streamlit as st

from backtest.runs.exporting import export
from backtest.runs.store.reading import StoredRun
from ui.report.contents import run_account
from ui.report.document import document
from ui.web import show


def export_buttons(run: StoredRun, *, is_judged: bool) -> None:
    files = {
        "Trials, CSV": (".csv", True),
        "Trials, Parquet": (".parquet", True),
        "Winner, JSON": (".json", is_judged),
        "Strategy": (".py", bool(run.strategy.text)),
    }
    with st.container(horizontal=True):
        show.download("Report", f"run-{run.id}.html", lambda: document(run_account(run)))
        for label, (suffix, is_there) in files.items():
            show.download(label, f"run-{run.id}{suffix}", partial(export, run, suffix), disabled=not is_there)
