"""The failures that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The bars, strategy, parameters or settings cannot be used as given."""


class MissingColumnError(InputError):
    """The bars lack a column that was asked for."""

    def __init__(self, message: str, column: str = "") -> None:
        super().__init__(message)
        self.column = column


class DeviceError(RuntimeError):
    """The GPU that was asked for is missing or has failed."""


class DataWarning(UserWarning):
    """The bars were usable only after a repair, or may not be read as the user expects."""


def near_matches(name: object, known: Iterable[str]) -> str:
    """A question to follow a sentence, or nothing."""
    near = get_close_matches(str(name), sorted(known), n=3)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with its near matches."""
    names = list(known)
    choices = f"Choose from: {', '.join(names)}." if names else "There are none."
    return InputError(f"Unknown {kind} {name!r}.{near_matches(name, names)} {choices}")
