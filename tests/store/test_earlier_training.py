"""Bars that an earlier run trained on are not out-of-sample, and flaws of the bars reach every view."""

import itertools
import shutil
from pathlib import Path

import pytest

from backtest import Backtest, Portfolio, load_strategy, optimize
from backtest.runs import Store
from backtest.store.matching import closes_of, same_market
from backtest.strategy import code_of
from backtest.strategy.base import parameters_of
from backtest.strategy.likeness import Outline
from backtest.strategy.loading import builtin_names
from benchmarks.flawed_bars import heikin_ashi, resampled, walk, with_an_edge
from tests.store.common import STORE

BARS = with_an_edge(walk(2_000, 1), 6, 0.022)
FLAGGED = """\
import features as f
from backtest import Int, Rules, Side, Strategy


class Flagged(Strategy):
    hold = Int(2, 6)

    def rules(self, bars):
        calm = f.atr(bars, 10) / bars.close < 0.5
        entry = (bars["flag"] > 0) & calm & (bars.close > f.sma(bars.close, 5) / 2)
        return Rules(long=Side(entry, max_hold=self.hold))
"""
OTHER = """\
from backtest import Int, Rules, Side, Strategy


class Other(Strategy):
    bars_held = Int(2, 6)

    def rules(self, bars):
        return Rules(long=Side(bars["flag"] == 1, max_hold=self.bars_held))
"""
SEARCH = "--data edge.csv --strategy flagged.py --population 4 --generations 1 --min-trades 3 --seed 1"


@pytest.fixture(autouse=True)
def _inputs(_folder, monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 2)
    BARS.rename_axis("timestamp").to_csv("edge.csv")
    Path("flagged.py").write_text(FLAGGED)


@pytest.fixture
def judged(run_json):
    def search(flags="", command="optimize"):
        summary = run_json(f"{command} {SEARCH} {flags}")
        return summary["verdict"], summary["evidence"]["earlier_training"]

    return search


def test_a_pinned_winner_is_no_edge_on_its_own_training_bars_even_once_that_run_is_deleted(run, run_json, judged):
    assert judged("--holdout 0.5 --param hold=4 --store fresh.db") == ("edge", None)
    first = run_json(f"optimize {SEARCH} --holdout 0")["run"]
    for is_deleted in (False, True):
        if is_deleted:
            run(f"runs delete {first}")
        verdict, earlier = judged("--holdout 0.5 --param hold=4")
        assert (verdict, earlier["same_strategy"], earlier["share"]) == ("inconclusive", [first], 1)
    assert f"run {first} trained this strategy" in " ".join(run("runs show last").stdout.split())
    assert first in run(f"optimize {SEARCH} --json").stderr


def test_an_edited_and_renamed_copy_on_another_file_and_timeframe_is_the_same_and_another_is_not(judged):
    judged("--holdout 0")
    edited = FLAGGED.replace("Flagged", "New").replace("self.hold", "2").replace("& calm", "& calm & (bars.low > 0)")
    Path("flagged.py").write_text(edited.replace("hold = ", "unused = "))
    longer = resampled(BARS, "2h").assign(flag=BARS.flag.resample("2h").max())
    longer.rename_axis("timestamp").to_csv("edge.csv")
    verdict, earlier = judged("--holdout 0.5")
    assert (verdict, len(earlier["same_strategy"])) == ("inconclusive", 1)
    Path("flagged.py").write_text(OTHER)
    verdict, earlier = judged("--holdout 0.5")
    assert (verdict, earlier["same_strategy"], earlier["share"]) == ("edge", [], 1)


def test_repeating_or_extending_a_run_or_training_later_or_elsewhere_changes_nothing(run_json, judged):
    walk(2_000, 2).assign(flag=BARS.flag).rename_axis("timestamp").to_csv("else.csv")
    run_json(f"optimize {SEARCH.replace('edge.csv', 'else.csv')} --holdout 0")
    assert judged("--test 500", "walk-forward") == judged("--test 500", "walk-forward") == ("edge", None)
    first = run_json(f"optimize {SEARCH} --param hold=4")
    judged("--holdout 0")
    extended = run_json(f"optimize --resume {first['run']} --generations 2")
    assert extended["verdict"] == first["verdict"] == "edge"
    assert extended["evidence"]["earlier_training"] is None


