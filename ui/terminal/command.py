"""What every command shares: groups of options, and how warnings and failures reach the user."""

import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import is_dataclass
from typing import Any

import typer

from ui.terminal.interruption import INTERRUPTED, Interruption
from ui.terminal.streams import BAD_INPUT, printable, prints_to_stderr, tell

DEVICE_OR_WORKER = 3

_interruption: ContextVar[Interruption] = ContextVar("interruption")
_warnings: ContextVar[list[str]] = ContextVar("warnings")


def command(body: Callable[..., None]) -> Callable[..., None]:
    """Makes a function fit for Typer. An argument whose type is a dataclass stands for all of that class's fields."""
    own = inspect.signature(body).parameters
    kinds: dict[str, Any] = {name: each.annotation for name, each in own.items() if is_dataclass(each.annotation)}
    groups = {name: inspect.signature(kind).parameters for name, kind in kinds.items()}
    flat = [field for name, each in own.items() for field in groups.get(name, {name: each}).values()]

    @functools.wraps(body)
    def run(**options: Any) -> None:
        for name, fields in groups.items():
            options[name] = kinds[name](**{field: options.pop(field) for field in fields})
        with prints_to_stderr(), _plain_messages():
            body(**options)

    vars(run)["__signature__"] = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in flat])
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run


def advise(advice: str) -> None:
    """What to tell the user if the command is interrupted from now on, or if the machine fails it."""
    _interruption.get().advice = printable(advice)


def warn(message: object) -> None:
    tell(f"Warning: {message}")
    warnings_so_far().append(str(message))


def warnings_so_far() -> list[str]:
    """Those of this command, for its report."""
    return _warnings.get([])


@contextmanager
def _plain_messages() -> Iterator[None]:
    interruption = Interruption()
    _interruption.set(interruption)
    _warnings.set([])
    try:
        with interruption.watch(), warnings.catch_warnings(), _notice_of_compiling():
            warnings.showwarning = lambda message, *_, **__: warn(message)
            yield
    except (Exception, KeyboardInterrupt) as error:
        # An import or a kernel that is interrupted may raise some other error in its place.
        if interruption.happened or isinstance(error, KeyboardInterrupt):
            tell(interruption.message)
            raise typer.Exit(INTERRUPTED) from None
        from backtest import DeviceError, InputError, WorkerError
        from backtest.runs import StoreError

        if not isinstance(error, InputError | DeviceError | WorkerError):
            raise
        tell("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
        if interruption.advice and isinstance(error, StoreError | DeviceError | WorkerError):
            tell(interruption.advice)
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else DEVICE_OR_WORKER) from None


@contextmanager
def _notice_of_compiling() -> Iterator[None]:
    from numba.core import event

    once = functools.cache(lambda: tell("Compiling for this machine. It takes about half a minute, this once."))
    listener = type("Notice", (event.Listener,), {"on_start": lambda *_: once(), "on_end": lambda *_: None})
    with event.install_listener("numba:compile", listener()):
        yield
