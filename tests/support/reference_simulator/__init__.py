"""The trading rules and the metrics, one bar at a time and without shortcuts. It shares no code with `backtest`.

It is written from docs/trading-rules.md, whose numbers it cites. A short is traded as a long on prices with their
sign reversed, so "up", "high" and "buy" always mean the position's own direction.
"""

from tests.support.reference_simulator.rules import Add, Exit, Level, Rules, Session, Side, Target, Trail
from tests.support.reference_simulator.trading import FILL_COLUMNS, TRADE_COLUMNS, simulate

__all__ = [
    "FILL_COLUMNS",
    "TRADE_COLUMNS",
    "Add",
    "Exit",
    "Level",
    "Rules",
    "Session",
    "Side",
    "Target",
    "Trail",
    "simulate",
]
