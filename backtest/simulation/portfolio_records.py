"""The records of the portfolio loop, beside those of records.py.

A `time` is a position on the common clock, and a `bar` is one among a market's own bars.
"""

from typing import Annotated, NamedTuple

from backtest.simulation.records import Account, Cursor, MarketData, Sides, Structs, Tally
from backtest.simulation.signal_bits import Bits
from backtest.simulation.tables import reader_of
from features.arrays import Floats, Ints
from features.jit import Struct


class Listing(NamedTuple):
    times: Ints  # of each bar
    is_delisted: int


market_at = reader_of(MarketData)
listing_at = reader_of(Listing)


class Basket(NamedTuple):
    """What is the same for all candidates. The markets are in order of name."""

    markets: Ints  # a table, for `market_at`
    listings: Ints  # for `listing_at`
    first: int  # the span's times
    last: int
    max_positions: int
    cash: float


class Holding(Struct):
    """What the portfolio has in one market."""

    market: int
    bar: int  # its latest. While it is idle, the one before that at which it is next looked at
    has_bar: bool  # at this time
    has_place: bool  # for a position, a waiting order, or a weight that is due
    held: int  # the side that has a position, or NEITHER
    next_signal: int  # the first bar whose signal can still be acted on
    rank: float  # of the signal that asks for a place
    price: float  # at which its position is valued, in the mirror
    worst: float  # the worst price for it at this time
    gain: float  # what the position has made at that price, after its costs so far
    tied: float  # the cash that the position or the order ties up
    # With weights:
    weight: float
    weight_bar: int  # at whose close that was read
    weights_read: Cursor  # they are stored only for the bars at which they are read
    is_due: bool  # to be traded to that weight at its next open
    lacking: float  # the units that it is to add
    sides: Sides


class Book(NamedTuple):
    """One candidate's signals, and its working memory. Each array but `values` has an item for each market."""

    basket: Basket
    bits: Annotated[Bits, 3]  # dimensions
    starts: Annotated[Ints, 2]
    values: Floats
    holdings: Annotated[Structs, Holding]
    wakes: Ints  # the time until which a market is idle: it has no place, and no signal
    busy: Ints  # begins with the markets that are not idle now
    queue: Ints  # begins with those whose signals ask for a place


class Ledger(Struct):
    """The one account of all markets."""

    account: Account
    tally: Tally
    time: int
    busy: int  # how many there are of each, in the book
    queued: int
    max_weights: float  # as in `SideSettings`
    fills_at_close: bool  # whether any side does
    is_leveraged: bool  # whether positions can be worth more than the equity
    has_levels: bool  # whether prices inside a bar can matter to a position
    is_ruined: bool
    exposure: float  # summed over the closes so far
    # As of the last `appraise`:
    is_stale: bool  # something has changed since
    cash: float
    equity: float
    gains: float  # those of all holdings, as is the next
    tied: float
    value: float  # of all positions, shorts counting as longs do
    positions: int
    places: int  # that are taken
    gains_booked: float  # the part of `gains` whose positions have since been closed
