"""Runs tiny candle scenarios. Each is written as a long, and also runs mirrored about 100 as a short.

A bar is open/high/low/close, or one price, and may signal `enter`, `exit`, or `other` (the other side's entry).
Bars are hourly from midnight, and `-` is one that is missing. A level is (kind, value).

A `Case` lists trades, as (entry bar, entry price, exit bar, exit price, reason), and has no costs.
A `Worked` case lists fills, as (bar, quantity, price, reason), and the money that they make.
"""

from dataclasses import is_dataclass
from typing import NamedTuple

import numpy as np
import pytest

from backtest import Backtest, Costs, Instrument
from tests.support.bars import candles
from tests.support.compare import assert_same_fills, assert_same_outcome, reference_outcome
from tests.support.reference_simulator import Exit
from tests.support.strategies import strategy_of

SIGNALS = {"": 0, "enter": 1, "exit": 2, "enter exit": 3, "enter other": 4, "other": 5}
STOP, TARGET, TRAIL = {"stop": ("price", 95)}, {"target": ("price", 110)}, {"trail": ("distance", 3)}
BRACKET = STOP | TARGET
HOURLY = 24 * 365.25 * 0.0001  # the yearly rate that costs 0.1 an hour on 10 units at 100
SWAPS = {"swap_long": HOURLY, "swap_short": HOURLY}


class Case(NamedTuple):
    bars: str
    side: dict
    trades: list
    ambiguous: int = 0
    refused: int = 0
    first: int = 0


class Worked(NamedTuple):
    """A side trades 10 units unless it says `size`, `risk` or `quantity`. A series is a column's name."""

    bars: str
    side: dict
    fills: list
    pnl: float = 0  # the final equity less the cash
    ambiguous: int = 0
    dropped: dict | None = None
    instrument: dict | None = None
    costs: dict | None = None
    cash: float = 10_000
    columns: dict | None = None
    other: dict | None = None  # the other side's options, with its prices as this side sees them
    bracket: bool = False
    equity: list | None = None  # at each close, less the cash


def seen_from(side, price):
    return price if side == "long" else 200 - price


def read_bars(text, side):
    rows, codes = [], []
    for bar in text.split(", "):
        prices, _, signals = bar.partition(" ")
        row = [seen_from(side, float("nan" if price == "-" else price)) for price in prices.split("/")]
        rows.append([row[0], max(row), min(row), row[-1]])
        codes.append(SIGNALS[signals])
    return candles(rows, volume=codes).dropna()


def _signal(bars, word):
    return sum(bars.volume == code for words, code in SIGNALS.items() if word in words) > 0


def _built(kit, bars, side, name, option):
    """An option as the kit takes it. `Exit`, `Target`, `Trail` and `Add` are written with the reference's classes."""
    if isinstance(option, list):
        return [_built(kit, bars, side, name, each) for each in option]
    if is_dataclass(option):
        parts = {part: _built(kit, bars, side, part, each) for part, each in vars(option).items()}
        first = parts.pop("condition" if isinstance(option, Exit) else "level")
        return getattr(kit, type(option).__name__)(first, **parts)
    if isinstance(option, tuple):
        kind, value = option[0], _built(kit, bars, side, name, option[1])
        return getattr(kit.Level, kind)(seen_from(side, value) if kind == "price" else value)
    if name == "session":
        return kit.session(bars, option, "UTC")
    if name in ("exit", "condition"):
        return _signal(bars, option)
    return bars[option] if isinstance(option, str) and name != "fill" else option


def _rules(side, ours, theirs, **more):
    def define(kit, bars):
        def side_of(word, options):
            return kit.Side(_signal(bars, word), **{k: _built(kit, bars, side, k, v) for k, v in options.items()})

        sides = {side: side_of("enter", {"exit": "exit"} | ours)}
        if theirs is not None:
            sides["short" if side == "long" else "long"] = side_of("other", theirs)
        return kit.Rules(**sides, **more)

    return define


def rules_of(case, side):
    return _rules(side, case.side, {})


def check_scenario(case, side):
    bars, define = read_bars(case.bars, side), rules_of(case, side)
    result = Backtest(
        strategy_of(define), bars, costs=Costs(fee_bps=0, slippage_bps=0), start=bars.index[case.first]
    ).run()

    columns = ["side", "entry_time", "entry_price", "exit_time", "exit_price", "reason"]
    assert list(result.trades[columns].itertuples(index=False, name=None)) == [
        (side, bars.index[entry], seen_from(side, paid), bars.index[exit_], seen_from(side, got), reason)
        for entry, paid, exit_, got, reason in case.trades
    ]
    assert (result.metrics["ambiguous_bars"], result.refused_entries) == (case.ambiguous, case.refused)
    assert_same_outcome(result, reference_outcome(define, bars, first=case.first, fee_bps=0, slippage_bps=0))


def _setting(case, side):
    def sized(options):
        return options if options is None or options.keys() & {"size", "risk"} else {"quantity": 10} | options

    bars = read_bars(case.bars, side).assign(**case.columns or {})
    define = _rules(side, sized(case.side), sized(case.other), bracket=case.bracket)
    return bars, define, {"fee_bps": 0, "slippage_bps": 0} | (case.costs or {})


def check_worked(case, side):
    """Holds the reference against what was worked out, and the product against the reference."""
    bars, define, costs = _setting(case, side)
    expected = reference_outcome(define, bars, cash=case.cash, instrument=case.instrument, **costs)

    sign = 1 if side == "long" else -1
    assert [(time.hour, *rest) for time, *rest in expected.fills] == [
        (bar, pytest.approx(sign * quantity), pytest.approx(seen_from(side, price)), reason)
        for bar, quantity, price, reason in case.fills
    ]
    gains = np.array(expected.equity) - case.cash
    assert gains[-1] == pytest.approx(case.pnl, abs=1e-9)
    assert case.equity is None or gains.tolist() == pytest.approx(case.equity, abs=1e-9)
    assert (len(expected.ambiguous), +expected.dropped) == (case.ambiguous, case.dropped or {})

    instrument = Instrument(**case.instrument or {})
    result = Backtest(strategy_of(define), bars, instrument=instrument, costs=Costs(**costs), cash=case.cash).run()
    assert_same_fills(result, expected)
    assert_same_outcome(result, expected)
    return result
