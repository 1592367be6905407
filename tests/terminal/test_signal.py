"""The `new` and `signal` commands."""

import re
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest

from backtest import Backtest, Engine, Int, load_bars, load_strategy, optimize
from tests.support.bars import market_hours, random_bars
from tests.support.strategies import strategy_of
from ui.terminal import signal_warnings

SEARCH = "--data bars.csv --strategy mine.py --population 6 --generations 1 --min-trades 1 --seed 1 --workers 1"
SIGNAL = "signal --run last --data bars.csv"
END = pd.Timestamp("2024-01-01", tz="UTC") + timedelta(hours=3000)


@pytest.fixture
def searched(run, run_json, monkeypatch):
    monkeypatch.setattr(signal_warnings, "_now", lambda: END + timedelta(minutes=5))
    run("new mine.py")
    return run_json(f"optimize {SEARCH}")


def test_a_new_strategy_trades_and_so_do_its_suggestions(run, run_json):
    assert "--strategy mine.py" in run("new mine.py").stdout
    plain = run_json("backtest --strategy mine.py --data bars.csv")["trades"]
    text, count = re.subn(r"(?m)^( +)# (?=\w+=)", r"\1", Path("mine.py").read_text())
    Path("more.py").write_text(text)
    assert count == 5
    assert [] != plain != run_json("backtest --strategy more.py --data bars.csv")["trades"] != []


@pytest.mark.parametrize(
    ("stem", "name"),
    [("my_RSI-dip", "MyRSIDip"), ("2day", "MyStrategy"), ("side", "MyStrategy"), ("none", "MyStrategy")],
)
def test_the_class_is_named_after_the_file(run, stem, name):
    run(f"new {stem}.py")
    assert load_strategy(f"{stem}.py").__name__ == name


def test_new_overwrites_nothing_and_explains_bad_names(run):
    Path("mine.py").write_text("precious")
    for name, message in (
        ("mine.py", "exists"),
        ("mine", "end in .py"),
        ("no/x.py", "folder"),
        ("backtest.py", "hide"),
    ):
        assert message in run(f"new {name}", 2).stderr
    assert [each.read_text() for each in Path().glob("*.py")] == ["precious"]


def test_signal_refuses_a_second_file(run):
    assert "Run it once for each" in run(f"{SIGNAL} --data other.csv", 2).stderr


def test_the_signal_follows_the_winner_through_a_trade(run, run_json, searched):
    trade = run_json("backtest --run last --data bars.csv")["trades"][-2]
    before = f"{pd.Timestamp(trade['entry_time']) - timedelta(hours=1):%Y-%m-%dT%H:%M}"
    found = run_json(f"{SIGNAL} --to {before}")
    keys = [
        "run",
        "strategy",
        "params",
        "verdict",
        "timeframe",
        "last_bar",
        "position",
        "order",
        "orders",
        "at_close",
        "cooldown",
        "warnings",
    ]
    assert list(found) == keys
    assert (found["run"], found["params"]) == (searched["run"], searched["best"]["params"])
    assert (found["position"], found["order"]["type"], found["order"]["stop"]["price"]) == (None, "market", None)
    text = run(f"{SIGNAL} --to {before}").stdout
    assert re.search(r"Position: none\nEntry: buy at the next open\n.*\n  Stop +[\d.]+ below the open\n  Target", text)

    position = run_json(f"{SIGNAL} --to {trade['entry_time']}")["position"]
    assert (position["entry_time"], position["entry_price"]) == (trade["entry_time"], trade["entry_price"])
    assert f"Stop        {position['stop']:.8g}\n" in run(f"{SIGNAL} --to {trade['entry_time']}").stdout


