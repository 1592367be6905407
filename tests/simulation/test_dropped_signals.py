"""Signals that make no trade are counted by cause, and the cause is named where trades are too few."""

import pytest

from backtest import Add, Backtest, Costs, Float, Instrument, Level, Rules, Side, optimize, walk_forward
from backtest.runs import CAUSES
from tests.support.bars import candles, random_bars
from tests.support.strategies import strategy_of
from ui.sections.metrics import refusals

NONE = dict.fromkeys(CAUSES, 0)
CASES = {
    "both_sides": (lambda go: Rules(long=Side(go), short=Side(go)), 100, "both sides"),
    "exit_signal": (lambda go: Rules(long=Side(go, exit=go)), 100, "exit was true"),
    "price": (lambda go: Rules(long=Side(go)), -500, "zero or less"),
    "levels": (lambda go: Rules(long=Side(go, stop=Level.price(1e6))), 100, "a level was missing"),
}


def dropping(cause, seed=0):
    rules, price, _ = CASES[cause]
    strategy = strategy_of(lambda kit, bars, least: rules(bars.volume >= -least), least=Float(0.0, 1.0, default=0.5))
    return Backtest(strategy, random_bars(seed, 200, price=price))


@pytest.mark.parametrize("cause", CASES)
def test_each_cause_is_counted_and_named(cause):
    result, words = dropping(cause).run(), CASES[cause][2]
    assert (result.dropped_signals, result.refused_entries) == (NONE | {cause: 199}, 199 * (cause == "levels"))
    assert words in refusals(result)

    for min_trades in (5, 0):  # no winner; and a winner with too few trades out-of-sample
        run = optimize(dropping(cause), objective="total_return", population=4, generations=1, min_trades=min_trades)
        reasons = " ".join(run.reasons)
        assert words in reasons
        assert "Loosen" not in reasons
        assert "longer history" not in reasons


def test_an_order_that_would_fill_at_zero_or_less_is_counted():
    strategy = strategy_of(lambda kit, bars: Rules(long=Side(bars.volume > 0, limit=Level.distance(1))))
    assert Backtest(strategy, candles([5, -1, 5], volume=[1, 0, 0])).run().dropped_signals == NONE | {"price": 1}


def test_markets_and_folds_add_up():
    test = dropping("both_sides")
    run = walk_forward({"one": test, "two": test}, train=80, test=60, population=4, generations=1)
    assert run.markets["one"].holdout.dropped_signals == NONE | {"both_sides": 2 * 59}
    assert run.holdout.dropped_signals == NONE | {"both_sides": 4 * 59}


@pytest.mark.parametrize(
    ("options", "is_noted"), [({}, True), ({"size": 0.3}, False), ({"stop": Level.distance(0.5)}, False)]
)
def test_a_side_that_never_has_room_to_add_is_told_so(options, is_noted):
    side = Side(True, add=Add(Level.distance(1), against=True), max_hold=9, **options)
    result = Backtest(strategy_of(lambda kit, bars: Rules(long=side)), random_bars(1, 200, gaps=0)).run()
    assert ("No add was made" in refusals(result)) == is_noted


@pytest.mark.parametrize(
    ("spread", "tick", "advice"), [(15, 0.01, "pips"), ("points", None, "pips"), (0, 25, "instrument"), (0.5, 0.25, "")]
)
def test_a_spread_or_a_tick_that_dwarfs_the_bars_is_pointed_out(spread, tick, advice):
    bars = random_bars(1, 200).assign(points=15.0)
    notes = Backtest("ema_cross", bars, costs=Costs(spread=spread), instrument=Instrument(tick=tick)).run().notes
    assert advice in notes["scale"] if advice else not notes
