"""The Data page: which bars, which span, and what trading costs."""

import streamlit as st

from backtest.data import Reading
from backtest.runs import Backtester, BacktestRequest
from backtest.strategy import DISCOVERY_TEMPLATE
from ui.charts.prices import price_chart, price_note
from ui.labels import account_words, costs_text, data_facts, names_text, span_of
from ui.sections.dates import Dates
from ui.sections.model import Facts
from ui.sections.reports import survivors
from ui.web import controls, loading, markets, show, state
from ui.web.loading import Workbench
from ui.web.pages import data_form, orders


def page(bench: Workbench) -> None:
    with st.sidebar:
        data_form.main_boxes()
    show.title("Edge or luck?", "Choose bars, evolve a strategy on most of them, and judge it on the rest.")
    if problem := st.session_state.pop("upload_problem", None):
        show.notice("error", problem)
    with st.container(), show.plain_errors():
        _preview(bench)
    with st.sidebar:
        data_form.panels()


def _preview(bench: Workbench) -> None:
    request, tester = markets.bars_request(), None
    read = loading.readings(request)
    with st.container(), show.plain_errors():  # the template has no windows, so it suits any bars
        tester = loading.backtester(markets.trading_request(), loading.strategy(bench.paths, DISCOVERY_TEMPLATE))
    _actions(bench, None if tester else orders.FIX_IT)
    if not markets.is_file():
        show.notice("info", "These bars are synthetic, with a planted edge. Choose or upload a file to use your own.")
    show.warnings([*read.warnings, *([*tester.flaw_warnings(), *survivors(tester)] if tester else ())])
    name = next(iter(read.markets))
    if len(read.markets) > 1:
        name = _one_of_several(request, list(read.markets))
    _market(name if markets.chosen() else "The demo market", read.markets[name], tester)
    if markets.is_file():
        reading = read.markets[name]
        show.heading("How the file was understood", " ".join(reading.description["notes"]))
        show.part(Facts(list(data_facts(_dates(reading)(reading.description)))))


def _actions(bench: Workbench, problem: str | None) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        controls.strategy_picker(bench.paths, width=280)
        why_not = problem or orders.why_no_other_run(bench)
        show.button("Search for an edge", type="primary", why_not=why_not, on_click=orders.give, args=("start",))
        show.button("Backtest it once", why_not=problem, on_click=_backtest_own)
    with show.plain_errors():
        show.aside(controls.strategy_description(bench.paths))


def _backtest_own() -> None:
    state.forget(controls.PICKED)
    state.go_to("backtest")


def _one_of_several(request: BacktestRequest, names: list[str]) -> str:
    how = "in one account" if request.is_portfolio else "each with its own cash"
    with st.container(horizontal=True, vertical_alignment="bottom"):
        show.heading(f"{len(names):,} markets, {how}", names_text(names))
        return controls.market_picker(names, width=200)


def _market(name: str, reading: Reading, tester: Backtester | None) -> None:
    """Within the span, unless the settings are refused or it has no bars there."""
    traded = [each for each in tester.markets.traded if name == each.name or not markets.chosen()] if tester else []
    span = _dates(reading)(reading.bars.loc[traded[0].span_times] if traded else reading.bars)
    show.heading(name, f"{len(span):,} bars, {span_of(span.index)}. {price_note(span)}")
    show.chart(price_chart(span, height=340), "market")
    if tester:
        asked = BacktestRequest.of(tester)
        show.aside(f"Traded with {' · '.join([*account_words(asked), costs_text(asked.terms)])}.")


def _dates(reading: Reading) -> Dates:
    return Dates([reading.source_index, reading.bars.index])
