"""`export`, and `signal` for fixed rules, for an account's own equity, and with old parameters."""

import json
import math
from pathlib import Path

import pandas as pd
import pytest

from backtest import Backtest, Engine, load_bars, load_strategy, walk_forward
from backtest.strategy import describe_strategy
from tests.support.bars import random_bars
from ui.labels import params_text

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
    found = run_json(f"optimize {SEARCH} --fee-bps 2")
    params, trained = found["best"]["params"], f"training ended at {found['best']['span']['to'][:10]}"
    assert run_json("export --run last --out winner.py")["files"] == ["winner.py"]
    assert defaults("winner.py") == params != defaults("rsi_reversion")
    stored = run_json("backtest --run last --data bars.csv")["trades"]
    assert run_json("backtest --strategy winner.py --data bars.csv --fee-bps 2")["trades"] == stored != []
    text = Path("winner.py").read_text()
    assert all(each in text for each in ("count 1h bars", found["verdict"], trained, "old after", "signal --run"))
    assert "trained_until" not in text
    run("runs export last winner.json")
    assert "for 1h bars" in run("export --strategy rsi_reversion --params winner.json --out a.pine").stderr

    assert "verdict was" in run("export --run last --out winner.pine").stderr
    script = Path("winner.pine").read_text()
    assert f"input.float({params['oversold']!r}," in script
    assert "commission_value = 0.07," in script
    assert trained in script.replace("\n//", "")
    assert "not the winner's parameters" in run("export --run last --param oversold=11 --out winner.pine").stderr
    assert "verdict" not in Path("winner.pine").read_text()
    assert "export --run" in run("runs export last source.py").stderr
    assert "holds other code" in run("export --run last --out source.py", 2).stderr


def test_exported_conditions_say_which_bars_chose_them(run):
    Path("found.py").write_text(
        "from backtest import *\nclass Found(Strategy):\n    trained_until = '2023-01-01'\n"
        "    entry = Condition()\n    hold = Window('1d', '2w')\n"
        "    def rules(self, bars):\n        return Rules(long=Side(self.entry(bars), max_hold=self.hold))\n"
    )
    for trained, flag, until in (("2024", "--param hold=3", "2024"), ("2022", "", "2023")):
        record = {"params": {"entry": "rsi(close, 14) < 30"}, "verdict": "edge", "trained_to": f"{trained}-01-01"}
        Path("w.json").write_text(json.dumps(record))
        run(f"export --strategy found.py --params w.json {flag} --out w{until}.py")
        assert load_strategy(f"w{until}.py").trained_until == f"{until}-01-01T00:00:00+00:00"
    assert 'hold = Window("1d", "2w")' in Path("w2023.py").read_text()  # its middle depends on the calendar

    for bad in (20240101, "NaT", ""):
        Path("w.json").write_text(json.dumps({"params": {}, "trained_to": bad, "refit_due": bad}))
        assert "must be a time" in run("signal --strategy ema_cross --data bars.csv --params w.json", 2).stderr


@pytest.mark.parametrize(
    ("flags", "bars"),
    [("5m", 7 * 288), ("7d", 1), ("1d --calendar XNYS", 5), ("1h --calendar XNYS", 35)],
)
def test_a_script_needs_no_bars_for_its_timeframe_and_calendar(run, flags, bars):
    Path("base.py").write_text(BASE.replace('"2h", "9h"', '"1w", "3w", default="1w"'))
    run(f"export --strategy base.py --timeframe {flags} --point-value 5 --tick 0.25 --out a.pine")
    text = Path("a.pine").read_text()
    assert f"holdInput = input.int({bars}," in text
    assert all(each in text for each in (f"for {flags[:2]} bars", "value: evoback assumed 5,", "assumed 0.25."))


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
    assert "the weight of" in run("signal --strategy half.py --data bars.csv --lot 1 --equity 50").stderr
    flat("A.csv", 100)
    everything = f"{rules('weights=(bars.volume == 6) * 1.0')} --data A.csv --lot 1 --minimum-fee 150 --equity 1000"
    assert run_json(f"signal {everything}")["rebalance"][0]["quantity"] == 8


def flat(file, price, last=None):
    """Six bars, whose volumes count them."""
    closes = [price] * 4 + [last or price] * 2
    bars = pd.DataFrame(dict.fromkeys(("open", "high", "low", "close"), closes) | {"volume": range(1, 7)})
    bars.set_axis(pd.date_range("2024-01-01", periods=6, freq="h", name="time")).to_csv(file)


def rules(text):
    name = f"rules{len(list(Path().glob('rules*.py')))}.py"
    Path(name).write_text(
        f"from backtest import *\nclass R(Strategy):\n    def rules(self, bars):\n        return Rules({text})\n"
    )
    return f"--strategy {name} --fee-bps 0 --slippage-bps 0"


def test_ones_own_equity_is_sized_by_the_trading_rules(run, run_json):
    flat("A.csv", 100)
    for bar, name in ((6, "order"), (3, "position")):  # 10 may be lost: 2.5 at each fill, and 5 on each unit
        risky = rules(f"long=Side(bars.volume == {bar}, stop=Level.distance(5), risk=0.01)")
        assert run_json(f"signal {risky} --data A.csv --minimum-fee 2.5 --equity 1000")[name]["quantity"] == 1
    flat("A.csv", 100, last=102)
    targets = "[Target(Level.distance(1), share=0.5), Level.distance(30)]"
    halved = f"signal {rules(f'long=Side(bars.volume == 1, target={targets})')} --data A.csv --lot 1"
    for equity, left in ((350, 2), (150, 1)):
        held = run_json(f"{halved} --equity {equity}")["position"]
        assert (held["quantity"], [each["quantity"] for each in held["targets"]]) == (left, [left])
    assert "101 for 0 units" in run(f"{halved} --equity 150 --to 2024-01-01T03:00").stdout
    nothing = run(f"{halved} --equity 50")
    assert "130" in nothing.stdout
    assert "less than one lot" in nothing.stderr
    closing = rules("long=Side(bars.volume == 1, exit=bars.volume == 6, fill='close')")
    assert run_json(f"signal {closing} --data A.csv --lot 1 --equity 350")["at_close"][0]["quantity"] == -3


def test_a_market_that_ones_own_equity_cannot_buy_takes_no_place(run_json):
    Path("all").mkdir()
    flat("all/BIG.csv", 5000)
    flat("all/SMALL.csv", 30)
    best = rules("long=Side(True, rank=bars.close, max_hold=1)")
    found = run_json(f"signal {best} --universe all --max-positions 1 --lot 1 --equity 2000")
    ((name, own),) = found["markets"].items()
    assert (name, own["position"]["quantity"], own["order"]["quantity"]) == ("SMALL", 66, 66)
    assert any("no lot of BIG" in each for each in found["warnings"])


def test_old_parameters_are_warned_of(run, run_json):
    load_bars("bars.csv")[:1000].to_csv("early.csv")
    found = run_json(f"optimize {SEARCH.replace('bars.csv', 'early.csv')}")  # trains on 800 bars, and tests on 200
    run("runs export last winner.json")
    Path("printed.json").write_text(json.dumps(found))
    for source in ("--run last", *(f"--strategy rsi_reversion --params {x}.json" for x in ("winner", "printed"))):
        assert run_json(f"signal {source} --data bars.csv")["verdict"] == found["verdict"]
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
    shown = whole._repr_html_()
    assert params_text(whole.refit.params) in shown
    assert "due at 2024-05-09 23:00" in shown
