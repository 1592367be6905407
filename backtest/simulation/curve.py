"""The equity curve as running sums. Part of the trade loop's kernel."""

from typing import NamedTuple

from features.jit import helper


class Curve(NamedTuple):
    """The equity curve up to the close of `bar`, as running sums."""

    bar: int
    equity: float
    peak: float
    low: float
    """The lowest equity since that peak."""
    trough: float
    """The lowest ratio of equity to its peak, before that peak. So only a new peak costs a division."""
    returns: float
    squared_returns: float
    squared_losses: float


@helper
def mark(curve: Curve, bar: int, equity: float) -> Curve:
    """Extends the curve to `bar`. Equity takes its new value at once, so any further bars have a return of 0."""
    change = equity / curve.equity - 1.0
    loss = min(change, 0.0)
    peak, low, trough = curve.peak, min(curve.low, equity), curve.trough
    if equity > peak:
        peak, low, trough = equity, equity, min(trough, low / peak)
    squares, losses = curve.squared_returns + change * change, curve.squared_losses + loss * loss
    return Curve(bar, equity, peak, low, trough, curve.returns + change, squares, losses)
