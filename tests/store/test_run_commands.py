"""--resume, `runs` and `backtest --run`."""

import csv
import io
import shutil
from pathlib import Path

import pandas as pd
import pytest

from backtest import Backtest, Costs, load_bars, load_strategy
from backtest.runs import BacktestRequest, DataSource, Holdout, Request, Runner, SearchSettings, Terms
from backtest.runs.exporting import safe_csv
from backtest.store.reading import Store
from tests.store.common import BARS, SEARCH, STORE, STRATEGY, answer

FOLDS = "--train 700 --test 400"


@pytest.mark.parametrize("command", ["optimize", f"walk-forward {FOLDS}"])
def test_an_extended_run_equals_a_longer_one_with_its_files_gone(run, run_json, command):
    alone = run_json(f"{command} {SEARCH} --generations 5 --store other.db")
    first = run_json(f"{command} {SEARCH} --generations 2")
    Path("bars.csv").unlink()
    Path("mine.py").unlink()
    resume = f"{command.split()[0]} --resume {first['run']}"
    assert run_json(resume) == first
    extended = run_json(f"{resume} --generations 5 --workers 2")
    assert answer(extended) == answer(alone)
    assert (extended["run"], extended["looks"]["count"], extended["looks"]["runs"]) == (first["run"], 2, 1)
    assert "stored copy of the strategy" in run(resume).stderr
    assert run_json("runs show last").items() >= extended.items()
    assert "Warning: The holdout has been reused" in run("runs show last").stdout


@pytest.mark.parametrize("rate", ["0.001", "rate"])
def test_funding_and_borrowing_reach_the_search_the_store_and_the_replay(run, run_json, rate):
    BARS.assign(rate=0.001).rename_axis("timestamp").to_csv("bars.csv")
    line = f"optimize {SEARCH} --generations 1 --funding {rate} --funding-period 240m --borrow-rate 0.05"
    summary = run_json(line)
    best, costs = summary["best"], Costs(funding=0.001, funding_period="4h", borrow_rate=0.05)
    test = Backtest("mine.py", load_bars("bars.csv"), costs=costs, end=best["span"]["to"])
    assert run_json("backtest --run last")["metrics"] == best["metrics"] == test.run(best["params"]).metrics
    assert run_json("backtest --run last --funding 0")["metrics"]["fees"] < best["metrics"]["fees"]
    doubled = run_json("backtest --run last --fee-bps 10 --slippage-bps 10 --funding 0.002 --borrow-rate 0.1")[
        "metrics"
    ]
    assert summary["evidence"]["doubled_costs"]["training"] == doubled
    assert run_json(f"{line} --resume last") == summary
    assert "--funding is 0.002, but" in run("optimize --resume last --funding 0.002", 2).stderr


def test_flags_may_repeat_the_settings_but_not_contradict_them(run, monkeypatch):
    line = f"optimize {SEARCH} --generations 2 --param stop=0.01 --range fast=3:9 --fee-bps 1 --from 2024-01-02"
    run(line)
    monkeypatch.setenv("GA_POPULATION_SIZE", "33")
    run(f"{line} --resume last --holdout 0.2 --objective sharpe --cash 10000 --to 2030")
    (BARS + 1).rename_axis("timestamp").to_csv("other.csv")
    flags = (
        "--population 13, --seed 0, --objective calmar, --min-trades 30, --max-drawdown 0.5, --holdout 0, "
        "--fee-bps 5, --slippage-bps 0, --cash 5, --param stop=0.02, --range fast=3:10, --from 2024-01-03, "
        "--to 2024-02-01, --data other.csv, --timeframe 4h, --tz Asia/Tokyo"
    )
    for flag in flags.split(", "):
        error = run(f"optimize --resume last --generations 9 {flag}", 2).stderr
        assert flag.split()[0] in error.partition("keeps its settings")[2]
    assert Store(STORE).run("last").settings["generations"] == 2
    assert "already has 2 generations" in run("optimize --resume last --generations 1", 2).stderr
    assert "class was Mine" in run("optimize --resume last --strategy ema_cross", 2).stderr
    assert "`optimize --resume" in run("walk-forward --resume last", 2).stderr


def test_a_changed_source_is_named_and_the_stored_one_can_be_had_back(run):
    run(f"optimize {SEARCH} --generations 1")
    Path("mine.py").write_text(STRATEGY.replace("exit=fast < slow", "exit=fast <= slow"))
    lines = run("optimize --resume last", 2).stderr.splitlines()
    assert [line[0] for line in lines if "exit=fast" in line] == ["-", "+"]
    assert "holds other code" in run("runs export last mine.py", 2).stderr
    run("runs export last old.py")
    run("optimize --resume last --strategy old.py --generations 2")


def test_a_neighbour_is_part_of_the_source(run, run_json):
    Path("factor.py").write_text("TIMES = 1\n")
    Path("mine.py").write_text("import factor\n" + STRATEGY.replace("(self.stop)", "(self.stop * factor.TIMES)"))
    found = run_json(f"optimize {SEARCH} --generations 1 --workers 2")
    Path("factor.py").write_text("TIMES = 0\n")
    assert "+TIMES = 0" in run("optimize --resume last", 2).stderr
    assert run_json("backtest --run last")["metrics"] == found["best"]["metrics"]