def test_doubts_about_the_run_and_the_bars_are_warned_of(run, run_json, searched, monkeypatch):
    (warning,) = run_json(SIGNAL)["warnings"]
    assert f"verdict was {searched['verdict']}" in warning
    assert "is old" in run(f"{SIGNAL} --to 2024-03-01").stderr
    load_bars("bars.csv")[-30:].to_csv("few.csv")
    assert "Too few bars" in run("signal --run last --data few.csv").stderr

    monkeypatch.setattr(signal_warnings, "_now", lambda: END - timedelta(minutes=5))
    remedy = re.search(r"may be unfinished.* (--to \S+)\.", run(SIGNAL).stderr)[1]
    assert run_json(f"{SIGNAL} {remedy}")["warnings"] == [warning]


def test_shorter_bars_are_resampled_and_longer_ones_refused(run, run_json, searched):
    random_bars(2, 4002, price=1000, freq="15min").rename_axis("timestamp").to_csv("short.csv")
    found = run_json("signal --run last --data short.csv")
    assert (found["timeframe"], found["last_bar"]["time"]) == ("1h", "2024-02-11T15:00:00+00:00")
    assert "trades 1h bars, and these are 4h bars" in run(f"{SIGNAL} --timeframe 4h", 2).stderr


def test_a_walk_forward_gives_its_last_winner(run, run_json):
    run("new mine.py")
    folds = run_json(f"walk-forward {SEARCH} --train 60d --test 30d")["folds"]
    assert run_json(SIGNAL)["params"] == folds[-1]["best"]["params"] != folds[0]["best"]["params"]


def test_a_notebook_s_run_needs_its_strategy_and_a_waiting_order_is_worded(run):
    def rules(kit, bars, n):
        return kit.Rules(short=kit.Side(True, max_hold=n))

    with Engine(workers=1, device="cpu") as engine:
        test = Backtest(strategy_of(rules, n=Int(1, 9)), load_bars("bars.csv"))
        optimize(test, population=4, generations=1, seed=1, engine=engine, store=".evoback/runs.db")
    assert "--strategy" in run(SIGNAL, 2).stderr
    Path("other.py").write_text(
        "from backtest import *\nclass Other(Strategy):\n    n = Int(1, 9)\n    def rules(self, bars):\n"
        "        stop = Level.distance(100)\n"
        "        return Rules(short=Side(True, limit=Level.price(5000), expires=2, stop=stop, risk=0.01))\n"
    )
    result = run(f"{SIGNAL} --strategy other.py")
    assert "not the source that the run searched with" in result.stderr
    assert "Entry: sell short with a limit order at 5000, good for 2 bars" in result.stdout
    assert "Stop        5100\n" in result.stdout


def test_an_unfinished_run_has_no_signal(run, searched):
    with closing(sqlite3.connect(".evoback/runs.db")) as db, db:
        db.execute("DELETE FROM results")
    assert f"--resume {searched['run']}" in run(SIGNAL, 2).stderr


def test_a_complete_day_gives_an_order_and_an_unfinished_one_says_so(run, run_json, monkeypatch):
    Path("always.py").write_text(
        "from backtest import *\nclass Always(Strategy):\n    n = Int(1, 1)\n    def rules(self, bars):\n"
        "        return Rules(long=Side(True, max_hold=self.n))\n"
    )
    bars = market_hours("09:30", "16:00")[:"2024-03-06"].rename_axis("timestamp")
    bars.to_csv("whole.csv")
    bars[:-1].to_csv("part.csv")
    run("optimize --data whole.csv --timeframe 1d --strategy always.py --min-trades 1 --workers 1")
    monkeypatch.setattr(signal_warnings, "_now", lambda: pd.Timestamp("2024-03-06 21:05Z"))
    for option in ("", "--timeframe 1d"):
        found = run_json(f"signal --run last --data whole.csv {option}")
        assert (found["last_bar"]["time"], found["order"]["type"]) == ("2024-03-06T00:00:00+00:00", "market")
        assert "unfinished" not in " ".join(found["warnings"])
    late = run("signal --run last --data part.csv")
    assert "next open" not in late.stdout
    remedy = re.search(r"open has passed.* (--to \S+)\.", late.stderr)[1]
    assert run_json("signal --run last --data part.csv")["order"] is None
    assert run_json(f"signal --run last --data part.csv {remedy}")["order"]["type"] == "market"
