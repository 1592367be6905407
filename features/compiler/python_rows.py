"""Fills the rows of operators that are Python functions, by calling them on each market's own bars."""

from typing import Any

import numpy as np

from features.arrays import Floats
from features.compiler.backend import Backend
from features.compiler.programs import Scale, Stored
from features.errors import InputError
from features.panel import MarketBars
from features.python_ops import PythonOp

_MOST_CHECKED = 4  # markets, the longest. It is the function that looks ahead, and a check takes dozens of calls


class PythonRows:
    """It also knows how many bars each scale has, since only these operators make longer bars."""

    def __init__(self, backend: Backend[Any]) -> None:
        self._backend, self._panel = backend, backend.panel
        self._lengths: dict[Scale, list[int]] = {}

    def lengths(self, scale: Scale) -> list[int]:
        """On each market that it has."""
        if scale not in self._lengths:
            assert scale.longer is None
            self._lengths[scale] = [market.bars for market in self._panel.behind(scale.market)]
        return self._lengths[scale]

    def fill(self, op: PythonOp, stored: Stored, addresses: list[int], numbers: list[float], alone: bool) -> None:
        """For one candidate."""
        markets = self._panel.behind(stored.scale.market)
        sources = [
            self._read(addresses[slot], scale) for slot, scale in zip(stored.sources, stored.source_scales, strict=True)
        ]
        checked = sorted(markets, key=lambda market: -market.bars)[:_MOST_CHECKED] if alone and op.check else []
        parts = []
        for at, market in enumerate(markets):
            inputs = [*(each[at if len(each) > 1 else 0] for each in sources), *numbers]
            try:
                parts.append(_call(op, market, inputs, market in checked) if market.bars else np.empty(0))
            except InputError as error:
                if len(self._panel.named) == 1 or not market.name:
                    raise
                raise InputError(f"{error}\nThis was on the market {market.name}.") from error
        self._backend.write(addresses[stored.slot], self._panel.join(parts))
        self._lengths[stored.scale] = list(map(len, parts))

    def _read(self, address: int, scale: Scale) -> list[Floats]:
        lengths = self.lengths(scale)
        floats = (len(lengths) - 1) * self._panel.stride + lengths[-1]
        return self._panel.split(self._backend.read(address, floats), lengths)


def _call(op: PythonOp, market: MarketBars, inputs: list[Any], alone: bool) -> Floats:
    values = (op.on(market) if op.on and market.timeframe else op).function(*inputs)
    if op.check:
        op.check(values, *inputs, alone=alone)
    return values
