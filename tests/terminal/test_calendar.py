"""--calendar stays with a run."""

from pathlib import Path

import pandas as pd
import pytest

from tests.support.bars import random_bars
from ui.terminal import signal_warnings

WEEKLY = """
from backtest import Rules, Side, Strategy, Window

class Weekly(Strategy):
    hold = Window("1d", "2d")

    def rules(self, bars):
        week = bars.resample("1w").close
        return Rules(long=Side(week != (week + 0 * bars.close).shift(), max_hold=self.hold))
"""
SEARCH = "--data daily.csv --population 4 --generations 1 --min-trades 1 --seed 1 --workers 1 --calendar nyse"


@pytest.fixture(autouse=True)
def until_the_eve_of_good_friday(run):
    holidays = ["2023-09-04", "2023-11-23", "2023-12-25", "2024-01-01", "2024-01-15", "2024-02-19"]
    dates = pd.bdate_range("2023-07-10", "2024-03-28", freq="C", holidays=holidays, name="date")
    random_bars(1, len(dates), price=1000).set_axis(dates).to_csv("daily.csv")
    Path("weekly.py").write_text(WEEKLY)


def test_it_is_stored_checked_replayed_reported_and_followed(run, run_json):
    found = run_json(f"optimize --strategy weekly.py {SEARCH}")
    assert run_json("backtest --run last")["metrics"] == found["best"]["metrics"]
    assert run_json("signal --run last --data daily.csv")["order"]["type"] == "market"
    assert run_json("signal --run last --data daily.csv --to 2024-03-27")["order"] is None
    assert "calendar XNYS" in run("runs show last").stdout
    assert "--calendar is XLON, but the run has XNYS" in run("optimize --resume last --calendar LSE", 2).stderr
    run("optimize --resume last --calendar XNYS --generations 2")
    run("report last --out report.html")
    assert "--calendar XNYS" in Path("report.html").read_text()


def test_it_completes_the_last_bar_of_a_longer_timeframe(run, run_json):
    line = "backtest --data daily.csv --strategy ema_cross --timeframe 1w"
    assert run_json(line)["span"]["to"].startswith("2024-03-18")
    assert run_json(f"{line} --calendar XNYS")["span"]["to"].startswith("2024-03-25")
    run(f"optimize --strategy ema_cross --timeframe 1mo {SEARCH}")
    assert run_json("signal --run last --data daily.csv")["last_bar"]["time"].startswith("2024-03-01")


def test_a_bar_is_not_old_while_the_exchange_is_shut(run, monkeypatch):
    run(f"optimize --strategy weekly.py {SEARCH}")
    for now, is_old in (("2024-04-01 13:00Z", False), ("2024-04-02 13:00Z", True)):
        monkeypatch.setattr(signal_warnings, "_now", pd.Timestamp(now).to_pydatetime)
        assert ("is old" in run("signal --run last --data daily.csv").stderr) == is_old
