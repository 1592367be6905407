"""The real server, in a real browser."""

import json
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

from backtest import Backtest, Costs, Engine, load_bars, optimize
from backtest.store.reading import Store
from tests.support.processes import until
from tests.web.driver import CLI, serving
from tests.web.samples import MARKUP, ODD_FILE
from ui.labels import VERDICTS, metric_text
from ui.web.state import decode, encode

SMALL = {"file": "bars.csv", "population": 12, "min_trades": 3, "workers": 1, "device": "cpu", "seed": "7"}


@pytest.fixture(scope="module")
def server(browser, sample_folder, tmp_path_factory):
    home = shutil.copytree(sample_folder, tmp_path_factory.mktemp("server") / "home")
    with serving(home, "--strategies", "strategies") as started:
        yield started
        assert "Traceback" not in started.log
        assert "deprecat" not in started.log.lower()


@pytest.fixture
def visit(server, open_tab):
    return lambda page="", **settings: open_tab(f"{server.url}/{page}?s={encode(settings)}", server.url)


@pytest.fixture
def store(server):
    return Store(server.folder / ".evoback" / "runs.db")


@pytest.fixture
def bars(server):
    return load_bars(server.folder / "bars.csv")


def run_of(tab, store):
    id = re.search(r"Run (\w{8}) ", tab.sees(re.compile(r"^Run \w{8} ")).inner_text())[1]
    tab.page.wait_for_function("location.search")
    until(lambda: decode(tab.page.evaluate("location.search.slice(3)")).get("run") == id)
    return store.run(id)


def step_to(tab, generation):
    tab.press("Step")
    tab.sees(re.compile(rf"Generation {generation} of [\d,]+ · (Waiting|Ready)"))
    tab.settle()


def test_from_an_upload_to_a_verdict_and_its_exports(server, open_tab, store, bars, tmp_path):
    tab = open_tab(server.url)
    tab.sees("These bars are synthetic")
    upload = {"name": "mine.csv", "mimeType": "text/csv", "buffer": (server.folder / "bars.csv").read_bytes()}
    tab.page.locator("input[type=file]").set_input_files(upload)
    tab.sees("How the file was understood")
    tab.fill("Fee, bps", "2")
    tab.sees("Funding and borrowing").click()
    tab.fill("Funding", "0.001")

    tab.press("Backtest it once")
    tab.sees("seller_exhaustion on mine.csv")
    expect(tab.box("Strategy")).to_have_value("seller_exhaustion")
    tab.fill("vol_z", "1.5")
    test = Backtest("seller_exhaustion", bars, costs=Costs(fee_bps=2, funding=0.001))
    expect(tab.card("Total return")).to_have_text(
        metric_text("total_return", test.run({"vol_z": 1.5}).metrics["total_return"])
    )

    tab.go("Optimize")
    for label, value in {"Population": "12", "Min trades": "3", "Seed": "7", "Generations": "100000"}.items():
        tab.fill(label, value)
    tab.fill("Pin max_hold", "12h")
    tab.fill("vol_z high", "2.5")
    tab.press("Initialize Population")
    tab.sees("Drawn at random, and not scored yet")
    run = run_of(tab, store)
    for generation in (1, 2):
        step_to(tab, generation)
    same = {"population": 12, "min_trades": 3, "seed": 7, "pins": {"max_hold": "12h"}, "ranges": {"vol_z": (1.0, 2.5)}}
    with Engine(workers=1, device="cpu") as engine:
        alone = optimize(test, generations=2, engine=engine, store=tmp_path / "alone.db", **same)
    pd.testing.assert_frame_equal(
        run.population(), Store(tmp_path / "alone.db").run("last").population(), check_exact=True
    )
    expect(tab.card("Best Sharpe")).to_have_text(f"{alone.best.metrics['sharpe']:.2f}")

    tab.press("Run")
    tab.sees("· Running")
    tab.page.reload()
    tab.sees("· Running")
    expect(tab.box("Population")).to_have_value("12")
    tab.press("Stop")
    tab.sees("· Waiting")
    tab.settle()
    done = len(run.history())
    assert done > 2
    tab.sees(f"Generation {done:,} of 100,000")

    first_unseen = alone.holdout.equity.index[0]
    for curve in tab.traces("leader").values():
        assert pd.Timestamp(curve["x"][-1], tz="UTC") == first_unseen - pd.Timedelta("15min")
    assert run.summary() is None
    expect(tab.page.locator(".evo-verdict")).to_have_count(0)

    tab.press("Validate")
    tab.sees("p-value")
    summary = run.summary()
    verdict = tab.sees(f"Verdict: {VERDICTS[summary['verdict']]}").inner_text()
    assert pd.Timestamp(tab.traces("Equity-out-of-sample")["Strategy"]["x"][0], tz="UTC") == first_unseen
    tab.page.reload()
    tab.sees(verdict)
    tab.settle()

    assert json.loads(tab.download("Winner, JSON", tmp_path).read_text())["params"] == summary["best"]["params"]
    assert len(pd.read_csv(tab.download("Trials, CSV", tmp_path))) == summary["evaluations"]
    open_tab(tab.download("Report", tmp_path).as_uri()).sees(verdict)
    tab.go("Backtest")
    expect(tab.box("vol_z")).to_have_value("1.5")


