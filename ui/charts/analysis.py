"""Trades by the time of their entry, their excursions, their shuffled drawdowns, and a heat map of two parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from backtest.runs import LOWER_IS_BETTER, HeatMap, MonteCarlo
from ui.charts import style
from ui.charts.style import AMBER, BLUE, GREEN, GREY, RED, Figure, Trace, faint
from ui.labels import metric_label, metric_text

_PERCENT = {"tickformat": ",.2~%", "hoverformat": ".2%"}
_BINS = 40
_SIGNED = ("total_return", "cagr", "sharpe", "sortino", "calmar", "expectancy")  # 0 parts the good from the bad


def groups_chart(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel of bars for each breakdown, under its title."""
    traces, axes = [], []
    for title, table in tables.items():
        returns = table["expectancy"].to_numpy()
        trace: Trace = {"type": "bar", "name": title, "x": [str(each)[:3] for each in table.index], "y": returns}
        trace["marker"] = {"color": [faint(GREEN if each > 0 else RED, 0.75) for each in returns]}
        trace["customdata"] = table[["trades", "win_rate"]].to_numpy().tolist()
        hover = "%{x}: %{y:+.3%}<br>%{customdata[0]:,} trades, %{customdata[1]:.0%} won<extra></extra>"
        traces.append(trace | {"hovertemplate": hover})
        axes.append({"type": "category", "title": style.title(title), "showgrid": False})
    return _panels(traces, axes, [len(table) + 2 for table in tables.values()], "Mean trade", 240)


def excursions_chart(trades: pd.DataFrame) -> Figure:
    colours = np.where(trades["pnl"] > 0, faint(GREEN, 0.55), faint(RED, 0.55)).tolist()
    dots: Trace = {"type": "scatter", "mode": "markers", "y": trades["return"].to_numpy()}
    dots |= {"marker": {"color": colours, "size": 6}, "customdata": (trades.index + 1).tolist()}
    titles = {"mae": "MAE: the worst open loss", "mfe": "MFE: the best open profit"}
    hover = "Trade %{{customdata:,}}<br>{} %{{x:.2%}}, return %{{y:+.2%}}<extra></extra>"
    traces = [
        dots | {"name": name.upper(), "x": trades[name].to_numpy(), "hovertemplate": hover.format(name.upper())}
        for name in titles
    ]
    axes = [{"title": style.title(title), "rangemode": "tozero", **_PERCENT} for title in titles.values()]
    return _panels(traces, axes, [1, 1], "Return", 300)


def monte_carlo_chart(found: MonteCarlo) -> Figure:
    counts, edges = np.histogram(found.shuffled, _BINS, (0.0, max(found.shuffled.max(), found.actual)))
    top, shares = 1.15 * counts.max() / counts.sum(), counts / counts.sum()
    bars: Trace = {"type": "bar", "x": (edges[:-1] + edges[1:]) / 2, "y": shares, "width": 0.92 * edges[1]}
    bars |= {"name": "Shuffled", "marker": {"color": faint(GREY, 0.7)}, "hoverinfo": "x+y"}
    real: Trace = {"type": "scatter", "mode": "lines", "x": [found.actual] * 2, "y": [0, top], "hoverinfo": "x"}
    real |= {"name": "As traded", "line": {"color": AMBER, "width": 3}}
    across = style.axis(title=style.title("Deepest drawdown of closed trades"), showgrid=False, **_PERCENT)
    up = style.axis(title=style.title("Of the shuffles"), range=[0, top], **_PERCENT)
    return style.figure([bars, real], height=240, xaxis=across, yaxis=up)


def heat_map_chart(found: HeatMap, across: Sequence[str], down: Sequence[str]) -> Figure:
    """With the words for each column and row. Those that fail the constraints are in brackets, and have no colour."""
    values, is_in = found.values.to_numpy(), found.qualified.to_numpy()
    texts = [
        [_cell(found.metric, value, meets) for value, meets in zip(*row, strict=True)]
        for row in zip(values, is_in, strict=True)
    ]
    scale = [[0, faint(BLUE, 0.05)], [1, faint(BLUE, 0.7)]]
    colours: Trace = {"colorscale": scale, "reversescale": found.metric in LOWER_IS_BETTER}
    if found.metric in _SIGNED:
        colours = {"colorscale": [[0, faint(RED, 0.7)], [0.5, faint(GREY, 0.08)], [1, faint(GREEN, 0.7)]], "zmid": 0}
    coloured = np.where(is_in & np.isfinite(values), values, np.nan).tolist()
    cells = {"type": "heatmap", "z": coloured, "showscale": False, "xgap": 2, "ygap": 2, "hoverinfo": "skip", **colours}
    rows, columns = np.indices(values.shape).reshape(2, -1).tolist()
    # A heat map's own labels are black or white, whatever the page's colours.
    words = [text for row in texts for text in row]
    labels = {
        "type": "scatter",
        "mode": "text",
        "name": "Values",
        "x": columns,
        "y": rows,
        "text": words,
        "hoverinfo": "skip",
    }
    row, column = found.winner
    box = {"type": "rect", "x0": column - 0.5, "x1": column + 0.5, "y0": row - 0.5, "y1": row + 0.5}
    return style.figure(
        [cells | {"name": metric_label(found.metric)}, labels],
        height=100 + 34 * len(down),
        xaxis=_cell_axis(found.values.columns.name, across),
        yaxis=_cell_axis(found.values.index.name, down),
        shapes=[box | {"line": {"color": AMBER, "width": 3}}],
        showlegend=False,
    )


def _cell(metric: str, value: float, is_qualified: bool) -> str:
    return "" if np.isnan(value) else metric_text(metric, value) if is_qualified else f"({metric_text(metric, value)})"


def _cell_axis(name: object, words: Sequence[str]) -> dict[str, Any]:
    ticks = {"tickvals": list(range(len(words))), "ticktext": list(map(style.plain, words))}
    size = {"range": [-0.55, len(words) - 0.45], "fixedrange": True}
    return style.axis(title=style.title(str(name)), showgrid=False, **ticks, **size)


def _panels(traces: list[Trace], axes: list[dict[str, Any]], widths: list[int], unit: str, height: int) -> Figure:
    """Side by side, on one scale of returns."""
    edges, layout = np.cumsum([0, *widths]) / sum(widths), {}
    for at, (trace, axis) in enumerate(zip(traces, axes, strict=True)):
        number = str(at + 1) if at else ""
        trace["xaxis"] = f"x{number}"
        layout[f"xaxis{number}"] = style.axis(domain=[edges[at] + 0.04 * bool(at), edges[at + 1]], anchor="y", **axis)
    scale = style.axis(title=style.title(unit), zeroline=True, zerolinecolor=faint(GREY, 0.6), **_PERCENT)
    return style.figure(traces, height=height, margin=style.MARGIN | {"t": 8}, showlegend=False, yaxis=scale, **layout)
