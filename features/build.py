"""Features as a DataFrame, for use outside a backtest."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd

from features.arrays import Floats, Ints
from features.clock import time_column
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.devices import choose_gpu, give_up_gpu, rule_out_gpu
from features.durations import commonest_gap, listing_conversions
from features.errors import DataWarning, DeviceError, InputError
from features.gpu.evaluator import GpuEvaluator
from features.other_markets import read_references
from features.panel import MarketBars, Panel
from features.series import TIME, Bars, Operand, as_operand, bars_of, explain_misuse, timeline_of
from features.trading_time import calendar_warning, on_calendar, on_calendar_if_inside

COLUMNS = ("open", "high", "low", "close", "volume")


def build_features(
    bars: pd.DataFrame,
    define: Callable[[Bars], Mapping[str, Operand]],
    *,
    calendar: str | None = None,
    references: Mapping[str, pd.DataFrame] | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """Computes the series that `define` names, a column each. Conditions come out as 1.0, 0.0 or NaN.

    `calendar` names the bars' exchange, such as "XNYS": see docs/sessions.md.
    `references` has the bars that `bars.market` can name.
    `device` is "cpu", "cuda", or "auto" for the GPU where one works. The numbers are the same on each.

    >>> build_features(bars, lambda b: {"ema": ema(b.close, 20)})
    """
    rule_out_gpu(device)  # a wrong or impossible device is reported before any work
    own = _market("", bars, calendar)
    panel, timeframe = Panel([own], _references(references, own)), own.timeframe
    lazy = bars_of(panel)
    try:
        with listing_conversions() as conversions:
            wanted = define(lazy)
    except (AttributeError, TypeError) as error:
        if advice := explain_misuse(error):
            raise InputError(advice) from error
        raise
    if timeframe and (warning := calendar_warning(timeline_of(lazy), conversions, _times(bars))):
        warnings.warn(warning, DataWarning, stacklevel=2)
    if not isinstance(wanted, Mapping):
        raise InputError('The function must return a dict of names and series, such as {"ema": f.ema(b.close, 20)}.')
    series = [as_operand(each) for each in wanted.values()]
    values = _compute(panel, series, device) if len(bars) else np.empty((0, len(series)))
    return pd.DataFrame(values, index=bars.index, columns=list(wanted))


def _compute(panel: Panel, series: list[Operand], device: str) -> Floats:
    gpu = choose_gpu(device)
    if not isinstance(gpu, str):
        try:
            with closing(GpuEvaluator(gpu, panel)) as evaluator:
                return evaluator.compute(series)
        except DeviceError as error:
            give_up_gpu(device, error)
    return Evaluator(CpuBackend(panel)).compute(series)


def _market(name: str, bars: pd.DataFrame, calendar: str | None) -> MarketBars:
    columns, timeframe = _columns(bars), _timeframe(bars, calendar)
    if isinstance(bars.index, pd.DatetimeIndex):
        columns[TIME] = time_column(bars.index)
    return MarketBars(name=name, columns=columns, timeframe=timeframe or 0)


def _references(given: Mapping[str, pd.DataFrame] | None, own: MarketBars) -> list[MarketBars]:
    def reference(name: str, bars: pd.DataFrame) -> MarketBars:
        market = _market(name, bars, None)
        if not market.timeframe:
            raise InputError("It needs two or more bars, and a DatetimeIndex.")
        calendar = own.calendar.name if own.calendar else None
        return replace(market, timeframe=on_calendar_if_inside(calendar, _times(bars), market.timeframe))

    return read_references(given, reference)


def _columns(bars: pd.DataFrame) -> dict[str, Floats]:
    if not isinstance(bars, pd.DataFrame):
        raise InputError(f"The bars must be a pandas DataFrame, not {type(bars).__name__}.")
    columns = {}
    for label, values in bars.items():
        name = str(label).strip().lower()
        if name in columns:
            raise InputError(f"The bars have two {name!r} columns. Keep one.")
        if values.dtype.kind in "biuf" and name != TIME:
            columns[name] = values.to_numpy(dtype=np.float64, na_value=np.nan)
        elif name in COLUMNS:
            raise InputError(f"The column {label!r} must hold numbers, not {values.dtype}.")
    if columns.keys().isdisjoint(COLUMNS):
        raise InputError(f"The bars have none of the columns {', '.join(COLUMNS)}.")
    return columns


def _times(bars: pd.DataFrame) -> Ints:
    return bars.index.to_numpy("M8[ns]").view(np.int64)


def _timeframe(bars: pd.DataFrame, calendar: str | None) -> int | None:
    if not isinstance(bars.index, pd.DatetimeIndex):
        if calendar is not None:
            raise InputError("A calendar needs the bars' times. Give the DataFrame a DatetimeIndex.")
        return None
    if not (bars.index.is_monotonic_increasing and bars.index.is_unique):
        raise InputError("The bars must run from oldest to newest, each time once. Use bars.sort_index().")
    timeframe = commonest_gap(_times(bars))
    return timeframe and on_calendar(calendar, _times(bars), timeframe)
