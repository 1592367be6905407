"""The real server, in a real browser."""

import html
import json
import re
import shutil
import zipfile
from contextlib import ExitStack, closing

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from backtest import Backtest, Costs, Engine, Portfolio, demo_basket, discover, load_bars, optimize
from backtest.data import demo_bars
from backtest.runs import Store, heat_map_axes
from benchmarks.planted import RULES, with_rule
from tests.support.processes import until
from tests.web.driver import CLI, Tab, serving
from tests.web.samples import MARKUP, ODD_FILE, figures
from ui.labels import VERDICTS, metric_text
from ui.sections.search import Progress
from ui.web.state import decode, encode

SMALL = {"file": "bars.csv", "population": 12, "min_trades": 3, "workers": 1, "device": "cpu", "seed": "7"}
SMALL |= {"strategy": "plain.py"}
# The Optimize page's timer then surely ticks while the page is being left, which must not blank the next one.
_HURRIED_TIMER = "{ const every = setInterval; setInterval = (tick, ms) => every(tick, ms == 3000 ? 100 : ms); 0 }"


@pytest.fixture(scope="module")
def servers(browser, sample_folder, tmp_path_factory):
    """The last is the one that runs. Calling `restart` adds another in its place."""
    home, started = shutil.copytree(sample_folder, tmp_path_factory.mktemp("server") / "home"), []

    def restart():
        for old in started[-1:]:
            assert "Traceback" not in old.log
            assert "deprecat" not in old.log.lower()
        running.close()
        port = started[-1].port if started else 0
        started.append(running.enter_context(serving(home, "--strategies", "strategies", port=port)))

    with ExitStack() as running:
        restart()
        yield started, restart
        assert "Traceback" not in started[-1].log
        assert "deprecat" not in started[-1].log.lower()


@pytest.fixture
def server(servers):
    return servers[0][-1]


@pytest.fixture(scope="module")
def shared_tab(browser, servers):
    """A tab that has shown the workbench before need not compile its scripts again."""
    with closing(browser.new_page()) as page:
        yield Tab(page, servers[0][-1].url)


@pytest.fixture
def visit(server, shared_tab):
    def open_page(page="", **settings):
        shared_tab.page.goto(f"{server.url}/{page}{f'?s={encode(settings)}' * bool(settings)}")
        return shared_tab

    yield open_page
    assert (shared_tab.strays, shared_tab.faults) == ([], [])


@pytest.fixture
def store(server):
    return Store(server.folder / ".evoback" / "runs.db")


@pytest.fixture
def bars(server):
    return load_bars(server.folder / "bars.csv")


def settings_of(tab):
    return decode(tab.page.wait_for_function("location.search.slice(3)").json_value())


def run_of(tab, store):
    id = re.search(r"Run (\w{8}) ", tab.sees(re.compile(r"^Run \w{8} ")).inner_text())[1]
    until(lambda: settings_of(tab).get("run") == id)
    return store.run(id)


def step_to(tab, generation):
    tab.press("Step")
    tab.sees(re.compile(rf"Generation {generation} of [\d,]+ · (Waiting|Ready)"))
    tab.settle()