def test_a_changed_setting_and_another_tab_leave_a_run_alone(visit, open_tab, server, store, bars):
    one = visit("optimize", **SMALL, objective=["sharpe", "max_drawdown"])
    one.press("Initialize Population")
    first = run_of(one, store)
    step_to(one, 1)
    other = open_tab(one.page.evaluate("location.href"), server.url)
    other.sees("Generation 1 of")
    other.fill("Population", "8")
    other.fill("Seed", "8")
    other.sees("Changed since this run began: the population, the seed.")
    step_to(other, 2)
    other.press("Initialize Population")
    other.sees("population 8 ")
    step_to(other, 1)
    step_to(one, 3)

    expect(one.box("Population")).to_have_value("12")
    expect(one.page.get_by_text("Changed since")).to_have_count(0)
    assert len(run_of(other, store).history()) == 1
    test = Backtest("seller_exhaustion", bars)
    with Engine(workers=1, device="cpu") as engine:
        options = {"population": 12, "min_trades": 3, "seed": 7, "objective": "sharpe,max_drawdown"}
        alone = optimize(test, generations=3, engine=engine, **options)
    pd.testing.assert_frame_equal(first.trials(), alone.trials, check_exact=True)
    assert sorted(one.traces("Pareto-front")["Pareto front"]["y"]) == sorted(alone.front["sharpe"])

    one.click_row("population", 2)
    one.sees("on its training bars alone")
    third = first.population().iloc[2]
    for label, name in (("Total return", "total_return"), ("Sharpe", "sharpe"), ("Trades", "trades")):
        expect(one.card(label)).to_have_text(metric_text(name, third[name]))
    assert float(one.box("vol_z").input_value()) == third["vol_z"]
    assert pd.Timestamp(one.traces("Equity")["Strategy"]["x"][-1], tz="UTC") == alone.best.equity.index[-1]


