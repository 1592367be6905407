"""Stage 1: from candidates' parameters to their signals."""

import math
import struct
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import starmap
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from backtest.errors import InputError
from backtest.simulation.job import Job
from backtest.simulation.records import (
    ABSENT,
    LEVEL_KINDS,
    LIMIT,
    MARKET,
    TRIGGER,
    SideSettings,
    Structs,
    TargetSettings,
)
from backtest.strategy.base import Params, rules_for
from backtest.strategy.specs import SideSpec
from features.compiler.backend import Selection
from features.compiler.batches import Query
from features.compiler.evaluator import Evaluator
from features.compiler.grouping import Reading, can_travel, read
from features.indicators.across import read_when
from features.series import Bars, Series, bars_of

_Selection = TypeVar("_Selection")
_KIND = {kind: number for number, kind in enumerate(LEVEL_KINDS)}
_NO_SIDE = {sign: ((), (), struct.pack("d", sign).ljust(SideSettings.layout.size, b"\0")) for sign in (1.0, -1.0)}


class Signals(NamedTuple, Generic[_Selection]):
    """All that stage 2 needs to know of some candidates. `signal_bits` reads the selection."""

    members: NDArray[np.intp]
    """Their positions in the list of candidates."""
    selection: _Selection
    """It has an entry for each candidate and market."""
    sides: Structs
    """[candidate, long or short]: their `SideSettings`."""


Prepared = tuple[Reading, bytes] | bool
"""A candidate's expressions and settings from another process; or else whether its `require` is true."""


class Questions:
    """Puts candidates to an evaluator as queries, leaving out each whose `require` is false, and reads the answers."""

    def __init__(self, job: Job, candidates: Sequence[Params], bars: Bars | None = None) -> None:
        """`bars` are those of the job's panel. Kept between calls, they keep the terms that conditions have built."""
        self._job, self._candidates, self._bars = job, candidates, bars or bars_of(job.panel)
        self._wanted: Sequence[int] = range(len(candidates))
        self._positions: list[int] = []
        self._settings: list[bytes] = []

    def __len__(self) -> int:
        """With those that are left out."""
        return len(self._wanted)

    def __iter__(self) -> Iterator[tuple[Query, ...]]:
        # One at a time: thousands of live expressions would keep the garbage collector busy.
        job, bars = self._job, self._bars
        for position in self._wanted:
            rules = rules_for(job.strategy, self._candidates[position], bars, job.timeframe)
            if not rules.require:
                continue
            self._positions.append(position)
            if rules.weights:
                _require_all_places(job)
                self._settings.append(_weights_settings(rules.weights.leverage))
                # Five queries, which sides never have: so no call mixes the two.
                yield (rules.weights.rebalance,), (), (), (), read_when(rules.weights.rebalance, rules.weights.weights)
            else:
                long, short = _describe(rules.long, 1.0, rules.bracket), _describe(rules.short, -1.0, rules.bracket)
                self._settings.append(long[2] + short[2])
                trails = _trail_query(rules.long), _trail_query(rules.short)
                yield long[:2] + short[:2] + (trails if any(trails) else ())

    def prepare(self) -> list[Prepared]:
        """Runs the strategy's Python on behalf of another process, which passes the result to `read`."""
        prepared: list[Prepared] = [False] * len(self)
        for reading, position, settings in zip(read(self), self._positions, self._settings, strict=True):
            prepared[position] = (reading, settings) if can_travel(reading) else True
        return prepared

    def read(self, prepared: Sequence[Prepared] = ()) -> list[Reading]:
        """In place of iterating. The rules run only for the candidates that are not among the prepared."""
        if prepared:
            self._wanted = [position for position, each in enumerate(prepared) if each is True]
        readings = read(self)
        for position, each in enumerate(prepared):
            if isinstance(each, tuple):
                readings.append(each[0])
                self._positions.append(position)
                self._settings.append(each[1])
        return readings

    def signals(self, members: NDArray[np.intp], selection: _Selection) -> Signals[_Selection]:
        chosen = members.tolist()
        sides = np.frombuffer(bytearray().join([self._settings[each] for each in chosen]), SideSettings.dtype).reshape(
            -1, 2
        )
        return Signals(np.array([self._positions[each] for each in chosen]), selection, sides)


