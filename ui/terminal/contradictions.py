"""Refuses flags that ask a resumed run to be something that it is not. Flags that repeat its settings are fine."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from backtest import InputError
from backtest.data import find_span
from backtest.portfolio import common_clock
from backtest.runs.search import describe_space
from backtest.runs.session import Session
from backtest.runs.store.reading import StoredRun
from backtest.search.scoring import Scoring
from ui.terminal.market_options import MarketOptions
from ui.terminal.options import BacktestOptions, SearchOptions, as_flags, flag, given


def refuse_contradictions(
    run: StoredRun,
    session: Session[Any],
    source: MarketOptions,
    setup: BacktestOptions,
    search: SearchOptions,
    own: Mapping[str, object],
) -> None:
    test, stored = session.markets.lead, session.describe()
    asked = given(setup) | given(search) | {name: value for name, value in own.items() if value is not None}
    asked |= {name: cost for name, cost in asdict(setup.money()[0]).items() if name in asked}  # as Costs spells them
    asked |= {name: each for name, each in describe_space(test._job.strategy, *search.space(test)).items() if each}
    if search.objective is not None:
        asked["objective"] = Scoring.checked(search.objective, 0, None).names
    found = [
        f"{flag(name)} is {_text(asked[name])}, but the run has {_text(value)}"
        for name, value in stored.items()
        if asked.get(name, value) != value
    ]
    markets = session.markets
    times = common_clock(each._bars.index for each in markets.tests)
    start, end = times[list(find_span(times, setup.start, setup.end))]
    # Where the markets' bars cover different spans, a flag may reach beyond the part that they share.
    start = max(start, *(each._bars.index[0] for each in markets.tests))
    end = min(end, *(each._bars.index[-1] for each in markets.tests))
    if setup.start is not None and start != markets.times[markets.first]:
        found.append(f"--from is {setup.start}, but the run starts at {run.data['span']['from']}")
    if setup.end is not None and end != markets.times[-1]:
        found.append(f"--to is {setup.end}, but the run ends at {run.data['span']['to']}")
    if not source.files:
        options = run.data["options"]
        found += [
            f"the run's bars were not read with {name} {text}".strip()
            for name, text in as_flags(source.common).items()
            if options.get(name) != text
        ]
    elif len(source.files) != len(markets.tests):
        found.append(f"--data names {source.label}, but the run is on {run.data['label']}")
    elif not all(bars.equals(each._bars) for bars, each in zip(source.load(), markets.tests, strict=True)):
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
