"""The results on several markets as one: each starts with an equal share of the cash, and keeps what it makes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from backtest.market.market import years_of
from backtest.market.markets import Markets, common_clock, on_clock, on_one_clock
from backtest.simulation.dropped_signals import CAUSES
from backtest.simulation.metrics import COUNTS, METRICS, curve_metrics
from backtest.simulation.result import Result
from features.arrays import Floats, Ints

_SCALED_COLUMNS = ("quantity", "pnl")
_R = TypeVar("_R", bound=Result)


@dataclass(frozen=True, eq=False, repr=False)
class CombinedResult(Result):
    """That of an equal-weight portfolio. Its `trades` and `fills` begin with the column `market`."""

    by_market: dict[str, Result]
    """Each market alone, before it is scaled. One that was ruined before the span is missing."""


def markets_in(result: Result | None) -> dict[str, Result]:
    """Empty unless it is a combined result."""
    return result.by_market if isinstance(result, CombinedResult) else {}


def with_origin(result: _R, origin: object) -> _R:
    """Each of its markets' results too."""
    parts = {name: replace(each, origin=origin) for name, each in markets_in(result).items()}
    changes: dict[str, Any] = {"by_market": parts} if parts else {}
    return replace(result, origin=origin, **changes)


def combine(results: Mapping[str, Result], markets: Markets, scale: int) -> CombinedResult:
    """Each result was made with `scale` times its market's share of the cash.

    Where trades grow in proportion to the cash, each market is simulated with all of it, so that its own result is
    that of a backtest alone. Whole lots, minimum fees and fixed quantities do not, and are simulated with the share.
    """
    parts, shares = list(results.values()), len(markets.members)
    named = {market.name: market for market in markets}
    clocks = [named[name].clock[named[name].times.searchsorted(each.equity.index)] for name, each in results.items()]
    times = common_clock(clocks)
    curves = [(each.equity.to_numpy(), on_clock(clock, times)) for each, clock in zip(parts, clocks, strict=True)]
    equity = mean_curve(curves, scale)
    trades = pd.concat([each.trades.assign(market=name) for name, each in results.items()], ignore_index=True)
    order = trades.sort_values("entry_time", kind="stable").index
    trades = trades.loc[order, ["market", *parts[0].trades]].reset_index(drop=True)
    trades[list(_SCALED_COLUMNS)] /= scale
    fills = pd.concat([each.fills.assign(market=name) for name, each in results.items()])
    fills = fills.sort_values("time", kind="stable", ignore_index=True)[["market", *parts[0].fills]]
    fills["quantity"] /= scale

    totals = {name: sum(each.metrics[name] for each in parts) for name in METRICS}
    pnl, losses = trades["pnl"], -float(trades["pnl"].clip(upper=0).sum())
    metrics = {
        **{name: total / scale for name, total in totals.items()},
        "exposure": totals["exposure"] / shares,
        **{name: totals[name] for name in COUNTS},
        **curve_metrics(equity, years_of(times)),
        "buy_and_hold_return": totals["buy_and_hold_return"] / len(parts),
        "win_rate": float((pnl > 0).mean()),
        "expectancy": float(trades["return"].mean()),
        "profit_factor": float(pnl.clip(lower=0).sum()) / losses if losses else math.nan,
    }
    return CombinedResult(
        params=parts[0].params,
        metrics=metrics,
        trades=trades,
        fills=fills,
        equity=pd.Series(equity, index=times, name="equity"),
        dropped_signals={cause: sum(each.dropped_signals[cause] for each in parts) for cause in CAUSES},
        costs=parts[0].costs if len({each.costs for each in parts}) == 1 else None,
        levels=pd.concat([each.levels for each in parts], ignore_index=True).loc[order].reset_index(drop=True),
        bar_levels=pd.DataFrame(index=times),
        notes={topic: note for each in parts for topic, note in each.notes.items()},
        closes=[close for each in parts for close in each.closes],
        by_market=dict(results),
    )


def buy_and_hold(closes: Sequence[pd.Series], times: pd.Index) -> pd.Series:
    """The worth at these times of 1, put equally into each market at its first close among them.

    It is NaN if one of those closes is zero or less.
    """
    clocks = on_one_clock([each.index for each in closes])
    held = [each.set_axis(clock).loc[times[0] : times[-1]] for each, clock in zip(closes, clocks, strict=True)]
    curves = [
        (each.to_numpy() / (each.iloc[0] if each.iloc[0] > 0 else math.nan), on_clock(each.index, times))
        for each in held
    ]
    return pd.Series(mean_curve(curves, len(curves)), index=times, name="close")


def mean_curve(curves: Iterable[tuple[Floats, Ints]], shares: int) -> Floats:
    """Each curve comes with its `on_clock` positions. A closed market keeps its last value."""
    total: Floats = reduce(np.add, (values[positions] for values, positions in curves))
    return total / shares
