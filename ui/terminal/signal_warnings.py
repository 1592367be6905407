"""What `signal` warns of."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd

from backtest.data import Reading
from backtest.runs import Backtester, BasketOrders, NextOrder, lot_note, warm_up
from backtest.strategy import Params
from features.durations import Timeframe
from features.trading_dates import date_index
from ui.labels import names_text, time_text
from ui.sections.dates import Dates

_RECENT = timedelta(days=31)  # a market that ended since may only lack its latest bars


def about_age(tester: Backtester, winner: dict[str, Any]) -> Iterator[str]:
    """By the last bar, not by this machine's clock, so that --to shows what was said then."""
    trained, due, old = (x and pd.Timestamp(x) for x in map(winner.get, ("trained_to", "refit_due", "old_after")))
    if trained and (limit := due or old) and (last := tester.markets.times[-1]) >= limit:
        age = f"The parameters are old: they were trained on bars up to {time_text(trained)} UTC"
        age += f", {(last - trained).days:,} days before the last" * (last - trained >= timedelta(days=2))
        if due:
            yield f"{age}, and a refit was due at {time_text(due)}. Run `walk-forward --refit` on the latest bars."
        else:
            yield f"{age}, far longer than their run tested them for. Search again on the latest bars."


def about_lateness(tester: Backtester, reading: Reading) -> Iterator[str]:
    yield (
        f"The last {reading.description['timeframe']} bar is unfinished, and was left out: the data ends at "
        f"{time_text(reading.end)} UTC. Its open has passed, so there is no order for it. Run this again after its "
        f"close, or see what was due at that open with --to {tester.markets.times[-1]:%Y-%m-%dT%H:%M:%S}."
    )


def about_last_bar(tester: Backtester, reading: Reading) -> Iterator[str]:
    times = tester.markets.times
    length, now = timedelta(microseconds=tester.timeframe // 1000), _now()
    closes = min(times[-1] + length, reading.end)  # the market's close may cut a resampled bar short
    when = f"{time_text(closes)} UTC"
    if now < closes:
        before = f"{times[-2]:%Y-%m-%dT%H:%M:%S}"
        yield (
            f"The last bar may be unfinished: it lasts until {when}, and its signal can change until then. "
            f"Wait for its close, or leave it out with --to {before}."
        )
    elif now >= _next_bar(tester, closes) + length:
        yield f"The last bar is old: it closed at {when}. Unless the market has been closed since, get the latest bars."


def _next_bar(tester: Backtester, closes: datetime) -> datetime:
    """When the bar after the last can start. Only a calendar knows of nights, weekends and holidays."""
    if not isinstance(timeframe := tester.jobs[0].timeframe, Timeframe) or timeframe.misfit:
        return closes
    resumes = timeframe.calendar.resumes(np.array([int(closes.timestamp() * 10**6)]))
    return datetime.fromtimestamp(resumes[0] / 10**6, UTC)


def about_references(tester: Backtester) -> Iterator[str]:
    closes = tester.markets.dates[-1] + pd.Timedelta(int(tester.timeframe))
    for reference in tester.markets.references:
        if (last := date_index(reference.bars.index)[-1]) + 2 * pd.Timedelta(int(reference.timeframe)) <= closes:
            yield (
                f"The reference {reference.name} ends early, at {time_text(last)} UTC. Unless it is closed, "
                "get its latest bars."
            )


def about_history(tester: Backtester, params: Params) -> Iterator[str]:
    (job,) = tester.jobs
    yield from tester.all_warnings([params])
    needs = warm_up(job, params)
    if job.bars < needs.bars:
        yield (
            f"Too few bars: the indicators need about {needs.bars:,} to warm up, and there are {job.bars:,}. "
            "A signal may be absent or wrong. Give more history."
        )
    elif needs.has_missing:
        yield (
            "Part of an entry or an exit has no value at the last bar, and so gives no signal. "
            "The bars may be too few, or lack a value that it reads."
        )


def about_trading(found: NextOrder, tester: Backtester, equity: float | None) -> Iterator[str]:
    if found.is_refused:
        yield "The last bar signals an entry, but its levels refuse it: one is missing, or on the wrong side."
    if found.is_too_small:
        note = lot_note(tester.jobs[0] if equity is None else replace(tester.jobs[0], cash=equity))
        yield f"An entry is signalled, but its quantity comes to nothing. {note}".rstrip()
    if found.position and not found.position["quantity"]:
        yield "The strategy holds a position, but for this equity it comes to less than one lot."
    yield from _about_ruin(found, tester)


def about_basket(found: BasketOrders, tester: Backtester) -> Iterator[str]:
    markets = tester.markets
    last = markets.times[-1]
    if ended := [each.name for each in markets.traded if markets.is_delisted(each) and last - each.clock[-1] < _RECENT]:
        yield (
            f"The bars of {names_text(ended)} end before the others'. Unless those markets have been closed since, get "
            "their latest bars: after a week without one, a market counts as delisted, and its position as closed."
        )
    if refused := [name for name, own in found.markets.items() if own.is_refused]:
        yield f"The levels refuse an entry in {names_text(refused)}: one is missing, or on the wrong side."
    if small := [name for name, own in found.markets.items() if own.is_too_small]:
        yield f"An entry is signalled in {names_text(small)}, but its quantity comes to nothing."
    empty = [name for name, own in found.markets.items() if own.position and not own.position["quantity"]]
    if empty:
        yield f"For this equity, the position in {names_text(empty)} comes to less than one lot."
    if empty := [each["market"] for each in found.rebalance if each["weight"] and each["held"] == -each["quantity"]]:
        yield f"For this equity, the weight of {names_text(empty)} comes to less than one lot."
    if found.left_out:
        yield f"This equity buys no lot of {names_text(list(found.left_out))}, so the places go to the other markets."
    yield from _about_ruin(found, tester)


def _about_ruin(found: NextOrder | BasketOrders, tester: Backtester) -> Iterator[str]:
    if found.ruined_at:
        yield (
            f"The strategy lost all its equity on these bars at {time_text(Dates.of(tester)(found.ruined_at))} UTC, "
            "and trades no more. To start afresh after that, use --from."
        )


def _now() -> datetime:
    return datetime.now(UTC)
