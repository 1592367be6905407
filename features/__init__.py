"""Series in, series out: lazy expressions over bars, and the means to compute them."""

from features.build import build_features
from features.indicators import (
    abs,
    atr,
    cross_above,
    cross_below,
    ema,
    highest,
    lowest,
    maximum,
    minimum,
    rsi,
    shift,
    sma,
    std,
    true_range,
    where,
    zscore,
)
from features.series import Bars

__all__ = [
    "Bars",
    "abs",
    "atr",
    "build_features",
    "cross_above",
    "cross_below",
    "ema",
    "highest",
    "lowest",
    "maximum",
    "minimum",
    "rsi",
    "shift",
    "sma",
    "std",
    "true_range",
    "where",
    "zscore",
]
