"""The Optimize page: the settings of a search, its buttons, and its run."""

import streamlit as st

from backtest.runs import StoredRun, window_bounds
from ui.sections.reports import run_subtitle, run_title, survivors
from ui.web import controls, loading, markets, show, state
from ui.web.loading import Workbench
from ui.web.messages import open_panel
from ui.web.pages import live, orders, resume, search_form
from ui.web.pages.search_form import Draft
from ui.web.pages.status import RunStatus

_REFUSED = "The strategy's `require` was false for every candidate, so none was simulated. Change the ranges or pins."
_HOW = (
    "Initialize Population draws random candidates. Step scores one generation, and Run all that remain. "
    "The holdout stays hidden until Validate, which gives the verdict."
)


def page(bench: Workbench) -> None:
    with st.sidebar:
        search_form.main_boxes(bench)
    top, buttons, messages, space = (st.container() for _ in range(4))
    values = state.settings()
    draft = pace = run = status = None
    with messages:
        with show.plain_errors():  # the run carries on, whatever is wrong with the next one's settings
            pace = search_form.pace(bench)
            draft = search_form.draft(bench, pace)
        with show.plain_errors():
            orders.carry_out(bench, draft, pace)
        limits = pace.limits if pace else {}
        with show.plain_errors():
            if "run" in values:
                run, status = bench.store.run(values["run"]), RunStatus.of(bench, values["run"], limits)
                _warn(bench, run, draft)
        if status and status.has_only_refused:
            show.notice("error", _REFUSED)
            open_panel(search_form.RANGES, _REFUSED)
    with top:
        if run:
            show.title(run_title(run), run_subtitle(run))
        else:
            show.title(f"{controls.strategy_name()} on {markets.label()}", _HOW)
    with buttons:
        orders.buttons(run, status, draft, pace)
    with space:
        search_form.ranges_panel(bench, expanded=run is None)
    with st.sidebar:
        search_form.more_panel(bench, run)
    if run and status:
        live.show_run(bench, run, status, limits)


def _warn(bench: Workbench, run: StoredRun, draft: Draft | None) -> None:
    if draft:
        values = state.settings()
        if not values.get("began with"):  # a stored run has just been resumed
            values["began with"] = draft.fingerprint | dict.fromkeys(resume.unmatched(run, bench.paths))
        bound = values["began with"]
        differing = [name for name, checksum in draft.fingerprint.items() if bound.get(name, checksum) != checksum]
        if lost := [name for name in differing if bound[name] is None]:
            show.notice(
                "info",
                f"The run goes on with its stored copy of {' and '.join(lost)}: the files have changed, or are out of "
                "the workbench's reach. Initialize Population would use those that are chosen now.",
            )
        if changed := [name for name in differing if name not in lost]:
            show.notice(
                "warning",
                f"Changed since this run began: {', '.join(changed)}. The run keeps what it began with. "
                "Initialize Population starts a new one with the changes.",
            )
        if "the bars" not in differing:
            show.warnings(loading.readings(draft.request.backtest).warnings)
    tester, search = loading.training(run, run.folds), run.request.search
    show.warnings([] if run.summary() else loading.whole(run).flaw_warnings())  # a verdict shows them itself
    show.warnings(survivors(loading.whole(run)))
    show.warnings([tester.calendar_warning(window_bounds(tester.strategy, search.pins, search.ranges))])
