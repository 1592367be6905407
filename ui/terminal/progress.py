"""Shows progress on stderr, of a search and its verdict: a bar in a terminal, and elsewhere a line now and then."""

import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from backtest.runs import Search
from ui.labels import metric_text
from ui.terminal.streams import printable, tell

_SECONDS_BETWEEN_LINES, _SECONDS_BETWEEN_FRAMES = 5.0, 0.1


class SearchProgress:
    def __init__(self, searches: Sequence[Search]) -> None:
        self._searches = searches
        console = Console(stderr=True)
        self._is_live = console.is_interactive
        self._seconds_between = _SECONDS_BETWEEN_FRAMES if self._is_live else _SECONDS_BETWEEN_LINES
        # No thread refreshes it: the pool forks while it is shown.
        columns = BarColumn(bar_width=14), TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            *columns, console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )
        self._task = self._bar.add_task("starting", total=1.0)
        self._started = self._shown = time.monotonic()
        self._done_before, self._evaluations_before = self._done(), self._evaluations()
        self._stage = "", self._started, 0  # its name, when it was first shown, and how much was done then

    def __enter__(self) -> Self:
        if self._is_live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_live:
            self._bar.stop()

    def show(self, search: Search) -> None:
        now, is_last = time.monotonic(), search is self._searches[-1] and search.stopped
        if not (self._is_due(now) or is_last):
            return
        self._shown, elapsed, done = now, max(now - self._started, 1e-9), self._done()
        scoring = search.evolution.scoring
        goal, best = scoring.names[0], scoring.natural(search.evolution.history[-1]["best"])
        fold = f"fold {self._searches.index(search) + 1}/{len(self._searches)}, " if len(self._searches) > 1 else ""
        left = _clock(elapsed * (1 - done) / max(done - self._done_before, 1e-9))
        rate = (self._evaluations() - self._evaluations_before) / elapsed
        text = (
            f"{fold}gen {search.generation}/{search.settings.generations}, "
            f"best {goal} {metric_text(goal, best)}, "
            f"{rate:,.0f} candidates/s, {left} left"
        )
        self._draw(done, text)

    def show_stage(self, stage: str, done: int, total: int) -> None:
        """Of the verdict. Permutations may end sooner."""
        now = time.monotonic()
        if stage != self._stage[0]:
            self._stage = stage, now, done
        if self._is_due(now):
            self._shown, (_, started, before) = now, self._stage
            left = f", up to {_clock((now - started) * (total - done) / (done - before))} left" if done > before else ""
            self._draw(done / total, f"verdict: {stage.lower()} {done:,}/{total:,}{left}")

    def _is_due(self, now: float) -> bool:
        return now - self._shown >= self._seconds_between

    def _draw(self, done: float, text: str) -> None:
        if self._is_live:
            self._bar.update(self._task, completed=done, description=printable(text), refresh=True)
        else:
            tell(text)

    def _done(self) -> float:
        return sum(search.share_done for search in self._searches) / len(self._searches)

    def _evaluations(self) -> float:
        return sum(search.evolution.evaluations for search in self._searches)


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