def test_a_chosen_trade_or_stretch_is_shown_bar_by_bar(visit, bars, tmp_path):
    tab = visit("backtest", file="bars.csv")
    result = Backtest("seller_exhaustion", bars).run()
    trades = result.trades
    with tab.changing_a_setting():  # the text may be painted before the address has changed
        tab.click_row("trades", 1)
    tab.sees("Trade 2: long")
    tab.page.reload()
    tab.sees("Trade 2: long")
    drawn = tab.traces("prices")
    times = pd.to_datetime(drawn["Price"]["x"], utc=True)
    assert drawn["Price"]["y"] == bars["low"][times[0] : times[-1]].tolist()
    assert trades["entry_time"][1] in times
    assert trades["entry_price"][1] in drawn["Long entry"]["y"]
    assert result.levels["stop"][1] in drawn["Stop"]["y"]
    assert result.levels["target"][1] in drawn["Target"]["y"]
    assert {"fast", "slow"} <= set(drawn)
    tab.fill("Show times in", "America/Chicago")
    tab.sees(re.compile("Trade 2: long.* America/Chicago"))
    local = times.tz_convert("America/Chicago").strftime("%Y-%m-%dT%H:%M:00.000").tolist()
    until(lambda: tab.traces("prices")["Price"]["x"] == local)

    tab.press("Whole span")
    tab.sees("Each candle merges 23 bars")
    tab.settle()
    until(lambda: len(tab.traces("prices")["Price"]["x"]) == 392)
    area = tab.plot("prices").locator(".nsewdrag")
    area.drag_to(area, source_position={"x": 300, "y": 100}, target_position={"x": 330, "y": 100}, steps=5, force=True)
    expect(tab.page.get_by_text("Each candle merges")).to_have_count(0)
    tab.settle()
    exported = pd.read_csv(tab.download("Trades", tmp_path), converters={"pnl": float})
    assert exported["pnl"].tolist() == trades["pnl"].tolist()


def test_users_text_stays_text(visit):
    tab = visit(**SMALL | {"file": ODD_FILE, "strategy": "odd.py"})
    tab.sees(f"{ODD_FILE} has 1 gap")
    tab.go("Backtest")
    tab.sees(f"odd.py on {ODD_FILE}")
    expect(tab.page.get_by_test_id("stSidebar").locator(".evo-aside")).to_have_text(MARKUP)
    expect(tab.box("mode")).to_have_value(MARKUP)
    expect(tab.plot("prices").locator(".legendtext").first).to_have_text(MARKUP)
    tab.sees("_fast_")
    tab.choose("Strategy", "failing.py")
    tab.sees(f"ValueError: {MARKUP}")
    expect(tab.page.locator('img[src="/pwned"], img[src=x], a[href="/x"]')).to_have_count(0)


def test_bad_input_shows_its_message(visit, server):
    (server.folder.parent / "outside.csv").write_bytes((server.folder / "bars.csv").read_bytes())
    tab = visit(file="../outside.csv")
    error = tab.page.locator(".evo-error")
    expect(error).to_contain_text("There is no data file '../outside.csv' inside the working folder")
    tab.choose("Bars", "notes.csv")
    expect(error).to_contain_text("notes.csv")
    tab.choose("Bars", "bars.csv")
    tab.fill("From", "2031-01-01")
    expect(error).to_contain_text("is empty")

    tab = visit("optimize", **SMALL, strategy="broken.py")
    error = tab.page.locator(".evo-error")
    expect(error).to_contain_text("broken.py, line 1")
    expect(tab.button("Initialize Population")).to_be_disabled()
    tab.choose("Strategy", "failing.py")
    tab.press("Run")
    expect(error).to_contain_text("failing.py, line 7")
    expect(tab.button("Step")).to_be_enabled()


def test_the_command_lines_runs_are_opened_compared_and_resumed(visit, command, server, store):
    common = f"--population 8 --generations 2 --min-trades 3 --workers 1 --store {store.path} --json"
    common += f" --data {server.folder}/bars.csv --timeframe 30m --to 2024-03-25 --fee-bps 1 --calendar 24/7"
    ids = [json.loads(command(f"{kind} {common} --seed 5").stdout)["run"] for kind in ("walk-forward", "optimize")]
    tab = visit("runs", workers=1)
    tab.click_row("runs", 0)
    tab.sees(f"Run {ids[1]} ")
    tab.sees("To repeat this")
    tab.fill("Show times in", "Asia/Kolkata")
    tab.sees("2024-01-01 05:30 to 2024-03-26 05:00 Asia/Kolkata")
    tab.choose("Open one run, or compare several", ids[0])
    tab.sees("Side by side")
    assert set(tab.traces("Out-of-sample-return")) == set(ids)

    tab.click_row("runs", 0)
    tab.press("Resume")
    tab.sees("Generation 2 of 2")
    expect(tab.box("Seed")).to_have_value("5")
    tab.fill("Generations", "4")
    tab.press("Run")
    tab.sees("Generation 4 of 4 · Ready to validate")
    expect(tab.page.get_by_text("Changed since")).to_have_count(0)

    tab.press("Initialize Population")  # the controls now describe that very run
    tab.sees("Generation 0 of 4")
    tab.press("Run")
    tab.sees("Generation 4 of 4 · Ready to validate")
    pd.testing.assert_frame_equal(store.run(ids[1]).trials(), run_of(tab, store).trials(), check_exact=True)


