"""The package's errors, and checks of single settings."""

import math
from numbers import Real

import numpy as np

from features.errors import DataWarning, DeviceError, InputError, unknown

__all__ = ["DataWarning", "DeviceError", "InputError", "WorkerError", "finite_number", "unknown", "whole_number"]


class WorkerError(RuntimeError):
    """A worker process died or failed."""


def finite_number(value: object, name: str) -> float:
    if isinstance(value, float | int | Real) and not isinstance(value, bool | np.timedelta64):
        number = math.inf if isinstance(value, int) and value.bit_length() > 1000 else float(value)
        if math.isfinite(number):
            return number
    raise InputError(f"{name} must be a finite number, not {value!r}.")


def whole_number(value: object, name: str, *, least: float = -math.inf, most: float = math.inf) -> int:
    if not finite_number(value, name).is_integer():
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    number: int = int(value)  # type: ignore[call-overload]
    if number < least:
        raise InputError(f"{name} must be at least {least:,}, not {value!r}.")
    if number > most:
        raise InputError(f"{name} must be at most {most:,}, not {value!r}.")
    return number
