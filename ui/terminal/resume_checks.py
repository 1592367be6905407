"""Refuses flags that ask a resumed run to be something that it is not. Flags that repeat its settings are fine."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import reduce

import pandas as pd

from backtest import InputError
from backtest.data import find_span
from backtest.runs import Runner, SearchSettings
from ui.labels import flag, flag_words
from ui.terminal.data_options import DataOptions, load
from ui.terminal.options import BacktestOptions, SearchOptions, given


def refuse_contradictions(
    runner: Runner, data: DataOptions, setup: BacktestOptions, search: SearchOptions, method: Mapping[str, object]
) -> None:
    """`method` has the settings that flags gave for the holdout or the folds."""
    asked, stored = search.given_settings(runner.tester.strategy), runner.request.settings
    spelled = asdict(SearchSettings(**asked).checked(runner.tester.strategy))
    asked = (
        {name: spelled[name] for name in asked} | dict(method) | ({} if setup.cash is None else {"cash": setup.cash})
    )
    pairs = [
        (asked, stored),
        *((setup.terms(each.terms).settings, each.terms.settings) for each in runner.tester.markets),
    ]
    found = list(
        dict.fromkeys(
            f"{flag(name)} is {_text(new[name])}, but the run has {_text(value)}"
            for new, old in pairs
            for name, value in old.items()
            if new.get(name, value) != value
        )
    )
    if found := [*found, *_about_span(runner, setup), *_about_bars(runner, data)]:
        raise InputError(
            f"A resumed run keeps its settings: {'; '.join(found)}. Leave that out, or start a new run. "
            "Only --generations, --patience, --time-limit and the machine's options may change."
        )


def _about_span(runner: Runner, setup: BacktestOptions) -> Iterator[str]:
    markets, stored = runner.tester.markets, runner.request.backtest
    indexes = [market.clock for market in markets]
    times = pd.DatetimeIndex(reduce(pd.Index.union, indexes))
    start, end = times[list(find_span(times, setup.start, setup.end))]
    # Where the markets' bars cover different spans, a flag may reach beyond the part that they share.
    if setup.start is not None and max(start, *(each[0] for each in indexes)) != markets.span_times[0]:
        yield f"--from is {setup.start}, but the run starts at {stored.start}"
    if setup.end is not None and min(end, *(each[-1] for each in indexes)) != markets.span_times[-1]:
        yield f"--to is {setup.end}, but the run ends at {stored.end}"


def _about_bars(runner: Runner, data: DataOptions) -> Iterator[str]:
    markets, label = runner.tester.markets.members, runner.request.backtest.label
    if not data.files:
        for name, value in data.reading.items():
            if markets[0].source.options.get(name) != value:
                yield f"the run's bars were not read with {' '.join(flag_words({name: value}))}"
    elif len(data.files) != len(markets):
        yield f"--data names {', '.join(source.label for source in data.sources())}, but the run is on {label}"
    elif not all(
        load(source.on_calendar(market.terms.calendar)).equals(market.bars)
        for source, market in zip(data.sources(), markets, strict=True)
    ):
        yield f"the bars from {' and '.join(map(flag, given(data)))} differ from the run's stored copy of {label}"


def _text(value: object) -> str:
    if isinstance(value, dict):
        pairs = {name: ":".join(map(str, each)) if isinstance(each, list) else each for name, each in value.items()}
        value = [f"{name}={each}" for name, each in pairs.items()]
    if isinstance(value, list):
        return ",".join(value) or "none"
    return "none" if value is None else ("off", "on")[value] if isinstance(value, bool) else str(value)
