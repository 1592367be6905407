"""Candles, with a strategy's trades, levels and plotted series."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from ui.charts import style
from ui.charts.style import BLUE, GREEN, RED, SERIES, Figure, Trace, clock, faint
from ui.charts.thinning import bars_per_candle, candles, extremes, thin
from ui.charts.trades import trade_traces

MOST_TRADES = 600
_LEAST_MARGIN = 40  # bars on each side of a single trade
_MOST_BREAKS = 100
_PANEL_HEIGHT = 80  # pixels. The first comes out of the chart's height, and the others add to it


def price_chart(
    bars: pd.DataFrame,
    trades: pd.DataFrame | None = None,
    plots: pd.DataFrame | None = None,
    *,
    fills: pd.DataFrame | None = None,
    levels: pd.DataFrame | None = None,
    chosen: int | None = None,
    height: int = 440,
) -> Figure:
    """Draws all of `bars`, and what falls among them. `chosen` is the position of a trade to shade."""
    merged = candles(bars)
    low, high = float(merged["low"].min()), float(merged["high"].max())
    panels = [[]] if plots is None else _panels(plots, bars["close"])
    series = list(_series(plots, bars.index, panels)) if plots is not None else []
    marks = []
    if trades is not None:
        marks = list(trade_traces(bars.index, trades, _drawn(_among(trades, bars)), fills, levels))
    height += _PANEL_HEIGHT * max(len(panels) - 2, 0)
    share = _PANEL_HEIGHT / (height - style.MARGIN["t"] - style.MARGIN["b"])
    margin = (merged.index[1:] - merged.index[:-1]).min() if len(merged) > 1 else pd.Timedelta(0)
    layout: dict[str, Any] = {
        "xaxis": style.time_axis(
            rangeslider={"visible": False},
            range=clock(pd.Index([bars.index[0] - margin, bars.index[-1] + margin])).tolist(),
            rangebreaks=[] if trades is None else [{"bounds": each} for each in _closed_times(bars)],
            anchor=_axis(len(panels) - 1),
        ),
        "yaxis": style.value_axis(low, high, "Price", domain=[share * (len(panels) - 1), 1]),
        "showlegend": trades is not None,
    }
    for at, names in enumerate(panels[1:], 1):
        bottom = share * (len(panels) - 1 - at)
        is_flag = plots is not None and all(_is_a_flag(plots[name]) for name in names)
        ticks = {"tickvals": [0, 1], "ticktext": ["false", "true"], "range": [-0.15, 1.15]} if is_flag else {}
        layout[f"yaxis{at + 1}"] = style.axis(domain=[bottom, bottom + 0.8 * share], **ticks)
    if trades is not None and chosen is not None:
        start, end = clock(pd.Index([trades[name].iloc[chosen] for name in ("entry_time", "exit_time")])).tolist()
        shade = {"fillcolor": faint(BLUE, 0.1), "line": {"color": faint(BLUE, 0.3), "width": 1}, "layer": "below"}
        layout["shapes"] = [{"type": "rect", "x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1, **shade}]
    return style.figure([_candles(merged, muted=bool(marks)), *series, *marks], height=height, **layout)


def price_note(bars: pd.DataFrame, trades: pd.DataFrame | None = None) -> str:
    """What `price_chart` had to merge or leave out, if anything."""
    size, note = bars_per_candle(len(bars)), ""
    if size > 1:
        note += f" Each candle merges {size:,} bars, and keeps their high and low."
    if trades is not None and len(inside := _among(trades, bars)) > MOST_TRADES:
        note += f" Of {len(inside):,} trades, the best and worst of each stretch are marked."
    return note.strip()


def around_trade(bars: pd.DataFrame, trades: pd.DataFrame, position: int) -> pd.DataFrame:
    first, last = (int(bars.index.searchsorted(trades[name].iloc[position])) for name in ("entry_time", "exit_time"))
    margin = max(_LEAST_MARGIN, (last - first) // 2)
    return bars.iloc[max(0, first - margin) : last + margin + 1]


def _candles(merged: pd.DataFrame, *, muted: bool) -> Trace:
    strength = 0.55 if muted else 0.9
    up, down = (
        {"line": {"color": faint(colour, strength), "width": 1}, "fillcolor": faint(colour, strength)}
        for colour in (GREEN, RED)
    )
    prices = {str(name): values.to_numpy() for name, values in merged.items()}
    look = {"increasing": up, "decreasing": down, "name": "Price", "showlegend": False}
    return {"type": "candlestick", "x": clock(merged.index), **prices, **look}


def _closed_times(bars: pd.DataFrame) -> list[list[str]]:
    """The stretches without bars that are wider than a candle. Nights and weekends would squeeze out the rest."""
    times = pd.DatetimeIndex(bars.index).tz_localize(None)
    steps = np.diff(times.to_numpy())
    if not len(steps):
        return []
    step = np.median(steps)
    gaps = np.flatnonzero(steps - step >= step * bars_per_candle(len(bars)))
    if len(gaps) > _MOST_BREAKS:  # so many are each too narrow to matter, and slow to draw
        return []
    return list(np.column_stack([clock(times[gaps] + step), clock(times[gaps + 1])]).tolist())


def _series(plots: pd.DataFrame, times: pd.Index, panels: list[list[str]]) -> Iterator[Trace]:
    axes = {name: _axis(at) for at, names in enumerate(panels) for name in names}
    for name, colour in zip(map(str, plots), cycle(SERIES)):
        trace = style.line(thin(plots[name].reindex(times)), name, colour, width=1.2, hoverinfo="x+y+name")
        yield trace | {
            "yaxis": axes[name],
            "line": trace["line"] | {"shape": "hv" if _is_a_flag(plots[name]) else "linear"},
        }


def _axis(panel: int) -> str:
    return f"y{panel + 1}" if panel else "y"


def _panels(plots: pd.DataFrame, close: pd.Series) -> list[list[str]]:
    """The names of the series among the prices, and then of those in each panel below, which are on one scale."""
    prices, below = list[str](), list[list[str]]()
    for name in map(str, plots):
        if not _is_a_flag(plots[name]) and _is_a_price(plots[name].reindex(close.index), close):
            prices.append(name)
        elif panel := next((each for each in below if _share_a_scale(plots[[*each, name]])), None):
            panel.append(name)
        else:
            below.append([name])
    return [prices, *below]


def _is_a_flag(values: pd.Series) -> bool:
    """A true or false series is plotted as 1 or 0."""
    return bool(values.notna().any() and values.dropna().isin((0, 1)).all())


def _share_a_scale(plots: pd.DataFrame) -> bool:
    """Each fills a good part of their common range, or is a fixed level in it."""
    finite = plots.where(np.isfinite(plots))
    ranges, whole = finite.max() - finite.min(), finite.max().max() - finite.min().min()
    moving = ranges[ranges > 0]
    return len({_is_a_flag(finite[name]) for name in moving.index}) < 2 and bool((4 * moving >= whole).all())


def _is_a_price(values: pd.Series, close: pd.Series) -> bool:
    """It stays near the close, and moves little more. An oscillator can do the first by chance, on a price near 50."""
    known = np.isfinite(values)
    values, close = values[known], close[known]
    if len(values) < 2:
        return True
    reach = close / 2 if close.min() > 0 else close.max() - close.min()
    is_near = ((values - close).abs() <= reach).mean() >= 0.6
    return bool(is_near and values.diff().abs().median() <= 3 * close.diff().abs().mean())


def _among(trades: pd.DataFrame, bars: pd.DataFrame) -> pd.DataFrame:
    numbered = trades.assign(number=np.arange(1, len(trades) + 1))
    overlaps: pd.Series[bool] = (trades["exit_time"] >= bars.index[0]) & (trades["entry_time"] <= bars.index[-1])
    return numbered[overlaps]


def _drawn(trades: pd.DataFrame) -> pd.DataFrame:
    return trades.take(extremes(trades["return"].to_numpy(), MOST_TRADES))
