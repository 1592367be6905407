"""Bars, strategies and results, kept between clicks for as long as their files are unchanged."""

import threading
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from backtest import Strategy, load_strategy
from backtest.data import Reading
from backtest.runs import Backtester, BacktestRequest, Store, StoredRun, stored_backtester, stored_strategy
from ui.web.paths import Paths, files_behind
from ui.web.searching.supervisor import Searches

Stamp = tuple[tuple[str, int, int], ...]

IMPORTING = threading.Lock()  # loading a strategy changes the import path, which all tabs share


@dataclass(frozen=True)
class Defaults:
    """Those that the environment decides."""

    population: int
    device: str


@dataclass(frozen=True)
class Workbench:
    """What all tabs share."""

    paths: Paths
    searches: Searches
    defaults: Defaults

    @property
    def store(self) -> Store:
        return Store(self.paths.store)


@dataclass(frozen=True, eq=False)
class Readings:
    """All the bars that a request names."""

    markets: dict[str, Reading]
    references: list[Reading]
    warnings: list[str]


def data_stamp(request: BacktestRequest) -> Stamp:
    """It refuses a file outside the working folder."""
    sources = [*(market.source for market in request.markets), *request.references.values()]
    return _stamp([file for source in sources if source.file for file in files_behind(source.file)])


def readings(request: BacktestRequest) -> Readings:
    asked = [market.to_read for market in request.markets], request.references, request.is_portfolio
    return _read(repr(asked), data_stamp(request), request)


def strategy(paths: Paths, name: str) -> type[Strategy]:
    reference = paths.strategy(name)
    neighbours = sorted(paths.strategies.glob("*.py")) if paths.strategies and ".py" in name else []
    return _strategy(reference, _stamp([each for each in neighbours if each.is_file()]))


def backtester(request: BacktestRequest, strategy: type[Strategy]) -> Backtester:
    return _backtester((repr(request), data_stamp(request), id(strategy)), request, strategy)


def whole(run: StoredRun) -> Backtester:
    """On all the run's bars. This runs the run's strategy."""
    return _stored(run.id, run)


def training(run: StoredRun, fold: int) -> Backtester:
    """One of the run's searches, without a single later bar. This runs the run's strategy."""
    return _stored(run.id, run).between(run.training_spans[fold - 1])


def _stamp(files: list[Path]) -> Stamp:
    return tuple((each.name, (found := each.stat()).st_mtime_ns, found.st_size) for each in files)


@st.cache_resource(max_entries=4, show_spinner="Reading the bars")
def _read(name: str, stamp: Stamp, _request: BacktestRequest) -> Readings:
    first = _request.markets[0]
    if _request.is_portfolio:
        universe = first.to_read.read_universe()
        markets, warnings = universe.markets, universe.warnings
    else:
        markets = {market.name: market.to_read.read() for market in _request.markets}
        warnings = [each for reading in markets.values() for each in reading.description["warnings"]]
    references = [source.on_calendar(first.terms.calendar).read() for source in _request.references.values()]
    warnings = [*warnings, *(each for reading in references for each in reading.description["warnings"])]
    return Readings(markets, references, list(dict.fromkeys(warnings)))


@st.cache_resource(max_entries=32, show_spinner=False)
def _strategy(reference: str, stamp: Stamp) -> type[Strategy]:
    with IMPORTING:
        return load_strategy(reference)


@st.cache_resource(max_entries=4, show_spinner=False)
def _backtester(key: object, _request: BacktestRequest, _class: type[Strategy]) -> Backtester:
    """The entry keeps the class alive, so no other can take its id."""
    read = readings(_request)
    bars, references = ([each.bars for each in group] for group in (read.markets.values(), read.references))
    return (_request.with_members(read.markets) if _request.is_portfolio else _request).on_bars(
        _class, bars, references
    )


@st.cache_resource(max_entries=4, show_spinner=False)
def _stored(id: str, _run: StoredRun) -> Backtester:
    with IMPORTING:
        return stored_backtester(_run, stored_strategy(_run)[0])
