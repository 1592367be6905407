"""The sidebars' own boxes, without a browser."""

import sys
from pathlib import Path

import pytest
from streamlit.testing.v1 import AppTest

from backtest.runs import WalkForward
from tests.support.processes import PATIENCE
from tests.web.samples import ODD_FILE
from ui.web import boxes
from ui.web.loading import Defaults, Workbench
from ui.web.pages import data_form, search_form
from ui.web.paths import Paths
from ui.web.searching.supervisor import Searches


@pytest.fixture
def drawn(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # Streamlit puts its script there

    def script(draw):
        draw()

    def start(draw, **session):
        app = AppTest.from_function(script, args=(draw,), default_timeout=PATIENCE)
        for name, value in session.items():
            app.session_state[name] = value
        assert not app.run().exception
        return app

    return start


def labelled(widgets, label):
    (found,) = [each for each in widgets if each.label == label]
    return found


def test_refit_and_across_markets_reach_the_request(drawn):
    bench, requests = Workbench(Paths(Path("runs.db"), None), Searches(Path("runs.db")), Defaults(8, "cpu")), []

    def draw():
        search_form.main_boxes(bench)
        requests.append(search_form.draft(bench, search_form.pace(bench)).request)

    app = drawn(draw, settings={"file": "bars.csv", "read/bars.csv/more": [ODD_FILE], "method": "Walk-forward"})
    labelled(app.checkbox, "Refit").check().run()
    labelled(app.selectbox, "Across markets").select("worst").run()
    app.session_state["settings"]["read/bars.csv/more"] = []  # the box goes, and must then count for nothing
    app.run()
    assert [each.method for each in requests] == [WalkForward(), *[WalkForward(refit=True)] * 3]
    assert [each.search.combine for each in requests] == ["mean", "mean", "worst", "mean"]


def test_an_empty_box_shows_the_instruments_own_value(drawn):
    app = drawn(data_form.panels, settings={"instrument": "MES"}, **{f"panel/{boxes.INSTRUMENT}": True})
    shown = [labelled(app.text_input, label).placeholder for label in ("Point value", "Tick", "Lot", "Margin")]
    assert shown == ["5", "0.25", "1", "none"]
