"""Bars, strategies and results, kept between clicks for as long as their files are unchanged."""

import threading
from dataclasses import dataclass
from pathlib import Path

import streamlit as st

from backtest import Backtest, Strategy, load_strategy
from backtest.data import Reading
from backtest.markets import Markets
from backtest.runs.resuming import stored_markets, stored_strategy
from backtest.runs.store.reading import Store, StoredRun
from ui.web.places import Places, data_file
from ui.web.recipe import Market, Terms
from ui.web.searching.handle import Searches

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

    places: Places
    searches: Searches
    defaults: Defaults

    @property
    def store(self) -> Store:
        return Store(self.places.store)


def market_stamp(market: Market) -> Stamp:
    """It refuses a file outside the working folder."""
    return _stamp([data_file(market.file)] if market.file else [])


def reading(market: Market) -> Reading:
    return _read(repr(market), market_stamp(market), market)


def strategy(places: Places, name: str) -> type[Strategy]:
    reference = places.strategy(name)
    neighbours = sorted(places.strategies.glob("*.py")) if places.strategies and ".py" in name else []
    return _strategy(reference, _stamp([each for each in neighbours if each.is_file()]))


def backtest(market: Market, terms: Terms, strategy: type[Strategy]) -> Backtest:
    return _backtest((repr(market), market_stamp(market), repr(terms), id(strategy)), market, terms, strategy)


def training(run: StoredRun, fold: int) -> Markets:
    """One of the run's searches, without a single later bar. This runs the run's strategy."""
    return _stored(run.id, run).between(*run._header["splits"][fold - 1])


def _stamp(files: list[Path]) -> Stamp:
    return tuple((each.name, (found := each.stat()).st_mtime_ns, found.st_size) for each in files)


@st.cache_resource(max_entries=4, show_spinner="Reading the bars")
def _read(name: str, stamp: Stamp, _market: Market) -> Reading:
    return _market.read()


@st.cache_resource(max_entries=32, show_spinner=False)
def _strategy(reference: str, stamp: Stamp) -> type[Strategy]:
    with _IMPORTING:
        return load_strategy(reference)


@st.cache_resource(max_entries=4, show_spinner=False)
def _backtest(key: object, _market: Market, _terms: Terms, _class: type[Strategy]) -> Backtest:
    """The entry keeps the class alive, so no other can take its id."""
    return _terms.backtest(_class, reading(_market).bars)


@st.cache_resource(max_entries=4, show_spinner=False)
def _stored(id: str, _run: StoredRun) -> Markets:
    with _IMPORTING:
        return stored_markets(_run, stored_strategy(_run)[0])