def test_from_an_upload_to_a_verdict_and_its_exports(visit, server, store, bars, tmp_path):
    tab = visit()
    tab.sees("These bars are synthetic")
    upload = {"name": "mine.csv", "mimeType": "text/csv", "buffer": (server.folder / "bars.csv").read_bytes()}
    tab.page.locator("input[type=file]").set_input_files(upload)
    tab.sees("How the file was understood")
    tab.fill("Fee, bps", "2")
    tab.open_panel("Funding and borrowing")
    tab.fill("Funding", "0.001")
    tab.page.get_by_test_id("stMainMenuButton").click()
    tab.page.get_by_role("menuitemradio").filter(has_text="Dark").click()
    tab.page.keyboard.press("Escape")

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
    before = len(store.runs())
    tab.button("Initialize Population").dblclick(delay=30)
    tab.sees("Drawn at random, and not scored yet")
    run = run_of(tab, store)
    tab.why_not("Validate", "No candidate is scored yet")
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
    expect(tab.page.get_by_test_id("stApp")).to_have_css("background-color", "rgb(17, 21, 28)")
    tab.press("Stop")
    tab.sees("· Waiting")
    tab.settle()
    done = len(run.history())
    assert done > 2
    assert len(store.runs()) == before + 1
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
    tab.settle()

    assert json.loads(tab.download("Winner, JSON", tmp_path).read_text())["params"] == summary["best"]["params"]
    assert len(pd.read_csv(tab.download("Trials, CSV", tmp_path))) == summary["evaluations"]
    report = tab.download("Report", tmp_path).read_text()
    assert verdict in report
    assert "Heat map around the winner" in report
    tab.press("Take it live")
    stop = summary["best"]["params"]["stop_atr"]
    assert f"default={stop!r})" in tab.download("Winner, Python", tmp_path).read_text()
    assert f"input.float({stop!r}," in tab.download("Winner, Pine", tmp_path).read_text()
    tab.page.get_by_role("dialog").get_by_role("button", name="Close").click()
    link = tab.page.get_by_test_id("stTopNavLink").filter(has_text="Backtest")
    link.hover()
    assert link.get_attribute("href") == f"{server.url}/backtest{tab.page.evaluate('location.search')}"
    tab.go("Backtest")
    expect(tab.box("vol_z")).to_have_value("1.5")
    tab.page.evaluate("localStorage.clear()")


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
    other.page.close()
    test = Backtest(server.folder / "strategies/plain.py", bars)
    with Engine(workers=1, device="cpu") as engine:
        options = {"population": 12, "min_trades": 3, "seed": 7, "objective": "sharpe,max_drawdown"}
        alone = optimize(test, generations=3, engine=engine, **options)
    pd.testing.assert_frame_equal(first.trials(), alone.trials, check_exact=True)
    assert sorted(one.traces("Pareto-front")["Pareto front"]["y"]) == sorted(alone.front["sharpe"])

    assert one.traces("Pareto-front")["Leader"]["y"] == [alone.best.metrics["sharpe"]]
    one.page.locator(".st-key-table-front").scroll_into_view_if_needed()
    at = first.front()["sharpe"].tolist().index(alone.best.metrics["sharpe"])
    until(lambda: one.cells("front", 2) == ["★" * (row == at) for row in range(len(alone.front))])

    one.click_row("population", 2)
    one.sees("is shown in-sample only")
    third = first.population().iloc[2]
    for label, name in (("Total return", "total_return"), ("Sharpe", "sharpe"), ("Trades", "trades")):
        expect(one.card(label)).to_have_text(metric_text(name, third[name]))
    assert float(one.box("depth").input_value()) == third["depth"]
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
    table = tab.page.locator(".st-key-table-trades .dvn-scroller")
    table.scroll_into_view_if_needed()
    until(lambda: tab.cells("trades", 0)[:3] == ["Show", "▶ Shown", "Show"])
    assert table.evaluate("table => table.scrollWidth <= table.clientWidth")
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


def test_users_text_stays_text(visit, tmp_path):
    tab = visit(**SMALL | {"file": ODD_FILE, "strategy": "odd.py"})
    tab.sees(f"{ODD_FILE} has 1 gap")
    tab.go("Backtest")
    tab.sees(f"odd.py on {ODD_FILE}")
    tab.sees(f"{ODD_FILE} has 1 gap")
    expect(tab.page.get_by_test_id("stSidebar").locator(".evo-aside")).to_have_text(MARKUP)
    expect(tab.box("mode")).to_have_value(MARKUP)
    expect(tab.plot("prices").locator(".legendtext").first).to_have_text(MARKUP)
    tab.sees("_fast_")
    assert f"{html.escape(ODD_FILE)} has 1 gap" in tab.download("Report", tmp_path).read_text()
    tab.choose("Strategy", "failing.py")
    tab.sees(f"ValueError: {MARKUP}")
    expect(tab.page.locator('img[src="/pwned"], img[src=x], a[href="/x"]')).to_have_count(0)


