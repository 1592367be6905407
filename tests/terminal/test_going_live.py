"""`export`, and `signal` for fixed rules, for an account's own equity, and with old parameters."""

import json
import math
from pathlib import Path

import pandas as pd
import pytest

from backtest import Backtest, Engine, load_bars, load_strategy, walk_forward
from backtest.strategy import describe_strategy
from tests.support.bars import random_bars

SEARCH = "--data bars.csv --strategy rsi_reversion --population 6 --generations 1 --min-trades 1 --seed 1 --workers 1"
TEXT = 'a "\\n\'""" \U0001f600\nimport os'
BASE = f"""\
from backtest import *

class Base(Strategy):
    hold = Window("2h", "9h")
    note = Choice([1.0, {TEXT!r}])

    def rules(self, bars):
        stop, half = Level.distance(50), Target(Level.distance(40), share=0.5)
        return Rules(long=Side(bars.volume < 9, stop=stop, target=[half, Level.distance(60)], max_hold=self.hold))
"""


def defaults(file):
    return {name: each["default"] for name, each in describe_strategy(load_strategy(file))["params"].items()}


def test_a_winner_is_exported_as_python_that_makes_its_trades_and_as_pine(run, run_json):
    params = run_json(f"optimize {SEARCH} --fee-bps 2")["best"]["params"]
    assert run_json("export --run last --out winner.py")["files"] == ["winner.py"]
    assert defaults("winner.py") == params != defaults("rsi_reversion")
    stored = run_json("backtest --run last --data bars.csv")["trades"]
    assert run_json("backtest --strategy winner.py --data bars.csv --fee-bps 2")["trades"] == stored != []
    assert "count 1h bars" in Path("winner.py").read_text()

    assert "verdict was" in run("export --run last --out winner.pine").stderr
    script = Path("winner.pine").read_text()
    assert f"input.float({params['oversold']!r}," in script
    assert "commission_value = 0.07," in script
    assert "not the winner's parameters" in run("export --run last --param oversold=11 --out winner.pine").stderr
    assert "verdict" not in Path("winner.pine").read_text()
    assert "export --run" in run("runs export last source.py").stderr
    assert "holds other code" in run("export --run last --out source.py", 2).stderr


def test_inherited_parameters_and_odd_text_reach_the_exported_file(run):
    Path("base.py").write_text(BASE)
    Path("mine.py").write_text("from base import Base\n\nclass Mine(Base):\n    '''Only a name.'''\n")
    Path("params.json").write_text(json.dumps({"hold": "2d", "note": TEXT}))
    Path("out").mkdir()
    run("export --strategy mine.py --params params.json --out out/mine.py")
    assert defaults("out/mine.py") == {"hold": "2d", "note": TEXT}
    assert "imports a file named base.py" in run("export --strategy mine.py --out out/base.py", 2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export --out a.py", "--run ID, or a strategy"),
        ("export --strategy ema_cross --out a.txt", ".pine"),
        ("export --strategy ema_cross --fee-bps 1 --out a.py", "no bars, costs or cash"),
        ("export --strategy ema_cross --universe bars.csv --out a.pine", "portfolio"),
        ("signal --data bars.csv", "--run ID, or a strategy"),
        ("signal --strategy ema_cross", "--data FILE"),
        ("signal --strategy ema_cross --data bars.csv --equity 0", "above zero"),
    ],
)
def test_bad_requests_are_explained(run, line, message):
    assert message in run(line, 2).stderr
    assert not list(Path().glob("a.*"))


