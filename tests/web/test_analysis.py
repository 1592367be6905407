"""The workbench's trade analysis and heat map, against Python's."""

from playwright.sync_api import expect

from backtest import Backtest, Engine, load_bars, optimize
from tests.web.driver import serving
from tests.web.samples import MARKUP
from ui.labels import metric_text
from ui.web.state import encode


def test_the_panels_show_what_python_gives(folder, open_tab):
    test = Backtest("strategies/odd.py", load_bars("bars.csv"))
    run = optimize(test, population=8, generations=1, seed=1, engine=Engine(workers=1), store=".evoback/runs.db")
    with serving(folder) as server:
        tab = open_tab(f"{server.url}/runs?s={encode({'opened': [run.id]})}", server.url)
        expect(tab.card("1 in 20 is deeper than")).to_have_text(f"{run.holdout.monte_carlo().quantile(0.95):.2%}")
        tab.sees("Heat map of two parameters").click()
        tab.choose("Across", "mode")
        chart = tab.plot("Heat-map-around-the-winner")
        expect(chart.locator(".xtick text")).to_have_text([MARKUP, "None", "2"])
        sharpes = run.heat_map("mode", "_fast_").to_numpy().ravel()
        expect(chart.locator(".textpoint text")).to_have_text([metric_text("sharpe", each) for each in sharpes])

        tab.press("Backtest the winner")
        tab.sees("Trade analysis").click()
        expect(tab.card("Half are deeper than")).to_have_text(f"{run.best.monte_carlo().median():.2%}")
        assert "Traceback" not in server.log
