"""Discovery from bars to files, on small markets whose truth is known."""

import json
import subprocess
import sys
import warnings
from itertools import combinations
from random import Random

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import cli
import features as f
from backtest import (
    Backtest,
    Condition,
    Costs,
    Engine,
    InputError,
    Portfolio,
    Rules,
    Side,
    Strategy,
    discover,
    load_strategy,
    optimize,
    walk_forward,
)
from backtest.backtester import backtester_of
from backtest.discovery.source import discovered_code
from backtest.search.rule_space import space_of
from backtest.strategy.conditions.functions import FUNCTIONS
from backtest.strategy.conditions.language import split
from benchmarks.flawed_bars import heikin_ashi, walk
from benchmarks.markets import without_edge
from benchmarks.planted import RULES, with_rule

RULE = RULES["two terms that each lose alone"]
BARS, LEAD = with_rule(RULE, 8, 8_000, seed=0)
SMALL = {
    "population": 100,
    "generations": 8,
    "holdout": 0.4,
    "seed": 1,
    "keep": 3,
    "blocks": ["candles", "volume", "volatility"],
}
TEMPLATE = '''\
import features as f
from backtest import Choice, Condition, Float, Level, Rules, Side, Strategy


def stretch(bars, window):
    return (bars.close - f.ema(bars.close, window)) / f.atr(bars, 14)


class Found(Strategy):
    """Mine, with a hole: é."""

    entry = Condition(max_terms=2, blocks=["candles", "volume", stretch])
    stop_atr = Float(1, 6)
    hold = Choice([4, 8])

    def rules(self, bars):
        exits = {"stop": Level.distance(self.stop_atr * f.atr(bars, 14)), "max_hold": self.hold}
        return Rules(long=Side(self.entry(bars), **exits), short=Side(self.entry.mirrored(bars), **exits))
'''


def in_process():
    return Engine(workers=1, device="cpu")


def passes_ruff(folder):
    options = ["--isolated", "--line-length", "120", "--no-cache", folder]
    commands = (["check", "--select", "E,F,W,B,SIM,UP"], ["format", "--diff"])
    return [subprocess.run([sys.executable, "-m", "ruff", *each, *options]).returncode for each in commands] == [0, 0]


@pytest.fixture(scope="module")
def run():
    return discover(BARS, engine=in_process(), **SMALL)


def test_it_finds_a_rule_whose_terms_each_lose_money_alone(run):
    test = Backtest("discover", BARS)
    assert all(test.run(RULE.params | {"entry": term}).metrics["total_return"] < 0 for term in split(RULE.entry))
    first = run.strategies[0]
    assert RULE.is_recognized_in(first.params["entry"])
    assert (first.verdict, run.verdict, run.best.params) == ("edge", "edge", first.params)


def test_those_kept_differ_and_pass_the_checks_in_training(run):
    end = run.best.equity.index[-1]
    dear = Backtest("discover", BARS, costs=Costs(fee_bps=10, slippage_bps=10), end=end)
    curves = [Backtest("discover", BARS, end=end).run(each.params).equity for each in run.strategies]
    daily = [each.resample("1D").last().pct_change() for each in curves]
    assert len(daily) > 1
    assert all(one.corr(other) < 0.7 for one, other in combinations(daily, 2))
    assert all(dear.run(each.params).metrics["total_return"] > 0 for each in run.strategies)
    examined, *fates = run.funnel.values()
    assert (examined, run.funnel["kept"]) == (sum(fates), len(run.strategies))


def test_no_rule_is_simulated_twice_and_complexity_has_a_price(run):
    trials = run.trials.assign(entry=run.trials.entry.map(lambda text: frozenset(split(text))))
    assert not trials.duplicated(list(run.best.params)).any()
    best = trials.loc[trials.fitness.idxmax()]
    parts = len(best.entry) + len(split(best.exit)) + best[["stop_atr", "target_atr", "trail_atr"]].notna().sum() / 2
    assert best.fitness == pytest.approx(best.sharpe * (1 - 0.04 * parts))


def test_other_bars_in_the_holdout_change_no_rule_and_take_the_edge_away(run):
    noise = without_edge("flat", len(BARS), 6)[4_800:]
    prices = ["open", "high", "low", "close"]
    noise[prices] *= BARS.close.iloc[4_799] / noise.open.iloc[0]
    with Engine(workers=2, device="cpu") as pool:
        other = discover(pd.concat([BARS[:4_800], noise]), engine=pool, **SMALL)
    assert [each.source for each in other.strategies] == [each.source for each in run.strategies]
    assert "edge" not in [each.verdict for each in other.strategies]