def test_a_run_on_several_markets_that_the_controls_cannot_describe_is_resumed(visit, command, store, bars):
    bars.iloc[::-1].set_axis(bars.index).to_csv("reversed.csv")
    line = "optimize --data bars.csv --data reversed.csv --population 4 --generations 1 --min-trades 999 --workers 1"
    summary = json.loads(command(f"{line} --store {store.path} --json").stdout)
    tab = visit("runs", opened=[summary["run"]])
    tab.press("Resume")
    tab.sees("Changed since this run began: the bars.")
    tab.sees("No candidate meets the constraints yet: at least 999 trades")
    best = summary["best"]["metrics"]
    ends = {name: curve["y"][-1] for name, curve in tab.traces("leader").items()}
    held = 10_000 * (1 + best["buy_and_hold_return"])
    assert ends == pytest.approx({"Strategy": best["final_equity"], "Buy and hold": held})
    tab.press("Backtest the winner")
    tab.sees("on its training bars alone")
    tab.choose("Market", "reversed")
    own = summary["markets"]["reversed"]["best"]["metrics"]
    expect(tab.card("Total return")).to_have_text(metric_text("total_return", own["total_return"]))


def test_a_portfolio_is_opened_resumed_and_backtested(visit, command, store):
    strategy = CLI.with_name("docs") / "examples/portfolios/dips.py"
    line = f"optimize --universe demo --from 2019 --to 2021 --max-positions 3 --strategy {strategy} --population 4"
    summary = json.loads(command(f"{line} --generations 1 --workers 1 --store {store.path} --json").stdout)
    tab, best = visit("runs", opened=[summary["run"]]), summary["best"]
    tab.sees("Contributions, out-of-sample")
    tab.press("Resume")
    tab.sees("Changed since this run began: the bars")
    ends = {name: curve["y"][-1] for name, curve in tab.traces("leader").items()}
    held = 10_000 * (1 + best["metrics"]["buy_and_hold_return"])
    assert ends == pytest.approx({"Strategy": best["metrics"]["final_equity"], "Buy and hold": held})
    tab.press("Backtest the winner")
    tab.sees("on its training bars alone")
    expect(tab.card("Total return")).to_have_text(metric_text("total_return", best["metrics"]["total_return"]))
    tab.choose("Market", "LATE")
    assert len(tab.traces("prices")["Long entry"]["x"]) == best["contributions"]["LATE"]["trades"]


def test_two_clicks_give_a_verdict_and_a_walk_forward_waits_for_its_folds(visit, store):
    tab = visit(**SMALL, generations=2, train="5000", test="2000")
    tab.press("Search for an edge")
    tab.sees("Ready to validate")
    tab.press("Validate")
    tab.sees("Verdict: ")

    tab.sees("Walk-forward").click()
    tab.sees("Changed since this run began: the holdout.")
    tab.press("Initialize Population")
    tab.sees("Fold 1 of 2")
    step_to(tab, 1)
    expect(tab.button("Validate")).to_be_disabled()
    tab.press("Run")
    tab.sees("Fold 2 of 2 · Generation 2 of 2 · Ready to validate")
    tab.press("Validate")
    tab.sees("All test spans")
    total = run_of(tab, store).summary()["holdout"]["metrics"]["total_return"]
    expect(tab.card("Total return")).to_have_text(metric_text("total_return", total))


def test_the_device_page_says_what_check_device_says(visit, command):
    tab = visit("device")
    found = json.loads(command("check-device --json").stdout)
    tab.sees(found["system"])
    tab.sees(found["problem"] or "The GPU works")
