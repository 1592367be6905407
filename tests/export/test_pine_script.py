"""What a script says and refuses. No runtime is needed for these."""

import math
import re
from pathlib import Path

import pytest

import features as f
from backtest import Backtest, Choice, Costs, Float, InputError, Int, Level, Rules, Side, Strategy, Target, Window
from backtest.backtester import backtester_of
from backtest.runs import pine_export
from tests.export.comparing import script_of
from tests.support.bars import random_bars
from tests.support.strategies import strategy_of

BARS = random_bars(1, 60).assign(funding=0.0)
KAMA = Path(__file__).parents[2] / "docs/examples/kama_trend.py"


def script(define, **parameters):
    return script_of(Backtest(strategy_of(define, **parameters), BARS))


def test_a_script_has_the_traders_names_and_pines_own_indicators():
    lines = script_of(Backtest("ema_cross", BARS), {"fast": 3}).splitlines()
    assert lines[0] == "//@version=6"
    assert 'fastInput = input.int(3, "Fast", minval = 3, maxval = 100)' in lines
    assert {"fast = ta.ema(close, fastInput)", "up = ta.crossover(fast, slow)"} < set(lines)
    assert any(line.startswith("//@strategy_alert_message {{strategy.order.action}}") for line in lines)


def test_a_parameter_is_an_input_only_if_the_script_can_follow_it():
    def rules(kit, bars, half, root, count, mode, rare):
        average = sum(bars.close.shift(back) for back in range(count)) / count
        entry = f.sma(bars.close, half // 2) * math.sqrt(root) > average if mode == "a" else True
        return Rules(long=Side(entry, max_hold=5 if rare == 371 else 6))

    kinds = {"half": Window(4, 20), "root": Float(1, 4), "count": Int(2, 5), "mode": Choice(["a", "b"])}
    text = script(rules, **kinds, rare=Int(1, 1000))
    assert re.findall(r"(\w+) = input\.", text) == ["halfInput", "rareInput"]
    assert "ta.sma(close, math.floor(halfInput / 2))" in text
    assert "inputsFit = rareInput != 371" in text
    assert "no input: root = 2.5, count = 3, mode = 'a'." in text

    def odd(kit, bars, n, m):
        return Rules(long=Side(f.sma(bars.close, n + 1 - n % 2) > f.ema(bars.close, m + (m & 1))))

    text = script(odd, n=Int(10, 90, default=20), m=Int(10, 90, default=20))
    assert "ta.sma(close, nInput + 1 - (nInput - 2 * math.floor(nInput / 2)))" in text
    assert "no input: m = 20." in text


@pytest.mark.parametrize(
    ("define", "named"),
    [
        (lambda b: Rules(long=Side(b["funding"] < 0)), "extra column 'funding'"),
        (lambda b: Rules(weights=1.0), "target weights"),
        (lambda b: Rules(long=Side(f.sma(b.close, 6000) > 1)), "6,000 bars"),
        (lambda b: Rules(long=Side(b.resample("1d", start="17:00").close > 1)), "resample() with a start"),
        (lambda b: Rules(long=Side(f.atr(b.session("09:00-12:00").bars, 3) > 1)), "on a session's bars"),
        (lambda b: Rules(long=Side(True, fill="close", max_hold=1)), 'max_hold with fill="close"'),
        (lambda b: Rules(long=Side(True, fill="close"), short=Side(False)), "only one side"),
        (lambda b: Rules(long=Side(True, target=Target(Level.distance(1), share=0.5, after=2))), "share and after"),
        (lambda b: Rules(long=Side(True, stop=Level.distance(math.inf))), "infinite"),
        (lambda b: Rules(long=Side(True), require=False), "`require`"),
    ],
)
def test_what_pine_lacks_is_refused_by_name(define, named):
    with pytest.raises(InputError, match=re.escape(named)):
        script(lambda kit, bars: define(bars))


def test_an_indicator_in_python_is_refused_by_name():
    with pytest.raises(InputError, match="the indicator kama"):
        script_of(Backtest(KAMA, BARS))


def test_costs_that_pine_cannot_charge_are_named():
    test = Backtest("ema_cross", BARS, costs=Costs(fee_bps=4, spread=0.1, funding=1e-4))
    text, (warning,) = pine_export(backtester_of(test), {}, {})
    assert "commission_value = 0.04," in text
    assert "funding, spread" in warning
    assert "funding, spread" in text.replace("\n//  ", "")


def test_a_long_loop_is_no_trouble():
    text = script(lambda kit, bars: Rules(long=Side(sum(bars.close * n for n in range(700)) > 0)))
    assert max(map(len, text.splitlines())) < 160


def test_names_and_text_stay_text(pine):
    title = 'a "quoted" {name}\\\n") + strategy.close_all() // \u202e'

    class Odd(Strategy):
        größe = Int(2, 9)
        grosse = Int(2, 9)
        __ = Float(0, 1)

        def rules(self, bars):
            close, strategy, units = f.sma(bars.close, self.größe), f.sma(bars.close, self.grosse), bars.low * self.__
            return Rules(long=Side((close > strategy) & (units > 0)), plot={title: close})

    Odd.__name__, Odd.__doc__ = 'Odd")\nplot(1', "x" * 100 + " @version=4\rplot(2)"
    bars = BARS.drop(columns="funding")
    text = script_of(Backtest(Odd, bars))
    assert [line for line in text.splitlines() if re.match(r"//\s*@version|plot\(\d", line)] == ["//@version=6"]
    plots = pine(text, bars)[1]
    assert list(plots) == ['a "quoted" {name}\\ ") + strategy.close_all() //']
    assert plots.iloc[-1, 0] == pytest.approx(bars.close[-5:].mean())
