import html
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from backtest import Backtest, Engine, load_bars
from backtest.backtester import backtester_of
from backtest.runs import Holdout, Runner, SearchSettings, Store
from tests.web.driver import CLI
from tests.web.samples import MARKUP, ODD_FILE, figures
from ui.labels import VERDICTS, metric_text

SEARCH = "--population 8 --generations 2 --min-trades 3 --workers 1"


def repeat_command(file):
    """Its words after the program's name."""
    block = re.search(r'<pre class="evo-code">(<span>evoback .*?)</pre>', file.read_text())[1]
    return shlex.split(html.unescape(re.sub("</?span>", "", block)))[1:]


def test_it_opens_offline_with_the_verdict_first_and_users_text_as_text(command, folder, open_tab):
    line = ["optimize", "--data", ODD_FILE, "--strategy", "strategies/odd.py", *SEARCH.split(), "--json"]
    summary = json.loads(command([*line, "--objective", "sharpe,max_drawdown"]).stdout)
    (folder / ODD_FILE).unlink()
    shutil.rmtree(folder / "strategies")
    command("report last")
    file = folder / f"run-{summary['run']}.html"

    tab = open_tab(file.as_uri())
    expect(tab.page.locator("h1")).to_have_text(f"Odd on {ODD_FILE}")
    expect(tab.page.locator("h2").first).to_have_text(f"Verdict: {VERDICTS[summary['verdict']]}")
    expect(tab.card("Sharpe")).to_have_text(metric_text("sharpe", summary["holdout"]["metrics"]["sharpe"]))
    expect(tab.page.locator(".js-plotly-plot:has(.trace)")).to_have_count(len(figures(file)))
    assert len(figures(file)) == 13
    expect(tab.page.locator(".legendtext").filter(has_text="bold").first).to_have_text(MARKUP)
    expect(tab.page.locator(".legendtext").filter(has_text=re.compile("^(Stop|Target)$"))).to_have_count(6)
    expect(tab.page.locator("pre").last).to_contain_text(MARKUP)
    expect(tab.page.locator("main img, main a[href]")).to_have_count(0)

    tick = tab.page.locator(".xtick text").first
    expect(tick).to_have_css("fill", "rgb(31, 37, 48)")
    tab.page.emulate_media(color_scheme="dark")
    expect(tick).to_have_css("fill", "rgb(228, 231, 236)")


@pytest.mark.parametrize(
    "line",
    [
        "backtest --param vol_z=1.25 --fee-bps 0 --from 2024-01-10 --to 2024-03-01 --timeframe 30m",
        "backtest --strategy strategies/odd.py --param mode=None --cash 500 --funding -0.001 --funding-period 1d",
        f"optimize {SEARCH} --param fib=0.5 --range ema_fast=6h:1d --holdout 0 --tz Europe/Paris --to 2024-03-01",
        f"optimize {SEARCH} --generations 30 --patience 1 --objective sortino,fees --max-drawdown 0.5",
        f"walk-forward {SEARCH} --train 50d --test 2000 --anchored --slippage-bps 1 --funding 0.001",
    ],
)
def test_its_command_gives_the_same_result(command, folder, line):
    bars = load_bars("bars.csv")
    bars[bars.index < "2024-03-25"].tz_localize(None).to_csv("early.csv")
    first = json.loads(command(f"{line} --data early.csv --report r.html --json").stdout)
    words = repeat_command(folder / "r.html")
    again = json.loads(command([*words, "--json", *["--workers", "1"] * (words[0] != "backtest")]).stdout)
    for name in first.keys() - {"run", "looks", "stopped"}:
        assert again[name] == first[name]


