"""What a data check finds, and the prices that the checks share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from backtest.data.bars import PRICES
from features.arrays import Floats

Mask = NDArray[np.bool_]
Kind = Literal["filled", "stale_opens", "copied_opens", "smoothed", "tick", "spread", "leak", "lead_lag"]

BLOCK = 64  # bars. A flaw that shows only in statistics is placed to within one block
_TICK_BARS = 4 * BLOCK
_MOST_MOVES = 3.0  # a move is clipped at so many typical ones, so that no crash decides a test


@dataclass(frozen=True, eq=False)
class Flaw:
    kind: Kind
    where: Mask = field(repr=False)
    """For each bar, whether it is affected."""
    measure: float
    threshold: float
    """From which `measure` on it is reported."""
    column: str | None = None
    """That leaks, or the market that leads."""
    delay: int = 0
    """After so many bars, the prices no longer follow from those before."""
    spread: Floats | None = field(default=None, repr=False)
    """At each bar, in units of price."""


class Prices(NamedTuple):
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    before: Floats
    """The close of the bar before; for the first, its open."""
    move: Floats
    """The mean distance from one close to the next, in the bar's block."""
    tick: Floats
    """The usual distance between neighbouring prices that occur near the bar. Close to 0 unless they are on a grid."""

    @classmethod
    def of(cls, columns: Mapping[str, Floats]) -> Self:
        open_, high, low, close = table = [columns[name] for name in PRICES]
        before = np.append(open_[0], close[:-1])
        starts, lengths = blocks(len(close), BLOCK)
        move = np.repeat(np.add.reduceat(np.abs(close - before), starts) / lengths, lengths)
        return cls(open_, high, low, close, before, move, _ticks(table))

    def in_moves(self, distances: Floats, bars: int = 1) -> Floats:
        """As multiples of the typical move over so many bars; NaN where nothing moves."""
        return np.clip(distances / np.where(self.move > 0, self.move * bars**0.5, np.nan), -_MOST_MOVES, _MOST_MOVES)


def blocks(count: int, length: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Their starts and lengths. The last takes the bars that are left over."""
    starts = np.arange(max(count // length, 1)) * length
    return starts, np.diff(starts, append=count)


def earlier(values: Floats, bars: int = 1) -> Floats:
    """Each bar gets the value of the one so many bars before it, or after it if that is negative."""
    moved = np.roll(values, bars)
    moved[slice(bars) if bars >= 0 else slice(bars, None)] = np.nan
    return moved


def _ticks(table: list[Floats]) -> Floats:
    """The lower quartile of the steps between the prices that occur in each run of bars."""
    _, lengths = blocks(len(table[0]), _TICK_BARS)
    width = min(int(lengths[0]), _TICK_BARS)
    prices = np.sort(np.hstack([each[: len(lengths) * width].reshape(-1, width) for each in table]))
    steps = np.sort(np.diff(prices))
    none = (steps <= 1e-9 * np.abs(prices[:, :1])).sum(axis=1)  # what is left by arithmetic is no step
    quartile = np.minimum(none + (steps.shape[1] - none) // 4, steps.shape[1] - 1)
    return np.repeat(steps[np.arange(len(steps)), quartile], lengths)
