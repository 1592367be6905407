"""The strategies that a discovery kept: each in words, with its file and its backtest."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import streamlit as st

from backtest.runs import StoredRun, Summary
from backtest.strategy import DISCOVERY_TEMPLATE, Params, as_bytes
from ui.labels import VERDICTS, params_text
from ui.sections.model import Facts, Section
from ui.web import controls, show
from ui.web.pages.exports import RUNS_CODE, why_no_code

_NO_SOURCE = "No file could be written from its template."


def sections(run: StoredRun, many: Iterable[Section]) -> None:
    """As `show.sections`. A discovery's list of parameters gives way to a row for each strategy."""
    for section in many:
        if section.title == "Strategies" and (summary := run.summary()):
            show.sections([replace(section, parts=[each for each in section.parts if not isinstance(each, Facts)])])
            _rows(run, summary["strategies"])
        else:
            show.sections([section])


def rule_words(params: Params) -> str:
    """For the built-in template."""
    entry, leave, hold = params["entry"], params["exit"], params["hold"]
    opening = {
        "long": f"Buy when {entry}.",
        "short": f"Sell short when {entry}.",
        "both": f"Buy when {entry}, and sell short on its mirror image.",
    }[str(params["side"])]
    mirrored = " (a short on its mirror image)" * (params["side"] == "both")
    ways = [f"after {hold} bar{'s' * (hold != 1)}", *[f"when {leave}{mirrored}"] * (leave != "false")]
    levels = {"stop_atr": "stop", "target_atr": "target", "trail_atr": "trailing stop"}
    ways += [f"at a {kind} of {params[name]:g} ATR" for name, kind in levels.items() if params[name]]
    return f"{opening} Exit {', or '.join(ways)}."


def _rows(run: StoredRun, kept: list[Summary]) -> None:
    is_built_in = (run.strategy.origin, run.strategy.name) == ("builtin", DISCOVERY_TEMPLATE)
    helpers = {path.as_posix(): as_bytes(text) for path, text in run.strategy.placed_in(Path())[1:]}
    files: dict[str, bytes] = {}
    for number, each in enumerate(kept, 1):
        name, words = f"strategy_{number:02}", (rule_words if is_built_in else params_text)(each["params"])
        own = {f"{name}.py": as_bytes(each["source"])} if each["source"] else {}
        files |= own
        with st.container(horizontal=True, vertical_alignment="center", wrap=False):
            why = [("", " ".join(each["reasons"]))] if each["verdict"] == "inconclusive" and each["holdout"] else []
            show.part(Facts([(f"{number}. {VERDICTS[each['verdict']]}", words), *why]))
            pick = partial(controls.pick, run, 1, each["params"])
            show.button("Backtest", key=f"test-{name}", hint=RUNS_CODE, why_not=why_no_code(run), on_click=pick)
            content = partial(show.zipped, own | helpers) if helpers else partial(own.__getitem__, f"{name}.py")
            file = f"{name}.{'zip' if helpers else 'py'}"
            show.download(file, file, content, why_not=None if own else _NO_SOURCE)
    everything = partial(show.zipped, files | helpers)
    show.download("All strategies", f"run-{run.id}-strategies.zip", everything, why_not=None if files else _NO_SOURCE)
