"""Portfolios and references on the command line, in the store and in reports. Python's results are the reference."""

import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from backtest import Backtest, Engine, Portfolio, demo_basket, optimize
from backtest.runs import Store
from ui.sections.model import Code
from ui.sections.reports import run_report

EXAMPLES = Path(__file__).parents[2] / "docs/examples/portfolios"
DEMO, REFERENCES = demo_basket()
MARKETS = {name: DEMO[name].loc["2015":"2021"] for name in ("ARGO", "BOLT", "COLA", "KILN", "LATE")}
INDEX = REFERENCES["INDEX"].loc["2015":"2021"]
BASKET = "--universe stocks --reference INDEX=index.csv"
DIPS = f"--strategy dips.py {BASKET} --max-positions 2"
SEARCH = "--population 6 --min-trades 1 --seed 1 --workers 1"


@pytest.fixture(autouse=True)
def _files(run):
    shutil.copytree(EXAMPLES, ".", dirs_exist_ok=True)
    Path("stocks").mkdir()
    for name, bars in MARKETS.items():
        bars.to_parquet(f"stocks/{name}.parquet")
    INDEX.to_csv("index.csv")


def dips(**options):
    return Portfolio("dips.py", MARKETS, references={"INDEX": INDEX}, **{"max_positions": 2} | options)


def command_in(report):
    return shlex.split(next(part.text for part in report.sections[-1].parts if isinstance(part, Code)))[1:]


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.py")), ids=lambda file: file.stem)
def test_an_example_finds_its_planted_edge_in_the_demo_basket(run_json, file):
    assert len(file.read_text().splitlines()) < 25
    assert file.name in (EXAMPLES.parents[1] / "portfolios.md").read_text(encoding="utf-8")
    metrics = run_json(f"backtest --universe demo --strategy {file.name}")["metrics"]
    assert metrics["trades"] > 50
    assert metrics["sharpe"] > 0.4


def test_a_backtest_has_the_figures_of_python(run, run_json):
    found, result = run_json(f"backtest {DIPS} --from 2016 --trades t.csv --report r.html"), dips(start="2016").run()
    assert (found["metrics"], found["turnover"]) == (result.metrics, result.turnover)
    assert found["contributions"] == result.contributions.to_dict("index")
    holdings = pd.DataFrame(found["holdings"])
    assert holdings["time"].tolist() == [time.isoformat() for time in result.equity.index]
    for name in ("equity", "exposure", "positions"):
        assert holdings[name].tolist() == getattr(result, name).tolist()
    assert holdings["positions"].max() == 2
    assert pd.read_csv("t.csv")["market"].tolist() == result.trades["market"].tolist()
    text, page = run(f"backtest {DIPS} --from 2016").stdout, Path("r.html").read_text("utf-8")
    for shown in (f"{result.contributions['pnl']['LATE']:+,.2f}", "stocks (5 markets)", "at most 2 positions"):
        assert shown in text
        assert shown in page
    assert all(title in page for title in ("<h2>Exposure", "<h2>Positions", "<h2>The best trade, in "))


def test_a_reference_serves_one_market_and_several(run_json):
    line = "backtest --strategy dips.py --data stocks/ARGO.parquet --reference INDEX="
    alone = Backtest("dips.py", MARKETS["ARGO"], references={"INDEX": INDEX}).run().metrics
    pd.concat({"INDEX": INDEX, "ARGO": MARKETS["ARGO"]}, names=["symbol"]).to_csv("both.csv")
    assert run_json(f"{line}index.csv")["metrics"] == run_json(f"{line}both.csv")["metrics"] == alone
    assert run_json(f"{line}index.csv --data stocks/BOLT.parquet")["markets"]["ARGO"]["metrics"] == alone