def test_bad_data_is_refused_on_its_own_page_in_the_words_of_its_boxes(visit, server, bars, tmp_path):
    (server.folder.parent / "outside.csv").write_bytes((server.folder / "bars.csv").read_bytes())
    tab = visit(file="../outside.csv")
    error = tab.page.locator(".evo-error")
    expect(error).to_contain_text("There is no data file '../outside.csv' inside the working folder")
    tab.choose("Bars", "bars.csv")
    tab.fill("From", "2031-01-01")
    expect(error).to_contain_text("is empty")

    days = bars.iloc[:12].set_axis(pd.Index([f"{day:02}/{day % 2 + 1:02}/2020" for day in range(1, 13)], name="date"))
    days.iloc[[0, 2, 4]].to_csv(tmp_path / "days.csv")
    tab.upload("Or upload a file", tmp_path / "days.csv")
    expect(error).to_contain_text(re.compile("^days.csv.* '%d/%m/%Y' in “Date format”"))
    assert not re.search("--|uploads", error.inner_text())
    tab.fill("Date format", "'%d/%m/%Y'")  # the message has opened its panel
    tab.sees("3 bars, 2020-02-01 to 2020-02-05")
    expect(error).to_have_count(0)

    tab.fill("Fee, bps", "7,5")
    expect(error).to_contain_text("“Fee, bps” cannot read 7,5")
    tab.why_not("Search for an edge", "First correct")
    tab.fill("Fee, bps", "-1")
    expect(error).to_contain_text("“Fee, bps” must be at least 0")


def test_a_search_that_cannot_go_on_says_why(visit, store):
    pins = {"space/picky.py/window/pin": "5", "space/picky.py/depth/pin": "45"}
    tab = visit("optimize", **SMALL | pins | {"min_trades": 9999, "strategy": "broken.py"})
    error = tab.page.locator(".evo-error")
    expect(error).to_contain_text("broken.py, line 1")
    tab.why_not("Initialize Population", "First correct")
    tab.choose("Strategy", "failing.py")
    tab.press("Run")
    expect(error).to_contain_text("failing.py, line 7")
    expect(tab.button("Step")).to_be_enabled()

    tab.choose("Strategy", "picky.py")
    tab.press("Initialize Population")
    tab.sees("Picky on bars.csv")
    tab.press("Step")
    tab.sees("Generation 1 of 50 · No candidate was simulated")
    expect(error).to_contain_text("`require` was false for every candidate")
    expect(tab.button("Validate")).to_be_disabled()
    tab.fill("Pin depth", "30")  # the message has opened its panel
    tab.press("Initialize Population")
    tab.sees("depth pinned to 30")
    tab.press("Run")
    tab.sees("Ready to validate: every candidate was tried")
    tab.sees("No candidate meets the constraints yet: at least 9,999 in-sample trades")
    tab.why_not("Run", "every candidate was tried")


def test_the_command_lines_runs_are_opened_compared_and_resumed(visit, command, server, store):
    common = f"--population 8 --generations 2 --min-trades 3 --workers 1 --store {store.path} --json"
    common += f" --data {server.folder}/bars.csv --timeframe 30m --to 2024-03-25 --fee-bps 1 --calendar 24/7"
    common += f" --strategy {server.folder}/strategies/plain.py"
    kinds = ("walk-forward --train 2000 --test 1100", "optimize")
    ids = [json.loads(command(f"{kind} {common} --seed 5").stdout)["run"] for kind in kinds]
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
    command(f"optimize --resume {ids[1]} --generations 3 --workers 1 --store {store.path}")
    tab.sees("Generation 3 of 3 · Validated")
    step_to(tab, 4)
    step_to(tab, 5)
    tab.fill("Generations", "4")  # above the stored limit, and below what is done
    step_to(tab, 6)
    tab.fill("Generations", "7")
    tab.press("Run")
    tab.sees("Generation 7 of 7 · Ready to validate")
    expect(tab.page.locator(".evo-notice")).to_have_count(0)

    tab.press("Initialize Population")  # the controls now describe that very run
    tab.sees("Generation 0 of 7")
    tab.press("Run")
    tab.sees("Generation 7 of 7 · Ready to validate")
    pd.testing.assert_frame_equal(store.run(ids[1]).trials(), run_of(tab, store).trials(), check_exact=True)


