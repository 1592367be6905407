"""The failures that a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The bars, strategy, parameters or settings cannot be used as given."""


class DeviceError(RuntimeError):
    """The GPU that was asked for is missing or has failed."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with its near matches."""
    names = list(known)
    near = get_close_matches(str(name), names, n=3)
    hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none."
    return InputError(f"Unknown {kind} {name!r}.{hint} {choices}")
