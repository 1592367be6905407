"""A search's progress below a notebook's cell, in the terminal's words. It is gone when the search ends."""

import time
from collections.abc import Sequence

from IPython.display import DisplayHandle, display

from backtest.runs import Search
from ui.report.html import Html, tag
from ui.terminal.progress import SearchProgress

_SECONDS_BEFORE_SHOWING, _SECONDS_BETWEEN_FRAMES = 1.0, 0.25


class NotebookProgress(SearchProgress):
    def __init__(self, searches: Sequence[Search]) -> None:
        super().__init__(searches)
        self._is_live, self._seconds_between = False, _SECONDS_BETWEEN_FRAMES
        self._handle: DisplayHandle | None = None

    def __exit__(self, *_: object) -> None:
        if self._handle:
            self._handle.update({"text/html": "", "text/plain": ""}, raw=True)

    def _draw(self, done: float, text: str) -> None:
        bar = Html(f'<progress value="{done:.3f}" style="margin-right:0.6em"></progress>')
        content = {"text/html": str(tag("div", bar, text)), "text/plain": text}
        if self._handle:
            self._handle.update(content, raw=True)
        elif time.monotonic() - self._started >= _SECONDS_BEFORE_SHOWING:
            self._handle = display(content, raw=True, display_id=True)
