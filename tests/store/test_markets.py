"""Repeated --data, from the command line to the store and back."""

import json
from pathlib import Path

import pandas as pd
import pytest

from backtest import Backtest, Costs, InputError, optimize
from backtest.backtester import backtester_of
from backtest.market.data_source import DataSource, market_names
from backtest.store.reading import Store
from tests.store.common import BARS, SEARCH, STORE, WEEKDAYS, answer
from tests.support.strategies import strategy_of

BOTH = f"{SEARCH} --data weekdays.csv"


@pytest.fixture(autouse=True)
def _few_shuffles(monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 3)


@pytest.mark.parametrize("command", ["optimize", "walk-forward --train 700 --test 400"])
def test_a_run_is_extended_shown_and_replayed_with_its_files_gone(run, run_json, command):
    line, resume = f"{command} {BOTH} --combine worst --from 2024-01-06", f"{command.split()[0]} --resume last"
    alone = run_json(f"{line} --generations 3 --store other.db")
    run(f"{line} --generations 1")
    assert run_json(f"{line} --resume last --to 2030")["looks"]["count"] == 1
    assert "--combine is mean" in run(f"{resume} --combine mean", 2).stderr
    assert "--data names bars.csv, but the run is on bars, weekdays" in run(f"{resume} --data bars.csv", 2).stderr
    assert "differ" in run(f"{resume} --data bars.csv --data bars.csv", 2).stderr
    for name in ("bars.csv", "weekdays.csv", "mine.py"):
        Path(name).unlink()
    extended = run_json(f"{resume} --generations 3")
    assert answer(extended) == answer(alone)
    assert (list(extended["markets"]), extended["combine"]) == (["bars", "weekdays"], "worst")
    assert run_json("runs show last").items() >= extended.items()
    assert "the worst sharpe of 2 markets" in run("runs show last").stdout
    replayed, last = run_json("backtest --run last"), extended.get("folds", [extended])[-1]
    assert replayed["metrics"] == last["best"]["metrics"]
    assert replayed["markets"] == {name: each["best"] for name, each in last["markets"].items()}
    run("runs export last winner.json")
    exported = json.loads(Path("winner.json").read_text())
    assert exported["markets"]["weekdays"]["metrics"] == replayed["markets"]["weekdays"]["metrics"]


def test_a_search_and_a_backtest_write_their_reports(run):
    run(f"optimize {BOTH} --generations 1 --report run.html")
    assert "weekdays" in Path("run.html").read_text(encoding="utf-8")
    found = json.loads(run("backtest --run last --report other.html --json").stdout)
    page = Path("other.html").read_text("utf-8")
    for name, each in found["markets"].items():
        assert f'<td>{name}</td><td class="evo-right">{each["metrics"]["total_return"]:+,.2%}<' in page
        assert f"Prices and trades of {name}" in page
    assert page.count("--data /") == 2


def test_an_error_names_the_market_that_lacks_a_column():
    strategy = strategy_of(lambda kit, bars: kit.Rules(long=kit.Side(bars["funding"] > 0)))
    tests = {"A": Backtest(strategy, WEEKDAYS.assign(funding=0.001)), "W": Backtest(strategy, WEEKDAYS)}
    with pytest.raises(InputError, match="This was on the market W"):
        backtester_of(tests).run({})


def test_the_store_gives_back_each_market_and_the_portfolio(engine, run, run_json):
    frames, costs = {"A": BARS.assign(funding=0.001), "W": WEEKDAYS}, {"A": Costs(fee_bps=1), "W": Costs(fee_bps=9)}
    tests = {name: Backtest("mine.py", frames[name], costs=costs[name], end="2024-02-29") for name in frames}
    outcome = optimize(tests, population=8, generations=1, min_trades=3, seed=1, engine=engine, store=STORE)
    stored = Store(STORE).run("last")
    for name, own in outcome.markets.items():
        unseen, tester = stored.result("holdout", market=name), backtester_of(tests[name])
        (market,) = tester.markets
        assert unseen.equity.equals(own.holdout.equity)
        assert unseen.plots.fast.to_numpy() == pytest.approx(
            tester.plots(market, unseen.params, unseen.equity.index[-1]).fast[unseen.equity.index].to_numpy()
        )
        assert stored.bars(name).equals(market.bars)
    assert "funding" in stored.bars("A")
    whole = stored.result("holdout")
    assert whole.trades[list(outcome.holdout.trades)].equals(outcome.holdout.trades)
    assert stored.benchmark(whole).iloc[-1] - 1 == pytest.approx(whole.metrics["buy_and_hold_return"])
    assert (stored.settings["fee_bps"], stored.settings["slippage_bps"]) == (None, 5)
    with pytest.raises(InputError, match="several markets"):
        stored.bars()
    assert run_json("backtest --run last")["metrics"] == outcome.best.metrics
    assert "different costs" in run("backtest --run last --data bars.csv", 2).stderr
    assert run_json("optimize --resume last --generations 2")["evaluations"] > outcome.evaluations


def test_a_verdict_on_several_markets_uses_the_holdout_of_each(run_json):
    run_json(f"optimize {BOTH} --generations 1")
    assert run_json(f"optimize {SEARCH.replace('bars.csv', 'weekdays.csv')} --generations 1")["looks"]["count"] == 2


def test_backtest_gives_each_market_as_it_is_alone_and_their_portfolio(run, run_json):
    Path("weekdays.csv").rename("=w.csv")
    line = "backtest --strategy mine.py --to 2024-02-29 --data bars.csv --data ./=w.csv"
    both = run_json(f"{line} --trades trades.csv")
    alone = {
        name: run_json(f"backtest --strategy mine.py --to 2024-02-29 --data ./{name}.csv") for name in ("bars", "=w")
    }
    keys = ("metrics", "span", "dropped_signals")
    assert both["markets"] == {name: {key: each[key] for key in keys} for name, each in alone.items()}
    assert both["metrics"]["final_equity"] == sum(each["metrics"]["final_equity"] for each in alone.values()) / 2
    assert set(pd.read_csv("trades.csv").market) == {"bars", "'=w"}
    assert "Portfolio" in run(line).stdout
    assert "replace one of this command's inputs" in run(f"{line} --trades bars.csv", 2).stderr
    assert "=w: The span" in run(f"{line} --from 2024-01-06 --to 2024-01-07", 2).stderr


def test_a_file_may_be_given_twice_even_if_it_never_trades(run, run_json):
    summary = run_json(f"optimize {SEARCH} --data bars.csv --generations 1 --param slow=2000")
    assert (list(summary["markets"]), summary["holdout"]["metrics"]["trades"]) == (["bars.csv", "bars.csv #2"], 0)
    assert "3 or more trades on every market" in run("runs show last").stdout


def test_markets_are_named_after_their_files():
    files = list(map(Path, ["x/ADA.csv.gz", "x/BRK.B.csv", "x/BTC.csv", "y/BTC.csv"]))
    assert market_names([DataSource.of(file, {}) for file in files]) == ["ADA", "BRK.B", str(files[2]), str(files[3])]
