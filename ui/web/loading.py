"""Bars, strategies and results, kept between clicks for as long as their files are unchanged."""

import threading
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from backtest import Strategy, load_strategy
from backtest.data import Reading
from backtest.runs import Backtester, BacktestRequest, DataSource, Store, StoredRun, stored_backtester, stored_strategy
from ui.web.paths import Paths, data_file
from ui.web.searching.supervisor import Searches

Stamp = tuple[tuple[str, int, int], ...]

_IMPORTING = threading.Lock()  # loading a strategy changes the import path, which all tabs share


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


def data_stamp(source: DataSource) -> Stamp:
    """It refuses a file outside the working folder."""
    return _stamp([data_file(source.file)] if source.file else [])


def reading(source: DataSource) -> Reading:
    return _read(repr(source), data_stamp(source), source)


def strategy(paths: Paths, name: str) -> type[Strategy]:
    reference = paths.strategy(name)
    neighbours = sorted(paths.strategies.glob("*.py")) if paths.strategies and ".py" in name else []
    return _strategy(reference, _stamp([each for each in neighbours if each.is_file()]))


def backtester(request: BacktestRequest, strategy: type[Strategy]) -> Backtester:
    stamps = [data_stamp(market.source) for market in request.markets]
    return _backtester((repr(request), stamps, id(strategy)), request, strategy)


def whole(run: StoredRun) -> Backtester:
    """On all the run's bars. This runs the run's strategy."""
    return _stored(run.id, run)


def training(run: StoredRun, fold: int) -> Backtester:
    """One of the run's searches, without a single later bar. This runs the run's strategy."""
    return _stored(run.id, run).between(run.training_spans[fold - 1])


def flaw_warnings(run: StoredRun) -> list[str]:
    return _stored(run.id, run).flaw_warnings()


def _stamp(files: list[Path]) -> Stamp:
    return tuple((each.name, (found := each.stat()).st_mtime_ns, found.st_size) for each in files)


@st.cache_resource(max_entries=4, show_spinner="Reading the bars")
def _read(name: str, stamp: Stamp, _source: DataSource) -> Reading:
    return _source.read()


@st.cache_resource(max_entries=32, show_spinner=False)
def _strategy(reference: str, stamp: Stamp) -> type[Strategy]:
    with _IMPORTING:
        return load_strategy(reference)


@st.cache_resource(max_entries=4, show_spinner=False)
def _backtester(key: object, _request: BacktestRequest, _class: type[Strategy]) -> Backtester:
    """The entry keeps the class alive, so no other can take its id."""
    return _request.open(_class, lambda source: reading(source).bars)


@st.cache_resource(max_entries=4, show_spinner=False)
def _stored(id: str, _run: StoredRun) -> Backtester:
    with _IMPORTING:
        return stored_backtester(_run, stored_strategy(_run)[0])
