"""Runs tiny candle scenarios. Each is written as a long, and also runs mirrored about 100 as a short.

A bar is open/high/low/close, or one price, and may signal `enter`, `exit`, or `other` (the other side's entry).
A trade is (entry bar, entry price, exit bar, exit price, reason). There are no costs.
"""

from typing import NamedTuple

from backtest import Backtest, Costs
from tests.support.bars import candles
from tests.support.compare import assert_same_outcome, reference_outcome
from tests.support.strategies import strategy_of

SIGNALS = {"": 0, "enter": 1, "exit": 2, "enter exit": 3, "enter other": 4, "other": 5}
STOP, TARGET, TRAIL = {"stop": ("price", 95)}, {"target": ("price", 110)}, {"trail": ("distance", 3)}
BRACKET = STOP | TARGET


class Case(NamedTuple):
    bars: str
    side: dict
    trades: list
    ambiguous: int = 0
    refused: int = 0
    first: int = 0


def seen_from(side, price):
    return price if side == "long" else 200 - price


def read_bars(text, side):
    rows, codes = [], []
    for bar in text.split(", "):
        prices, _, signals = bar.partition(" ")
        row = [seen_from(side, float(price)) for price in prices.split("/")]
        rows.append([row[0], max(row), min(row), row[-1]])
        codes.append(SIGNALS[signals])
    return candles(rows, volume=codes)


def rules_of(case, side):
    def define(kit, bars):
        def signal(word):
            return sum(bars.volume == code for words, code in SIGNALS.items() if word in words) > 0

        options = dict(case.side)
        for role in options.keys() & {"stop", "target", "trail", "limit", "trigger", "break_even"}:
            kind, value = options[role]
            options[role] = getattr(kit.Level, kind)(seen_from(side, value) if kind == "price" else value)
        other = "short" if side == "long" else "long"
        ours = kit.Side(signal("enter"), exit=signal("exit"), **options)
        return kit.Rules(**{side: ours, other: kit.Side(signal("other"))})

    return define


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
