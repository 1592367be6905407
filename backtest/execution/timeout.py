"""Applies the timeout to a strategy's `rules` and own indicators where they run in this process, not in a worker.

A clock ticks a few times in each timeout, and looks at the thread's stack. If it keeps finding the same call of
either, it raises in that thread. So a candidate costs nothing, and neither compiling nor a suspended process counts.
"""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from backtest.errors import WorkerError
from backtest.execution.pool import name_candidates
from backtest.strategy.base import rules_for
from features.indicators.custom import IndicatorCall

_RULES, _INDICATOR = rules_for.__code__, IndicatorCall.run.__code__
_TICKS = 8  # in a timeout
_SHORTEST_TICK = 0.001  # seconds; less would leave no time between two


class _TimedOut(BaseException):
    """Not an Exception, which the strategy or its caller would catch."""


class _Timer:
    def __init__(self) -> None:
        self.culprit: str | None = None
        self._call: FrameType | None = None
        self._ticks = 0

    def is_overdue(self, frame: FrameType | None) -> bool:
        while frame and frame.f_code is not _RULES and frame.f_code is not _INDICATOR:
            frame = frame.f_back
        self._call, self._ticks = frame, self._ticks + 1 if frame is self._call else 0
        if frame is None or self._ticks < _TICKS:
            return False
        self.culprit = _name(frame)
        return True


def _name(call: FrameType) -> str:
    """An indicator's call serves many candidates, so its own numbers are named instead."""
    given = call.f_locals
    if call.f_code is _RULES:
        return f"The strategy hangs on {name_candidates([given['params']], [0])}"
    return f"{given['self'].describe(len(given['times']), given['inputs'])} hangs."


@contextmanager
def rules_timeout(timeout: float) -> Iterator[None]:
    timer, clock = _Timer(), _alarm if _is_alarm_free() else _second_thread
    try:
        with clock(timer, max(_SHORTEST_TICK, timeout / _TICKS)):
            yield
    except (_TimedOut, Exception):
        if timer.culprit is None:
            raise
    if timer.culprit is not None:  # even if the strategy swallowed the exception, since its rules may then be others
        raise WorkerError(
            f"{timer.culprit}\nIt gave no answer within the timeout of {timeout:g} s. "
            "See what the strategy does with these parameters. If it is only slow, raise the timeout."
        )


def _is_alarm_free() -> bool:
    if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
        return False
    return signal.getsignal(signal.SIGALRM) == signal.SIG_DFL and not any(signal.getitimer(signal.ITIMER_REAL))


@contextmanager
def _alarm(timer: _Timer, tick: float) -> Iterator[None]:
    """A signal also ends a sleep, a blocked read and a regular expression."""

    def on_tick(_: int, frame: FrameType | None) -> None:
        if timer.is_overdue(frame):
            raise _TimedOut

    signal.signal(signal.SIGALRM, on_tick)
    try:
        signal.setitimer(signal.ITIMER_REAL, tick, tick)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)


@contextmanager
def _second_thread(timer: _Timer, tick: float) -> Iterator[None]:
    """Works anywhere, but its exception arrives only when the calling thread next runs Python."""
    caller, done = threading.get_ident(), threading.Event()
    raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc

    def keep_ticking() -> None:
        while not done.wait(tick):
            if timer.is_overdue(sys._current_frames().get(caller)):
                raise_in(ctypes.c_ulong(caller), ctypes.py_object(_TimedOut))

    clock = threading.Thread(target=keep_ticking, daemon=True)
    clock.start()
    try:
        yield
    finally:
        done.set()
        clock.join()
