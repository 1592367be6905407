"""Keeps stdout for a command's result, keeps control characters off the terminal, and outlives a stream that fails."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import TextIO

READER_GONE, BAD_INPUT = 1, 2

# Controls other than tab and newline, what reorders text, and a file name's undecodable bytes.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_results: ContextVar[TextIO] = ContextVar("results")


def printable(text: str) -> str:
    """What a terminal would obey is spelled out, as Python writes it."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def tell(message: str) -> None:
    """Progress, notes and warnings go to stderr, and leave stdout to the result."""
    print(printable(message), file=sys.stderr, flush=True)


def results() -> TextIO:
    """The real stdout."""
    return _results.get(sys.stdout)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """While a command runs, only what is written to `results()` reaches stdout."""
    token = _results.set(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        _results.reset(token)


@contextmanager
def own_descriptors() -> Iterator[None]:
    """Moves stdout to a private descriptor, and makes descriptor 1 stderr, for C code and child processes too.

    It is never undone, since C's buffers and exit handlers write after the command has ended.
    """
    while (null := os.open(os.devnull, os.O_RDWR)) <= 2:  # it was closed, and the next file would take its place
        os.set_inheritable(null, True)
    os.close(null)
    sys.stdout, sys.stderr = _Stdout(os.dup(1), sys.stdout), _Stream(2, sys.stderr)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout = sys.stderr


class _Stream(io.TextIOWrapper):
    """After a write has failed, it discards everything. As stderr, it thus lets the work go on."""

    def __init__(self, descriptor: int, former: TextIO | None) -> None:
        buffer = open(descriptor, "wb", closefd=False)  # noqa: SIM115 - open as long as the process
        super().__init__(buffer, former.encoding if former else "utf-8", "backslashreplace")

    def write(self, text: str) -> int:
        try:
            super().write(text)
            self.flush()
        except OSError as error:
            self._fail(error)
        return len(text)

    def _fail(self, error: OSError) -> None:
        _discard(1)
        _discard(2)


class _Stdout(_Stream):
    def _fail(self, error: OSError) -> None:
        _discard(self.fileno())
        if isinstance(error, BrokenPipeError):  # as after `| head`
            sys.exit(READER_GONE)
        tell(f"Error: Cannot write the result to stdout: {error.strerror}.")
        sys.exit(BAD_INPUT)


def _discard(descriptor: int) -> None:
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), descriptor)
