"""Daily bars that are stamped at local midnight, on the command line."""

from pathlib import Path

import pandas as pd
import pytest

from backtest.market import markets
from tests.support.bars import random_bars

SEARCH = "--strategy ema_cross --population 4 --generations 1 --min-trades 1 --seed 1 --workers 1"


@pytest.fixture(autouse=True)
def files(run):
    for name, zone in {"east": "Asia/Tokyo", "west": "America/New_York"}.items():
        index = pd.bdate_range("2024-01-01", periods=300, tz=zone, name="Date")
        random_bars(len(zone), 300, price=1000).set_axis(index).to_csv(f"{name}.csv")


def test_people_see_dates_and_json_keeps_instants(run, run_json):
    line = "backtest --data east.csv --strategy ema_cross --from 2024-02-12 --to 2024-12-13"
    assert run_json(line)["span"] == {"from": "2024-02-11T15:00:00+00:00", "to": "2024-12-12T15:00:00+00:00"}
    shown = run(f"{line} --report report.html").stdout
    assert "2024-02-12 to 2024-12-13" in shown
    shown += run("data east.csv").stdout + run("data east.csv --timeframe 1w").stdout
    assert "2024-01-01 to 2025-02-21" in shown
    shown += (
        run(f"optimize --data east.csv {SEARCH} --report run.html").stdout
        + run("runs show last").stdout.split("Span")[1]
    )
    shown += run("signal --run last --data east.csv").stdout
    assert " 15:00" not in shown
    assert "T15:00:00.000" not in Path("report.html").read_text() + Path("run.html").read_text()


def test_a_run_on_two_zones_replays_and_resumes(run, run_json):
    span = "--from 2024-02-13 --to 2025-01-15"
    found = run_json(f"optimize --data east.csv --data west.csv {SEARCH} {span} --report run.html")
    assert found["best"]["span"]["from"] == "2024-02-13T00:00:00+00:00"
    assert found["markets"]["west"]["holdout"]["span"]["to"] == "2025-01-15T05:00:00+00:00"
    assert run_json("backtest --run last")["metrics"] == found["best"]["metrics"]
    assert run_json(f"optimize --resume last --generations 2 {span}")["holdout"]["span"] == found["holdout"]["span"]


def test_a_duration_on_the_command_line_warns_once(run):
    assert run("backtest --data west.csv --strategy ema_cross --param slow=52w").stderr.count("364 bars") == 1


def test_folds_that_an_earlier_release_cut_by_instants_resume(run_json, monkeypatch):
    def spans(summary):
        return [fold["holdout"]["span"] for fold in summary["folds"]]

    line = f"walk-forward --data west.csv {SEARCH} --train 120d --test 140d"
    by_dates = spans(run_json(line))
    with monkeypatch.context() as earlier:
        earlier.setattr(markets, "date_index", pd.DatetimeIndex)
        by_instants = spans(run_json(line))
    assert spans(run_json("walk-forward --resume last --generations 2")) == by_instants != by_dates