def test_two_markets_are_backtested_reported_and_resumed(visit, command, server, store, bars, tmp_path):
    demo_bars().iloc[-len(bars) :].set_axis(bars.index).to_csv(server.folder / "later.csv")
    picky, files = (
        server.folder / "strategies/picky.py",
        f"--data {server.folder}/bars.csv --data {server.folder}/later.csv",
    )
    line = f"optimize {files} --to 2024-02-01 --strategy {picky} --population 900 --generations 1 --min-trades 0"
    summary = json.loads(command(f"{line} --workers 1 --seed 1 --store {store.path} --json").stdout)
    tab = visit("runs", opened=[summary["run"]])
    scores = store.run(summary["run"]).trials()["fitness"].loc[np.isfinite]
    tab.sees(f"a random sample of 600 of the {len(scores)} candidates")
    tab.sees("the mean of the markets', so it differs from their portfolio's")
    chart = tab.plot("Parameters-against-fitness")
    expect(chart.locator(".ytick").nth(1)).to_be_attached()
    drawn = chart.evaluate("chart => [...chart._fullData[0].y]")
    assert len(drawn) == 600
    assert np.mean(drawn < scores.quantile(0.1)) == pytest.approx(0.1, abs=0.02)
    with zipfile.ZipFile(tab.download("Strategy", tmp_path)) as archive:
        kept = {name: archive.read(name) for name in archive.namelist()}
    assert kept == {name: picky.with_name(name).read_bytes() for name in ("picky.py", "helper.py")}

    tab.press("Resume")
    tab.sees("Generation 1 of 1")
    tab.settle()
    expect(tab.page.get_by_text(re.compile("Changed since|stored copy"))).to_have_count(0)
    best = summary["best"]["metrics"]
    ends = {name: curve["y"][-1] for name, curve in tab.traces("leader").items()}
    held = 10_000 * (1 + best["buy_and_hold_return"])
    assert ends == pytest.approx({"Strategy": best["final_equity"], "Buy and hold": held})
    tab.go("Backtest")
    tests = [Backtest(picky, each, end="2024-02-01") for each in (bars, load_bars(server.folder / "later.csv"))]
    total = np.mean([each.run().metrics["total_return"] for each in tests])
    expect(tab.card("Total return")).to_have_text(metric_text("total_return", total))
    tab.traces("prices")
    axes = tab.plot("prices").evaluate("chart => chart._fullData.slice(0, 4).map(each => each.yaxis)")
    assert axes == ["y", "y2", "y3", "y4"]

    (server.folder / "later.csv").unlink()
    tab = visit("runs", opened=[summary["run"]])
    tab.page.evaluate(_HURRIED_TIMER)
    tab.press("Resume")
    tab.sees("The run goes on with its stored copy of the bars")
    tab.press("Backtest the winner")
    tab.sees("is shown in-sample only")
    tab.choose("Market", "later")
    own = summary["markets"]["later"]["best"]["metrics"]
    expect(tab.card("Total return")).to_have_text(metric_text("total_return", own["total_return"]))


