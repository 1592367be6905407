"""The buttons of a search: when each can be pressed, and the order that it gives."""

import secrets
from typing import Any

import streamlit as st

from backtest.runs import StoredRun
from ui.labels import STOPS
from ui.web import boxes, show, state
from ui.web.loading import Workbench
from ui.web.pages.search_form import RANGES, Draft, Pace
from ui.web.pages.status import RunStatus

FIX_IT = "First correct what the message in red names."

_QUICK_SECONDS = 1.5  # an order that is done by then is shown at once, and a slower one by polling
_STARTS = ("initialize", "start")
_NO_RUN = "There is no population yet. Press Initialize Population or Run."
_BUSY = "The run is busy. Wait for it, or press Stop."
_ELSEWHERE = "Another process is advancing this run. Wait for it, or stop it there."
_VALIDATE = (
    "Trades the leader out-of-sample, and gives the verdict. With permutations, it also repeats the search on up to "
    "so many copies of the bars with nothing to predict, which finds weaker edges."
)


def give(order: str) -> None:
    """A callback. A new run has a ticket in the address until it is stored, which a reload or a second click finds."""
    if "starting" not in state.settings():
        st.session_state["order"] = order
        if order in _STARTS:
            state.settings()["starting"] = {"ticket": secrets.token_hex(4)}
            st.session_state[f"panel/{RANGES}"] = False  # makes room for the population
    if st.session_state["open page"] != "Optimize":
        state.go_to("optimize")


def why_no_other_run(bench: Workbench) -> str | None:
    """It would hide this tab's run, which would then go on out of sight."""
    process = bench.searches.of(state.settings().get("run", ""))
    return "This tab's search is still running. Stop it on the Optimize page." if process and process.doing else None


def carry_out(bench: Workbench, draft: Draft | None, pace: Pace | None) -> None:
    """Without a draft or a pace, the reason is on the page."""
    values, order = state.settings(), st.session_state.pop("order", None)
    if order in _STARTS and draft and pace:
        values["starting"]["with"] = draft.fingerprint
        ticket, previous = values["starting"]["ticket"], values.get("run")
        bench.searches.start(ticket, draft.request, pace.machine, previous=previous, and_run=order == "start")
    elif order in _STARTS:
        del values["starting"]
    elif order == "stop":
        if process := bench.searches.of(values["run"]):
            process.stop()
    elif order and pace:
        run = bench.store.run(values["run"])
        process = bench.searches.order(run.id, order, pace.machine, **_limits(run, order, pace))
        if order != "run":
            process.wait(_QUICK_SECONDS)
    if starting := values.get("starting"):
        with st.spinner("Drawing the population"):
            try:
                values |= {"run": bench.searches.started(starting["ticket"]), "began with": starting.get("with")}
            finally:
                values.pop("starting", None)


def _limits(run: StoredRun, order: str, pace: Pace) -> dict[str, Any]:
    """A holdout is stepped and judged whatever its limits. Steps may have gone beyond them."""
    done = max(each.generation for each in run.standings())
    limits = pace.limits | {"generations": max(pace.limits["generations"], done)}
    if not run.has_folds and (order == "validate" or limits["generations"] == done):
        limits = limits if order == "run" else {}
    return limits | ({"permutations": pace.permutations} if order == "validate" else {})


def buttons(run: StoredRun | None, status: RunStatus | None, draft: Draft | None, pace: Pace | None) -> None:
    no_start = None if draft and pace else FIX_IT
    if run and status:
        why_not = _obstacles(run, status, pace)
        why_not["initialize"] = _BUSY if status.doing else no_start
        suggested = "validate" if status.ended_by else "run"
    else:
        why_not = {"initialize": no_start, "start": no_start, **dict.fromkeys(("step", "stop", "validate"), _NO_RUN)}
        suggested = "initialize"
    drawn = {
        "initialize": ("Initialize Population", "casino"),
        "step": ("Step", "skip_next"),
        "run" if run else "start": ("Run", "play_arrow"),
        "stop": ("Stop", "stop"),
        "validate": ("Validate", "gavel"),
    }
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        for order, (label, icon) in drawn.items():
            show.button(
                label,
                icon,
                key=f"{'order' if order == 'step' else 'once'}-{icon}",  # page.js takes a double click as one
                type="primary" if order == suggested and not why_not[order] else "secondary",
                why_not=why_not[order],
                hint=_VALIDATE if order == "validate" else None,
                on_click=give,
                args=(order,),
            )
        st.text("with")
        boxes.text("permutations", 0, label_visibility="collapsed", width=70)
        st.text("permutations")


def _obstacles(run: StoredRun, status: RunStatus, pace: Pace | None) -> dict[str, str | None]:
    """For each order, why it cannot be given."""
    stop = None if status.doing else _ELSEWHERE if status.is_held_elsewhere else "Nothing is running."
    if status.is_busy or pace is None:
        why = _BUSY if status.doing else _ELSEWHERE if status.is_busy else FIX_IT
        return {"stop": stop, **dict.fromkeys(("step", "run", "validate"), why)}
    over, is_walk = None, run.has_folds
    is_exhausted = "exhausted" in status.ended_by
    if status.ended_by:
        remedy = "" if is_exhausted else f" To go on, raise {' and '.join(map(boxes.quoted, status.ended_by))}."
        over = f"The search is over: {STOPS[status.ended_by[0]]}.{remedy}"
    no_verdict = {
        "No candidate is scored yet. Press Step or Run.": not status.generation,
        "No candidate was simulated, so there is none to judge.": status.has_only_refused,
        "A walk-forward is judged once all its folds are over. Press Run.": is_walk and not (over or status.verdict),
        "The run has its verdict. Change the number of permutations to validate it again.": bool(status.verdict)
        and pace.permutations == status.permutations,
    }
    validate = next((why for why, holds in no_verdict.items() if holds), None)
    return {"stop": stop, "step": over if is_walk or is_exhausted else None, "run": over, "validate": validate}
