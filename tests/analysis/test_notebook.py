"""What a notebook sees of results and runs, and heat maps."""

import ast
import html
import json
import pickle
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from plotly.graph_objects import Figure

from backtest import (
    Backtest,
    Choice,
    Engine,
    Float,
    InputError,
    Int,
    Portfolio,
    Rules,
    Side,
    demo_bars,
    discover,
    optimize,
    walk_forward,
)
from backtest.runs import Store
from tests.support.bars import random_bars
from tests.support.strategies import strategy_of
from ui.labels import metric_text

DOCS = Path(__file__).parents[2] / "docs"
BARS, OTHER = random_bars(1, 1_200, price=1_000), random_bars(2, 1_200, price=500)
MARKUP = "<img src=x onerror=alert(1)>"
SMALL = {"population": 10, "generations": 2, "min_trades": 5, "seed": 1, "engine": Engine(workers=1)}


def define(kit, bars, trades, stop, note):
    side = Side(bars.volume < 20, stop=kit.Level.distance(stop), max_hold=trades)
    return Rules(long=side, require=trades != 4)


Sample = strategy_of(define, trades=Int(1, 8), stop=Float(1, 9), note=Choice([MARKUP, None, 1]))


@pytest.fixture(scope="module")
def run():
    return optimize(Backtest(Sample, BARS), **SMALL)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def page_of(shown):
    """Without Plotly's own script."""
    shown.report("page.html")
    return Path("page.html").read_text(encoding="utf-8").partition("</main>")[0]


def test_the_tutorial_notebook_runs(monkeypatch):
    monkeypatch.setattr("backtest.execution.engine.usable_cores", lambda: 1)
    names, shown = {"__name__": "__main__"}, []
    for cell in json.loads((DOCS / "tutorial.ipynb").read_text(encoding="utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = ast.parse("".join(cell["source"])).body
            exec(compile(ast.Module([*statements, *[last] * (type(last) is not ast.Expr)], []), "cell", "exec"), names)
            shown.append(eval(ast.unparse(last), names) if type(last) is ast.Expr else None)
    assert sum(isinstance(each, Figure) for each in shown) == 2
    assert not any(each.empty for each in shown if isinstance(each, pd.DataFrame | pd.Series))
    assert "Verdict: Edge" in names["run"]._repr_html_()  # the demo market has this rebound planted in it
    assert "Heat map around the winner" in Path("rebound.html").read_text(encoding="utf-8")


def test_the_analysis_page_runs():
    names = {"engine": SMALL["engine"]}
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / "analysis.md").read_text(encoding="utf-8"), flags=re.S)
    exec(code.replace("seed=1", "seed=1, engine=engine"), names)
    assert names["run"].qualified


def test_a_result_shows_its_figures_and_users_text_as_text():
    result = Backtest(Sample, BARS).run({"trades": 3, "note": MARKUP})
    assert repr(result).startswith(f"<Result total_return={result.metrics['total_return']:+.2%}, sharpe=")
    for page in (result._repr_html_(), page_of(result)):
        assert f"<strong>{metric_text('sharpe', result.metrics['sharpe'])}</strong>" in page
        assert ("&lt;img src=x" in page, MARKUP in page) == (True, False)


def test_every_kind_is_short_plots_its_equity_and_survives_pickling(run):
    two = {"one": Backtest(Sample, BARS), "two": Backtest(Sample, OTHER)}
    walked, basket = walk_forward(two, train=600, test=300, **SMALL), Portfolio(Sample, {"A": BARS, "B": OTHER})
    own, held = walked.markets["two"].holdout, basket.run({"trades": 3})
    for shown, result in ((run, run.holdout), (walked, walked.holdout), (own, own), (held, held)):
        copy = pickle.loads(pickle.dumps(shown))
        assert (len(repr(shown)) < 160, repr(copy), copy.plot().data[1].name) == (True, repr(shown), "Strategy")
        assert metric_text("total_return", result.metrics["total_return"]) in copy._repr_html_()
        bought, equity, fall = (np.array(each["y"]) for each in shown.plot().data)
        np.testing.assert_array_equal(equity, result.equity)
        assert bought[-1] / bought[0] - 1 == pytest.approx(result.metrics["buy_and_hold_return"])
        assert -fall.min() == pytest.approx(result.metrics["max_drawdown"])
        with pytest.raises(InputError, match="pickled"):
            copy.report("page.html")
    assert "Verdict: " in page_of(own)


