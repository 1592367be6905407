"""Operators that are Python functions of whole arrays. They run on the CPU in every mode."""

from collections.abc import Callable
from typing import Self

import numpy as np

from features.arrays import Floats

_Function = Callable[..., Floats]


class PythonOp(str):
    """An operator's name, with its function of the series' values and then the numbers. Equal names mean equal work."""

    function: _Function
    scale: str | None
    """Names the longer bars that it returns a value for; None if it has one for each bar of its inputs."""
    check: Callable[..., None] | None
    """Is given the function's result and arguments, and whether a candidate is run alone. It raises to refuse them."""

    def __new__(
        cls, name: str, function: _Function, *, scale: str | None = None, check: Callable[..., None] | None = None
    ) -> Self:
        op = super().__new__(cls, name)
        op.function, op.scale, op.check = function, scale, check
        return op


POSITION = PythonOp("position", lambda column: np.arange(len(column), dtype=np.float64))
