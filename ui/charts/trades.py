"""The traces that show trades on the candles: a mark for each fill, and a line for each level."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ui.charts.style import BLUE, GREEN, GREY, RED, SERIES, Trace, clock
from ui.charts.thinning import MOST_POINTS, extremes

_MARKS = ((60, 11, 2.0), (250, 6, 1.2), (np.inf, 4, 0.8))  # up to so many trades: a mark's size and outline, in pixels
_LEVELS = {"stop": ("Stop", RED), "target": ("Target", GREEN), "add": ("Next add", GREY)}


def trade_traces(
    times: pd.Index, trades: pd.DataFrame, drawn: pd.DataFrame, fills: pd.DataFrame | None, levels: pd.DataFrame | None
) -> Iterator[Trace]:
    """`drawn` are those of `trades` to show, with their `number`.

    A result that was stored without `fills` and the `levels` at each bar is drawn from its trades alone.
    """
    if drawn.empty:
        return
    size, outline = next((size, outline) for most, size, outline in _MARKS if len(drawn) <= most)
    numbers = pd.Series(pd.DatetimeIndex(trades["entry_time"]).searchsorted(times, "right"), times)
    if levels is not None and "trade" in levels:  # in the bar of an entry at the close, they are the earlier trade's
        numbers = levels["trade"].reindex(times)
    numbers = numbers[numbers.isin(drawn["number"])]  # at each bar, that of the latest trade to have been entered
    if levels is None or levels.columns.empty:
        levels = _first_levels(drawn, numbers)
    if fills is None or fills.empty:
        fills = _entries_and_exits(drawn)
    else:
        fills = fills.assign(number=(fills["reason"] == "entry").cumsum())
    for role, prices in levels.reindex(numbers.index).filter(list(_LEVELS)).items():
        if prices.notna().any():
            yield _level(prices, numbers, *_LEVELS[str(role)], outline * 0.75)
    facts = drawn[["number", "side", "pnl", "return"]].assign(label=drawn.index + 1)  # a portfolio's are among all
    yield from _marks(fills.merge(facts, on="number"), size, outline)


def _entries_and_exits(trades: pd.DataFrame) -> pd.DataFrame:
    ends = [
        pd.DataFrame({"time": trades[f"{end}_time"], "price": trades[f"{end}_price"], "reason": reason})
        for end, reason in (("entry", "entry"), ("exit", trades["reason"]))
    ]
    return pd.concat([each.assign(number=trades["number"], quantity=np.nan) for each in ends])


def _first_levels(trades: pd.DataFrame, numbers: pd.Series) -> pd.DataFrame:
    at_bars = trades.set_index("number").loc[numbers.to_numpy()].set_axis(numbers.index)
    return at_bars[at_bars["exit_time"] >= at_bars.index].filter(["stop", "target"])


def _marks(fills: pd.DataFrame, size: int, outline: float) -> Iterator[Trace]:
    is_entry = fills["reason"] == "entry"
    is_add = ~is_entry & (fills["quantity"] * np.where(fills["side"] == "long", 1, -1) > 0)
    is_last, is_long, won = ~fills["number"].duplicated(keep="last"), fills["side"] == "long", fills["pnl"] > 0
    groups = (  # exits are hollow, as an entry may share the spot
        ("Exit with a gain", is_last & won, "circle-open", GREEN),
        ("Exit with a loss", is_last & ~won, "square-open", RED),
        ("Partial exit", ~(is_entry | is_add | is_last), "diamond-open", SERIES[0]),
        ("Long entry", is_entry & is_long, "triangle-up", BLUE),
        ("Short entry", is_entry & ~is_long, "triangle-down", SERIES[3]),
        ("Add", is_add, "cross", SERIES[1]),
    )
    for name, members, symbol, colour in groups:
        if members.any():
            rows = fills[members]
            facts = zip(rows["label"], rows["side"], rows["return"], rows["reason"], rows["quantity"], strict=True)
            line = {"width": outline * symbol.endswith("-open")}
            yield {
                "type": "scatter",
                "mode": "markers",
                "name": name,
                "x": clock(rows["time"]),
                "y": rows["price"].to_numpy(),
                "marker": {"symbol": symbol, "color": colour, "size": size, "line": line},
                "text": [_fill_text(*each) for each in facts],
                "hovertemplate": "%{text} at %{y:.8~r}, %{x}<extra></extra>",
            }


def _fill_text(number: int, side: str, gain: float, reason: str, quantity: float) -> str:
    amount = "" if np.isnan(quantity) else f": {'bought' if quantity > 0 else 'sold'} {abs(quantity):,.8g}"
    return f"Trade {number}, {side}: {gain:+.2%}<br>{reason}{amount}"


def _level(prices: pd.Series, numbers: pd.Series, name: str, colour: str, width: float) -> Trace:
    """A stroke of steps for each trade, with a tick at each corner so that one within a single bar shows too."""
    is_known = prices.notna()
    starts = is_known & (prices.shift().isna() | (numbers != numbers.shift()))
    ends = is_known & (prices.shift(-1).isna() | (numbers != numbers.shift(-1)))
    corners = np.flatnonzero(is_known & ~starts & ~ends & ((prices != prices.shift()) | (prices != prices.shift(-1))))
    corners = corners[extremes(prices.to_numpy()[corners], MOST_POINTS)]
    # Each end comes twice, and its second becomes the gap before the next stroke.
    points = np.sort(np.concatenate([np.flatnonzero(starts), corners, np.flatnonzero(ends).repeat(2)]))
    is_gap = ends.to_numpy()[points] & (np.diff(points, append=-1) != 0)
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": name,
        "x": np.where(is_gap, np.array(None), clock(prices.index[points])).tolist(),
        "y": np.where(is_gap, np.array(None), prices.to_numpy()[points]).tolist(),
        "line": {"color": colour, "width": width, "dash": "dot", "shape": "hvh"},
        "marker": {"symbol": "line-ew", "size": 4, "line": {"color": colour, "width": width}},
        "hovertemplate": f"{name.lower()} at %{{y:.8~r}}<extra></extra>",
    }