def test_a_later_strategy_needs_stronger_evidence(run):
    levels = ["0.0125", *[f"{0.0125 / (len(run.strategies) - 1):.3g}"] * 2]
    for each, level in zip(run.strategies, levels, strict=False):
        assert f"needs {level}" in " ".join(each.reasons)


def test_a_file_takes_no_evidence_from_the_bars_that_chose_its_rules_whatever_its_name(run, tmp_path):
    (file := tmp_path / "mine.py").write_text(run.strategies[0].source.replace("Discovered", "Mine"))
    assert load_strategy(file).trained_until == BARS.index[4_799].isoformat()
    small = {"population": 4, "generations": 1, "seed": 1, "permutations": 50, "engine": in_process()}
    small["pins"] = Backtest(file, BARS).run().params
    after, across = (optimize(Backtest(file, BARS), holdout=each, **small) for each in (0.4, 0.5))
    assert (after.verdict, after.evidence["permutations"], across.verdict) == ("edge", None, "inconclusive")
    assert "trained_until" in after.reasons[-1]
    file.write_text(file.read_text().replace('trained_until = "', 'trained_until = "soon'))
    with pytest.raises(InputError, match="soon"):
        optimize(Backtest(file, BARS), **small)


def test_stress_tests_are_stricter_for_several_strategies_too(monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 2)
    with pytest.warns(UserWarning, match="smoothed"):
        found = discover(heikin_ashi(walk(1_500, 1)), population=40, generations=2, keep=3, seed=1, engine=in_process())
    levels = [each.evidence["data"][0]["stress"]["significance"] for each in found.strategies]
    assert levels == pytest.approx([0.005, 0.0025, 0.0025])


def test_every_function_is_written_as_python_that_makes_the_same_trades(tmp_path):
    entries = [
        "cross_above(ema(close, 5), sma(close, 20)) and close > 0.999 * vwap and open < shift(highest(high, 9), 2)",
        "low > lowest(low, 5) and rsi(close, 7) < 60 and roc(close, 3) > -0.5 and zscore(volume, 20) > -1",
        "true_range > 0.5 * atr(14) and body > upper_wick and lower_wick < 0.5 * true_range and gap >= 0",
        "adx(7) > 10 and mfi(14) < 80 and stochastic(5) > 20 and minute == 0 and day != 3 and month <= 11",
        'hour >= 3 and weekday <= 5 and session("08:00-16:30", "Europe/London") and column("it\'s \\"x\\" y") > 0.5',
        'resample("1d", close > sma(close, 3)) and market("A-1", roc(close, 1) > 0) and market("A-1", close > open)',
        "rank(roc(close, 5)) <= 1 and reverse_rank(rsi(close, 5)) >= 2",
    ]
    assert all(any(name in entry for entry in entries) for name in FUNCTIONS)
    basket = {
        name: without_edge("flat", 600, seed).assign(**{'it\'s "x" y': np.arange(600) % 3 - 1.0})
        for seed, name in enumerate("AB")
    }
    for number, entry in enumerate(entries):
        params = {"entry": entry, "side": "both", "exit": "rsi(close, 2) > 90", "stop_atr": 1.5, "trail_atr": 3}
        expected = Portfolio("discover", basket, references={"A-1": LEAD}).run(params)
        (file := tmp_path / f"found_{number}.py").write_text(
            discovered_code(load_strategy("discover"), expected.params).text
        )
        assert set(expected.trades.side) == {"long", "short"}
        assert Portfolio(file, basket, references={"A-1": LEAD}).run().trades.equals(expected.trades)
    assert passes_ruff(tmp_path)