def test_an_unchanged_search_is_judged_on_the_rest_and_a_changed_one_is_not(judged):
    judged("--holdout 0.3")
    verdict, earlier = judged("--holdout 0.5")
    assert (verdict, earlier["share"]) == ("edge", pytest.approx(0.4))
    assert earlier["p_value_of_the_rest"] < earlier["significance"]
    verdict, earlier = judged("--holdout 0.5 --param hold=4")
    assert (verdict, earlier["p_value_of_the_rest"]) == ("inconclusive", None)


def test_a_gain_on_the_trained_bars_alone_is_no_edge(judged):
    bars = with_an_edge(walk(2_000, 1)[:1_700], 4, 0.02)
    later = walk(2_000, 1)[1_700:]
    later = (later * bars.close.iloc[-1] / later.open.iloc[0]).assign(flag=BARS.flag)
    bars.combine_first(later).rename_axis("timestamp").to_csv("edge.csv")
    judged("--holdout 0.15")
    verdict, earlier = judged("--holdout 0.5")
    assert verdict == "inconclusive"
    assert earlier["p_value_of_the_rest"] > earlier["significance"]


def test_one_market_is_found_in_a_basket_and_python_warns(engine):
    markets = {f"m{n}": with_an_edge(walk(600, n), 4, 0.02, n) for n in range(8)}
    settings = {"population": 4, "generations": 1, "min_trades": 3, "engine": engine, "store": STORE}
    optimize(Backtest("flagged.py", markets["m6"]), holdout=0, **settings)
    with pytest.warns(UserWarning, match="12% of the out-of-sample bars"):
        run = optimize(Portfolio("flagged.py", markets), holdout=0.5, **settings)
    earlier = run.evidence["earlier_training"]
    assert (earlier["share"], earlier["withholds_edge"]) == (1 / 8, False)


def test_runs_of_format_1_count(run_json):
    STORE.parent.mkdir()
    shutil.copy(Path(__file__).parent / "fixtures" / "format_1.db", STORE)
    old = Store(STORE).runs()[-1]
    old.bars(next(iter(old.markets))).to_csv("old.csv")
    Path("old.py").write_text(old.strategy.text)
    summary = run_json("optimize --data old.csv --strategy old.py --population 8 --generations 1 --holdout 0.7")
    assert old.id in summary["evidence"]["earlier_training"]["same_strategy"]


def test_daily_bars_are_known_by_the_hours_of_their_sessions():
    def closes(bars, hours):
        return closes_of(bars.index, bars.close.to_numpy(), hours * 3_600 * 10**9)

    session, other = (walk(2_000, seed).between_time("14:00", "20:00") for seed in (1, 2))
    assert same_market(closes(resampled(session, "1D"), 24), closes(session, 1))
    assert not same_market(closes(resampled(session, "1D"), 24), closes(other, 1))


def test_no_built_in_is_taken_for_another():
    outlines = [Outline.of(code_of(each), list(parameters_of(each))) for each in map(load_strategy, builtin_names())]
    assert not any(one.is_like(other) for one, other in itertools.permutations(outlines, 2))


def test_every_command_tells_of_a_flaw_once(run, run_json):
    heikin_ashi(walk(2_000, 1)).rename_axis("timestamp").to_csv("smooth.csv")
    assert run("data smooth.csv").stderr.count("look smoothed") == 1
    assert "look smoothed" in run_json("data smooth.csv")["warnings"][0]
    assert run("backtest --data smooth.csv --strategy ema_cross --report one.html").stderr.count("look smoothed") == 1
    search = run("optimize --data smooth.csv --strategy mine.py --population 8 --generations 2 --report all.html")
    assert search.stderr.count("look smoothed") == 1
    assert "Smoothed prices" in search.stdout
    assert all("look smoothed" in Path(name).read_text() for name in ("one.html", "all.html"))