def test_a_runs_report_needs_no_store(run):
    stored = optimize(Backtest(Sample, BARS), store="runs.db", **SMALL)
    pages = page_of(run), page_of(stored).replace(stored.id, "in Python")
    numbers = [re.findall(r'<td class="evo-right">.*?</td>|application/json">.*?</script>', each) for each in pages]
    assert numbers[0] == [each for each in numbers[1] if each in numbers[0]] != []
    assert Store("runs.db").run("last").summary()["looks"]["count"] == 1
    with pytest.raises(InputError, match="would replace"):
        stored.report("runs.db")
    with pytest.raises(InputError, match="folder that exists"):
        run.report("nowhere/page.html")


def test_a_heat_map_is_backtests_on_the_training_bars(run):
    table, winner = run.heat_map("trades", "stop", metric="total_return"), run.best.params
    assert table.loc[winner["stop"], winner["trades"]] == run.best.metrics["total_return"]
    assert list(table.columns) == [each for each in range(1, 9) if abs(each - winner["trades"]) <= 4]
    assert (np.diff(table.index), table.index.min() >= 1, table.index.max() <= 9) == (pytest.approx(0.4), True, True)
    training = Backtest(Sample, BARS[:960])
    for stop in table.index[[0, -1]]:
        expected = training.run_many([winner | {"stop": stop, "trades": each} for each in table.columns])
        np.testing.assert_array_equal(table.loc[stop], expected.total_return)
    assert table[4].isna().all()
    assert list(run.heat_map("note", "stop").columns) == [MARKUP, None, 1]
    for names, message in ((("stop", "stop"), "two different"), (("stops", "note"), "'stop'")):
        with pytest.raises(InputError, match=message):
            run.heat_map(*names)


@pytest.fixture
def frames(monkeypatch):
    """Stands in for IPython in a kernel, and gives all that is displayed. Every search counts as a long one."""
    shown = []

    def display(content, **_):
        shown.append(content["text/html"])
        return SimpleNamespace(update=display)

    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=object())))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display, DisplayHandle=object))
    for name in ("_SECONDS_BEFORE_SHOWING", "_SECONDS_BETWEEN_FRAMES"):
        monkeypatch.setattr(f"ui.notebook_progress.{name}", 0)
    monkeypatch.setattr("ui.notebook_progress.display", display)
    return shown


def test_a_search_shows_its_progress_and_then_clears_it(run, frames):
    assert optimize(Backtest(Sample, BARS), **SMALL).trials.equals(run.trials)
    assert re.match(r'<div><progress value="0.500".*</progress>gen 1/2, best sharpe', frames[0])
    assert ("gen 2/2" in frames[1], "verdict: " in frames[-2], frames[-1]) == (True, True, "")


def test_a_discovery_shows_its_progress_and_its_strategies(frames):
    found = discover(demo_bars()[:2_500], keep=1, **SMALL | {"population": 30})
    assert ("gen 1/2" in frames[0], frames[-1]) == (True, "")
    assert repr(found).startswith(f"<DiscoveryRun strategies={len(found.strategies)}, edges=")
    for page in (found._repr_html_(), page_of(found.strategies[-1].holdout)):
        assert html.escape(found.strategies[-1].params["entry"]) in page


def test_run_many_with_params():
    test, candidates = Backtest(Sample, BARS), [{"trades": 2, "note": None}, {"trades": 4, "note": 1, "stop": 2.5}]
    table = test.run_many(candidates, with_params=True)
    assert table.iloc[:, :3].to_dict("list") == {"param_trades": [2, 4], "stop": [5, 2.5], "note": [None, 1]}
    pd.testing.assert_frame_equal(table.iloc[:, 3:], test.run_many(candidates))
    assert list(test.run_many([], with_params=True)) == list(table)
