"""Refuses flags that ask a resumed run to be something that it is not. Flags that repeat its settings are fine."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from backtest import InputError
from backtest.data.span import find_span
from backtest.runs.search import describe_space
from backtest.runs.session import Session
from backtest.runs.store.reading import StoredRun
from backtest.search.scoring import Scoring
from ui.terminal.data_options import DataOptions
from ui.terminal.options import BacktestOptions, SearchOptions, as_flags, flag, given


def refuse_contradictions(
    run: StoredRun,
    session: Session[Any],
    source: DataOptions,
    setup: BacktestOptions,
    search: SearchOptions,
    own: Mapping[str, object],
) -> None:
    test, stored = session.test, session.describe()
    asked = given(setup) | given(search) | {name: value for name, value in own.items() if value is not None}
    asked |= {name: each for name, each in describe_space(test._job.strategy, *search.space(test)).items() if each}
    if search.objective is not None:
        asked["objective"] = Scoring.checked(search.objective, 0, None).names
    found = [
        f"{flag(name)} is {_text(asked[name])}, but the run has {_text(value)}"
        for name, value in stored.items()
        if asked.get(name, value) != value
    ]
    first, last = find_span(pd.DatetimeIndex(test._bars.index), setup.start, setup.end)
    if setup.start is not None and first != session.span.first:
        found.append(f"--from is {setup.start}, but the run starts at {run.data['span']['from']}")
    if setup.end is not None and last != session.span.last:
        found.append(f"--to is {setup.end}, but the run ends at {run.data['span']['to']}")
    if source.data is None:
        options = run.data["options"]
        found += [
            f"the run's bars were not read with {name} {text}".strip()
            for name, text in as_flags(source).items()
            if options.get(name) != text
        ]
    elif not source.load().equals(test._bars):
        flags = " and ".join(map(flag, given(source)))
        found.append(f"the bars from {flags} differ from the run's stored copy of {run.data['label']}")
    if found:
        raise InputError(
            f"A resumed run keeps its settings: {'; '.join(found)}. Leave that out, or start a new run. "
            "Only --generations, --patience, --time-limit and the machine's options may change."
        )


def _text(value: object) -> str:
    if isinstance(value, dict):
        pairs = {name: ":".join(map(str, each)) if isinstance(each, list) else each for name, each in value.items()}
        value = [f"{name}={each}" for name, each in pairs.items()]
    if isinstance(value, list):
        return ",".join(value) or "none"
    return "none" if value is None else ("off", "on")[value] if isinstance(value, bool) else str(value)
