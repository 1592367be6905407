"""Equity against buy-and-hold, drawdown, and monthly returns."""

import calendar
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
        margin={"l": 8, "r": 8, "t": 8, "b": 8},
        xaxis=style.time_axis(),
        yaxis=style.axis(tickformat=".1~%", title=style.title("Below the peak"), rangemode="tozero"),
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


def monthly_returns(equity: pd.Series) -> pd.DataFrame:
    """A row for each year: its months, and then the year. NaN where there are no bars, and after ruin."""
    months = pd.DatetimeIndex(equity.index).tz_localize(None).to_numpy().astype("datetime64[M]").astype(np.int64)
    years = np.arange(months[0] // 12, months[-1] // 12 + 1)
    table, values = np.full((len(years), 13), np.nan), equity.to_numpy()
    for periods, is_year in ((months, False), (months // 12, True)):
        last = np.append(np.flatnonzero(np.diff(periods)), len(periods) - 1)
        before = np.append(values[0], values[last[:-1]])
        growth = np.divide(values[last], before, out=np.full(len(last), np.nan), where=before > 0)
        table[months[last] // 12 - years[0], 12 if is_year else months[last] % 12] = growth - 1
    return pd.DataFrame(table, index=years + 1970, columns=[*calendar.month_abbr[1:], "Year"])


def monthly_chart(equity: pd.Series) -> Figure:
    table = monthly_returns(equity)
    values = table.to_numpy()
    reach = max(float(np.nanmax(np.abs(values[:, :12]))), 1e-4)
    heatmap = {
        "type": "heatmap",
        "x": list(table.columns),
        "y": [str(year) for year in table.index],
        "z": values,
        "text": [["" if np.isnan(each) else f"{each:+,.1%}" if each else "0%" for each in row] for row in values],
        "texttemplate": "%{text}",
        "textfont": {"size": 12, "color": "#1b1f27"},
        "hovertemplate": "%{x} %{y}: %{text}<extra></extra>",
        "hoverongaps": False,
        "colorscale": [[0, "#ef8589"], [0.5, "#e3e6eb"], [1, "#55c2a3"]],
        "zmin": -reach,
        "zmax": reach,
        "showscale": False,
        "xgap": 3,
        "ygap": 3,
    }
    return style.figure(
        [heatmap],
        height=44 + len(table) * (34 if len(table) < 12 else 22),
        xaxis=style.axis(type="category", side="top", showgrid=False, fixedrange=True, ticks=""),
        yaxis=style.axis(type="category", autorange="reversed", showgrid=False, fixedrange=True, ticks="", dtick=1),
    )
