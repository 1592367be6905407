"""A condition's text, against pandas and TA-Lib."""

import random
import re

import numpy as np
import pandas as pd
import pytest
import talib

import features as f
from backtest import Backtest, Condition, InputError, Rules, Side, Strategy
from backtest.strategy.conditions.functions import FUNCTIONS
from backtest.strategy.conditions.language import Rule, split
from tests.support.bars import random_bars

BARS = random_bars(3, 1500, price=1000).assign(flow=np.random.default_rng(0).normal(size=1500))
LANGUAGE = Condition().language
O, H, L, C, V = (BARS[name] for name in ("open", "high", "low", "close", "volume"))  # noqa: E741
ATR = talib.ATR(H, L, C, 14)


def truth(text, bars=BARS, *, mirrored=False):
    rule = Rule(LANGUAGE, LANGUAGE.checked(text))
    return f.build_features(bars, lambda b: {"x": rule.mirrored(b) if mirrored else rule(b)}, device="cpu").x == 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "rsi(close, 14) < 45 and volume > 1.2 * sma(volume, 50)",
            (talib.RSI(C, 14) < 45) & (1.2 * V.rolling(50).mean() < V),
        ),
        ("close > shift(highest(high, 10), 1)", H.rolling(10).max().shift() < C),
        ("lower_wick > 0.3 * atr(14)", np.minimum(O, C) - L > 0.3 * ATR),
        ("roc(close, 5) <= -0.1", talib.ROC(C, 5) <= -0.1),
        (
            "hour >= 13 and hour <= 15 and weekday != 2",
            BARS.index.hour.isin([13, 14, 15]) & (BARS.index.day_of_week != 2),
        ),
        ('column("flow") > 1', BARS.flow > 1),
        (
            "cross_above(close, sma(close, 9))",
            (C.rolling(9).mean() < C) & (C.rolling(9).mean() >= C).shift(fill_value=False),
        ),
        ('session("09:00-15:00", "Asia/Tokyo")', BARS.index.hour < 6),
    ],
)
def test_a_condition_means_what_it_says(text, expected):
    assert 10 < sum(expected) < 1400
    assert truth(text).tolist() == list(expected)


@pytest.mark.parametrize(
    "text",
    [
        "rsi(close, 14) < 40",
        "stochastic(10) >= 80 and adx(14) > 15",
        "close > shift(highest(high, 10), 1)",
        "upper_wick > 0.3 * true_range and body < 1.5 * atr(14)",
        "zscore(close, 20) < -1 and zscore(volume, 20) > 0",
        "volume >= highest(volume, 5) and hour <= 11",
        "cross_above(ema(close, 5), ema(close, 20))",
        'resample("4h", low < shift(lowest(low, 3), 1))',
    ],
)
def test_the_mirror_image_is_the_condition_on_prices_turned_upside_down(text):
    upside_down = BARS.assign(open=4096 - O, high=4096 - L, low=4096 - H, close=4096 - C)
    assert truth(text, mirrored=True).any()
    assert truth(text, mirrored=True).equals(truth(text, upside_down))


def test_multiples_and_changes_of_a_price_mirror_about_no_change():
    assert truth("close > 1.001 * sma(close, 9) and roc(close, 3) > 0.1", mirrored=True).equals(
        truth(f"close < {2 - 1.001} * sma(close, 9) and roc(close, 3) < -0.1")
    )


@pytest.mark.parametrize(
    ("text", "position", "fact"),
    [
        ("close > rsi(close, 14)", 9, "do not compare"),
        ("close > 100", 9, "sma"),
        ("volume > 2 * atr(14)", 14, "do not compare"),
        ("  rsi(close, 14) < 30 and", 26, "cannot be read"),
        ("rsi(close, 14) < 30 or hour == 3", 24, '"and"'),
        ("rsi(close, 0) < 30", 12, "whole number"),
        ("rsi(close) < 30", 1, "a number of bars"),
        ("rsi(close, 14) < 1e999", 18, "number"),
        ("rsi(close, 14)", 1, "compared"),
        ("20 < rsi(close, 14) < 30", 23, "one of"),
        ('column("é") > 1 and rsy(close, 2) < 9', 21, "'rsi'"),
        ("__import__('os').system('exit') > 1", 1, "Expected a series"),
        ("hour == 3 # and weekday == 1", 11, "character"),
        ("", 1, "cannot be read"),
    ],
)
def test_malformed_text_is_refused_with_its_position(text, position, fact):
    with pytest.raises(InputError, match=f"position {position} of .*{re.escape(fact)}"):
        LANGUAGE.checked(text)


def test_the_parser_raises_nothing_but_input_errors_and_its_spelling_reads_back():
    words = [*FUNCTIONS, *"(()),,<>*-[\\\0é\ud800", "==", "and", "or", "not", "lambda:"]
    words += ["14", "2.5", "1e400", "0x1f", "1j", "'a'", '"1d"']
    valid = ['resample("1d", close > 1.01 * sma(close, 20))', "rsi(close, 14) < 30 and hour == 3", 'column("a") > -1']
    rng, accepted = random.Random(0), 0
    texts = [
        "(" * 500 + "close" + ")" * 495,
        "-" * 990 + "1",
        "sma(" * 150 + "close" + ", 2)" * 90,
        "x" * 10**6,
        "9" * 999,
    ]
    for _ in range(4_000):
        parts = re.findall(r"\w+|.", rng.choice(valid))
        for _ in range(rng.randint(1, 3)):
            parts[rng.randrange(len(parts))] = rng.choice([*words, "", " "])
        texts.append("".join(parts))
    for text in texts:
        try:
            spelled = LANGUAGE.checked(text)
        except InputError:
            continue
        accepted += 1
        assert LANGUAGE.checked(spelled) == spelled
    assert 30 < accepted < 2_000


def test_names_stay_text():
    text = LANGUAGE.checked("""column('supply and "demand" \\\\') > 1 and hour == 3""")
    assert len(split(text)) == 2
    assert LANGUAGE.terms(text)[0].left.args == ('supply and "demand" \\',)


def test_a_backtest_takes_a_condition_as_text_and_reports_one_spelling():
    class Hole(Strategy):
        entry = Condition()

        def rules(self, bars):
            return Rules(long=Side(self.entry(bars), max_hold=5), short=Side(self.entry.mirrored(bars), max_hold=5))

    class Written(Strategy):
        def rules(self, bars):
            rsi = f.rsi(bars.close, 14)
            return Rules(long=Side(rsi < 40, max_hold=5), short=Side(rsi > 60, max_hold=5))

    result = Backtest(Hole, BARS).run({"entry": " (rsi( close,14 )<40.0)\n"})
    assert result.params == {"entry": "rsi(close, 14) < 40"}
    pd.testing.assert_frame_equal(result.trades, Backtest(Written, BARS).run().trades)
    with pytest.raises(InputError, match="no 'absent' column"):
        Backtest(Hole, BARS).run({"entry": 'column("absent") > 0'})


@pytest.mark.parametrize(
    ("options", "fact"),
    [
        ({"blocks": ["momentun"]}, "momentum"),
        ({"blocks": "volume"}, "list"),
        ({"blocks": []}, "empty"),
        ({"blocks": [lambda bars: bars.close]}, "named function"),
        ({"max_terms": 9}, "at most 8"),
        ({"default": "close >"}, "position"),
    ],
)
def test_a_bad_declaration_is_refused(options, fact):
    with pytest.raises(InputError, match=fact):
        Condition(**options)
