"""A position's session, which is known by the time of its end. Rule numbers are those of docs/trading-rules.md."""

from backtest.simulation.records import MarketData, Position, Sides
from features.jit import step


@step
def is_in_last_bar(market: MarketData, position: Position, bar: int) -> bool:
    """Rule 23."""
    return position.side.has_session and bool(market.time[bar] + market.timeframe >= position.session_end)


@step
def is_past_session(market: MarketData, position: Position, bar: int) -> bool:
    """Rule 23."""
    return position.side.has_session and bool(market.time[bar] >= position.session_end)


@step
def is_session_full(sides: Sides, position: Position) -> bool:
    """Rule 24."""
    most = position.side.max_entries
    return most > 0 and position.session_end == sides.session_end and sides.entries >= most


@step
def count_entry(sides: Sides, position: Position) -> None:
    sides.entries = sides.entries + 1 if position.session_end == sides.session_end else 1
    sides.session_end = position.session_end