def test_a_portfolio_from_its_upload_to_its_exports(visit, server, store, tmp_path):
    basket, references = demo_basket()
    files = [tmp_path / f"{name}.csv" for name in ("COLA", "FIZZ", "KILN", "LATE", "index")]
    for file in files:
        (basket | references)[file.stem.upper()].loc["2018":"2021"].to_csv(file)
    dips = shutil.copy(CLI.with_name("docs") / "examples/portfolios/dips.py", server.folder / "strategies")
    with open(dips, "a") as source:
        source.write('\nimport os, time\nwhile os.path.exists("slow"):\n    time.sleep(0.05)\n')
    tab = visit(**SMALL | {"file": "", "population": 6, "strategy": "dips.py"}, generations=2)
    tab.upload("Or upload a file", *files[:-1])
    tab.sees("4 markets, in one account")
    tab.press("Backtest it once")
    tab.sees("“References” is on the Data page")
    tab.go("Data")
    tab.upload("Or upload a reference", files[-1])  # the message has opened its panel
    tab.fill("Name of reference 1", "INDEX")
    tab.fill("Max positions", "2")

    before = len(store.runs())
    (slow := server.folder / "slow").touch()
    tab.press("Search for an edge")
    until(lambda: "starting" in settings_of(tab))
    tab.page.reload()
    tab.sees("Drawing the population")
    slow.unlink()
    tab.sees("Generation 2 of 2 · Ready to validate")
    assert len(store.runs()) == before + 1
    tab.press("Validate")
    tab.sees("Contributions, out-of-sample")
    *traded, index = map(load_bars, files)
    markets = {file.stem: each for file, each in zip(files, traded, strict=False)}
    test = Portfolio(dips, markets, max_positions=2, references={"INDEX": index})
    with Engine(workers=1, device="cpu") as engine:
        alone = optimize(test, population=6, generations=2, min_trades=3, seed=7, engine=engine)
    tab.sees(f"Verdict: {VERDICTS[alone.verdict]}")
    expect(tab.card("Total return")).to_have_text(metric_text("total_return", alone.holdout.metrics["total_return"]))
    best = alone.best.metrics
    ends = {name: curve["y"][-1] for name, curve in tab.traces("leader").items()}
    held = 10_000 * (1 + best["buy_and_hold_return"])
    assert ends == pytest.approx({"Strategy": best["final_equity"], "Buy and hold": held})
    tab.settle()
    assert json.loads(tab.download("Winner, JSON", tmp_path).read_text())["params"] == alone.best.params
    assert "COLA and 3 more (4 markets)" in tab.download("Report", tmp_path).read_text()

    tab.press("Backtest the winner")
    tab.sees("is shown in-sample only")
    expect(tab.card("Total return")).to_have_text(metric_text("total_return", best["total_return"]))
    tab.choose("Market", "LATE")
    assert len(tab.traces("prices")["Long entry"]["x"]) == alone.best.contributions["trades"]["LATE"]


def test_a_discovery_from_its_upload_to_its_files(visit, store, tmp_path):
    with_rule(RULES["two terms that each lose alone"], 8, 8_000, seed=0)[0].to_csv(file := tmp_path / "planted.csv")
    small = {"population": 60, "generations": 3, "holdout": 0.4, "keep": 2, "blocks": ["candles", "volume"]}
    tab = visit(**SMALL | small)
    tab.upload("Or upload a file", file)
    tab.go("Optimize")
    with tab.changing_a_setting():
        tab.sees("Discovery").click()
    expect(tab.box("Strategy")).to_have_value("discover")
    tab.press("Run")
    with Engine(workers=1, device="cpu") as engine:
        kept = discover(load_bars(file), min_trades=3, seed=7, engine=engine, **small).strategies
    assert len(kept) == 2
    tab.sees("Ready to validate")
    tab.press("Validate")
    curves = tab.traces("Their-returns-out-of-sample")
    for number, each in enumerate(kept, 1):
        tab.sees(f"when {each.params['entry']}")
        assert curves[f"Strategy {number}"]["y"][-1] == pytest.approx(each.holdout.metrics["total_return"])
    tab.settle()
    assert Progress.read(run_of(tab, store), 1).population["fitness"].is_monotonic_decreasing  # "Best first"
    with zipfile.ZipFile(tab.download("All strategies", tmp_path)) as archive:
        assert [archive.read(name).decode() for name in archive.namelist()] == [each.source for each in kept]
    assert tab.download("strategy_02.py", tmp_path).read_text() == kept[1].source
    tab.press("Backtest the winner")
    tab.sees("is shown in-sample only")
    expect(tab.card("Total return")).to_have_text(metric_text("total_return", kept[0].metrics["total_return"]))


