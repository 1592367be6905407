"""The results on several markets as one: each starts with an equal share of the cash, and keeps what it makes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pandas as pd

from backtest.market.market import years_of
from backtest.market.markets import common_clock, on_clock
from backtest.simulation.metrics import COUNTS, METRICS, curve_metrics
from backtest.simulation.result import Result
from features.arrays import Floats, Ints

_SCALED_COLUMNS = ("quantity", "pnl")


@dataclass(frozen=True, eq=False)
class CombinedResult(Result):
    """That of an equal-weight portfolio. Its `trades` begin with the column `market`."""

    by_market: dict[str, Result] = field(repr=False)
    """Each market as if it alone had all the cash. One that was ruined before the span is missing."""


def markets_in(result: Result | None) -> dict[str, Result]:
    """Empty unless it is a combined result."""
    return result.by_market if isinstance(result, CombinedResult) else {}


def combine(results: Mapping[str, Result], shares: int) -> CombinedResult:
    """Quantities are fractional, so a market's result with one of `shares` is its result with all the cash, scaled."""
    parts = list(results.values())
    times = common_clock(each.equity.index for each in parts)
    equity = mean_curve([(each.equity.to_numpy(), on_clock(each.equity.index, times)) for each in parts], shares)
    trades = pd.concat([each.trades.assign(market=name) for name, each in results.items()], ignore_index=True)
    order = trades.sort_values("entry_time", kind="stable").index
    trades = trades.loc[order, ["market", *parts[0].trades]].reset_index(drop=True)
    trades[list(_SCALED_COLUMNS)] /= shares

    totals = {name: sum(each.metrics[name] for each in parts) for name in METRICS}
    pnl, losses = trades["pnl"], -float(trades["pnl"].clip(upper=0).sum())
    metrics = {
        **{name: total / shares for name, total in totals.items()},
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
        equity=pd.Series(equity, index=times, name="equity"),
        refused_entries=sum(each.refused_entries for each in parts),
        levels=pd.concat([each.levels for each in parts], ignore_index=True).loc[order].reset_index(drop=True),
        by_market=dict(results),
    )


def buy_and_hold(closes: Sequence[pd.Series], times: pd.Index) -> pd.Series:
    """The worth at these times of 1, put equally into each market at its first close among them.

    It is NaN if one of those closes is zero or less.
    """
    held = [each.loc[times[0] : times[-1]] for each in closes]
    curves = [
        (each.to_numpy() / (each.iloc[0] if each.iloc[0] > 0 else math.nan), on_clock(each.index, times))
        for each in held
    ]
    return pd.Series(mean_curve(curves, len(curves)), index=times, name="close")


def mean_curve(curves: Iterable[tuple[Floats, Ints]], shares: int) -> Floats:
    """Each curve comes with its `on_clock` positions. A closed market keeps its last value."""
    total: Floats = reduce(np.add, (values[positions] for values, positions in curves))
    return total / shares
