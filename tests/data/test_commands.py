"""`data`, and the flags that every command which reads bars has."""

import inspect
import json
from dataclasses import fields

import pandas as pd
import pytest
from typer.testing import CliRunner

from backtest import load_bars
from backtest.data import ReadOptions
from cli import app
from tests.data.samples import market, text_of
from ui.terminal.data_options import ReadFlags

BARS = market(200, "1h", "2024-03-01")


@pytest.fixture
def file(tmp_path):
    bars = BARS.drop(BARS.index[50:53])
    text = text_of(bars, "{t:%d/%m/%Y;%H:%M};{o};{h};{l};{c};{v};x", header="Date;Time;Open;High;Low;Last;Vol;[note]")
    (tmp_path / "a.csv").write_text(text.replace(".", ",") + "\n")
    return str(tmp_path / "a.csv")


def run(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


def test_data_as_json(file):
    result = run("data", file, "--json", "--date-format", "%d/%m/%Y", "--tz", "UTC+2", "--timeframe", "4h")
    found = json.loads(result.stdout)
    prices = {"open": "Open", "high": "High", "low": "Low", "close": "Last"}
    assert found["columns"] == {"time": "Date + Time", **prices, "volume": "Vol"}
    assert (found["zone"], found["timeframe"], found["source_timeframe"]) == ("UTC+2 (--tz)", "4h", "1h")
    assert (found["bars"], found["span"]) == (50, {"from": "2024-02-29T20:00:00Z", "to": "2024-03-09T00:00:00Z"})
    assert (found["gaps"]["count"], found["gaps"]["missing_bars"]) == (1, 3)
    assert {kind for kind, count in found["repairs"].items() if count} == {"blank_rows", "unfinished"}
    assert result.stderr == f"Warning: {found['warnings'][0]}\n"


def test_data_as_text(file):
    shown = " ".join(run("data", file, "--date-format", "%d/%m/%Y").stdout.split())
    for fact in ("semicolons, decimal commas", "close = Last", "Not used [note]", "UTC (assumed)", "Timeframe 1h"):
        assert fact in shown
    for fact in ("197 bars", "3 missing", "blank rows: 1", str(BARS["close"].iloc[-1])):
        assert fact in shown


def test_the_encoding_flag(tmp_path):
    (tmp_path / "a.csv").write_text(text_of(BARS), encoding="cp037")
    result = run("data", str(tmp_path / "a.csv"), "--json", "--encoding", "cp037")
    assert json.loads(result.stdout)["bars"] == len(BARS)


def test_what_is_ambiguous_or_absent_exits_with_2(file):
    for words, message in ((file,), "--date-format"), (("nothing.csv",), "No such file"):
        result = run("data", *words)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr


def test_backtest_reads_a_glob_with_the_same_flags(file):
    flags = "--strategy", "ema_cross", "--device", "cpu", "--date-format", "%d/%m/%Y", "--timeframe", "1d"
    result = run("backtest", "--data", file.replace("a.csv", "*.csv"), "--json", *flags)
    assert json.loads(result.stdout)["span"]["to"].startswith("2024-03-08T00:00")
    assert "1 gap" in result.stderr


def test_the_symbol_and_stamps_flags(tmp_path):
    pd.concat({"AAA": BARS[:9], "BBB": BARS}, names=["symbol"]).to_csv(tmp_path / "a.csv")
    found = json.loads(run("data", str(tmp_path / "a.csv"), "--json", "--symbol", "AAA", "--stamps", "end").stdout)
    assert found["span"] == {"from": "2024-02-29T23:00:00Z", "to": "2024-03-01T07:00:00Z"}


def test_the_demo_market_takes_only_a_timeframe():
    assert len(ReadFlags(timeframe="1d").source(None).read().bars) == 731
    result = run("backtest", "--device", "cpu", "--tz", "Europe/Paris")
    assert result.exit_code == 2
    assert "--tz says how to read a file" in result.stderr


def test_flags_and_keywords_are_the_same():
    keywords = {name: each.default for name, each in inspect.signature(load_bars).parameters.items() if name != "path"}
    for options in (ReadFlags, ReadOptions):
        assert {each.name: each.default for each in fields(options)} == keywords
