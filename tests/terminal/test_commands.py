import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest

import cli
from backtest import Backtest, Costs, load_bars
from backtest.runs import backtest_summary, plain, trades_csv
from tests.support.bars import random_bars

DATA = "--data bars.csv --strategy rsi_reversion"
SMALL = f"{DATA} --population 10 --generations 3 --workers 1 --min-trades 3"
OWN = """\
import features as f
from backtest import Choice, Int, Rules, Side, Strategy

print("loading")

class Own(Strategy):
    "Holds [bold] for a while."
    hold = Int(0, 3, default=2)
    invert = Choice([False, True])

    def rules(self, bars):
        print("thinking")
        above = bars.close > f.sma(bars.close, 10)
        return Rules(long=Side(~above if self.invert else above, max_hold=6 // self.hold))
"""


def process(*words):
    return subprocess.run([sys.executable, cli.__file__, *words], capture_output=True, text=True)


def test_the_demo_needs_no_file_and_says_that_it_is_synthetic(run):
    result = run("backtest --from 2024-12-01 --to 2025-01-15")
    assert "synthetic" in result.stdout
    assert "2024-12-01 to 2025-01-15 23:45" in result.stdout
    assert re.search(r"Trades +[1-9]", result.stdout)


def test_backtest_prints_what_the_library_returns(run_json):
    flags = "--param rsi_window=12h --from 2024-01-10 --to 2024-03-01 --fee-bps 1 --slippage-bps 2 --cash 500"
    printed = run_json(f"backtest {DATA} {flags} --trades trades.csv")
    costs = Costs(fee_bps=1, slippage_bps=2)
    test = Backtest("rsi_reversion", load_bars("bars.csv"), costs=costs, cash=500, start="2024-01-10", end="2024-03-01")
    expected = test.run({"rsi_window": 12})
    assert set(printed) == {"params", "metrics", "trades", "fills", "span", "dropped_signals", "costs", "device"}
    assert (printed["params"], printed["metrics"], printed["device"]) == (expected.params, expected.metrics, "cpu")
    assert printed["span"] == {"from": "2024-01-10T00:00:00+00:00", "to": "2024-03-01T23:00:00+00:00"}
    for table in (pd.DataFrame(printed["trades"]), pd.read_csv("trades.csv", engine="pyarrow")):
        assert list(table) == list(expected.trades)
        assert list(table.pnl) == list(expected.trades.pnl) != []


@pytest.mark.parametrize("step", ["1h", "250ms", "1500ns"])
def test_trades_are_written_as_pandas_would_write_them(step):
    bars = random_bars(1, 600, price=1000)
    bars.index = pd.date_range("2024-01-01", periods=len(bars), freq=step, tz="UTC")
    result = Backtest("ema_cross", bars).run({"fast": 5, "slow": 20})
    result.trades.loc[0, "return"] = float("inf")
    assert len(result.trades) > 3
    assert json.dumps(backtest_summary(result, "cpu")["trades"]) == json.dumps(plain(result.trades.to_dict("records")))
    assert len(backtest_summary(result, "cpu", latest=2)["trades"]) == 2
    assert trades_csv(result) == result.trades.to_csv(index=False).encode()


def test_costs_are_stated_with_their_defaults_and_the_slippage_as_a_price(run):
    bars = load_bars("bars.csv")
    (bars * 6500 / bars.close.iloc[-1]).to_csv("future.csv")
    line = "--data future.csv --strategy rsi_reversion --fee-bps 1"
    costs = "fee 1 bps, slippage 5 bps (default). At the last close, 6500, each fill slips by 3.25.\n"
    for command in ("backtest", "optimize --population 4 --generations 1 --workers 1"):
        assert f"Costs: {costs}" in run(f"{command} {line}").stdout
        assert f"Costs: {costs}" in run(f"{command} {line} --json").stderr
    assert f"Costs on future: {costs}Costs on bars: " in run(f"backtest {line} --data bars.csv").stdout
    assert "Costs: fee 5 bps (default), slippage 0 bps.\n" in run(f"backtest {DATA} --slippage-bps 0").stdout


def test_undefined_metrics_are_null(run_json):
    assert run_json(f"backtest {DATA} --param rsi_window=99999")["metrics"]["sharpe"] is None


def test_the_winner_replays_exactly_from_the_json_and_the_text_has_four_digits(run, run_json):
    found = run_json(f"optimize {SMALL} --seed 4")
    assert set(found) >= {"run", "seed", "evaluations", "history", "best", "holdout", "verdict", "device"}
    Path("found.json").write_text(json.dumps(found))
    for part in (found["best"], found["holdout"]):
        span = f"--from {part['span']['from']} --to {part['span']['to']}"
        assert run_json(f"backtest {DATA} {span} --params found.json")["metrics"] == part["metrics"]
    text = run(f"optimize {SMALL} --seed 4").stdout
    for name, value in found["best"]["params"].items():
        assert re.search(rf"{name} +{f'{value:.4g}' if isinstance(value, float) else value} ", text)
    assert all(
        words in text for words in ("Out-of-sample", "Buy-and-hold", "Deflated", "diagnostic", "doubled", "Verdict")
    )


def test_a_drawn_seed_is_printed_beside_the_progress(run):
    result = run(f"optimize {SMALL} --json")
    assert f"Seed {json.loads(result.stdout)['seed']}" in result.stderr
    assert re.search(r"best sharpe \S+, [\d,]+ candidates/s, 0:00 left", result.stderr)


def test_no_holdout_and_no_qualifier_are_inconclusive_but_no_failure(run, run_json):
    found = run_json(f"optimize {SMALL} --holdout 0")
    assert (found["holdout"], found["verdict"]) == (None, "inconclusive")
    found = run_json(f"optimize {SMALL} --min-trades 9999")
    assert (found["best"]["qualified"], found["verdict"]) == (False, "inconclusive")
    assert "fails the constraints" in run(f"optimize {SMALL} --min-trades 9999 --holdout 0").stdout