def find_signals(
    job: Job, evaluator: Evaluator[Selection], candidates: Sequence[Params], bars: Bars | None = None
) -> Iterator[Signals[Selection]]:
    """Yields the signals in chunks of bounded size."""
    questions = Questions(job, candidates, bars)
    return starmap(questions.signals, evaluator.select(questions, job.panel.firsts))


def _describe(side: SideSpec | None, sign: float, in_bracket: bool) -> tuple[Query, Query, bytes]:
    """A side's entry query, exit query and settings."""
    if side is None:
        return _NO_SIDE[sign]
    values, order, leave, trail, add = side.signal_values, side.limit or side.trigger, side.exit, side.trail, side.add
    targets, has_late_target = b"", False
    for target in side.targets:
        targets += TargetSettings.layout.pack(_KIND[target.level.kind], target.share, target.after or 0)
        has_late_target |= bool(target.after)
    settings = SideSettings.row(
        sign=sign,
        value_count=len(values),
        order_type=LIMIT if side.limit else TRIGGER if side.trigger else MARKET,
        order_kind=_KIND[order.kind] if order else ABSENT,
        expires=side.expires or 1,
        fills_at_close=side.fills_at_close,
        in_bracket=in_bracket,
        has_session=side.session is not None,
        has_quantity=side.quantity is not None,
        reads_amount=side.quantity is not None or isinstance(side.size, Series),
        exit_has_options=leave and (leave.min_profit is not None or leave.min_hold is not None),
        has_late_target=has_late_target,
        has_rank=side.rank is not None,
        max_weights=0.0,
        max_entries=side.max_entries or 0,
        max_hold=side.max_hold or 0,
        cooldown=side.cooldown or 0,
        risk=side.risk or 0.0,
        size=1.0 if isinstance(side.size, Series) else side.size,
        cover=1.0 / side.leverage,
        min_profit=leave.min_profit if leave and leave.min_profit is not None else -math.inf,
        min_hold=(leave and leave.min_hold) or 0,
        stop_kind=_KIND[side.stop.kind] if side.stop else ABSENT,
        trail_kind=_KIND[trail.level.kind] if trail else ABSENT,
        trail_after_kind=_KIND[trail.after.kind] if trail and trail.after else ABSENT,
        break_even_kind=_KIND[side.break_even.kind] if side.break_even else ABSENT,
        add_kind=_KIND[add.level.kind] if add else ABSENT,
        add_type=LIMIT if add and add.against else TRIGGER,
        add_times=add.times if add else 0,
        add_scale=add.scale if add else 0.0,
        target_count=len(side.targets),
        targets=targets,
    )
    return (side.entry, *values), (leave.condition,) if leave else (), SideSettings.layout.pack(*settings)


def _require_all_places(job: Job) -> None:
    if (job.max_positions or 1) < len(job.markets):
        raise InputError(
            f"max_positions limits the positions that sides open, and {job.strategy.__name__} trades to weights. "
            f"Leave it out, and choose in the weights, as in f.where(f.rank(x) <= {job.max_positions}, weight, 0)."
        )


@lru_cache(maxsize=64)
def _weights_settings(leverage: float) -> bytes:
    """Those of two sides that have no rules of their own."""
    sides = np.zeros(2, SideSettings.dtype)
    sides["sign"], sides["cover"], sides["max_weights"] = (1.0, -1.0), 1.0, leverage
    return sides.tobytes()


def _trail_query(side: SideSpec | None) -> Query:
    """Rule 28: a trail that is a price is read at every bar."""
    return (1.0, side.trail.level.value) if side and side.trail and side.trail.level.kind == "price" else ()