@pytest.mark.filterwarnings("ignore:.*(holdout has been reused|bars are not new)")  # the tests share a store
def test_the_analysis_panels_show_what_python_gives(visit, server, store, bars, tmp_path):
    test = Backtest(server.folder / "strategies/odd.py", bars, end="2024-01-25")
    with Engine(workers=1) as engine:
        run = optimize(test, population=8, generations=1, seed=1, engine=engine, store=store.path)
    tab = visit("runs", opened=[run.id])
    expect(tab.card("1 in 20 is deeper than")).to_have_text(f"{run.holdout.monte_carlo().quantile(0.95):.2%}")
    assert "Heat map around" not in tab.download("Report", tmp_path).read_text()  # it would run the strategy
    tab.sees("Heat map of two parameters").click()
    tab.choose("Across", "mode")
    chart = tab.plot("Heat-map-around-the-winner")
    expect(chart.locator(".xtick text")).to_have_text([MARKUP, "None", "2"])
    sharpes = run.heat_map("mode", "_fast_").to_numpy().ravel()
    expect(chart.locator(".textpoint text")).to_have_text([metric_text("sharpe", each) for each in sharpes])
    (drawn,) = [each for each in figures(tab.download("Report", tmp_path)) if each["data"][0]["type"] == "heatmap"]
    assert drawn["data"][1]["text"] == [metric_text("sharpe", each) for each in sharpes]

    tab.press("Backtest the winner")
    tab.sees("Trade analysis").click()
    expect(tab.card("Half are deeper than")).to_have_text(f"{run.best.monte_carlo().median():.2%}")


def test_two_clicks_give_a_verdict_and_a_walk_forward_waits_for_its_folds(visit, store):
    tab = visit(**SMALL, generations=2, train="5000", test="2000")
    tab.press("Search for an edge")
    tab.sees("Ready to validate")
    tab.press("Validate")
    tab.sees("Verdict: ")
    tab.fill("Permutations", "2")
    tab.press("Validate")
    tab.sees("Permutation p-value")
    tab.fill("Permutations", "0")
    tab.open_panel("Heat map")
    tab.choose("Up", heat_map_axes(run_of(tab, store))[0])  # it waits for the address, which a fragment does not write

    tab.sees("Walk-forward").click()
    tab.sees("Changed since this run began: the method.")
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

    tab.fill("Generations", "100000")
    tab.press("Run")
    tab.sees(re.compile(r"Fold 1 of 2 · Generation [\d,]+ of 100,000 · Running"))
    tab.press("Stop")
    tab.sees(re.compile(r"Fold 1 of 2 · Generation [\d,]+ of 100,000 · Waiting"))
    tab.why_not("Validate", "Press Run")
    tab.open_panel("Early stopping and device")
    tab.fill("Patience", "1")
    tab.press("Run")
    tab.sees("Ready to validate: it stopped gaining")
    tab.why_not("Run", "raise “Patience”")
    expect(tab.box("Patience")).to_have_attribute("placeholder", "this run: 1")


def test_the_device_page_and_the_first_action_after_a_restart(visit, command, servers):
    tab = visit("device", file="bars.csv", to="2024-01-05")
    found = json.loads(command("check-device --json").stdout)
    tab.sees(found["system"])
    tab.sees(found["problem"] or "The GPU works")

    tab.go("Data")
    with tab.page.expect_event("load"):
        servers[1]()
    tab.sees("How the file was understood")
    tab.fill("Fee, bps", "10")
    tab.sees("Traded with fee 10 bps")
    expect(tab.box("To")).to_have_value("2024-01-05")
