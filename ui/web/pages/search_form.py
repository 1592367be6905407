"""The settings of a search, and how they differ from those that a run was started with."""

import json
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import streamlit as st

from backtest import Choice, Condition, InputError, Strategy
from backtest.diagnosis import MAX_WORKERS, usable_cores
from backtest.runs import (
    DISCOVERY_SIZE,
    MAX_KEEP,
    MAX_PERMUTATIONS,
    Discovery,
    Holdout,
    Request,
    SearchSettings,
    StoredRun,
    WalkForward,
)
from backtest.strategy import DISCOVERY_TEMPLATE, FAMILIES, code_of, describe_parameter, parameters_of, parse_value
from ui.labels import METRICS, metric_label
from ui.web import boxes, controls, loading, markets, messages, show, state
from ui.web.boxes import BOXES
from ui.web.controls import DISCOVERY, HOLDOUT, METHODS, WALK_FORWARD
from ui.web.loading import Workbench

RANGES = "Ranges and pins"

_USUAL = SearchSettings()
_GOALS = [name for name in METRICS if name != "buy_and_hold_return"]
_METHODS = (
    "A holdout judges one winner on the last bars. A walk-forward searches afresh before each test span. "
    "A discovery searches for new rules, and judges several on a holdout."
)


@dataclass(frozen=True)
class Pace:
    """The settings that may change in mid-run."""

    limits: dict[str, Any]
    permutations: int
    machine: dict[str, Any]
    """Arguments for Engine."""


@dataclass(frozen=True)
class Draft:
    """The run that Initialize Population would start."""

    request: Request
    fingerprint: dict[str, int]
    """A checksum of each group of settings that a run is bound to, by its name for the user."""


def main_boxes(bench: Workbench) -> None:
    controls.strategy_picker(bench.paths)
    tie = state.field("objective", ["sharpe"], argument="default")
    st.multiselect("Objective", _GOALS, format_func=metric_label, help=BOXES["objective"].hint, **tie)
    if markets.more():
        state.choose(BOXES["combine"].label, "combine", ("mean", "worst"), _USUAL.combine, help=BOXES["combine"].hint)
    with st.grid(2, min_column_width=110):
        for name, default in _sizes(bench).items():
            boxes.text(name, default)
        boxes.text("min_trades", _USUAL.min_trades)
        boxes.text("max_drawdown")
    _method_boxes(bench)


def _method_boxes(bench: Workbench) -> None:
    def take_the_template() -> None:
        if state.settings()["method"] == DISCOVERY and not _is_template(bench):
            state.settings()["strategy"] = DISCOVERY_TEMPLATE

    method = _method_name(bench)
    tie = state.field("method", method, argument="default", then=take_the_template)
    st.segmented_control("Method", METHODS, required=True, help=_METHODS, width="stretch", **tie)
    with st.grid(2, min_column_width=110):
        if method == WALK_FORWARD:
            boxes.text("train")
            boxes.text("test")
        else:
            boxes.text("holdout", Holdout().holdout)
        boxes.text("seed")
        if method == DISCOVERY:
            boxes.text("keep", Discovery().keep)
    if method == WALK_FORWARD:
        with st.grid(2, min_column_width=110):
            boxes.check("anchored")
            boxes.check("refit")
    if _is_template(bench):
        state.choose_several("Blocks", "blocks", FAMILIES, placeholder="all", help=BOXES["blocks"].hint)


def more_panel(bench: Workbench, run: StoredRun | None) -> None:
    if (panel := messages.panel(boxes.MORE)).open:
        with panel, st.grid(2, min_column_width=100):
            for name in ("patience", "time_limit"):
                kept = run and run.settings[name]
                boxes.text(name, empty=kept and f"this run: {state.as_text(kept)}")
            boxes.text("workers", usable_cores())
            state.choose("Device", "device", ("auto", "cpu", "cuda"), bench.defaults.device, help=BOXES["device"].hint)


def ranges_panel(bench: Workbench, *, expanded: bool) -> None:
    """Its many boxes are drawn only while it is open, since they would slow every Step."""
    with suppress(InputError):  # `draft` has shown why the strategy cannot be loaded
        strategy = controls.strategy(bench.paths)
        if (panel := messages.panel(RANGES, expanded=expanded)).open:
            with panel:
                _space_controls(controls.strategy_name(), strategy)


