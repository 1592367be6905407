"""Buttons that take a stored run elsewhere: into a file, or to the Backtest page."""

from functools import partial
from pathlib import Path

from backtest.runs import StoredRun, export
from backtest.strategy import as_bytes
from ui.report.document import document
from ui.sections.reports import run_report
from ui.web import controls, show, state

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


def export_buttons(run: StoredRun, *, is_judged: bool) -> None:
    files = {
        "Trials, CSV": (".csv", None),
        "Trials, Parquet": (".parquet", None),
        "Winner, JSON": (".json", None if is_judged else _NOT_JUDGED),
    }
    tz = state.text("display_tz")
    show.download("Report", f"run-{run.id}.html", lambda: document(run_report(run, tz)))
    for label, (suffix, why_not) in files.items():
        show.download(label, f"run-{run.id}{suffix}", partial(export, run, suffix), why_not=why_not)
    if len(run.strategy.files) > 1:  # it imports its neighbours
        sources = {path.as_posix(): as_bytes(text) for path, text in run.strategy.placed_in(Path())}
        show.download("Strategy", f"run-{run.id}.zip", partial(show.zipped, sources))
    else:
        why_not = None if run.strategy.text else "Python kept no source for its class."
        show.download("Strategy", f"run-{run.id}.py", partial(export, run, ".py"), why_not=why_not)
