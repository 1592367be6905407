"""What a backtest returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from backtest.analysis.equity import daily_returns, drawdowns
from backtest.analysis.trades import SHUFFLES, breakdown, monte_carlo, streaks
from backtest.market.costs import Costs
from backtest.simulation.dropped_signals import CAUSES
from backtest.simulation.excursions import excursions
from backtest.simulation.job import Job, JobMarket
from backtest.simulation.metrics import compute_metrics, curve_sums, metrics_dict
from backtest.simulation.records import ADD, ENTRY, REASONS, TALLY_FIELDS, BarLevels, Fills, Structs, empty_log
from backtest.simulation.simulator import Record
from backtest.simulation.trades import Trades, trades_of
from backtest.strategy.base import Params
from backtest.viewable import Viewable
from features.arrays import Floats, Ints
from features.clock import zone_of
from features.durations import DAY, commonest_gap
from features.trading_dates import dates_by_time

_WIDE = 3  # times a bar's mean range
_IN_A_REPR = {"total_return": "+.2%", "sharpe": ".2f", "max_drawdown": ".2%", "trades": ".0f"}


@dataclass(frozen=True, eq=False, repr=False)
class Result(Viewable):
    params: Params
    """Every parameter, with windows in bars."""
    metrics: dict[str, float]
    trades: pd.DataFrame
    fills: pd.DataFrame
    equity: pd.Series
    """The equity at each close of the span."""
    dropped_signals: dict[str, int]
    """The entry signals that could not be acted on, by cause."""
    costs: Costs | None
    """None for several markets whose costs differ."""
    levels: pd.DataFrame
    """For charts: each trade's `stop` and `target`, NaN where it had none."""
    bar_levels: pd.DataFrame
    """For charts: the `stop`, nearest `target` and `add` at each bar's open, and the number of their `trade`.

    A portfolio has none of these columns.
    """
    notes: dict[str, str]
    """Sentences that belong with it, by topic."""
    closes: Sequence[pd.Series]
    """Each market's, from its very first bar: for buy-and-hold, and for its bars' trading dates."""

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={self.metrics[name]:{form}}" for name, form in _IN_A_REPR.items())
        return f"<{type(self).__name__} {shown}>"

    @property
    def refused_entries(self) -> int:
        """Entry signals that were dropped because a level was missing, or on the wrong side of the open."""
        return self.dropped_signals["levels"]

    @property
    def daily_returns(self) -> pd.Series:
        """The equity's return on each day that has bars, by date and without a zone, as quantstats takes it."""
        return daily_returns(self.equity)

    def breakdown(self, by: str, *, tz: str | None = None) -> pd.DataFrame:
        """The trades' figures by "side", "reason" or "market", or by the "hour" or "weekday" of their entry in `tz`."""
        zone, times = zone_of("UTC" if tz is None else tz), pd.DatetimeIndex(self.trades["entry_time"])
        if (commonest_gap(self.equity.index.to_numpy("M8[ns]").view(np.int64)) or 0) < DAY:
            return breakdown(self.trades.assign(entry_time=times.tz_convert(zone)), by)
        dates = dates_by_time(each.index for each in self.closes)
        return breakdown(self.trades.assign(entry_time=times.map(lambda time: dates.get(time, time))), by)

    def streaks(self) -> pd.DataFrame:
        """Every unbroken series of wins or of losses, longest first."""
        return streaks(self.trades)

    def drawdowns(self) -> pd.DataFrame:
        """Every fall of the equity from a peak, deepest first."""
        return drawdowns(self.equity)

    def monte_carlo(self, *, shuffles: int = SHUFFLES, compound: bool | None = None, seed: int = 0) -> pd.Series:
        """The deepest drawdown of the closed trades in each of so many random orders.

        With `compound` a trade keeps its share of the equity, and without it its money. By default it compounds,
        unless all entries had the same quantity.
        """
        cash = self.equity.iloc[0]
        found = monte_carlo(self.trades, self.fills, cash, shuffles=shuffles, compound=compound, seed=seed)
        return pd.Series(found.shuffled, name="max_drawdown")


def result_of(job: Job, params: Params, record: Record, times: pd.DatetimeIndex, years: float) -> Result:
    """`times` are those of all the job's bars, and `years` is the length of its span."""
    trades = trades_of(record.fills)
    bar_levels = _finite({role: record.bar_levels[role] for role in BarLevels.__annotations__}, times[job.first :])
    return Result(
        **summary_of(job, params, record, years),
        trades=trades_frame(trades, times, excursions(trades, record.fills, record.levels, job.markets)),
        fills=fills_frame(record.fills, times),
        equity=pd.Series(record.equity, index=times[job.first :], name="equity"),
        levels=levels_frame(trades, record.levels[record.fills["reason"] == ENTRY]),
        bar_levels=bar_levels.assign(trade=_trade_numbers(job, record)),
        closes=[pd.Series(job.columns["close"], index=times, copy=False)],
    )


def summary_of(job: Job, params: Params, record: Record, years: float) -> dict[str, Any]:
    """The fields of a Result that are not tables."""
    costs, *others = {market.costs for market in job.markets}
    return {
        "params": params,
        "metrics": metrics_dict(compute_metrics(record.tally[None], job, years)[0]),
        "dropped_signals": {cause: int(record.tally[TALLY_FIELDS.index(f"dropped_{cause}")]) for cause in CAUSES},
        "costs": None if others else costs,
        "notes": _notes(job, record),
    }