def test_pins_ranges_and_the_pareto_front(run, run_json):
    line = f"optimize {SMALL} --seed 1 --param oversold=35 --range max_hold=2h:9h --objective trades,max_drawdown"
    found = run_json(line)
    assert found["best"]["params"] in [each["params"] for each in found["front"]]
    assert all(each["params"]["oversold"] == 35 and 2 <= each["params"]["max_hold"] <= 9 for each in found["front"])
    assert re.search("Pareto front(?s:.*)picked(?s:.*)nearest to the best value", run(line).stdout)


def test_walk_forward(run, run_json):
    line = f"walk-forward {SMALL} --train 60d --test 600 --anchored --seed 1"
    found = run_json(line)
    assert [fold["best"]["span"]["from"][:10] for fold in found["folds"]] == ["2024-01-01"] * 3
    assert found["holdout"]["metrics"]["final_equity"] == found["folds"][-1]["holdout"]["metrics"]["final_equity"]
    assert re.search("Fold 3: rsi_window=(?s:.*)Out-of-sample(?s:.*)Verdict", run(line).stdout)


def test_flags_beat_the_environment_which_beats_dot_env(run, run_json, monkeypatch):
    line = f"optimize {DATA} --generations 1 --workers 1"
    Path(".env").write_text("USE_SPECTRE_TRADING=true\nUSE_SPECTRE_CUDA=false\nGA_POPULATION_SIZE=6\n")
    assert run_json(line)["evaluations"] == 6
    monkeypatch.setenv("GA_POPULATION_SIZE", "7")
    assert run_json(line)["evaluations"] == 7
    assert run_json(f"{line} --population 8")["evaluations"] == 8
    monkeypatch.setenv("USE_SPECTRE_CUDA", "perhaps")
    assert "USE_SPECTRE_CUDA must be true or false" in run(line, 2).stderr


def test_strategies(run, run_json):
    listed = {each["name"]: each for each in run_json("strategies")["strategies"]}
    assert set(listed) == {"seller_exhaustion", "ema_cross", "rsi_reversion", "donchian_breakout"}
    assert listed["seller_exhaustion"]["params"]["ema_fast"]["default"] == "1d"
    Path("own.py").write_text(OWN)
    assert re.search(
        r"Holds \[bold\] for a while(?s:.*)hold +int +0 to 3 +2", run("strategies --strategy own.py").stdout
    )


def test_a_users_prints_stay_out_of_the_json_and_their_fault_in_a_worker_names_their_line(run):
    Path("own.py").write_text(OWN)
    line = ["optimize", "--data", "bars.csv", "--strategy", "own.py", "--workers", "2", "--json"]
    done = process(*line, "--range", "hold=1:3")
    assert json.loads(done.stdout)["evaluations"] == 6
    assert "thinking" in done.stderr
    failed = process(*line, "--param", "invert=true")
    assert (failed.returncode, failed.stdout) == (2, "")
    assert re.search(r"own.py, line 14:(?s:.*)ZeroDivisionError(?s:.*)hold=0, invert=True", failed.stderr)
    assert "Traceback" not in failed.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("backtest --data bars.csv --param volz=2", "Did you mean 'vol_z'"),
        ("backtest --data bars.csv --param vol_z=high", "'vol_z'.*'high'"),
        ("backtest --data bars.csv --param vol_z=nan", "finite"),
        ("backtest --data bars.csv --param vol_z", "NAME=VALUE"),
        ("backtest --data bars.csv --param vol_z=1 --param vol_z=2", "twice"),
        ("backtest --data bars.csv --param ema_fast=1x", "duration"),
        ("backtest --data bars.csv --param ema_fast=9999", "require"),
        ("backtest --data bars.csv --params bars.csv", "not JSON"),
        ("backtest --data bars.csv --from 2030-01-01", "empty.*2024-01-01"),
        ("backtest --data bars.csv --to 01/02/2024", "Cannot read"),
        ("backtest --data bars.csv --fee-bps -1", "fee_bps"),
        ("backtest --data bars.csv --trades bars.csv", "would replace"),
        ("backtest --data bars.csv --trades nowhere/trades.csv", "folder"),
        ("backtest --data absent.csv", "absent.csv"),
        ("backtest --data no_close.csv", "close"),
        ("backtest --data no_volume.csv", "volume"),
        ("backtest --strategy ema_cros", "Did you mean 'ema_cross'"),
        ("backtest --device gpu", "cuda"),
        ("optimize --data bars.csv --range vol_z=1", "LOW:HIGH"),
        ("optimize --data bars.csv --objective sharp", "Did you mean 'sharpe'"),
        ("optimize --data bars.csv --workers 0", "workers"),
        ("walk-forward --data bars.csv --train 1000d", "nothing to test"),
    ],
)
def test_bad_input_is_named_with_status_2(run, line, message):
    for name in ("close", "volume"):
        pd.read_csv("bars.csv").drop(columns=name).to_csv(f"no_{name}.csv", index=False)
    result = run(line, 2)
    assert re.search(f"Error: (?s:.*){message}", result.stderr)
    assert result.stdout == ""


def test_help_and_version_import_nothing_heavy():
    heavy = "{'numba', 'pandas', 'numpy', 'deap', 'streamlit', 'plotly'}"
    script = f"import sys, cli; cli.app(['--version'], standalone_mode=False); print({heavy} & set(sys.modules))"
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(cli.__file__).parent, capture_output=True, text=True)
    assert done.stdout == f"evoback {version('evoback')}\nset()\n"
