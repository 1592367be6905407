"""The bars and the terms that the Data page's settings name."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from backtest import InputError
from backtest.data import DEMO_BASKET
from backtest.runs import BacktestRequest, DataSource, Terms
from ui.web import boxes, state
from ui.web.paths import instrument_file

CASH = 10_000.0
READ_OPTIONS = boxes.names_in(boxes.READING)
NUMERIC_TERMS = [name for name in Terms().settings if name != "calendar"]


def chosen() -> str:
    """A file, a folder with its slash, DEMO_BASKET, or nothing for the demo market."""
    return str(state.settings().get("file", ""))


def own() -> str:
    """What begins the settings that belong to the chosen file: its zone or date format would misread the next."""
    return f"read/{chosen()}/"


def is_file() -> bool:
    return chosen() not in ("", DEMO_BASKET)


def is_portfolio() -> bool:
    if not is_file():
        return chosen() == DEMO_BASKET
    return bool(state.settings().get(f"{own()}universe", chosen().endswith("/")))


def more() -> list[str]:
    """The other markets, which each have their own cash."""
    return list(state.settings().get(f"{own()}more", [])) if is_file() and not is_portfolio() else []


def label() -> str:
    """Without reading anything."""
    demos = {"": "the synthetic demo market", DEMO_BASKET: "the synthetic demo basket"}
    return demos.get(chosen()) or ", ".join(Path(name).name for name in [chosen(), *more()])


def usual_name(reference: str) -> str:
    return Path(reference).name.partition(".")[0]


def bars_request() -> BacktestRequest:
    """Only what decides which bars are read, and how."""
    options: dict[str, Any] = {name: state.text(own() + name) for name in READ_OPTIONS}
    options |= {"adjust": state.settings().get(f"{own()}adjust"), "timeframe": state.text("timeframe")}
    options = {name: value for name, value in options.items() if value}
    if chosen() == DEMO_BASKET:
        sources = [DataSource.demo_basket(options)]
    else:
        sources = [DataSource.of(Path(name) if name else None, options) for name in [chosen(), *more()]]
    references = sources[0].own_references() | _references(options)
    terms = Terms(calendar=state.text("calendar"))
    return BacktestRequest.on(sources, terms, is_portfolio=is_portfolio(), references=references)


def trading_request() -> BacktestRequest:
    """All but the strategy."""
    request, terms = bars_request(), _terms()
    return replace(
        request,
        markets=[replace(market, terms=terms) for market in request.markets],
        max_positions=boxes.count("max_positions", of=own(), least=1) if request.is_portfolio else None,
        start=state.text("from"),
        end=state.text("to"),
        cash=boxes.value("cash", CASH),
    )


def instrument_sizes() -> dict[str, Any]:
    """What holds while their boxes are empty."""
    try:
        return vars(Terms.of({"instrument": _instrument()}).instrument)
    except InputError:  # the page shows why
        return {}


def _references(options: dict[str, Any]) -> dict[str, DataSource]:
    named = {}
    for file in state.settings().get("references", []):
        for name in map(str.strip, (state.text(f"reference/{file}") or usual_name(file)).split(",")):
            if not name or name in named:
                raise InputError(f"Each of the {boxes.quoted('reference')} needs a name of its own, not {name!r}.")
            named[name] = DataSource.of(file, options).as_reference(name)
    return named


def _terms() -> Terms:
    given = {name: value for name in NUMERIC_TERMS if (value := boxes.value(name)) is not None}
    return Terms.of(given | {"instrument": _instrument(), "calendar": state.text("calendar")})


def _instrument() -> str | None:
    name = state.text("instrument")
    return instrument_file(name) if name and name.lower().endswith(".toml") else name
