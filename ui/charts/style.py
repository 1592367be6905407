"""What all figures share. Their colours read on light and dark pages alike, so a figure need not know its theme."""

import html
import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import NDArray

Figure: TypeAlias = go.Figure
Trace = dict[str, Any]

BLUE, GREEN, RED, AMBER, GREY = "#3b82f6", "#16a37f", "#e5484d", "#d9930d", "#8b93a1"
SERIES = (AMBER, "#9b7bea", "#18a9c9", "#d668b0", "#8aa82a", "#b98562")
GRID = "rgba(139,147,161,0.18)"
CONFIG = {"displaylogo": False, "responsive": True, "modeBarButtons": [["zoom2d", "pan2d", "resetScale2d", "toImage"]]}
MARGIN = {"l": 82, "r": 8, "t": 34, "b": 52}
"""Room for the usual labels. So charts line up, and Plotly need not draw them again to make room."""

_CLEAR = "rgba(0,0,0,0)"
_LOG_SCALE_RATIO = 20


def figure(traces: Iterable[Trace], *, height: int, **layout: Any) -> Figure:
    base = {
        "template": {"layout": {}},
        "height": height,
        "margin": MARGIN,
        "paper_bgcolor": _CLEAR,
        "plot_bgcolor": _CLEAR,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "bgcolor": _CLEAR},
        "modebar": {"bgcolor": _CLEAR, "color": GREY, "activecolor": BLUE},
    }
    return Figure({"data": list(traces), "layout": base | layout}, _validate=False)  # the tests validate; it is slow


def axis(**options: Any) -> dict[str, Any]:
    ticks = {"tickfont": {"size": 12}, "ticklabeloverflow": "allow"}  # measuring every label is slow
    return {"gridcolor": GRID, "zeroline": False, "automargin": True, **ticks} | options


def time_axis(**options: Any) -> dict[str, Any]:
    return axis(type="date", showgrid=False, hoverformat="%Y-%m-%d %H:%M", ticklabeloverflow="hide past div", **options)


def value_axis(low: float, high: float, unit: str, **options: Any) -> dict[str, Any]:
    """Logarithmic where a linear scale would flatten most of the curve."""
    if low > 0 and high / low > _LOG_SCALE_RATIO:
        ticks = "D2" if high / low < 500 else math.ceil(math.log10(high / low) / 8)  # at 1, 2 and 5; or powers of ten
        return axis(type="log", dtick=ticks, tickformat=",~r", title=title(f"{unit}, log scale"), **options)
    return axis(title=title(unit), exponentformat="none", separatethousands=True, **options)


def title(text: str) -> Mapping[str, Any]:
    return {"text": plain(text), "font": {"size": 12}, "standoff": 16}


def plain(text: object) -> str:
    """Plotly reads tags, links and %{fields} in its labels."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;").encode(errors="replace").decode()


def clock(times: pd.Index | pd.Series) -> NDArray[np.str_]:
    """What a clock in their own zone shows, as text. Plotly would move numbers into the browser's zone."""
    return np.datetime_as_string(pd.DatetimeIndex(times).tz_localize(None).to_numpy(), unit="ms")


def line(series: pd.Series, name: str, colour: str, *, width: float = 1.5, **options: Any) -> Trace:
    x = clock(series.index) if isinstance(series.index, pd.DatetimeIndex) else series.index.to_numpy()
    style = {"color": colour, "width": width}
    trace = {"type": "scatter", "mode": "lines", "x": x, "y": series.to_numpy(), "name": plain(name), "line": style}
    return trace | options


def faint(colour: str, opacity: float) -> str:
    return f"rgba({','.join(str(int(colour[at : at + 2], 16)) for at in (1, 3, 5))},{opacity})"
