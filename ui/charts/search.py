"""How a search is going. Fitness is drawn as the objective's own value, so a drawdown is never upside down."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from backtest.runs import LOWER_IS_BETTER
from ui.charts import style
from ui.charts.style import AMBER, BLUE, GREY, SERIES, Figure, Trace, faint
from ui.charts.thinning import thin
from ui.labels import METRICS, metric_label

History = Sequence[Mapping[str, float]]

MOST_DOTS, _PANELS_ACROSS = 600, 4
_TICKS = 6  # Plotly rounds its step up by as much as 2.5, so fewer can leave an axis with a single tick
_PANEL_AXIS = {"automargin": False, "fixedrange": True}  # each Step draws them all afresh, so they are kept plain
_FEW_GENERATIONS = 30  # up to here, each gets a dot


def natural(fitness: pd.Series, goal: str) -> pd.Series:
    """NaN where there is no score."""
    values = fitness.astype(float)
    return (-values if goal in LOWER_IS_BETTER else values).where(np.isfinite(values))


def fitness_chart(history: History, goal: str) -> Figure:
    table = pd.DataFrame(history).set_index("generation")
    curves = {"Median": GREY, "Best": BLUE}
    traces = [_progress(natural(table[name.lower()], goal), name, colour) for name, colour in curves.items()]
    return _by_generation(traces, len(table), _metric_axis(goal))


def diversity_chart(history: History) -> Figure:
    diversity = pd.DataFrame(history).set_index("generation")["diversity"]
    scale = style.axis(title=style.title("Diversity"), range=[0, max(1.1, diversity.max() * 1.05)], hoverformat=".2f")
    return _by_generation([_progress(diversity, "Diversity", SERIES[1])], len(diversity), scale)


def fair_sample(candidates: pd.DataFrame) -> pd.DataFrame:
    """Those with a score. Of too many, each has the same chance, so that the dots are as dense as the candidates."""
    scored: pd.DataFrame = candidates[np.isfinite(candidates["fitness"])]
    return scored.sample(MOST_DOTS, random_state=0).sort_index() if len(scored) > MOST_DOTS else scored


def parameter_chart(candidates: pd.DataFrame, leader: pd.DataFrame, names: Sequence[str], goal: str) -> Figure:
    """A panel for each of these columns. `leader` has at most one row."""
    scored = pd.concat([sample := fair_sample(candidates), leader])
    score = natural(scored["fitness"], goal).to_numpy()
    across = min(_PANELS_ACROSS, len(names))
    rows = -(-len(names) // across)
    markers = {"color": faint(BLUE, 0.45), "size": 5}, {"color": AMBER, "size": 9}
    traces, layout = [], dict[str, Any]()
    for at, name in enumerate(names):
        (row, column), values = divmod(at, across), scored[name]
        x, y = _number(at), _number(row)
        is_number = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
        spots = values.to_numpy() if is_number else np.array([style.plain(each) for each in values])
        for members, marker in zip((slice(len(sample)), slice(len(sample), None)), markers, strict=True):
            traces.append(_dots(spots[members], score[members], name, marker) | {"xaxis": f"x{x}", "yaxis": f"y{y}"})
        layout[f"xaxis{x}"] = style.axis(
            domain=[column / across + 0.012, (column + 1) / across - 0.012],
            anchor=f"y{y}",
            type="linear" if is_number else "category",
            title={**style.title(name), "standoff": 10},
            categoryorder="category ascending",
            showgrid=False,
            showline=True,
            linecolor=faint(GREY, 0.5),
            nticks=_TICKS,
            tickangle=0 if is_number else None,
            **_PANEL_AXIS,
        )
        if not column:
            place = [(rows - row - 1 + 0.32) / rows, (rows - row) / rows]
            layout[f"yaxis{y}"] = _metric_axis(goal, domain=place, anchor=f"x{x}", nticks=_TICKS, **_PANEL_AXIS)
    margin = style.MARGIN | {"t": 8, "b": 0}
    return style.figure(traces, height=175 * rows, showlegend=False, margin=margin, **layout)


def front_chart(front: pd.DataFrame, others: pd.DataFrame, leader: pd.DataFrame, goals: Sequence[str]) -> Figure:
    """The first two of `goals`, which are metrics."""
    first, second = goals[:2]
    groups = (
        (fair_sample(others), "Other candidates", {"color": faint(GREY, 0.5), "size": 6}),
        (front, "Pareto front", {"color": BLUE, "size": 9}),
        (leader, "Leader", {"color": AMBER, "size": 16, "symbol": "star"}),
    )
    return style.figure(
        [_dots(rows[second].to_numpy(), rows[first].to_numpy(), name, marker) for rows, name, marker in groups],
        height=320,
        xaxis=_metric_axis(second),
        yaxis=_metric_axis(first),
    )


def _dots(x: Any, y: Any, name: str, marker: Mapping[str, Any]) -> Trace:
    look = {"name": style.plain(name), "marker": marker, "hoverinfo": "x+y"}
    return {"type": "scatter", "mode": "markers", "x": x, "y": y, **look}


def _number(at: int) -> str:
    return str(at + 1) if at else ""


def _progress(values: pd.Series, name: str, colour: str) -> Trace:
    mode = "lines+markers" if values.count() <= _FEW_GENERATIONS else "lines"
    return style.line(thin(values), name, colour, width=2, mode=mode)


def _by_generation(traces: list[Trace], generations: int, scale: Mapping[str, Any]) -> Figure:
    steps = {"dtick": 1, "range": [0.7, max(generations, 5) + 0.3]} if generations <= 8 else {}
    across = style.axis(title=style.title("Generation"), showgrid=False, **steps)
    return style.figure(traces, height=250, xaxis=across, yaxis=scale, hovermode="x unified")


def _metric_axis(goal: str, **options: Any) -> dict[str, Any]:
    form = METRICS[goal].format if goal in METRICS else ".4g"
    ticks = {"tickformat": ",.2~%"} if form.endswith("%") else {}
    return style.axis(title=style.title(metric_label(goal)), hoverformat=form, **ticks, **options)
