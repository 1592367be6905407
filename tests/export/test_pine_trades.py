"""Exported scripts make our trades in an independent Pine runtime, but for the differences that they state."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import features as f
from backtest import Backtest, Costs, Engine, Float, Instrument, Int, discover
from backtest.strategy import builtin_names
from tests.export.comparing import Comparison, script_of, their_trades
from tests.support.bars import random_bars
from tests.support.random_trading import random_setting
from tests.support.strategies import strategy_of

EXAMPLES = {each.stem: each for each in (Path(__file__).parents[2] / "docs/examples").glob("*.py")}
BARS = random_bars(3, 600, price=300).round(2)
HALF_HOURS = random_bars(3, 600, price=300, freq="30min").round(2)
CALM = random_bars(4, 300, price=100, step=0.3, gaps=0).round(4)
BUSIER = {
    "seller_exhaustion": {"vol_z": 0.5, "tr_z": 0.0, "cloc_min": 0.4, "ema_slow": 48, "z_window": 48},
    "ema_cross": {"fast": 5, "slow": 20},
    "scale_out": {"lookback": 20, "stop_atr": 1.5, "trail_atr": 1.5},
    "vwap_pullback": {"stretch_atr": 0.5, "min_adx": 15},
    "triple_screen": {"extreme": 40, "stop_atr": 1},
}
PARTINGS = {"opening_range": {"Inside a bar": 1}, "triple_screen": {"Inside a bar": 3}, "turtle_pyramid": {"Adds": 3}}
"""The rest make every one of our trades."""


@pytest.mark.parametrize("name", sorted({*builtin_names(), *EXAMPLES} - {"kama_trend"}))
def test_the_built_ins_and_examples_make_our_trades(pine, name):
    bars, period = (HALF_HOURS, "30") if name == "opening_range" else (BARS, "60")
    found = Comparison(pine, EXAMPLES.get(name, name), bars, BUSIER.get(name), runtime={"period": period})
    assert found.partings == PARTINGS.get(name, {})
    assert len(found.same) >= max(3, 0.8 * len(found.ours))
    assert found.sizes_differ_by() < (0.1 if found.partings else 0.04)  # gaps, since a script sizes at the close


def test_twenty_discovered_strategies_make_our_trades(pine):
    """Those that one discovery keeps, and then the best of its other rules."""
    bars = random_bars(2, 400, price=300).round(5)  # without ties, which Pine rounds
    options = {"population": 120, "generations": 1, "keep": 20, "min_trades": 5, "holdout": 0, "seed": 1}
    run = discover(bars, costs=Costs(fee_bps=0, slippage_bps=0), engine=Engine(workers=1, device="cpu"), **options)
    others = run.trials.query("trades >= 5").sort_values("fitness", ascending=False)[list(run.best.params)]
    rules, partings, same = {}, Counter(), 0
    for params in [*(each.params for each in run.strategies), *others.replace({np.nan: None}).to_dict("records")]:
        rules.setdefault(params["entry"], params)
    assert len(rules) >= 20
    for params in list(rules.values())[:20]:
        found = Comparison(pine, "discover", bars, params)
        partings, same = partings + found.partings, same + len(found.same)
        assert "Input = input." in found.script
    assert set(partings) <= {"Inside a bar"}
    assert same > max(100, 20 * partings.total())


class Dice:
    """The columns that the random rules read, made of the volume, which a chart has too."""

    def __init__(self, bars):
        self.close, self.session, volume = bars.close, bars.session, bars.volume
        self._columns = {name: volume.shift(back) for back, name in enumerate(("buy", "sell", "leave"), 1)}
        self._columns["room"] = f.where(volume > 4, volume / 25, np.nan)

    def __getitem__(self, name):
        return self._columns[name]


def random_strategy(seed):
    define = random_setting(seed).define
    parameters = {"amount": Float(0.25, 4.0, default=2.0), "wait": Int(1, 9, default=3)}
    return strategy_of(lambda kit, bars, **params: define(kit, Dice(bars), **params), **parameters)


@pytest.mark.parametrize("seed", [1, 6, 26, 39, 47])
def test_options_in_any_mix_make_our_trades(pine, seed):
    found = Comparison(pine, random_strategy(seed), CALM, cash=1e5)
    assert found.partings == ({"Adds": 1} if seed == 6 else {})
    assert len(found.same) >= 5
    assert found.sizes_differ_by() < 0.002


def test_a_futures_trade_makes_the_same_money(pine):
    terms = {"instrument": Instrument(point_value=5, tick=0.25, lot=1, margin=900)}
    terms |= {"costs": Costs(fee_per_unit=0.62, slippage_ticks=1)}
    bars = random_bars(3, 600, price=300, tick=0.25, gaps=0)
    script = script_of(test := Backtest(EXAMPLES["turtle_breakout"], bars, **terms))
    theirs = their_trades(pine(script, bars, tick=0.25, point_value=5, lot=1)[0])
    ours = test.run().trades.query("reason != 'end'")
    assert len(ours) > 8
    np.testing.assert_allclose([(each.quantity, each.pnl) for each in theirs], ours[["quantity", "pnl"]])


def test_inputs_change_the_trades_as_parameters_do(pine):
    test, params = Backtest("donchian_breakout", BARS), {"entry_window": 12, "exit_window": 7, "stop_atr": 1.2}
    inputs = {"entryWindowInput": 12, "exitWindowInput": 7, "stopAtrInput": 1.2}
    theirs = their_trades(pine(script_of(test), BARS, inputs=inputs)[0])
    ours = test.run(params).trades.query("reason != 'end'")
    assert [BARS.index[each.exit] for each in theirs] == list(ours.exit_time) != list(test.run().trades.exit_time)
    with pytest.raises(RuntimeError, match="RuntimeError: The strategy has other rules, or none"):
        pine(script_of(test), BARS[:5], inputs=inputs | {"exitWindowInput": 13})
    with pytest.raises(RuntimeError, match="RuntimeError: The windows of this strategy count 1h bars"):
        pine(script_of(test), HALF_HOURS[:5], period="30")
