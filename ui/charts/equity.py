"""Equity against buy-and-hold, and drawdown."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd

from ui.charts import style
from ui.charts.style import BLUE, GREY, RED, SERIES, Figure, faint
from ui.charts.thinning import MOST_POINTS, thin

_MONEY, _SHARE = "%{y:,.2f}", "%{y:+.2%}"


def equity_chart(equity: pd.Series, close: pd.Series, *, height: int = 320, points: int = MOST_POINTS) -> Figure:
    """`close` covers at least the span of `equity`."""
    close = close.loc[equity.index[0] : equity.index[-1]]
    curves = [(thin(equity, points), "Strategy", BLUE, 2.0)]
    if close.iloc[0] > 0:
        curves.insert(0, (thin(close, points) * (equity.iloc[0] / close.iloc[0]), "Buy and hold", GREY, 1.2))
    every = np.concatenate([curve for curve, *_ in curves])
    return style.figure(
        [style.line(curve, name, colour, width=width, hovertemplate=_MONEY) for curve, name, colour, width in curves],
        height=height,
        xaxis=style.time_axis(),
        yaxis=style.value_axis(every.min(), every.max(), "Equity"),
        hovermode="x unified",
        showlegend=True,
    )


def drawdown_chart(equity: pd.Series) -> Figure:
    fall = thin(equity / equity.cummax() - 1)
    area = {"fill": "tozeroy", "fillcolor": faint(RED, 0.18), "hovertemplate": _SHARE}
    return style.figure(
        [style.line(fall, "Drawdown", RED, width=1, **area)],
        height=190,
        margin=style.MARGIN | {"t": 8},
        xaxis=style.time_axis(),
        yaxis=style.axis(tickformat=".1~%", title=style.title("Below the peak"), rangemode="tozero"),
        hovermode="x unified",
    )


def overview_chart(equity: pd.Series, close: pd.Series, title: str) -> Figure:
    """Equity above its drawdown, for a page that does not lend it its colours. Plotly checks what users change."""
    upper, lower = equity_chart(equity, close, height=460), drawdown_chart(equity)
    layout, hover = upper.layout.to_plotly_json(), {"bgcolor": "white", "font": {"color": "black"}}
    unit = style.title(upper.layout.yaxis.title.text.replace("Equity", title))
    layout["xaxis"] |= {"anchor": "y2"}
    layout["yaxis"] |= {"domain": [0.32, 1], "title": unit}
    layout["yaxis2"] = lower.layout.yaxis.to_plotly_json() | {"domain": [0, 0.26]}
    traces = [*(each.to_plotly_json() for each in upper.data), lower.data[0].to_plotly_json() | {"yaxis": "y2"}]
    return Figure(traces, layout | {"font": {"color": GREY}, "hoverlabel": hover})


def exposure_chart(exposure: pd.Series) -> Figure:
    return _steps(exposure, "Exposure", "%{y:.1%}", tickformat=",.0%", title=style.title("Of equity"))


def positions_chart(positions: pd.Series) -> Figure:
    return _steps(positions, "Positions", "%{y:,}", dtick=max(1, int(positions.max()) // 5), title=style.title("Held"))


def _steps(series: pd.Series, name: str, hover: str, **axis: object) -> Figure:
    trace = style.line(thin(series), name, BLUE, width=0.8, fill="tozeroy", fillcolor=faint(BLUE, 0.18))
    return style.figure(
        [trace | {"line": trace["line"] | {"shape": "hv"}, "hovertemplate": hover}],
        height=190,
        margin=style.MARGIN | {"t": 8},
        xaxis=style.time_axis(),
        yaxis=style.axis(rangemode="tozero", **axis),
        hovermode="x unified",
    )


def comparison_chart(curves: Mapping[str, pd.Series]) -> Figure:
    """Each as its return since its own start."""
    return style.figure(
        [
            style.line(thin(curve) / curve.iloc[0] - 1, name, colour, hovertemplate=_SHARE)
            for (name, curve), colour in zip(curves.items(), cycle((BLUE, *SERIES)))
        ],
        height=320,
        xaxis=style.time_axis(),
        yaxis=style.axis(tickformat=",.1~%", title=style.title("Return")),
        hovermode="x unified",
        showlegend=True,
    )