def pace(bench: Workbench) -> Pace:
    limits = {
        "generations": boxes.count("generations", _sizes(bench)["generations"], least=1),
        "patience": boxes.count("patience", least=1),
        "time_limit": boxes.value("time_limit"),
    }
    SearchSettings(**limits).checked(loading.strategy(bench.paths, DISCOVERY_TEMPLATE))  # any strategy will do
    machine = {
        "workers": boxes.count("workers", usable_cores(), least=1, most=MAX_WORKERS),
        "device": state.settings().get("device", bench.defaults.device),
    }
    return Pace(limits, boxes.count("permutations", 0, least=0, most=MAX_PERMUTATIONS), machine)


def draft(bench: Workbench, pace: Pace) -> Draft:
    strategy, values = controls.strategy(bench.paths), state.settings()
    search = SearchSettings(
        objective=values.get("objective", ["sharpe"]),
        combine=values.get("combine", _USUAL.combine) if markets.more() else _USUAL.combine,
        population=boxes.count("population", _sizes(bench)["population"], least=2),
        min_trades=boxes.count("min_trades", _USUAL.min_trades, least=0),
        max_drawdown=boxes.value("max_drawdown"),
        seed=boxes.count("seed", least=0),
        blocks=(values.get("blocks") or None) if _is_template(bench) else None,
        permutations=pace.permutations,
        **pace.limits,
        **_space_settings(controls.strategy_name(), strategy),
    )
    search.checked(strategy)
    request = Request(controls.backtest_request(bench.paths), search, _method(bench))
    return Draft(request, _fingerprint(request, strategy))


def _is_template(bench: Workbench) -> bool:
    with suppress(InputError):  # `draft` shows why it cannot be loaded
        return any(isinstance(each, Condition) for each in parameters_of(controls.strategy(bench.paths)).values())
    return False


def _sizes(bench: Workbench) -> dict[str, int]:
    usual = {"population": bench.defaults.population, "generations": _USUAL.generations}
    return DISCOVERY_SIZE if _method_name(bench) == DISCOVERY else usual


def _method_name(bench: Workbench) -> str:
    return str(state.settings().get("method") or (DISCOVERY if _is_template(bench) else HOLDOUT))


def _method(bench: Workbench) -> Holdout | WalkForward:
    if (name := _method_name(bench)) == WALK_FORWARD:
        flags = (state.settings().get(each, False) for each in ("anchored", "refit"))
        return WalkForward(boxes.value("train"), boxes.value("test"), *flags)
    share = boxes.value("holdout", Holdout().holdout)
    if name == HOLDOUT:
        return Holdout(share)
    return Discovery(share, boxes.count("keep", Discovery().keep, least=1, most=MAX_KEEP))


def _space_controls(owner: str, strategy: type[Strategy]) -> None:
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


def _space_settings(owner: str, strategy: type[Strategy]) -> dict[str, Any]:
    """The `pins` and `ranges` of `_space_controls`, whether or not those are drawn."""
    pins, ranges = {}, {}
    for name, parameter in parameters_of(strategy).items():
        key = f"space/{owner}/{name}"
        if isinstance(parameter, Choice):
            if option := state.settings().get(f"{key}/option"):
                pins[name] = json.loads(option)
            continue
        texts = {box: state.text(f"{key}/{box}") for box in ("low", "high", "pin")}
        given = {box: parse_value(parameter, text) for box, text in texts.items() if text}
        if "pin" in given:
            pins[name] = given.pop("pin")
        if given:
            ranges[name] = [(describe_parameter(parameter) | given)[end] for end in ("low", "high")]
    space: dict[str, Any] = {"pins": pins, "ranges": ranges}
    try:
        SearchSettings(**space).checked(strategy)
    except InputError as error:
        messages.open_panel(RANGES, str(error))
        raise
    return space


def _fingerprint(request: Request, strategy: type[Strategy]) -> dict[str, int]:
    asked, search = request.backtest, request.search
    sources = [market.source for market in asked.markets]
    groups = {
        "the bars": (repr([sources, asked.references, asked.is_portfolio]), loading.data_stamp(asked)),
        "the span": (asked.start, asked.end),
        "the costs": asked.shared_settings,
        "the cash": state.as_text(asked.cash),
        "the positions": asked.max_positions,
        "the strategy": (strategy.__name__, code_of(strategy).files),
        "the objective": (search.objective, search.combine),
        "the constraints": (search.min_trades, search.max_drawdown),
        "the method": asdict(request.method),
        **{f"the {name}": getattr(search, name) for name in ("population", "seed", "pins", "ranges", "blocks")},
    }
    return {name: zlib.crc32(json.dumps(value).encode()) for name, value in groups.items()}


def _box(label: str, key: str, empty: str) -> None:
    st.text_input(label, placeholder=empty, label_visibility="collapsed", **state.field(key, ""))


def _pin_text(field: str) -> str:
    return f"pin to {controls.option_text(field)}" if field else "every option"