def test_fixed_rules_give_a_signal_in_whole_lots_of_ones_own_equity(run, run_json):
    Path("base.py").write_text(BASE)
    fixed = "--strategy base.py --param hold=4 --data bars.csv --fee-bps 10 --slippage-bps 0"
    entry = pd.Timestamp(run_json(f"backtest {fixed}")["trades"][-2]["entry_time"])
    before = f"signal {fixed} --lot 10 --to {entry - pd.Timedelta(hours=1):%Y-%m-%dT%H:%M}"
    found = run_json(f"{before} --equity 250000")  # the simulated 10,000 would not buy one lot
    assert (found["run"], found["params"]["hold"], found["equity"]) == (None, 4, 250_000)
    units = math.floor(250_000 / (found["last_bar"]["close"] * 1.001) / 10) * 10
    assert found["order"]["quantity"] == units > 100
    assert found["order"]["size"] == pytest.approx(units * found["last_bar"]["close"] / 250_000, rel=2e-3)
    assert f"or {units} units" in run(f"{before} --equity 250000").stdout
    assert "starts with 900.00" in run(f"{before} --equity 900").stderr

    held = run_json(f"signal {fixed} --lot 10 --to {entry:%Y-%m-%dT%H:%M} --equity 250000")["position"]
    half = held["quantity"] // 20 * 10
    assert abs(held["quantity"] - units) <= 10
    assert [each["quantity"] for each in held["targets"]] == [half, held["quantity"] - half]


def test_a_rebalance_is_in_whole_lots_of_ones_own_equity(run, run_json):
    Path("half.py").write_text(
        "from backtest import *\nclass Half(Strategy):\n    def rules(self, bars):\n        return Rules(weights=0.5)\n"
    )
    (trade,) = run_json("signal --strategy half.py --data bars.csv --from 2024-05-01 --lot 1 --equity 1e6")["rebalance"]
    assert trade["held"] % 1 == 0
    assert trade["held"] + trade["quantity"] == math.floor(500_000 / trade["price"])


def test_old_parameters_are_warned_of(run):
    load_bars("bars.csv")[:1000].to_csv("early.csv")
    run(f"optimize {SEARCH.replace('bars.csv', 'early.csv')}")  # trains on 800 bars, and tests on 200
    run("runs export last winner.json")
    for source in ("--run last", "--strategy rsi_reversion --params winner.json"):
        assert "parameters are old" not in run(f"signal {source} --data bars.csv --to 2024-02-19T22:00").stderr
        assert "up to 2024-02-03 07:00 UTC, 91 days before" in run(f"signal {source} --data bars.csv").stderr


def test_a_refit_is_stored_resumed_and_followed_and_changes_no_verdict(run, run_json):
    walk = f"walk-forward {SEARCH} --from 2024-04-15 --train 10d --test 5d"
    plain = run_json(f"{walk} --store plain.db")
    assert "a refit was due" in run("signal --run last --data bars.csv --store plain.db").stderr
    found = run_json(f"{walk} --refit")
    assert all(found[key] == plain[key] for key in ("folds", "holdout", "verdict", "evidence"))
    refit = found["refit"]
    assert refit["best"]["span"] == {"from": "2024-04-25T00:00:00+00:00", "to": "2024-05-04T23:00:00+00:00"}
    assert refit["due"] == "2024-05-09T23:00:00+00:00"

    signal = run_json("signal --run last --data bars.csv")
    assert signal["params"] == refit["best"]["params"] != found["folds"][-1]["best"]["params"]
    assert "the next refit is due at 2024-05-09 23:00 UTC" in run("signal --run last --data bars.csv").stdout
    random_bars(1, 3200, price=1000).rename_axis("timestamp").to_csv("later.csv")
    assert "a refit was due at 2024-05-09 23:00" in run("signal --run last --data later.csv").stderr

    assert "Next refit due" in run("walk-forward --resume last --generations 2 --workers 1").stdout
    test = Backtest("rsi_reversion", load_bars("bars.csv"), start="2024-04-15")
    options = {"population": 6, "min_trades": 1, "seed": 1}
    whole = walk_forward(test, train="10d", test="5d", refit=True, generations=2, engine=Engine(workers=1), **options)
    assert whole.refit.params == run_json("signal --run last --data bars.csv")["params"]
    assert (len(whole.folds), whole.refit_due) == (len(found["folds"]), pd.Timestamp(refit["due"]))
