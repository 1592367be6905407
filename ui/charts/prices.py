"""Candles, with a strategy's trades, levels and plotted series."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from ui.charts import style
from ui.charts.style import BLUE, GREEN, RED, SERIES, Figure, Trace, clock, faint
from ui.charts.thinning import bars_per_candle, candles, extremes, thin

MOST_TRADES = 600
_LEAST_MARGIN = 40  # bars on each side of a single trade
_CROWD = 60  # more trades than this get smaller marks


def price_chart(
    bars: pd.DataFrame,
    trades: pd.DataFrame | None = None,
    plots: pd.DataFrame | None = None,
    *,
    chosen: int | None = None,
    height: int = 440,
) -> Figure:
    """Draws all of `bars`, and what falls among them. `chosen` is the position of a trade to shade."""
    merged = candles(bars)
    low, high = float(merged["low"].min()), float(merged["high"].max())
    series = list(_series(plots.loc[bars.index[0] : bars.index[-1]], low, high)) if plots is not None else []
    marks = list(_marks(_drawn(_among(trades, bars)))) if trades is not None else []
    has_panel = any(trace["yaxis"] == "y2" for trace in series)
    margin = (merged.index[-1] - merged.index[0]) / len(merged)
    layout: dict[str, Any] = {
        "xaxis": style.time_axis(
            rangeslider={"visible": False},
            range=clock(pd.Index([bars.index[0] - margin, bars.index[-1] + margin])),
            anchor="y2" if has_panel else "y",
        ),
        "yaxis": style.value_axis(low, high, "Price", domain=[0.28 if has_panel else 0, 1]),
        "showlegend": trades is not None,
    }
    if has_panel:
        layout["yaxis2"] = style.axis(domain=[0, 0.23])
    if trades is not None and chosen is not None:
        start, end = clock(pd.Index([trades[name].iloc[chosen] for name in ("entry_time", "exit_time")]))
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


def _series(plots: pd.DataFrame, low: float, high: float) -> Iterator[Trace]:
    """One that lies far from the prices, such as an oscillator, gets a panel below them."""
    for (name, values), colour in zip(plots.items(), cycle(SERIES)):
        drawn = thin(values)
        known = drawn[np.isfinite(drawn)]
        reach = max(high - low, 0.1 * abs(high))
        floor = max(low - reach, low / 2) if low > 0 else low - reach
        is_price = known.empty or bool(known.between(floor, high + reach).mean() >= 0.9)
        yield style.line(drawn, str(name), colour, width=1.2, yaxis="y" if is_price else "y2", hoverinfo="x+y+name")


def _among(trades: pd.DataFrame, bars: pd.DataFrame) -> pd.DataFrame:
    numbered = trades.assign(number=np.arange(1, len(trades) + 1))
    overlaps: pd.Series[bool] = (trades["exit_time"] >= bars.index[0]) & (trades["entry_time"] <= bars.index[-1])
    return numbered[overlaps]


def _drawn(trades: pd.DataFrame) -> pd.DataFrame:
    return trades.take(extremes(trades["return"].to_numpy(), MOST_TRADES))


def _marks(trades: pd.DataFrame) -> Iterator[Trace]:
    size, outline = (6, 1.2) if len(trades) > _CROWD else (11, 2.0)  # exits are hollow: an entry may share the spot
    for level, colour in (("stop", RED), ("target", GREEN)):
        if level in trades and trades[level].notna().any():
            yield _level(trades[trades[level].notna()], level, colour)
    won = trades["pnl"] > 0
    groups = (
        ("Exit with a gain", "exit", won, "circle-open", GREEN),
        ("Exit with a loss", "exit", ~won, "square-open", RED),
        ("Long entry", "entry", trades["side"] == "long", "triangle-up", BLUE),
        ("Short entry", "entry", trades["side"] == "short", "triangle-down", SERIES[3]),
    )
    for name, end, members, symbol, colour in groups:
        if members.any():
            rows = trades[members]
            facts = zip(rows["number"], rows["side"], rows["return"], rows["reason"], strict=True)
            yield {
                "type": "scatter",
                "mode": "markers",
                "name": name,
                "x": clock(rows[f"{end}_time"]),
                "y": rows[f"{end}_price"].to_numpy(),
                "marker": {
                    "symbol": symbol,
                    "color": colour,
                    "size": size,
                    "line": {"width": outline * (end == "exit")},
                },
                "text": [f"Trade {number}, {side}: {gain:+.2%} ({why})" for number, side, gain, why in facts],
                "hovertemplate": f"%{{text}}<br>{end} at %{{y:.6~r}}, %{{x}}<extra></extra>",
            }


def _level(trades: pd.DataFrame, level: str, colour: str) -> Trace:
    """A stroke for each trade, with a tick at both ends so that one within a single bar shows too."""
    ends = zip(clock(trades["entry_time"]), clock(trades["exit_time"]), strict=True)
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": level.capitalize(),
        "x": [time for start, end in ends for time in (start, end, None)],
        "y": [each for price in trades[level].tolist() for each in (price, price, None)],
        "line": {"color": colour, "width": 1.5, "dash": "dot"},
        "marker": {"symbol": "line-ew", "size": 4, "line": {"color": colour, "width": 1.5}},
        "hovertemplate": f"{level} at %{{y:.6~r}}<extra></extra>",
    }