def test_the_command_writes_a_templates_files_and_a_resumed_run_gives_the_same(tmp_path, monkeypatch):
    def invoke(*words, status=0):
        result = CliRunner().invoke(cli.app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    monkeypatch.chdir(tmp_path)
    BARS.to_csv("bars.csv")
    (tmp_path / "mine.py").write_text(TEMPLATE, encoding="utf-8")
    start = ["discover", "--data", "bars.csv", "--template", "mine.py", "--population", 100, "--keep", 2]
    start += ["--holdout", 0.4, "--seed", 1]
    whole = json.loads(invoke(*start, "--workers", 1, "--generations", 4, "--out", "found", "--json").stdout)
    assert [each["file"] for each in whole["strategies"]] == ["found/strategy_01.py"]  # all others trade like it
    assert passes_ruff("found")
    for each in whole["strategies"]:
        again = invoke(
            "backtest", "--data", "bars.csv", "--strategy", each["file"], "--to", whole["best"]["span"]["to"], "--json"
        )
        assert json.loads(again.stdout)["metrics"] == each["metrics"]
    assert "already holds" in invoke(*start, "--out", "found", status=2).stderr

    invoke(*start, "--workers", 1, "--generations", 2, "--store", "other.db")
    more = ["--store", "other.db", "--workers", 1, "--out", "found", "--report", "run.html"]
    text = invoke("discover", "--resume", "last", "--generations", 4, *more).stdout  # it would refuse other files
    assert "Found an edge" in text
    assert "class Found(Strategy)" in (tmp_path / "run.html").read_text("utf-8").split("To repeat this")[0]
    assert whole["best"]["params"]["entry"] in invoke("signal", "--data", "bars.csv", "--run", "last").stdout


def test_on_noise_it_says_that_it_found_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    without_edge("wild", 4_000, 1).to_csv("bars.csv")
    words = "discover --data bars.csv --population 40 --generations 3 --keep 2 --seed 1 --workers 1 --blocks trend,time"
    result = CliRunner().invoke(cli.app, [*words.split(), "--sides", "short"], catch_exceptions=False)
    assert (result.exit_code, "Found nothing" in result.stdout) == (0, True)


def test_blocks_that_the_bars_cannot_support_are_left_out():
    def words(test):
        space = space_of(backtester_of(test))
        rng = Random(0)
        return " ".join(str(space.key(space.sample(rng, evenly=True))) for _ in range(300))

    daily = BARS[:900].drop(columns="volume").set_axis(pd.date_range("2020-01-01", periods=900, tz="UTC"))
    plain = words(Backtest("discover", daily))
    assert "weekday" in plain
    assert not any(each in plain for each in ("volume", "mfi", "hour", "session", "gap", "market", "rank", "column"))
    extras = {
        "mark": lambda bars: bars.close * (1 + np.arange(900) % 7 / 500),
        "flow": np.random.default_rng(0).normal(size=900),
    }
    basket = {name: without_edge("flat", 900, seed).assign(**extras) for seed, name in enumerate("ABC")}
    with warnings.catch_warnings(action="ignore"):
        rich = words(Portfolio("discover", basket, references={"LEAD": LEAD}))
    assert all(
        each in rich for each in ("volume", "hour", 'market("LEAD"', "rank(", 'column("flow") ', 'column("mark"),')
    )
    assert 'column("mark") ' not in rich


class OneTerm(Strategy):
    entry = Condition(max_terms=1, blocks=["time"])

    def rules(self, bars):
        return Rules(long=Side(self.entry(bars) & (f.rsi(bars.close, 5) > 0), max_hold=8))


def test_any_search_takes_a_condition_and_a_small_space_is_searched_whole():
    test = Backtest(OneTerm, with_rule(RULES["an hour of the day"], 15, 3_000, seed=1)[0])
    run = optimize(test, population=50, seed=1, engine=in_process())
    assert (run.stopped, run.best.params) == ("exhausted", {"entry": "hour == 14"})
    walked = walk_forward(test, train=2_000, test=500, population=50, seed=1, engine=in_process())
    assert walked.folds.entry.tolist() == ["hour == 14"] * 2


@pytest.mark.parametrize("options", [{}, {"max_positions": 2}, {"permutations": 3}])
def test_it_works_on_several_markets_a_portfolio_and_with_permutations(options):
    basket = {f"M{seed}": with_rule(RULES["an hour of the day"], 15, 1_500, seed)[0] for seed in range(3)}
    small = {"population": 30, "generations": 3, "keep": 1, "seed": 1, "blocks": ["time"], "sides": "long"}
    (found,) = discover(basket, engine=in_process(), **small, **options).strategies
    assert (found.verdict, found.holdout.trades.market.nunique()) == ("edge", options.get("max_positions", 3))
    assert "hour" in found.params["entry"]
    assert (found.evidence["permutations"] or {}).get("count") == options.get("permutations")


@pytest.mark.parametrize(
    ("options", "fact"),
    [
        ({"keep": 101}, "at most 100"),
        ({"template": "ema_cross"}, "Condition"),
        ({"blocks": ["ranks"]}, "No block"),
        ({"sides": "up"}, "long"),
        ({"template": OneTerm, "sides": "long"}, "has none"),
    ],
)
def test_bad_settings_are_refused(options, fact):
    with pytest.raises(InputError, match=fact):
        discover(BARS[:500], engine=in_process(), **options)