def test_a_run_is_stored_resumed_replayed_and_repeated(run, run_json):
    run(f"optimize {DIPS} {SEARCH} --generations 1 --to 2021-06")
    shutil.move("stocks", "moved")
    found = run_json("optimize --resume last --generations 2 --workers 1 --reference INDEX=index.csv")
    options = {"population": 6, "generations": 2, "min_trades": 1, "seed": 1, "engine": Engine(workers=1)}
    expected = optimize(dips(end="2021-06"), **options)
    for part in ("best", "holdout"):
        assert found[part]["metrics"] == getattr(expected, part).metrics
        assert found[part]["contributions"] == getattr(expected, part).contributions.to_dict("index")
    shown = run_json("runs show last")
    assert (shown["universe"], shown["references"], shown["settings"]["max_positions"]) == ([*MARKETS], ["INDEX"], 2)
    assert "Contributions, out-of-sample" in run("runs show last").stdout

    assert run_json("backtest --run last")["metrics"] == expected.best.metrics
    later = run_json("backtest --run last --from 2021 --max-positions 1")
    assert later["metrics"] == dips(start="2021", max_positions=1).run(expected.best.params).metrics
    elsewhere = run_json("backtest --run last --universe moved --reference INDEX=index.csv")
    assert elsewhere["metrics"] == dips().run(expected.best.params).metrics

    shutil.move("moved", "stocks")
    stored = Store(".evoback/runs.db").run("last")
    assert stored.benchmark(stored.result("holdout")).tolist() == expected.holdout.buy_and_hold.tolist()
    again = run_json(shlex.join([*command_in(run_report(stored)), "--workers", "1"]))
    assert (again["holdout"], again["looks"]["count"]) == (found["holdout"], 3)

    INDEX.mul(2).to_csv("other.csv")
    for flags, message in (
        ("--max-positions 3", "the run has 2"),
        ("--universe 'stocks/[AB]*'", "differ from the run's stored copy"),
        ("--data index.csv", "the run is a portfolio"),
        ("--reference INDEX=other.csv", "the reference INDEX differs"),
        ("--from 2016", "the run starts at"),
    ):
        assert message in run(f"optimize --resume last {flags}", 2).stderr
    run(f"optimize --resume last {DIPS} --from 2015 --to 2021-06 --workers 1")


def test_a_walk_forward_across_a_listing_and_an_ending(run, run_json):
    line = f"walk-forward --strategy rotation.py --universe stocks {SEARCH} --generations 1 --train 300 --test 400"
    holdout = run_json(f"{line} --report r.html")["holdout"]
    total = sum(each["contribution"] for each in holdout["contributions"].values())
    assert total == pytest.approx(holdout["metrics"]["total_return"])
    assert "Exposure out-of-sample" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize("flags", [DIPS, "--strategy rotation.py --universe stocks"])
def test_signal_lists_the_orders_that_the_next_open_fills(run, run_json, flags):
    run(f"optimize {flags} {SEARCH} --generations 1")
    fills = pd.DataFrame(run_json(f"backtest --run last {BASKET}")["fills"]).query("reason not in ('end', 'delisted')")
    day = fills.query("time > '2021'")["time"].value_counts().idxmax()
    line = f"signal --run last {BASKET} --to {INDEX.index[INDEX.index.get_loc(day) - 1]:%Y-%m-%d}"
    found, made = run_json(line), fills[fills["time"] == day]
    ordered = {each["market"]: each["quantity"] for each in found["rebalance"] if each["quantity"]}
    for name, each in found["markets"].items():
        if each["order"]:
            ordered[name] = each["order"]["quantity"]
        elif each["position"]["exit"]:
            ordered[name] = -each["position"]["quantity"]
    assert len(ordered) > 1
    assert ordered.keys() == set(made["market"])
    largest = made.loc[made["quantity"].abs().idxmax()]
    assert ordered[largest["market"]] == pytest.approx(largest["quantity"], rel=0.05)
    text = run(line).stdout
    assert all(name in text for name in ordered)
    assert not ("Rebalance" in text and "Exit:" in text)


def test_signal_needs_all_the_bars(run):
    run(f"optimize {DIPS} {SEARCH} --generations 1")
    assert "--universe PATH" in run("signal --run last --data index.csv", 2).stderr
    assert "--reference INDEX=FILE" in run("signal --run last --universe stocks", 2).stderr
    MARKETS["BOLT"][:-1].to_parquet("stocks/BOLT.parquet")
    assert "The reference" not in run(f"signal --run last {BASKET}").stderr
    INDEX[:-1].to_csv("index.csv")
    told = run(f"signal --run last {BASKET}").stderr
    assert all(each in told for each in ("The bars of BOLT end before the others'", "The reference INDEX ends early"))


def test_survivors_are_warned_of_once_and_in_the_report(run):
    for universe, count in (("stocks", 0), ("'stocks/[ABC]*'", 1)):
        line = f"optimize --strategy rotation.py --universe {universe} {SEARCH} --generations 1 --report r.html"
        assert run(line).output.count("only survivors") == count
        assert Path("r.html").read_text("utf-8").count("only survivors") == count


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-positions 2", "Name its markets with --universe"),
        ("--universe stocks --max-positions 0", "at least 1"),
        ("--universe stocks --data index.csv", "only one of them"),
        ("--universe stocks --universe index.csv", "takes one folder"),
        ("--universe stocks --symbol ARGO", "takes them all"),
        ("--universe nowhere", "Cannot read nowhere"),
        ("--universe demo --tz UTC", "says how to read a file"),
        ("--reference index.csv", "NAME=FILE"),
        ("--reference A=index.csv --reference A=index.csv", "twice"),
        (f"{BASKET} --trades stocks/ARGO.parquet", "would replace"),
        (f"{BASKET} --report index.csv", "would replace"),
    ],
)
def test_bad_flags(run, flags, message):
    assert message in run(f"backtest {flags}", 2).stderr
