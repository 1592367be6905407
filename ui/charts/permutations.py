"""The real search's result among those of the same search on copies with nothing to predict."""

import math

import numpy as np

from backtest.runs import Permutations
from ui.charts import style
from ui.charts.style import AMBER, GREY, Figure, Trace, faint

_BINS = 50


def permutations_chart(test: Permutations) -> Figure:
    """No bin straddles the real result, so the copies that did as well are all to its right."""
    copies = np.array(test.copies)
    width = max(np.ptp([*copies, test.real]), 1.0) / _BINS
    bins, counts = np.unique(np.floor((copies - test.real) / width), return_counts=True)
    top = 1.15 * counts.max()
    bars: Trace = {"type": "bar", "x": test.real + (bins + 0.5) * width, "y": counts, "width": 0.92 * width}
    bars |= {"name": f"{test.count:,} copies", "marker": {"color": faint(GREY, 0.7)}, "hoverinfo": "x+y"}
    real: Trace = {"type": "scatter", "mode": "lines", "x": [test.real] * 2, "y": [0, top], "hoverinfo": "x"}
    real |= {"name": f"Real bars, p = {test.p_value:.2g}", "line": {"color": AMBER, "width": 3}}
    across = style.axis(title=style.title("Excess return over random entries, as a t-statistic"), hoverformat=".2f")
    up = style.axis(title=style.title("Copies"), range=[0, top], dtick=math.ceil(top / 6))
    return style.figure([bars, real], height=260, xaxis=across | {"showgrid": False}, yaxis=up)
