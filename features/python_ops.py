"""Operators that are Python functions of whole arrays. They run on the CPU in every mode."""

from collections.abc import Callable
from typing import Self

import numpy as np

from features.arrays import Floats
from features.panel import MarketBars

_Function = Callable[..., Floats]


class PythonOp(str):
    """An operator's name, with its function of the series' values and then the numbers. Equal names mean equal work."""

    function: _Function
    scale: str | None
    """Names the longer bars that it returns a value for; None if it has one for each bar of its inputs."""
    check: Callable[..., None] | None
    """Is given the function's result and arguments, and whether a candidate is run alone. It raises to refuse them."""
    on: "Callable[[MarketBars], PythonOp] | None"
    """Gives the operator that takes its place on a market, if that depends on the market's name or calendar."""

    def __new__(
        cls,
        name: str,
        function: _Function,
        *,
        scale: str | None = None,
        check: Callable[..., None] | None = None,
        on: "Callable[[MarketBars], PythonOp] | None" = None,
    ) -> Self:
        op = super().__new__(cls, name)
        op.function, op.scale, op.check, op.on = function, scale, check, on
        return op


POSITION = PythonOp("position", lambda column: np.arange(len(column), dtype=np.float64))
