"""The settings of a search, and how they differ from those that a run was started with."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import streamlit as st

from backtest import Choice, Strategy
from backtest.diagnosis import MAX_WORKERS, usable_cores
from backtest.runs import MAX_PERMUTATIONS, Holdout, Request, WalkForward
from backtest.strategy import code_of, describe_parameter, parameters_of, parse_value
from ui.labels import METRICS, metric_label
from ui.web import controls, loading, show, state
from ui.web.loading import Defaults

HOLDOUT, WALK_FORWARD = "Holdout", "Walk-forward"
GENERATIONS = 50

_GOALS = [name for name in METRICS if name != "buy_and_hold_return"]
_HINTS = {
    "objective": "With several, the search keeps a Pareto front.",
    "population": "Candidates in a generation.",
    "generations": "Where Run stops. Raise it to carry on.",
    "min_trades": "The fewest that a winner may have in training.",
    "max_drawdown": "The largest drawdown that a winner may have; 0.25 is 25%.",
    "method": "A holdout judges one winner on the last bars. A walk-forward searches afresh before each test span.",
    "holdout": "The last share of the span; 0.2 is 20%.",
    "train": "Bars, or a duration such as 180d, in each training span.",
    "test": "Bars, or a duration such as 60d, in each test span.",
    "anchored": "Start every training span at the first bar.",
    "permutations": "Validate repeats the search on up to so many copies with nothing to predict.",
    "seed": "The same seed gives the same result.",
}


def search_settings(defaults: Defaults) -> tuple[dict[str, Any], Holdout | WalkForward]:
    """Draws the controls, and returns the fields of SearchSettings but pins and ranges, and the method."""
    tie = state.field("objective", ["sharpe"], argument="default")
    goals = st.multiselect("Objective", _GOALS, format_func=metric_label, help=_HINTS["objective"], **tie)
    with st.grid(2, min_column_width=110):
        search = {
            "objective": goals,
            "population": _count("Population", "population", defaults.population, least=2),
            "generations": _count("Generations", "generations", GENERATIONS, least=1),
            "min_trades": _count("Min trades", "min_trades", 30, least=0),
            "max_drawdown": _optional("Max drawdown", "max_drawdown", "any"),
        }
    tie = state.field("method", HOLDOUT, argument="default")
    methods = (HOLDOUT, WALK_FORWARD)
    method = st.segmented_control("Judge by", methods, required=True, help=_HINTS["method"], width="stretch", **tie)
    with st.grid(2, min_column_width=110):
        if method == HOLDOUT:
            tie = state.field("holdout", 0.2)
            split: dict[str, Any] = {
                "holdout": st.number_input("Holdout", 0.0, step=0.05, format="%g", help=_HINTS["holdout"], **tie)
            }
        else:
            split = {"train": _optional("Train", "train", "half"), "test": _optional("Test", "test", "a tenth")}
        search["seed"] = _optional("Seed", "seed", "random")
        tie, hint = state.field("permutations", 0), _HINTS["permutations"]
        search["permutations"] = int(st.number_input("Permutations", 0, MAX_PERMUTATIONS, step=50, help=hint, **tie))
        if method == WALK_FORWARD:
            tie = state.field("anchored", False)
            split["anchored"] = st.container(key="anchored").checkbox("Anchored", help=_HINTS["anchored"], **tie)
    return search, Holdout(**split) if method == HOLDOUT else WalkForward(**split)


def machine_settings(defaults: Defaults) -> dict[str, Any]:
    """Arguments for Engine. They change no result, so they may change in mid-run."""
    with st.grid(2, min_column_width=110):
        workers = st.number_input("Workers", 1, MAX_WORKERS, **state.field("workers", usable_cores()))
        device = state.choose("Device", "device", ("auto", "cpu", "cuda"), defaults.device)
    return {"workers": workers, "device": device}


def space_controls(owner: str, strategy: type[Strategy]) -> None:
    """A row for each parameter."""
    show.aside(
        "An empty box keeps the strategy's own bound. A pin holds a parameter still. Windows take bars or durations."
    )
    with st.grid(2, min_column_width=380, gap=("xsmall", "large")):
        for name, parameter in parameters_of(strategy).items():
            with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall"):
                st.text(name, width=115)
                key, label = f"space/{owner}/{name}", show.name_label(name)
                if isinstance(parameter, Choice):
                    options = ["", *controls.option_fields(parameter)]
                    state.choose(
                        f"Pin {label}", f"{key}/option", options, "", words=_pin_text, label_visibility="collapsed"
                    )
                    continue
                if "low" in (spec := describe_parameter(parameter)):
                    _box(f"{label} low", f"{key}/low", f"from {spec['low']}")
                    _box(f"{label} high", f"{key}/high", f"to {spec['high']}")
                _box(f"Pin {label}", f"{key}/pin", "pin")


def space_settings(owner: str, strategy: type[Strategy]) -> dict[str, Any]:
    """The `pins` and `ranges` of `space_controls`, whether or not those are drawn."""
    pins, ranges = {}, {}
    for name, parameter in parameters_of(strategy).items():
        key = f"space/{owner}/{name}"
        if isinstance(parameter, Choice):
            if option := state.text(f"{key}/option"):
                pins[name] = json.loads(option)
            continue
        texts = {box: state.text(f"{key}/{box}") for box in ("low", "high", "pin")}
        given = {box: parse_value(parameter, text) for box, text in texts.items() if text}
        if "pin" in given:
            pins[name] = given.pop("pin")
        if given:
            ranges[name] = [(describe_parameter(parameter) | given)[end] for end in ("low", "high")]
    return {"pins": pins, "ranges": ranges}


def fingerprint(request: Request, strategy: type[Strategy]) -> dict[str, int]:
    """A checksum of each group of settings that a run is bound to, by its name for the user."""
    asked, search, (market,) = request.backtest, request.search, request.backtest.markets
    groups = {
        "the bars": (repr(market.source), loading.data_stamp(market.source)),
        "the span": (asked.start, asked.end),
        "the costs": market.terms.settings,
        "the cash": asked.cash,
        "the strategy": (strategy.__name__, code_of(strategy).files),
        "the constraints": (search.min_trades, search.max_drawdown),
        "the holdout": asdict(request.method),
        **{f"the {name}": getattr(search, name) for name in ("objective", "population", "seed", "pins", "ranges")},
    }
    return {name: zlib.crc32(json.dumps(value).encode()) for name, value in groups.items()}


def changes(bound: Mapping[str, int | None], now: Mapping[str, int]) -> list[str]:
    return [name for name, checksum in now.items() if bound.get(name) != checksum]


def _count(label: str, name: str, default: int, *, least: int) -> int:
    return int(st.number_input(label, least, step=10, help=_HINTS[name], **state.field(name, default)))


def _optional(label: str, name: str, empty: str) -> Any:
    text = (st.text_input(label, placeholder=empty, help=_HINTS[name], **state.field(name, "")) or "").strip()
    return controls.number_or_text(text) if text else None


def _box(label: str, key: str, empty: str) -> None:
    st.text_input(label, placeholder=empty, label_visibility="collapsed", **state.field(key, ""))


def _pin_text(field: str) -> str:
    return f"pin to {controls.option_text(field)}" if field else "every option"
