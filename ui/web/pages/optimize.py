"""The Optimize page: its settings, its buttons, and the orders that they give."""

from typing import Any

import streamlit as st

from backtest.runs import Request, SearchSettings, StoredRun, window_bounds
from ui.sections.reports import run_subtitle, run_title
from ui.web import controls, loading, show, state
from ui.web.loading import Workbench
from ui.web.pages import live, resume, search_form

_QUICK_SECONDS = 1.5  # an order that is done by then is shown at once, and a slower one by polling
_HOW = (
    "Initialize Population draws random candidates. Step scores one generation, and Run all that remain. "
    "The holdout stays hidden until Validate, which gives the verdict."
)


def page(bench: Workbench) -> None:
    with st.sidebar:
        controls.strategy_picker(bench.paths)
        search, method = search_form.search_settings(bench.defaults)
        machine = search_form.machine_settings(bench.defaults)
    top, buttons, messages, space = (st.container() for _ in range(4))
    request = fingerprint = None
    with messages, show.plain_errors():  # the run carries on, whatever is wrong with the next one's settings
        name, strategy = controls.strategy_name(), controls.strategy(bench.paths)
        is_blank = "run" not in state.settings() and not st.session_state.get("order")
        ranges = space.expander("Ranges and pins", expanded=is_blank, key="ranges", on_change="rerun")
        if ranges.open:  # its many boxes would slow every Step
            with ranges:
                search_form.space_controls(name, strategy)
        search |= search_form.space_settings(name, strategy)
        draft = Request(controls.backtest_request(bench.paths), SearchSettings(**search), method)
        request, fingerprint = draft, search_form.fingerprint(draft, strategy)

    run = None
    with messages:
        with show.plain_errors():
            _carry_out(bench, request, fingerprint, machine, search)
        with show.plain_errors():
            run = bench.store.run(state.settings()["run"]) if "run" in state.settings() else None
        if run and fingerprint:
            with show.plain_errors():
                _warn_of_changes(bench, run, fingerprint)
                _warn_of_bars(run)
    status = live.RunStatus.of(bench, run) if run else None
    with top:
        if run:
            show.title(run_title(run), run_subtitle(run))
        else:
            show.title(f"{controls.strategy_name()} on {controls.data_source().label}", _HOW)
    with buttons:
        _buttons(run, status, can_start=request is not None, search=search)
    if run and status:
        live.show_run(bench, run, status)


def _carry_out(
    bench: Workbench,
    request: Request | None,
    fingerprint: dict[str, int] | None,
    machine: dict[str, Any],
    search: dict[str, Any],
) -> None:
    order, values, generations = st.session_state.pop("order", None), state.settings(), search["generations"]
    if order in ("initialize", "start"):
        if request is None:
            return  # the reason is on the page
        with st.spinner("Drawing the population"):
            values |= {
                "run": bench.searches.initialize(request, machine, previous=values.get("run")),
                "began with": fingerprint,
            }
            if order == "start":
                bench.searches.order(values["run"], "run", machine)
    elif order == "stop":
        if process := bench.searches.of(values["run"]):
            process.stop()
    elif order:
        # Steps may have gone beyond the limit, and the store refuses one below what is done.
        is_raised = order == "step" and generations > bench.store.run(values["run"]).request.search.generations
        limit = generations if order == "run" or is_raised else None
        permutations = search["permutations"] if order == "validate" else None
        process = bench.searches.order(values["run"], order, machine, generations=limit, permutations=permutations)
        if order != "run":
            process.wait(_QUICK_SECONDS)


def _warn_of_changes(bench: Workbench, run: StoredRun, fingerprint: dict[str, int]) -> None:
    values = state.settings()
    if not values.get("began with"):  # a stored run has just been resumed
        values["began with"] = fingerprint | dict.fromkeys(resume.unmatched(run, bench.paths))
    if changed := search_form.changes(values["began with"], fingerprint):
        show.notice(
            "warning",
            f"Changed since this run began: {', '.join(changed)}. The run keeps what it began with. "
            "Initialize Population starts a new one with the changes.",
        )


def _warn_of_bars(run: StoredRun) -> None:
    tester, search = loading.training(run, run.folds), run.request.search
    of_calendar = tester.calendar_warning(window_bounds(tester.strategy, search.pins, search.ranges))
    of_flaws = [] if run.summary() else loading.flaw_warnings(run)  # a verdict shows them itself
    for warning in filter(None, [*of_flaws, of_calendar]):
        show.notice("warning", warning)


def _buttons(run: StoredRun | None, status: live.RunStatus | None, *, can_start: bool, search: dict[str, Any]) -> None:
    is_free = status is not None and not status.is_busy
    has_begun = status is not None and run is not None and status.fold == run.folds and status.generation > 0
    is_over = has_begun and status is not None and status.generation >= search["generations"]
    asks_anew = run is not None and search["permutations"] != (run.request.search.permutations or 0)
    can_validate = is_free and has_begun and status is not None and (asks_anew or not status.is_judged)
    buttons = {
        "Initialize Population": ("initialize", "casino", can_start and (run is None or is_free)),
        "Step": ("step", "skip_next", is_free and not (is_over and run is not None and run.kind != "optimize")),
        "Run": ("run", "play_arrow", is_free and not is_over) if run else ("start", "play_arrow", can_start),
        "Stop": ("stop", "stop", status is not None and status.doing is not None),
        "Validate": ("validate", "gavel", can_validate),
    }
    suggested = "Initialize Population" if run is None else "Validate" if is_over else "Run"
    with st.container(horizontal=True):
        for label, (order, icon, is_enabled) in buttons.items():
            st.button(
                label,
                key=f"order-{icon}",
                icon=f":material/{icon}:",
                type="primary" if label == suggested and is_enabled else "secondary",
                disabled=not is_enabled,
                on_click=_ask,
                args=(order,),
            )


def _ask(order: str) -> None:
    st.session_state["order"] = order
    if order in ("initialize", "start"):
        st.session_state["ranges"] = False  # makes room for the population
