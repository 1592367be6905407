"""Controls that several pages share, and what they currently say."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import streamlit as st

from backtest import Choice, Condition, Float, InputError, Int, Strategy
from backtest.runs import BacktestRequest, DataSource, StoredRun, Terms
from backtest.strategy import (
    DEFAULT_STRATEGY,
    Parameter,
    Params,
    Value,
    describe_parameter,
    describe_strategy,
    parse_value,
)
from ui.web import loading, show, state
from ui.web.paths import Paths

CASH = 10_000.0
BPS = ("fee_bps", "slippage_bps")
TYPED_TERMS = ("instrument", *(name for name in Terms().settings if name not in BPS))
"""Those that have a box for text, which may be empty."""
READING = ("symbol", "stamps", "tz", "columns", "date_format", "decimal", "encoding")
PICKED = "picked"
"""In place of a strategy's name, for the parameters of an individual from a run."""


def data_source() -> DataSource:
    file = state.settings().get("file") or None
    options: dict[str, Any] = {name: state.text(f"read/{file}/{name}") for name in READING}
    options |= {"adjust": state.settings().get(f"read/{file}/adjust"), "timeframe": state.text("timeframe")}
    return DataSource.of(file, {name: value for name, value in options.items() if value})


def terms() -> Terms:
    given: dict[str, Any] = {name: state.settings()[name] for name in BPS if name in state.settings()}
    given |= {name: number_or_text(text) for name in TYPED_TERMS if (text := state.text(name))}
    if (instrument := state.text("instrument")) and instrument.lower().endswith(".toml"):
        raise InputError("The workbench reads no instrument from a file. Fill in its point value, tick and lot.")
    return Terms.of(given | {"instrument": instrument})  # 6E is no number


def backtest_request(paths: Paths) -> BacktestRequest:
    cash = state.settings().get("cash", CASH)
    span = {"start": state.text("from"), "end": state.text("to")}
    strategy = paths.strategy(strategy_name())
    return BacktestRequest.on([data_source()], terms(), strategy=strategy, cash=cash, **span)


def display_zone(**options: Any) -> str | None:
    """Draws its box. Whoever uses the name checks it."""
    hint = "Such as America/New_York. Daily bars keep their trading date, and From, To and CSV files stay in UTC."
    st.text_input("Show times in", placeholder="UTC", help=hint, **state.field("display_tz", ""), **options)
    return state.text("display_tz")


def number_or_text(text: str) -> int | float | str:
    """A number if it reads as one. Other text is left for the library to accept or refuse."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def strategy_name() -> str:
    return str(state.settings().get("strategy", DEFAULT_STRATEGY))


def strategy_picker(paths: Paths, **options: Any) -> None:
    hint = None if paths.strategies else "To add your own, start the workbench with `--strategies DIR`."
    state.choose("Strategy", "strategy", paths.strategy_names(), DEFAULT_STRATEGY, help=hint, **options)


def strategy(paths: Paths) -> type[Strategy]:
    return loading.strategy(paths, strategy_name())


def strategy_description(paths: Paths) -> str:
    return str(describe_strategy(strategy(paths))["description"])


def parameter_controls(owner: str, parameters: Mapping[str, Parameter[Any]]) -> Params:
    """A range bounds only the search, so these take any value."""
    params: Params = {}
    with st.grid(2, min_column_width=110):
        for name, parameter in parameters.items():
            key, label, spec = _key(owner, name, parameter), show.name_label(name), describe_parameter(parameter)
            default = _as_field(parameter, parameter.default)
            if isinstance(parameter, Choice):
                params[name] = json.loads(
                    state.choose(label, key, option_fields(parameter), default, words=option_text)
                )
                continue
            if isinstance(parameter, Condition):
                params[name] = st.text_area(label, help="Comparisons joined by and.", **state.field(key, default))
                continue
            hint = f"A search covers {spec['low']} to {spec['high']}."
            if isinstance(parameter, Int | Float):
                step = parameter.step or float(f"{(parameter.high - parameter.low) / 25:.1g}") or 0.1
                form = "%g" if isinstance(parameter, Float) else "%d"
                params[name] = st.number_input(label, step=step, format=form, help=hint, **state.field(key, default))
            else:
                text = st.text_input(
                    label, help=f"Bars, or a duration such as 12h. {hint}", **state.field(key, default)
                )
                params[name] = parse_value(parameter, (text or "").strip())
    return params


def reset_parameters(owner: str) -> None:
    state.forget(f"param/{owner}/")


def pick(run: StoredRun, fold: int, params: Params) -> None:
    """A callback that takes an individual to the Backtest page."""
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


def _as_field(parameter: Parameter[Any], value: Value) -> Any:
    if isinstance(parameter, Choice):
        return json.dumps(value)
    return value if isinstance(parameter, Int | Float) else str(value)
