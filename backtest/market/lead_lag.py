"""Finds markets whose next moves are foretold by another market, as happens if that one's times are too early."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from backtest.data.quality import ERRORS, Flaw
from backtest.market.market import Market
from backtest.market.markets import Markets, meet_by_date
from features.arrays import Floats
from features.durations import HOUR
from features.other_markets import closed_bars
from features.series import TIME

_CORRELATION = 0.25  # as for a leak
_CORRELATION_ACROSS_ZONES = 0.1  # of daily bars, which then overlap by some hours only
_FURTHEST_ZONE = 14 * HOUR
_MOST_MOVES = 3.0


class _Lead(NamedTuple):
    correlation: float
    bars: int
    leader: str | None
    """None for all the other markets of the account."""


def led_markets(markets: Markets) -> Iterator[tuple[Market, Flaw]]:
    """All flaws name the strongest leader, so that they are reported as one."""
    traded, references = markets.traded, markets.references
    if not (references or (markets.is_basket and len(traded) > 1)):
        return
    has_zones = meet_by_date([each.bars.index for each in (*traded, *references)])
    least = _CORRELATION_ACROSS_ZONES if has_zones else _CORRELATION
    leads: dict[Market, list[_Lead]] = {}
    for account in [traded] if markets.is_basket else [[each] for each in traded]:
        for led, lead in _leads(markets, account, least):
            for market in led:
                leads.setdefault(market, []).append(lead)
    every = [lead for own in leads.values() for lead in own]
    leader = max(every, key=lambda each: each.correlation).leader if every else None
    for market, own in leads.items():
        where, strongest = np.arange(len(market.times)) >= market.first, max(each.correlation for each in own)
        yield market, Flaw("lead_lag", where, strongest, least, leader, delay=max(each.bars for each in own))


def _leads(markets: Markets, account: Sequence[Market], least: float) -> Iterator[tuple[Sequence[Market], _Lead]]:
    """The markets of a basket are each compared with the sum of the others, and not in pairs."""
    count, lags = len(markets.span_times), max(-(-_FURTHEST_ZONE // int(markets.timeframe)), 1)
    moves, bodies = np.zeros((2, len(account), count))
    for at, market in enumerate(account):
        places = markets.places(market)[market.first :] - markets.first
        opens, closes = (market.columns[name][market.first :] for name in ("open", "close"))
        moves[at, places], bodies[at, places] = _moves(np.append(opens[0], closes[:-1]), closes), _moves(opens, closes)
    all_moves, all_bodies = moves.sum(axis=0), bodies.sum(axis=0)
    clock = markets.span_times.to_numpy("M8[us]").astype(float)
    for reference in (each for each in markets.references if len(each.times)):
        closed = closed_bars(clock, markets.timeframe, reference.columns[TIME], reference.timeframe)
        seen = reference.columns["close"][np.maximum(closed - 1, 0)]
        if found := _foretells(_moves(np.append(seen[0], seen[:-1]), seen), all_bodies, lags, least):
            yield account, _Lead(*found, reference.name)
    for at, market in enumerate(account if len(account) > 1 else ()):
        if found := _foretells(moves[at], all_bodies - bodies[at], lags, least):
            yield [each for each in account if each is not market], _Lead(*found, market.name)
        if len(account) > 2 and (found := _foretells(all_moves - moves[at], bodies[at], lags, least)):
            yield [market], _Lead(*found, None)


def _moves(starts: Floats, ends: Floats) -> Floats:
    """In typical moves, and clipped, so that no crash decides."""
    is_positive = min(starts.min(), ends.min()) > 0
    moves = ends / starts - 1 if is_positive else ends - starts
    typical = np.abs(moves).sum() / max(np.count_nonzero(moves), 1)
    return np.clip(moves / (typical or 1.0), -_MOST_MOVES, _MOST_MOVES)


def _foretells(earlier: Floats, later: Floats, lags: int, least: float) -> tuple[float, int] | None:
    """The strongest correlation of the one with the other so many bars later, and the longest lag that is strong."""
    lags, size = min(lags, len(later) - 1), 1 << (len(later) + lags).bit_length()
    scale, pairs = float(np.linalg.norm(earlier) * np.linalg.norm(later)), min(map(np.count_nonzero, (earlier, later)))
    if not (scale and lags):
        return None
    one, other = (np.fft.rfft(np.where(each != 0, each - each[each != 0].mean(), 0), size) for each in (earlier, later))
    correlations = np.abs(np.fft.irfft(one.conj() * other, size)[1 : lags + 1]) / scale
    strong = np.flatnonzero(correlations >= max(least, ERRORS / pairs**0.5))
    return (float(correlations.max()), int(strong[-1]) + 1) if len(strong) else None
