"""Trades by group, in streaks, and in other orders. docs/analysis.md defines each figure."""

import calendar
from typing import NamedTuple

import numpy as np
import pandas as pd

from backtest.errors import InputError, unknown, whole_number
from features.arrays import Floats

SHUFFLES = 1_000
_GROUPS = ("side", "reason", "hour", "weekday", "market")


def breakdown(trades: pd.DataFrame, by: str) -> pd.DataFrame:
    """The hour and the weekday are those of `entry_time` as it stands. A group without trades has no row."""
    if not (isinstance(by, str) and by in _GROUPS):
        raise unknown("group", by, _GROUPS)
    if by == "market" and by not in trades:
        raise InputError("These trades are of one market, so there are no markets to tell apart.")
    times, pnl = trades["entry_time"].dt, trades["pnl"]
    keys = times.hour if by == "hour" else times.day_of_week if by == "weekday" else trades[by]
    groups = trades.assign(won=pnl > 0, gains=pnl.clip(lower=0), losses=-pnl.clip(upper=0)).groupby(keys.rename(by))
    sums, averaged = groups[["pnl", "gains", "losses"]].sum(), ["r", "mae", "mfe", "bars"]
    table = pd.DataFrame(
        {
            "trades": groups.size(),
            "win_rate": groups["won"].mean(),
            "expectancy": groups["return"].mean(),
            "pnl": sums["pnl"],
            "profit_factor": sums["gains"] / sums["losses"].where(sums["losses"] > 0),
            **{name: groups[name].mean() for name in averaged if name in trades},  # old stored runs lack some
        }
    )
    return table.rename(index=calendar.day_name.__getitem__) if by == "weekday" else table


def streaks(trades: pd.DataFrame) -> pd.DataFrame:
    """Every unbroken series of wins or of losses, longest first. A trade that breaks even ends one."""
    closed = _as_closed(trades)
    signs = closed["pnl"].gt(0).astype(int) - closed["pnl"].lt(0)
    groups = closed.assign(kind=np.where(signs > 0, "wins", "losses"), streak=signs.diff().ne(0).cumsum())[signs != 0]
    table = groups.groupby("streak").agg(
        kind=("kind", "first"),
        trades=("pnl", "size"),
        pnl=("pnl", "sum"),
        start=("entry_time", "min"),
        end=("exit_time", "max"),
    )
    return table.sort_values("trades", ascending=False, kind="stable", ignore_index=True)


class MonteCarlo(NamedTuple):
    """The deepest drawdown of the closed trades, as they came and in each shuffled order."""

    actual: float
    shuffled: Floats
    compound: bool


def monte_carlo(
    trades: pd.DataFrame,
    fills: pd.DataFrame,
    cash: float,
    *,
    shuffles: int = SHUFFLES,
    compound: bool | None = None,
    seed: int = 0,
) -> MonteCarlo:
    """With `compound` a trade keeps its share of the equity, and without it its money."""
    shuffles = whole_number(shuffles, "shuffles", least=1, most=1_000_000)
    random = np.random.default_rng(whole_number(seed, "The seed", least=0))
    if not isinstance(compound, bool | None):
        raise InputError(f"compound is True, False or None, not {compound!r:.60}.")
    compound = not _has_fixed_quantity(fills) if compound is None else compound
    steps = _as_closed(trades)["pnl"].to_numpy() / cash
    if compound:
        before = 1 + np.cumsum(steps) - steps
        steps = np.maximum(1 + np.divide(steps, before, out=np.zeros(len(steps)), where=before > 0), 0.0)

    def deepest(order: Floats) -> float:
        equity = np.cumprod(order) if compound else 1 + np.cumsum(order)
        return min(float(np.max(1 - equity / np.maximum(np.maximum.accumulate(equity), 1), initial=0.0)), 1.0)

    return MonteCarlo(deepest(steps), np.array([deepest(random.permutation(steps)) for _ in range(shuffles)]), compound)


def _has_fixed_quantity(fills: pd.DataFrame) -> bool:
    """Whether each market and side was entered again and again with one quantity. Old stored runs have no fills."""
    if fills.empty:
        return False
    entries = fills[fills["reason"] == "entry"]
    groups = entries.groupby([entries["quantity"] > 0, *["market"] * ("market" in entries)])["quantity"]
    return bool((groups.nunique() == 1).all()) and len(entries) >= 2 * groups.ngroups


def _as_closed(trades: pd.DataFrame) -> pd.DataFrame:
    return trades.sort_values("exit_time", kind="stable")