@pytest.mark.parametrize("kind", ["optimize --combine worst", "walk-forward --train 5000 --test 2000"])
def test_a_run_on_several_markets_shows_each_and_can_be_repeated(command, folder, kind):
    load_bars("bars.csv").pipe(lambda bars: bars.iloc[::-1].set_axis(bars.index)).to_csv("reversed.csv")
    line = f"{kind} {SEARCH} --strategy strategies/odd.py --data bars.csv --data reversed.csv --json"
    first = json.loads(command(line).stdout)
    assert "would replace" in command("report last --out reversed.csv", status=2).stderr
    command("report last --out r.html")
    for name, each in first["markets"].items():
        total = metric_text("total_return", each["holdout"]["metrics"]["total_return"])
        assert f'<td>{name}</td><td class="evo-right">{total}<' in (folder / "r.html").read_text()
    drawn = [{trace["name"] for trace in each["data"]} for each in figures(folder / "r.html")]
    assert sum({"Price", "Stop", "Target"} <= names for names in drawn) == 2
    again = json.loads(command([*repeat_command(folder / "r.html"), "--json", "--workers", "1"]).stdout)
    assert (again["markets"], again["combine"]) == (first["markets"], first["combine"])


def test_an_unjudged_run_shows_nothing_of_its_held_out_bars(command, folder):
    tester = backtester_of(Backtest("ema_cross", load_bars("bars.csv")))
    runner = Runner(tester, SearchSettings(population=8, min_trades=1), Holdout())
    with runner.store_in("s.db"), Engine(workers=1) as engine:
        command("report last --store s.db --out drawn.html")
        runner.step(engine)
    command("report last --store s.db --out stepped.html")
    for name, charts in (("drawn.html", 0), ("stepped.html", 3)):
        assert "No verdict yet" in (folder / name).read_text()
        assert len(figures(folder / name)) == charts
        assert all(each["layout"]["xaxis"].get("type") != "date" for each in figures(folder / name))
    assert Store("s.db").run("last").summary() is None


def test_a_backtests_report_draws_each_stop_and_target(command, folder):
    line = "backtest --data bars.csv --strategy strategies/odd.py --to 2024-01-10 --slippage-bps 0 --report r.html"
    entries = [trade["entry_price"] for trade in json.loads(command(f"{line} --json").stdout)["trades"]]
    drawn = {trace["name"]: trace for trace in figures(folder / "r.html")[2]["data"]}
    for name, ratio in (("Stop", 0.99), ("Target", 1.02)):
        assert drawn[name]["y"][::3] == pytest.approx([ratio * price for price in entries])


@pytest.mark.parametrize("flag", ["--data many/a.csv", "--universe many"])
def test_a_backtests_report_has_the_warnings_from_reading_its_files(command, folder, flag):
    (folder / "many").mkdir()
    for name in ("a", "b"):
        load_bars("bars.csv").iloc[[*range(500), *range(900, 1_400)]].to_csv(f"many/{name}.csv")
    assert "a.csv has 1 gap" in command(f"backtest {flag} --strategy ema_cross --report r.html").stderr
    assert (folder / "r.html").read_text().count("a.csv has 1 gap") == 1


def test_results_without_trades_or_winners_have_a_report(command, folder):
    command("backtest --data bars.csv --param vol_z=99 --report none.html")
    assert len(figures(folder / "none.html")) == 3
    command(f"optimize --data bars.csv {SEARCH} --min-trades 9999 --report miss.html")
    assert "the best that fails them" in (folder / "miss.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("backtest --data bars.csv --report bars.csv", "would replace one of this command's inputs"),
        ("backtest --trades a --report a", "a file of its own"),
        ("optimize --strategy strategies/odd.py --report strategies/odd.py", "would replace"),
        ("walk-forward --report nowhere/r.html", "a folder that exists"),
        ("report last", "There is no store"),
    ],
)
def test_a_report_that_cannot_be_written_is_refused_before_any_work(command, folder, line, message):
    assert message in command(line, status=2).stderr
    assert not (folder / ".evoback").exists()


def test_help_imports_neither_streamlit_nor_plotly():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", CLI, "--help"], capture_output=True, text=True, check=True
    )
    assert "ui.terminal.serve_ui" in done.stderr
    assert not re.search("streamlit|plotly", done.stderr)
