"""Holds a backtest's result against the reference simulator's."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from tests.support.reference_features import bars_of
from tests.support.reference_simulator import FILL_COLUMNS, TRADE_COLUMNS, simulate
from tests.support.strategies import STEPWISE

EXCURSION_COLUMNS = ["mae", "mfe", "r"]  # tests/analysis has their own references
_EXACT = ["side", "entry_time", "exit_time", "bars", "reason"]


def reference_outcome(define, frame, params=None, **settings):
    return simulate(define(STEPWISE, bars_of(frame), **params or {}), frame, **settings)


def assert_same_outcome(result, expected):
    trades = pd.DataFrame(expected.trades, columns=TRADE_COLUMNS)
    assert list(result.trades.columns) == [*TRADE_COLUMNS, *EXCURSION_COLUMNS]
    for name in TRADE_COLUMNS:
        if name in _EXACT:
            assert result.trades[name].tolist() == trades[name].tolist(), name
        else:
            np.testing.assert_allclose(result.trades[name], trades[name].astype(float), 1e-9, 1e-9, err_msg=name)
    np.testing.assert_allclose(result.equity, expected.equity, rtol=1e-9, atol=1e-9)
    assert result.refused_entries == expected.dropped["levels"]
    assert Counter(result.dropped_signals) == expected.dropped
    assert result.metrics == pytest.approx(expected.metrics, rel=1e-8, abs=1e-10, nan_ok=True)


def assert_same_fills(result, expected):
    fills = pd.DataFrame(expected.fills, columns=FILL_COLUMNS)
    assert list(result.fills.columns) == FILL_COLUMNS
    for name in ("time", "reason"):
        assert result.fills[name].tolist() == fills[name].tolist(), name
    for name in ("quantity", "price"):
        np.testing.assert_allclose(result.fills[name], fills[name].astype(float), 1e-9, 1e-9, err_msg=name)
