import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
import talib
from typer.testing import CliRunner

import cli
import features as f
from backtest import Backtest, Engine, optimize
from backtest.data import demo_bars
from backtest.optimizer_multicore import _shared_engine

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def python_in(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), flags=re.S))


@pytest.mark.parametrize("page", ["README.md", "docs/strategies.md"])
def test_the_example_strategy_trades(page, tmp_path):
    (tmp_path / "example.py").write_text(python_in(page))
    assert Backtest(tmp_path / "example.py", demo_bars()).run().metrics["trades"] > 10


@pytest.mark.parametrize("file", sorted(ROOT.glob("docs/examples/*.py")), ids=lambda file: file.stem)
def test_an_example_is_short_listed_and_can_be_searched(file):
    assert len(file.read_text().splitlines()) < 40
    assert file.name in (ROOT / "docs/strategies.md").read_text(encoding="utf-8")
    test = Backtest(file, demo_bars()[:12_000])
    run = optimize(test, population=12, generations=2, min_trades=10, seed=1, engine=Engine(workers=1))
    assert run.qualified
    assert run.best.metrics["sharpe"] == run.trials["fitness"].max()


def test_the_example_of_an_own_indicator_is_talibs():
    kama, bars = runpy.run_path(ROOT / "docs/examples/kama_trend.py")["kama"], demo_bars()[:3_000]
    found = f.build_features(bars, lambda b: {"kama": kama(b.close, 30)})["kama"]
    np.testing.assert_allclose(found, talib.KAMA(bars.close, 30), rtol=1e-9)


def test_the_tutorial_leads_from_a_csv_to_a_signal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo_bars().to_csv("bars.csv")
    printed = {}
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), flags=re.S):
        if kind == "python":
            Path("rebound.py").write_text(block)
        for _, *arguments in map(shlex.split, block.splitlines() if kind == "sh" else []):
            result = CliRunner().invoke(cli.app, arguments, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            printed[arguments[0]] = result.stdout
    assert list(printed) == ["data", "new", "backtest", "optimize", "report", "signal"]
    assert "Verdict: Edge" in printed["optimize"]  # the demo market has this rebound planted in it
    assert "Position" in printed["signal"]
    assert all("<html" in Path(name).read_text("utf-8")[:200] for name in ("backtest.html", "run.html"))


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    demo_bars()[:5000].to_csv("bars.csv")
    Path("page.py").write_text(python_in("docs/python.md"))
    names = runpy.run_path("page.py")
    _shared_engine.cache_clear()  # or its workers would outlive the test
    assert (len(names["table"]), names["population"].generation, list(names["frame"])) == (28, 3, ["ema", "up"])


def test_the_portfolio_page_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(
        python_in("docs/portfolios.md").replace("seed=1", "seed=1, engine=engine"), {"engine": Engine(workers=1)}, names
    )
    assert names["result"].positions.max() == 5
    assert names["run"].qualified


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
