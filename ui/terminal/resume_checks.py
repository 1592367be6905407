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


def check_resume_flags(
    runner: Runner, data: DataOptions, setup: BacktestOptions, search: SearchOptions, method: Mapping[str, object]
) -> None:
    """`method` has the settings that flags gave for the holdout or the folds."""
    asked, stored = search.given_settings(runner.tester.strategy), runner.request.settings
    spelled = asdict(SearchSettings(**asked).checked(runner.tester.strategy))
    account = {"cash": setup.cash, "max_positions": data.limit(is_portfolio=runner.tester.is_portfolio)}
    asked = {name: spelled[name] for name in asked} | dict(method)
    asked |= {name: value for name, value in account.items() if value is not None}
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
    if found := [*found, *_about_span(runner, setup), *_about_bars(runner, data), *_about_references(runner, data)]:
        raise InputError(
            f"A resumed run keeps its settings: {'; '.join(found)}. Leave that out, or start a new run. "
            "Only --generations, --patience, --time-limit, --permutations and the machine's options may change."
        )


def _about_span(runner: Runner, setup: BacktestOptions) -> Iterator[str]:
    markets, stored = runner.tester.markets, runner.request.backtest
    indexes = [market.clock for market in markets]
    times = pd.DatetimeIndex(reduce(pd.Index.union, indexes))
    start, end = times[list(find_span(times, setup.start, setup.end))]
    # Where the markets' bars cover different spans, a flag may reach beyond the part that they share.
    indexes = [times] if markets.is_basket else indexes
    if setup.start is not None and max(start, *(each[0] for each in indexes)) != markets.span_times[0]:
        yield f"--from is {setup.start}, but the run starts at {stored.start}"
    if setup.end is not None and min(end, *(each[-1] for each in indexes)) != markets.span_times[-1]:
        yield f"--to is {setup.end}, but the run ends at {stored.end}"


def _about_bars(runner: Runner, data: DataOptions) -> Iterator[str]:
    markets, stored = runner.tester.markets.members, runner.request.backtest
    differ = f"the bars from {' and '.join(map(flag, given(data)))} differ from the run's stored copy of {stored.label}"
    sources = data.sources()
    if not data.names_markets:
        for name, value in data.reading.items():
            if markets[0].source.options.get(name) != value:
                yield f"the run's bars were not read with {' '.join(flag_words({name: value}))}"
    elif bool(data.universe) != stored.is_portfolio:
        yield f"the run is {'a' if stored.is_portfolio else 'no'} portfolio, on {stored.label}"
    elif data.universe:
        found = sources[0].on_calendar(markets[0].terms.calendar).read_universe().markets
        if len(found) != len(markets) or not all(
            market.name in found and found[market.name].bars.equals(market.bars) for market in markets
        ):
            yield differ
    elif len(sources) != len(markets):
        yield f"--data names {', '.join(source.label for source in sources)}, but the run is on {stored.label}"
    elif not all(
        load(source.on_calendar(market.terms.calendar)).equals(market.bars)
        for source, market in zip(sources, markets, strict=True)
    ):
        yield differ


def _about_references(runner: Runner, data: DataOptions) -> Iterator[str]:
    stored, calendar = runner.tester.markets.references, runner.tester.markets.members[0].terms.calendar
    kept = {each.name: each.bars for each in stored}  # without what closes after the span
    for name, source in data.references().items():
        if name not in kept:
            yield f"the run has no reference {name}"
        elif not load(source.on_calendar(calendar))[: len(kept[name])].equals(kept[name]):
            yield f"the reference {name} differs from the run's stored copy"


def _text(value: object) -> str:
    if isinstance(value, dict):
        pairs = {name: ":".join(map(str, each)) if isinstance(each, list) else each for name, each in value.items()}
        value = [f"{name}={each}" for name, each in pairs.items()]
    if isinstance(value, list):
        return ",".join(value) or "none"
    return "none" if value is None else ("off", "on")[value] if isinstance(value, bool) else str(value)
