"""Controls that several pages share, and what they currently say."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import streamlit as st

from backtest import Choice, Condition, Float, Int, Strategy
from backtest.runs import BacktestRequest, StoredRun
from backtest.strategy import (
    DEFAULT_STRATEGY,
    Parameter,
    Params,
    Value,
    describe_parameter,
    describe_strategy,
    parse_value,
)
from ui.web import loading, markets, show, state
from ui.web.boxes import BOXES
from ui.web.paths import Paths

HOLDOUT, WALK_FORWARD, DISCOVERY = METHODS = ("Holdout", "Walk-forward", "Discovery")
PICKED = "picked"
"""In place of a strategy's name, for the parameters of a candidate from a run."""


def backtest_request(paths: Paths) -> BacktestRequest:
    return replace(markets.trading_request(), strategy=paths.strategy(strategy_name()))


def market_picker(names: Sequence[str], **options: Any) -> str:
    return state.choose("Market", f"market/{digest(*names)}", names, names[0], **options)


def digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:8]


def display_zone(**options: Any) -> str | None:
    """Draws its box. Whoever uses the name checks it."""
    hint = "Such as America/New_York. Daily bars keep their trading date, and From, To and CSV files stay in UTC."
    st.text_input("Show times in", placeholder="UTC", help=hint, **state.field("display_tz", ""), **options)
    return state.text("display_tz")


def strategy_name() -> str:
    return str(state.settings().get("strategy", DEFAULT_STRATEGY))


def strategy_picker(paths: Paths, **options: Any) -> None:
    hint = None if paths.strategies else BOXES["strategy"].hint
    names = paths.strategy_names()
    state.choose("Strategy", "strategy", names, DEFAULT_STRATEGY, then=_leave_discovery, help=hint, **options)


def _leave_discovery() -> None:
    """A template gets it back by default, and no other strategy can have it."""
    if state.settings().get("method") == DISCOVERY:
        del state.settings()["method"]


def strategy(paths: Paths) -> type[Strategy]:
    return loading.strategy(paths, strategy_name())


def strategy_description(paths: Paths) -> str:
    return str(describe_strategy(strategy(paths))["description"])


def parameter_controls(owner: str, parameters: Mapping[str, Parameter[Any]]) -> Params:
    """A range bounds only the search, so these take any value."""
    params: Params = {}
    rules, grid = st.container(), st.grid(2, min_column_width=110)
    for name, parameter in parameters.items():
        key, label, spec = _key(owner, name, parameter), show.name_label(name), describe_parameter(parameter)
        default = _as_field(parameter, parameter.default)
        if isinstance(parameter, Choice):
            with grid:
                params[name] = json.loads(
                    state.choose(label, key, option_fields(parameter), default, words=option_text)
                )
            continue
        if isinstance(parameter, Condition):
            rules.text_area(label, help="Comparisons joined by and.", **state.field(key, default))
        else:
            unit = "" if isinstance(parameter, Int | Float) else "Bars, or a duration such as 12h. "
            hint = f"{unit}A search covers {spec['low']} to {spec['high']}."
            grid.text_input(label, help=hint, **state.field(key, default))
        params[name] = parse_value(parameter, state.text(key, default) or "")
    return params


def reset_parameters(owner: str) -> None:
    state.forget(f"param/{owner}/")


def pick(run: StoredRun, fold: int, params: Params) -> None:
    """A callback that takes a candidate to the Backtest page."""
    reset_parameters(PICKED)
    state.settings()[PICKED] = {"run": run.id, "fold": fold, "params": params}
    state.go_to("backtest")


def adopt(owner: str, parameters: Mapping[str, Parameter[Any]], params: Params) -> None:
    """Makes these the values of the controls that have not been set."""
    for name, parameter in parameters.items():
        state.settings().setdefault(_key(owner, name, parameter), _as_field(parameter, params[name]))


def option_fields(parameter: Choice) -> list[str]:
    """As JSON, which tells None from "None" and from no choice at all."""
    return [json.dumps(option) for option in parameter.options]


def option_text(field: str) -> str:
    return str(json.loads(field))


def _key(owner: str, name: str, parameter: Parameter[Any]) -> str:
    return f"param/{owner}/{type(parameter).__name__}/{name}"


def _as_field(parameter: Parameter[Any], value: Value) -> str:
    if isinstance(parameter, Choice):
        return json.dumps(value)
    return state.as_text(value)
