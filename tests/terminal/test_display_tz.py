"""Times in a chosen zone, for people alone."""

from pathlib import Path

import pandas as pd
import pytest

from tests.support.bars import random_bars

ZONE = "--display-tz Asia/Kolkata"
BACKTEST = "backtest --data bars.csv --strategy ema_cross"
SEARCH = "optimize --data bars.csv --strategy ema_cross --population 4 --generations 1 --min-trades 1 --workers 1"


def local(time, form="%Y-%m-%d %H:%M"):
    return (pd.Timestamp(time) + pd.Timedelta("5h30m")).strftime(form)


def test_a_backtest_and_its_report_move_and_its_files_do_not(run, run_json):
    found = run_json(f"{BACKTEST} --trades utc.csv")
    assert run_json(f"{BACKTEST} {ZONE} --trades moved.csv") == found
    assert Path("moved.csv").read_text() == Path("utc.csv").read_text()
    shown, report = run(f"{BACKTEST} {ZONE} --report r.html").stdout, Path("r.html").read_text()
    entry = found["trades"][-1]["entry_time"]
    for text in (shown, report):
        assert f"{local(found['span']['to'])} Asia/Kolkata" in text
        assert local(entry) in text
        assert "Times are Asia/Kolkata." in text
    assert local(entry, "%Y-%m-%dT%H:%M:00.000") in report
    assert ":00:00.000" not in report.split("<script>")[0]


def test_a_stored_runs_report_and_signal(run, run_json):
    last = local(run_json(f"{SEARCH} --seed 1")["holdout"]["span"]["to"])
    run(f"report last --out r.html {ZONE}")
    assert f"{last} Asia/Kolkata" in Path("r.html").read_text()
    assert ":00:00.000" not in Path("r.html").read_text().split("<script>")[0]
    signal = "signal --run last --data bars.csv"
    assert f"Last bar: {last} Asia/Kolkata" in run(f"{signal} {ZONE}").stdout
    assert run_json(f"{signal} {ZONE}") == run_json(signal)


@pytest.mark.parametrize("stamped", ["UTC", "Asia/Tokyo"])
def test_daily_bars_keep_their_date(run, stamped):
    index = pd.bdate_range("2024-01-01", periods=300, tz=stamped, name="Date")
    random_bars(1, 300, price=1000).set_axis(index).to_csv("bars.csv")
    assert run(f"{BACKTEST} --display-tz America/New_York").stdout == run(BACKTEST).stdout


def test_an_unknown_zone_is_refused_before_anything_is_written(run):
    assert "America/New_York" in run(f"{BACKTEST} --display-tz America/NewYork --trades t.csv --json", 2).stderr
    assert not Path("t.csv").exists()
