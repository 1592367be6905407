"""Looks over a file's bars for what a trader should know before trusting them. Nothing here changes them."""

from typing import Any

import numpy as np
import pandas as pd

from backtest.data.bars import times_of
from backtest.data.read.table import Findings, counted, moment
from backtest.data.zones import DAY
from features.arrays import Ints
from features.durations import commonest_gap, format_duration

_LISTED = 5
_LONGEST_CLOSURE = 5 * DAY  # from the Thursday before Easter to the Tuesday after


def iso_time(nanoseconds: int | np.integer[Any]) -> str:
    return f"{pd.Timestamp(int(nanoseconds)).isoformat()}Z"


def describe_gaps(times: Ints, source: str, findings: Findings) -> dict[str, Any]:
    """All gaps are counted. Those that are not a market's nights, weekends and holidays are also a warning."""
    step, lengths = commonest_gap(times) or 1, np.diff(times)
    at = np.flatnonzero(lengths >= 1.5 * step)  # months differ in length, and so do days when the clocks change
    missing = np.rint(lengths[at] / step).astype(np.int64) - 1
    hours = np.stack([times[at] % DAY, times[at + 1] % DAY], axis=1)
    _, kinds, counts = np.unique(hours, axis=0, return_inverse=True, return_counts=True)
    often = max(2, (int(times[-1]) - int(times[0])) / (28 * DAY))
    unusual = at[(counts[kinds.ravel()] < often) | (lengths[at] > _LONGEST_CLOSURE)]
    if len(unusual):
        worst = unusual[np.argmax(lengths[unusual])]
        besides = f" besides {len(at) - len(unusual):,} that recur, like nights and weekends" * (len(unusual) < len(at))
        findings.warnings.append(
            f"{source} has {counted(len(unusual), 'gap')}{besides}; the longest is from {moment(times[worst])} to "
            f"{moment(times[worst + 1])}. Gaps are never filled."
        )
    if len(short := np.flatnonzero(lengths < 0.7 * step)):
        findings.warnings.append(
            f"{source} has {counted(len(short), 'bar')} much closer to the next than its timeframe of "
            f"{format_duration(step)} (first at {moment(times[short[0]])}). Check that it does not mix timeframes."
        )
    longest = [
        {"from": iso_time(times[at[gap]]), "to": iso_time(times[at[gap] + 1]), "missing_bars": int(missing[gap])}
        for gap in np.argsort(-missing, kind="stable")[:_LISTED]
    ]
    return {"count": len(at), "unusual": len(unusual), "missing_bars": int(missing.sum()), "longest": longest}


@np.errstate(over="ignore", invalid="ignore", divide="ignore")
def warn_of_odd_prices(bars: pd.DataFrame, source: str, findings: Findings) -> None:
    times, low = times_of(bars), bars["low"].to_numpy()
    if (worthless := low <= 0).any():
        findings.warnings.append(
            f"{source} has {counted(worthless.sum(), 'bar')} with a price of zero or less (first at "
            f"{moment(times[np.argmax(worthless)])}). Some vendors write 0 for a price that they lack."
        )
    if times[-1] > pd.Timestamp.now("UTC").value + 2 * DAY:
        findings.warnings.append(f"{source} runs to {moment(times[-1])}, in the future. Check how its dates are read.")
    before, after = bars["close"].to_numpy()[:-1], bars["open"].to_numpy()[1:]
    jump = np.maximum(before / after, after / before)
    # A split shows between two bars, as 3 for 2 or as 2 or more for 1, give or take an ordinary night's move.
    splits = np.flatnonzero((before > 0) & (after > 0) & ((jump > 1.9) | (np.abs(jump - 1.5) < 0.06)))
    if len(splits):
        first = splits[0]
        findings.warnings.append(
            f"{source} has {counted(len(splits), 'jump')} like an unadjusted split: the first from a close of "
            f"{before[first]:g} to an open of {after[first]:g} at {moment(times[first + 1])}. A backtest takes that "
            "for a real move. Use adjusted prices, or --adjust if the file has an adjusted close."
        )
