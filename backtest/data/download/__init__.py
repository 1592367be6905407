"""Downloads the bars that a file lacks, page by page."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from backtest.data.bars import PRICES, STANDARD, frame_of, times_of
from backtest.data.download.bar_file import file_summary, read_bar_file, write_bar_file
from backtest.data.download.exchange import Feed
from backtest.data.findings import Findings, counted, moment
from backtest.data.span import Moment, bounds
from backtest.errors import InputError
from features.durations import commonest_gap, format_duration

_MS = 10**6  # nanoseconds
_SECONDS_BETWEEN_SAVES = 2.0


class Download:
    """The file is its own record of progress: it is saved as the pages come, and only what it lacks is asked for."""

    def __init__(self, out: Path, start: Moment, end: Moment) -> None:
        """Checks all that needs no network."""
        self._out = out.expanduser()
        held = read_bar_file(self._out)
        self._bars, self._extras = held[list(STANDARD)], held.drop(columns=list(STANDARD))
        self._had = times_of(self._bars) // _MS
        # The last bar of each unbroken run is found by `run`, which knows the timeframe.
        self._run_ends = self._had
        if start is None and not len(self._had):
            raise InputError(f"{out} holds no bars to continue from. Say where to start, such as --from 2024-01-01.")
        self._start = int(self._had[0]) if start is None else _milliseconds(bounds(start, "start")[0])
        self._end = None if end is None else _milliseconds(bounds(end, "end")[1])
        if self._start < 0 or (self._end is not None and self._end < self._start):
            raise InputError(f"The span from {start or 'the first bar'} to {end or 'now'} is empty, or before 1970.")
        self._pages: list[pd.DataFrame] = []
        self._next_save = 0.0
        self._findings = Findings()
        self._priceless: set[int] = set()

    def run(self, feed: Feed, progress: Callable[[float, int], None]) -> dict[str, Any]:
        """Returns a summary, as plain data. `progress` gets the share that is done, and the number of new bars."""
        step, newest = feed.step, feed.now() - feed.step  # a bar that opened after `newest` is unfinished
        last = newest if self._end is None else min(self._end, newest)
        if last < self._start:
            raise InputError(f"No bar from {moment(self._start * _MS)} on has finished yet. Give an earlier --from.")
        self._run_ends = self._had[np.diff(self._had, append=np.iinfo(np.int64).max) > step]
        try:
            if len(self._had):
                self._check_same_market(feed, newest)
            self._walk(feed, last, progress)
        finally:
            self._save()
        return self._summary(feed, last)

    def _check_same_market(self, feed: Feed, newest: int) -> None:
        """Compares the file's last bars with the exchange's. The very last may have been saved unfinished."""
        step = commonest_gap(self._had)
        if step is not None and (step < feed.step or (step > feed.step and len(self._had) > 10)):
            raise InputError(
                f"{self._out} has {format_duration(step * _MS)} bars, not {format_duration(feed.step * _MS)}. "
                "Give that --timeframe, or another --out."
            )
        page = self._page(feed, max(int(self._had[-1]) - 10 * feed.step, 0))
        theirs = page[page.index.isin(self._bars.index)]
        if theirs.empty:
            self._findings.warnings.append(
                f"{feed.exchange} does not serve the last bars of {self._out}, so it could not be checked that they "
                f"are {feed.symbol}."
            )
            return
        ours = self._bars.loc[theirs.index]
        same = np.isclose(ours[list(PRICES)], theirs[list(PRICES)], rtol=1e-9, atol=0)
        same[theirs.index == self._bars.index[-1], 1:] = True
        if not same.all():
            raise InputError(
                f"{self._out} holds another market: its bar at {moment(times_of(theirs)[np.argmin(same.all(axis=1))])} "
                f"differs from {feed.symbol} on {feed.exchange}. Choose another --out."
            )
        if theirs.index[-1] == self._bars.index[-1] and self._had[-1] <= newest and not ours[-1:].equals(theirs[-1:]):
            self._pages.append(theirs[-1:])
            self._findings.warnings.append(f"The last bar of {self._out} was unfinished, and has been replaced.")

    def _walk(self, feed: Feed, last: int, progress: Callable[[float, int], None]) -> None:
        step, widest = feed.step, max(feed.page_bars - 2, 1)
        cursor, stride, last_empty, added = self._lacking(self._start, step), widest, None, 0
        while cursor <= last:
            # One bar early, since some exchanges leave out the bar at `since`.
            page = self._page(feed, max(cursor - step, 0))
            times = times_of(page) // _MS
            if last_empty is not None and cursor - last_empty > step and (abs(times - cursor) <= step).any():
                # The bars may have begun before this page, if the exchange's pages are shorter than ccxt says.
                stride = max((cursor - last_empty) // step // 2, 1)
                cursor = last_empty + stride * step
            elif not (times >= cursor).any():  # before a listing, or in an outage
                last_empty, cursor = cursor, cursor + stride * step
                if last_empty + step <= last < cursor:
                    cursor = last
            else:
                is_new = np.searchsorted(self._had, times, "right") == np.searchsorted(self._had, times, "left")
                new = page[(times >= cursor) & (times <= last) & is_new]
                self._pages.append(new)
                added += len(new)
                cursor, stride, last_empty = self._lacking(int(times[-1]) + step, step), widest, None
            if time.monotonic() >= self._next_save:
                self._save()
            progress(min((cursor - self._start) / (last + 1 - self._start), 1.0), added)

    def _lacking(self, cursor: int, step: int) -> int:
        """The first time from `cursor` on at which the file had no bar."""
        at = np.searchsorted(self._had, cursor)
        if at == len(self._had) or self._had[at] >= cursor + step:
            return cursor
        return int(self._run_ends[np.searchsorted(self._run_ends, self._had[at])]) + step

    def _page(self, feed: Feed, since: int) -> pd.DataFrame:
        rows = np.array([row[:6] for row in feed.page(since)], dtype=np.float64).reshape(-1, 6)
        whole = np.isfinite(rows[:, :5]).all(axis=1)
        self._priceless.update(int(each) for each in np.nan_to_num(rows[~whole, 0]))
        times, firsts = np.unique(rows[whole, 0].astype(np.int64), return_index=True)
        return frame_of(times * _MS, dict(zip(STANDARD, rows[whole][firsts, 1:].T, strict=True)))

    def _save(self) -> None:
        if not any(map(len, self._pages)):
            return
        began = time.monotonic()
        bars = pd.concat([self._bars, *self._pages])
        bars = bars[~bars.index.duplicated(keep="last")].sort_index()
        write_bar_file(self._out, bars.join(self._extras))
        self._bars, self._pages = bars, []
        # A long file is slow to write, and is saved less often.
        self._next_save = time.monotonic() + max(_SECONDS_BETWEEN_SAVES, 10 * (time.monotonic() - began))

    def _summary(self, feed: Feed, last: int) -> dict[str, Any]:
        every, name, told = times_of(self._bars), f"{feed.symbol} on {feed.exchange}", self._findings.warnings
        times = every[(every >= self._start * _MS) & (every <= last * _MS)]
        start, end, step = self._start * _MS, last * _MS, feed.step * _MS
        if not len(times):
            raise InputError(
                f"{name} has no bars from {moment(start)} to {moment(end)}. It may have been listed later, or the "
                "exchange may keep only recent bars: try a later span, a longer --timeframe or another --exchange."
            )
        if times[0] >= start + step:
            told.append(
                f"Less history than was asked for: {name} starts at {moment(times[0])}, not {moment(start)}. It was "
                "listed then, or the exchange keeps no older bars."
            )
        if times[-1] + step <= end:
            told.append(f"Less history than was asked for: {name} ends at {moment(times[-1])}, not {moment(end)}.")
        if len(self._extras.columns) and len(every) > len(self._had):
            told.append(f"The new bars have no {' or '.join(map(repr, self._extras))}: those cells are blank.")
        if self._priceless:
            told.append(f"Left out {counted(len(self._priceless), 'bar')} that {feed.exchange} sent without prices.")
        return file_summary(self._out, feed.exchange, feed.symbol, every, len(self._had), self._findings)


def _milliseconds(when: pd.Timestamp) -> int:
    return int(when.tz_localize(None).to_datetime64().astype("datetime64[ms]").astype(np.int64))
