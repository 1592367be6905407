"""Makes Ctrl-C and SIGTERM stop a command promptly, whatever it is doing."""

import gc
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130
_GRACE_SECONDS = 1.0
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interruption:
    """A signal raises KeyboardInterrupt. Finalizers and the compiler's callbacks swallow that, and cleaning up can be
    slow, so a process that is still busy after a moment just ends: stores and workers survive or follow any death.
    """

    def __init__(self) -> None:
        self.happened = False
        self.advice = ""
        """What the user can do if the command stops now."""
        self._owner = os.getpid()
        self._deadline = threading.Timer(_GRACE_SECONDS, self._give_up)

    @property
    def message(self) -> str:
        return f"Interrupted. {self.advice}".strip()

    @contextmanager
    def watch(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()  # no other may handle signals
        before = {each: signal.signal(each, self._handle) for each in _SIGNALS if is_main}
        try:
            yield
        finally:
            self._deadline.cancel()
            for each, handler in before.items():
                signal.signal(each, handler)

    def _handle(self, *_: object) -> None:
        if os.getpid() != self._owner:  # a worker, forked an instant ago
            os._exit(INTERRUPTED)
        if not self.happened:
            self.happened = True
            self._deadline.start()
            gc.freeze()  # or Python would spend most of its exit collecting what the libraries hold
            raise KeyboardInterrupt

    def _give_up(self) -> None:
        show_cursor = "\x1b[?25h" if os.isatty(2) else ""  # the progress bar hides it
        try:
            os.write(2, f"{show_cursor}\n{self.message}\n".encode(errors="replace"))
        finally:
            os._exit(INTERRUPTED)