def test_a_change_that_the_source_does_not_show_is_refused(run, monkeypatch):
    Path("mine.py").write_text("import os\n" + STRATEGY.replace("(self.stop)", "(float(os.environ['STOP']))"))
    monkeypatch.setenv("STOP", "0.01")
    run(f"optimize {SEARCH} --generations 1")
    monkeypatch.setenv("STOP", "0.0001")
    assert "no longer give their stored results" in run("optimize --resume last", 2).stderr
    assert "differ from those stored" in run("backtest --run last").stderr


def test_the_winner_replays_with_the_stored_costs_cash_and_span(run, run_json):
    money = "--fee-bps 1 --slippage-bps 2 --cash 500"
    found = run_json(f"optimize {SEARCH} --generations 2 {money} --from 2024-01-05")
    best, unseen = found["best"], found["holdout"]
    run("runs export last winner.json")
    by_hand = "backtest --data bars.csv --strategy mine.py --params winner.json"
    span = "--from {from} --to {to}".format(**best["span"])
    assert run_json(f"{by_hand} {money} {span}") == run_json("backtest --run last")
    assert run_json(f"{by_hand} {money}") == run_json("backtest --run last --data bars.csv")
    assert run_json(f"{by_hand} {span} --slippage-bps 2 --cash 500") == run_json("backtest --run last --fee-bps 5")
    assert run_json("backtest --run last --param fast=2")["params"] == best["params"] | {"fast": 2}
    Path("mine.py").write_text("raise RuntimeError")
    assert "stored copy of the strategy, since" in run("backtest --run last").stderr
    assert run_json("backtest --run last")["metrics"] == best["metrics"]
    assert run_json(f"backtest --run last --from {unseen['span']['from']}")["metrics"] == unseen["metrics"]


def test_resampled_bars_are_stored_as_they_were_read(run, run_json):
    found = run_json(f"optimize {SEARCH} --generations 1 --timeframe 2h --tz Asia/Dubai")
    assert run_json("optimize --resume last --timeframe 2h") == found
    again = f"backtest --run last --data bars.csv --to {found['best']['span']['to']}"
    assert run_json(f"{again} --tz Asia/Dubai")["metrics"] == found["best"]["metrics"]
    assert "read with --tz Asia/Dubai" in run(again).stderr
    assert "windows count 2h bars" in run(f"{again} --timeframe 4h").stderr
    assert "give --data too" in run("backtest --run last --timeframe 4h", 2).stderr


def test_listing_showing_and_exporting_run_no_stored_code(run, run_json):
    Path("mine.py").write_text("open('ran', 'w').close()\n" + STRATEGY)
    finished = run_json(f"walk-forward {SEARCH} {FOLDS} --generations 1")["run"]
    shutil.copy("bars.csv", "[red]mine.csv")
    request = Request(BacktestRequest.on([DataSource.of("[red]mine.csv", {})], Terms()), SearchSettings(), Holdout())
    with Runner.start(request, load_strategy("mine.py"), STORE, lambda source: source.read().bars) as runner:
        unfinished = runner.id
    for name in ("ran", "mine.py", "bars.csv"):
        Path(name).unlink()
    listed = [(each["run"], each["status"]) for each in run_json("runs list")["runs"]]
    assert listed == [(unfinished, "unfinished"), (finished, "finished")]
    assert "[red]mine" in run("runs list").stdout
    assert f"optimize --resume {unfinished}" in run("runs show last").stdout
    assert run_json("runs show last")["history"] == []
    assert "Verdict" in run(f"runs show {finished}").stdout
    assert "no winner yet" in run("runs export last winner.json", 2).stderr
    for name in ("a.csv", "a.parquet", "a.json", "a.py"):
        assert run_json(f"runs export {finished} {name}")["files"] == [name]
    assert run_json("runs delete last") == {"run": unfinished, "deleted": True}
    assert "holds no run" in run(f"runs show {unfinished}", 2).stderr
    assert not Path("ran").exists()


def test_exported_trials_keep_every_digit_and_hold_no_formula(run):
    run(f"optimize {SEARCH} --generations 2")
    run("runs export last trials.csv")
    run("runs export last trials.parquet")
    trials = Store(STORE).run("last").trials()
    text = pd.read_csv("trials.csv", engine="pyarrow")
    for table in (text, pd.read_parquet("trials.parquet")):
        pd.testing.assert_frame_equal(*(each.drop(columns="note") for each in (table, trials)), check_exact=True)
    assert set(text.note.dropna()) == {"'=1+1", "-2"}
    assert "inputs" in run("runs export last bars.csv", 2).stderr
    assert ".parquet" in run("runs export last trials.txt", 2).stderr


@pytest.mark.parametrize("text", ["=A1", "+A1", "-A1", "@A1", " =A1", "\t=A1", "\r=A1"])
def test_neither_a_cell_nor_a_header_is_a_formula(text):
    header, row = csv.reader(io.StringIO(safe_csv(pd.DataFrame({text: [text], "n": [-1.5]})).decode(), newline=""))
    assert (header[0][0], row[0][0], row[1]) == ("'", "'", "-1.5")


def test_reading_makes_no_store(run, run_json):
    assert run_json("runs list") == {"runs": []}
    for line in ("runs show last", "runs delete last", "optimize --resume last", "backtest --run last"):
        assert "There is no store" in run(line, 2).stderr
    assert not STORE.parent.exists()
