"""`runs compare`, `report --heat-map`, and parameters as the terminal words them."""

import re
import shutil
from pathlib import Path

import pytest

from features.durations import parse_duration, to_bars
from tests.store.common import SEARCH, STORE, STRATEGY
from ui.labels import metric_text, value_text
from ui.sections.parameters import ParamWords


def cells(text, name):
    return re.split(r" {2,}", re.search(rf"^{name} {{2,}}(.*?) *$", text, re.M)[1])


def test_runs_side_by_side(run, run_json):
    first = run_json(f"optimize {SEARCH} --generations 1")
    other = "--timeframe 2h --cash 500 --param stop=0.0123456 --range fast=3:9 --max-drawdown 0.5"
    second = run_json(f"optimize {SEARCH} --generations 1 {other}")
    Path("mine.py").unlink()
    text = run(f"runs compare {first['run']} last").stdout
    assert cells(text, "Timeframe") == ["1h", "2h"]
    assert cells(text, "Cash") == ["10,000.00", "500.00"]
    assert cells(text, "Pins") == ["none", "stop=0.0123456"]
    assert cells(text, "Ranges") == ["the strategy's own", "fast from 3 to 9"]
    assert cells(text, "Constraints") == ["3 or more trades", "3 or more trades, drawdown at most 50.00%"]
    assert cells(text, "Sharpe") == [
        metric_text("sharpe", each["holdout"]["metrics"]["sharpe"]) for each in (first, second)
    ]
    fast = second["best"]["params"]["fast"]
    assert re.match(rf"fast={fast} \({2 * fast}h\), slow=.*, stop=0.01235, ", cells(text, "Winner")[1])
    assert "They differ in: bars, timeframe, span, holdout, cash, constraints, pins, ranges." in text
    shown = [run_json(f"runs show {each['run']}") for each in (second, first)]
    assert run_json(f"runs compare last {first['run']}") == {"runs": shown}
    assert "two or more different" in run(f"runs compare last {second['run']}", 2).stderr
    assert "no run 'nope'" in run("runs compare last nope", 2).stderr


def test_the_first_releases_runs_are_compared_and_reported(run, run_json):
    STORE.parent.mkdir()
    shutil.copyfile(Path(__file__).parent / "fixtures" / "format_1.db", STORE)
    ids = [each["run"] for each in run_json("runs list")["runs"]]
    assert cells(run(f"runs compare {' '.join(ids)}").stdout, "Verdict")[0] == "None yet"
    run("report 50f0f6df --out old.html --heat-map fast,slow")
    page = Path("old.html").read_text(encoding="utf-8")
    assert ("Sides and exits" in page, "Heat map" in page, "Mean MAE" in page) == (True, True, False)


def test_why_it_is_the_cpu_is_said_once(run):
    outputs = [run(line).output for line in ("backtest --data bars.csv", f"optimize {SEARCH} --generations 1")]
    assert [each.count("The device is set to 'cpu'") for each in outputs] == [0, 1]


@pytest.mark.parametrize(
    ("bars", "timeframe", "text"),
    [
        (96, "15m", "1d"),
        (133, "15m", "1d9h15m"),
        (7, "10s", "1m10s"),
        (200, "1d", "200d"),
        (3, "1w", "3w"),
        (6, "31d", "6mo"),
    ],
)
def test_a_windows_duration_gives_its_bars_again(bars, timeframe, text):
    length = parse_duration(timeframe)
    assert (
        ParamWords(["fast"], length, False).line({"fast": bars, "other": bars}) == f"fast={bars} ({text}), other={bars}"
    )
    assert to_bars(text, length) == bars


def test_on_a_calendar_a_day_is_not_24_hours():
    assert ParamWords(["fast"], parse_duration("5m"), True).value("fast", 390) == "390 (32h30m of trading)"


def test_numbers_have_four_digits():
    values = [2.718281828, 0.000123456, 2.0, 123456.789, 123456789, True, None]
    assert list(map(value_text, values)) == ["2.718", "0.0001235", "2", "123457", "123456789", "True", "None"]


def test_a_report_runs_the_strategy_only_for_a_heat_map(run, monkeypatch):
    leak = "        fast, slow = f.ema(bars.close, self.fast + int(os.environ['EXTRA'])),"
    Path("mine.py").write_text(
        "import os\n" + STRATEGY.replace("        fast, slow = f.ema(bars.close, self.fast),", leak)
    )
    monkeypatch.setenv("EXTRA", "0")
    run(f"optimize {SEARCH} --generations 1 --param note=None")
    for names, message in (("fast", "two parameters"), ("fast,note", "varied fast, slow, stop")):
        assert message in run(f"report last --heat-map {names}", 2).stderr
    monkeypatch.setenv("EXTRA", "5")
    assert "no longer gives its stored result" in run("report last --heat-map fast,slow", 2).stderr
    monkeypatch.delenv("EXTRA")
    run("report last --out r.html")
    assert re.search(r"--heat-map \w+,\w+` adds one", Path("r.html").read_text(encoding="utf-8"))
