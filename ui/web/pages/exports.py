"""Buttons that take a stored run elsewhere: into a file, or to the Backtest page."""

from functools import partial
from pathlib import Path

import streamlit as st

from backtest.runs import StoredRun, export, winner_pine, winner_python
from backtest.strategy import StrategyCode, as_bytes
from ui.report.document import document
from ui.sections.reports import run_report
from ui.web import controls, loading, show
from ui.web.pages.analysis import report_heat_map

RUNS_CODE = "This runs the strategy."
_NOT_JUDGED = "The run has no winner until it is validated."


def why_no_code(run: StoredRun) -> str | None:
    """For a button that needs the run's strategy."""
    return "Its strategy was not defined in a file." if run.strategy.origin == "python" else None


def winner_button(run: StoredRun) -> None:
    winner = result.params if (result := run.result("training")) else None  # a discovery's is not its leader
    show.button(
        "Backtest the winner",
        "candlestick_chart",
        hint=RUNS_CODE,
        why_not=why_no_code(run) or (_NOT_JUDGED if winner is None else None),
        on_click=controls.pick,
        args=(run, run.folds, winner),
    )


def export_buttons(run: StoredRun, tz: str | None = None, *, is_judged: bool, is_trusted: bool) -> None:
    """`is_trusted` if the page runs its strategy anyway."""
    files = {
        "Trials, CSV": (".csv", None),
        "Trials, Parquet": (".parquet", None),
        "Winner, JSON": (".json", None if is_judged else _NOT_JUDGED),
    }
    heat_map = report_heat_map(run, is_trusted=is_trusted)
    show.download("Report", f"run-{run.id}.html", lambda: document(run_report(run, tz, heat_map())))
    for label, (suffix, why_not) in files.items():
        show.download(label, f"run-{run.id}{suffix}", partial(export, run, suffix), why_not=why_not)
    if len(run.strategy.files) > 1:
        _download_code("Strategy", f"run-{run.id}", run.strategy)
    else:
        why_not = None if run.strategy.text else "Python kept no source for its class."
        show.download("Strategy", f"run-{run.id}.py", partial(export, run, ".py"), why_not=why_not)
    why_not = why_no_code(run) or (None if is_judged else _NOT_JUDGED)
    if st.button("Take it live", icon=":material/rocket_launch:", help=why_not or RUNS_CODE, disabled=bool(why_not)):
        _live_files(run)


@st.dialog("Take it live")
def _live_files(run: StoredRun) -> None:
    """Both are made before they are offered, so that a refusal can be shown."""
    with show.plain_errors(), loading.IMPORTING:
        _download_code("Winner, Python", f"winner-{run.id}", winner_python(run))
        show.aside("The strategy with the winner's parameters as its defaults.")
    with show.plain_errors(), loading.IMPORTING:
        script = winner_pine(run)
        show.download("Winner, Pine", f"winner-{run.id}.pine", script.text.encode)
        show.aside("For TradingView's Pine editor. Its header says where the fills differ from these.")
        for warning in script.warnings:
            show.notice("warning", warning)


def _download_code(label: str, stem: str, code: StrategyCode) -> None:
    """In an archive, if it imports its neighbours."""
    if len(code.files) == 1:
        show.download(label, f"{stem}.py", partial(as_bytes, code.text))
    else:
        sources = {path.as_posix(): as_bytes(text) for path, text in code.placed_in(Path())}
        show.download(label, f"{stem}.zip", partial(show.zipped, sources))