def join_records(records: Sequence[Record], bars: int) -> Record:
    """The records of consecutive spans as that of one span of so many bars. If they end sooner, it was by ruin."""
    equity = np.concatenate([record.equity for record in records])
    equity = np.pad(equity, (0, bars - len(equity)))
    sums = dict(zip(TALLY_FIELDS, np.sum([record.tally for record in records], axis=0), strict=True))
    tally = np.array(list((sums | curve_sums(equity)).values()))
    fills = np.concatenate([record.fills for record in records])
    bar_levels = empty_log(bars=bars).bar_levels
    known = np.concatenate([record.bar_levels for record in records])
    bar_levels[: len(known)] = known
    return Record(tally, fills, np.concatenate([record.levels for record in records]), equity, bar_levels)


def levels_frame(trades: Trades, at_entries: Structs) -> pd.DataFrame:
    return _finite({role: trades.sign * at_entries[role] for role in ("stop", "target")})


def _finite(prices: dict[str, Floats], index: pd.Index | None = None) -> pd.DataFrame:
    return pd.DataFrame({role: np.where(np.isfinite(each), each, np.nan) for role, each in prices.items()}, index)


def _trade_numbers(job: Job, record: Record) -> Ints:
    """For each bar of the span, the latest trade to have been entered before its close. The first is 1."""
    entries = record.fills[record.fills["reason"] == ENTRY]
    return np.searchsorted(entries["bar"] + entries["is_at_close"], np.arange(job.first, job.bars), side="right")


def _notes(job: Job, record: Record) -> dict[str, str]:
    notes = {}
    if (record.fills["is_at_close"] & (record.fills["reason"] == ENTRY)).any():
        notes["close"] = 'With fill="close", the signal must be known just before the close.'
        if job.timeframe >= DAY and len(job.markets) + len(job.references) > 1:
            notes["close"] += (
                " Other markets' bars are read by date, so one that closes later in the day shows the future: read"
                " it with shift()."
            )
    if record.tally[TALLY_FIELDS.index("dropped_too_small")] and len(job.markets) == 1 and job.instrument.lot:
        notes["too_small"] = lot_note(job)
    if scaled := int(record.tally[TALLY_FIELDS.index("scaled_weights")]):
        times = "once" if scaled == 1 else f"{scaled:,} times"
        notes["scaled_weights"] = f"The weights summed to more than the leverage {times}, and were scaled down."
    if job.max_positions is None and _never_had_room_to_add(job, record):
        notes["add"] = "No add was made, as none had room for a lot. Leave some with a smaller `size`, or use leverage."
    for market in job.markets:
        if note := _scale_note(market):
            notes["scale"] = f"{market.name}: {note}" if len(job.markets) > 1 else note
    return notes


def _never_had_room_to_add(job: Job, record: Record) -> bool:
    """No add filled, and yet one stopped standing while its position was still held."""
    stands, is_held = np.isfinite(record.bar_levels["add"]), ~np.isnan(record.bar_levels["stop"])
    if not stands.any() or (record.fills["reason"] == ADD).any():
        return False
    return bool((stands[:-1] & ~stands[1:] & is_held[1:] & (np.diff(_trade_numbers(job, record)) == 0)).any())


def _scale_note(market: JobMarket) -> str:
    """Of a spread in pips or points, or the tick of another instrument. Either makes every fill absurd."""
    spread, tick = market.costs.spread, market.instrument.tick or 0.0
    if not (spread or tick) or market.first >= market.bars:
        return ""
    typical = float(np.nanmedian(market.columns[spread])) if isinstance(spread, str) else spread
    usual = float(np.mean(market.columns["high"] - market.columns["low"]))
    if not 0 < _WIDE * usual < max(typical, tick):
        return ""
    what, check = f"tick, {tick:g},", "the instrument is that of these bars"
    if typical > tick:
        what, check = f"spread, {typical:g},", "it is in units of price, and not in pips or points"
    return f"The {what} is far wider than a bar's mean range of {usual:.3g}. Check that {check}."


def lot_note(job: Job) -> str:
    """What the least that can be traded is worth; empty without a lot."""
    if not (lot := job.instrument.lot):
        return ""
    worth = lot * abs(job.columns["close"][-1]) * job.instrument.point_value
    margin = f" and needs a margin of {lot * job.instrument.margin:,.2f}" if job.instrument.margin else ""
    return (
        f"One lot ({lot:,g} unit{'s' * (lot != 1)}) is worth {worth:,.2f} at the last close{margin}, "
        f"and the account starts with {job.cash:,.2f}."
    )


def fills_frame(fills: Fills, times: pd.DatetimeIndex) -> pd.DataFrame:
    reasons = np.array(REASONS)[fills["reason"]]
    return pd.DataFrame(
        {"time": times[fills["bar"]], "quantity": fills["quantity"], "price": fills["price"], "reason": reasons}
    )


def trades_frame(trades: Trades, times: pd.DatetimeIndex, more: dict[str, Floats]) -> pd.DataFrame:
    entries, exits = trades.entries, trades.exits
    return pd.DataFrame(
        {
            "side": np.where(trades.sign > 0, "long", "short"),
            "entry_time": times[entries["bar"]],
            "exit_time": times[exits["bar"]],
            "entry_price": trades.entry_price,
            "exit_price": trades.exit_price,
            "quantity": trades.quantity,
            "pnl": exits["pnl"],
            "return": exits["returns"],
            "bars": exits["bar"] - entries["bar"],
            "reason": np.array(REASONS)[exits["reason"]],
            **more,
        }
    )
