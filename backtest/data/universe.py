"""Reads the markets of a portfolio, each as `loading` reads one."""

import os
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

import pandas as pd

from backtest.data.findings import Findings, counted
from backtest.data.loading import Reading, as_path, reading_of
from backtest.data.options import ReadOptions
from backtest.data.read.baskets import raise_all, read_basket_files, read_basket_table
from backtest.data.read.files import find_sources
from backtest.data.read.folders import require_one_volume
from backtest.data.read.formats.frames import read_frame
from backtest.data.read.limits import check_basket_size
from backtest.data.read.symbols import listed
from backtest.data.read.table import FRAME
from backtest.errors import DataWarning, InputError

_WORDS_OF_A_KIND = 3  # "has 2 bars without": those that tell one kind of warning from another


@dataclass(frozen=True)
class Universe:
    markets: dict[str, Reading]
    """In order of name."""
    warnings: list[str]
    """One of each kind, with the names of the other markets that have it."""


def load_universe(
    path: str | os.PathLike[str] | pd.DataFrame,
    *,
    timeframe: str | timedelta | None = None,
    tz: str | None = None,
    columns: str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    adjust: bool = False,
    stamps: str | None = None,
) -> dict[str, pd.DataFrame]:
    """Each symbol's bars, for a `Portfolio`. The options are those of `load_bars`.

    `path` is a folder, glob or archive with files for each symbol, or a file or DataFrame that holds many. No symbol is
    ever left out: one that cannot be read is an `InputError`.
    """
    options = ReadOptions(
        timeframe=timeframe,
        tz=tz,
        columns=columns,
        date_format=date_format,
        decimal=decimal,
        encoding=encoding,
        adjust=adjust,
        stamps=stamps,
    )
    universe = read_universe(path, options)
    for message in universe.warnings:
        warnings.warn(message, DataWarning, stacklevel=2)
    return {name: reading.bars for name, reading in universe.markets.items()}


def read_universe(
    path: str | os.PathLike[str] | pd.DataFrame, options: ReadOptions, *, calendar: str | None = None
) -> Universe:
    if options.symbol is not None:
        raise InputError("--symbol picks one market, and --universe takes them all. Choose files with a glob instead.")
    findings = Findings()
    if isinstance(path, pd.DataFrame):
        whole, parts = FRAME, read_basket_table(read_frame(path), options, findings)
    else:
        whole = str(path)
        parts = read_basket_files(find_sources(as_path(path), findings), whole, options, findings)
    if "" in parts:
        raise InputError(f"{whole} names no symbols. Add a column `symbol`, or give each market a file of its name.")
    findings.warnings += _about_look_alikes(whole, parts)
    markets, errors = {}, {}
    for name, own in parts.items():
        source = own[0].places.source if len(own) == 1 else f"{whole} ({name:.40})"
        try:
            require_one_volume(own)
            markets[name] = reading_of(own, source, options, calendar, Findings())
        except InputError as error:
            if len(parts) == 1:
                raise InputError(f"{error} It was read as one market; several need a column `symbol`.") from error
            errors[name] = error
        else:
            check_basket_size(len(parts), len(markets[name].bars))
    raise_all(errors, "market")
    return Universe(markets, list(_one_of_each_kind(whole, findings.warnings, markets)))


def _about_look_alikes(whole: str, names: Iterable[str]) -> Iterator[str]:
    """One market under two spellings would pass for two, of which one is delisted."""
    spellings: dict[str, list[str]] = defaultdict(list)
    for name in names:
        spellings["".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))].append(name)
    for alike in spellings.values():
        if len(alike) > 1:
            shown = " and ".join(f"{name!r:.40}" for name in alike)
            yield f"{whole} has look-alike symbols, which are separate markets: {shown}. If they are one, spell it so."


def _one_of_each_kind(whole: str, of_whole: list[str], markets: Mapping[str, Reading]) -> Iterator[str]:
    told = [("", message, [whole]) for message in of_whole]
    for name, reading in markets.items():
        sources = [reading.description["source"], *(file["name"] for file in reading.description["files"])]
        told += [(name, message, sources) for message in reading.description["warnings"]]
    kinds: dict[tuple[str, ...], list[tuple[str, str]]] = defaultdict(list)
    for name, message, sources in told:
        words = re.findall("[a-z]+", min(map(message.removeprefix, sources), key=len))
        kinds[tuple(word.removesuffix("s") for word in words[:_WORDS_OF_A_KIND])].append((name, message))
    for (first, message), *others in kinds.values():
        names = {name for name, _ in others} - {first, ""}
        likewise = listed(names, "other market") if names else counted(len(others), "more time")
        yield f"{message} Likewise {likewise}." if others else message
