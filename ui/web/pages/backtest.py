"""The Backtest page: one set of parameters, in full."""

from dataclasses import replace
from typing import Any

import pandas as pd
import streamlit as st

from backtest.runs import (
    Backtester,
    PlottedResult,
    Result,
    benchmark,
    explain_few_trades,
    plotted,
    portfolio_figures,
    safe_csv,
)
from ui.charts.prices import around_trade, price_note
from ui.labels import price_text
from ui.report.document import document
from ui.sections.backtest import equity_sections, on_market, trade_text, traded_bars, trades_chart
from ui.sections.dates import Dates
from ui.sections.metrics import headline, markets_section, metrics_section, refusals
from ui.sections.portfolio import portfolio_section
from ui.sections.reports import backtest_label, backtest_report, backtest_subtitle, survivors
from ui.web import controls, loading, show, state
from ui.web.controls import PICKED
from ui.web.loading import Workbench
from ui.web.pages.analysis import analysis_panel
from ui.web.paths import without_upload_folders


def page(bench: Workbench) -> None:
    picked = state.settings().get(PICKED)
    name, tester = _from_run(bench, picked) if picked else _from_forms(bench)
    owner = PICKED if picked else name
    with st.sidebar:
        params = controls.parameter_controls(owner, tester.parameters)
        if params:
            st.button("Reset the parameters", type="tertiary", on_click=controls.reset_parameters, args=(owner,))
        tz = controls.display_zone()
    top = st.container(horizontal=True, vertical_alignment="center", wrap=False)
    with top:
        show.title(f"{name} on {backtest_label(tester)}", backtest_subtitle(tester, tz))
    if picked:
        show.notice("info", f"This candidate is from run {picked['run']}, and is shown in-sample only.")
    result = tester.run(params)
    of_files = [] if picked else loading.readings(controls.backtest_request(bench.paths)).warnings
    show.warnings(warnings := [*of_files, *tester.all_warnings([params]), *survivors(tester)])
    dated, whole = Dates.of(tester, tz), plotted(tester, result)
    show.part(headline(result.metrics))
    if not (tester.is_portfolio or tester.combined):
        shown, bars = dated([whole, tester.markets.members[0].bars])
        _prices_and_trades(traded_bars(shown, bars), shown)
    analysis_panel(dated(whole), tester.timeframe)
    show.sections(equity_sections(*dated([whole, benchmark(tester, result)])))
    show.sections([metrics_section({"Value": result.metrics}, refusals(result), of_portfolio=tester.is_portfolio)])
    if tester.is_portfolio:
        show.sections([portfolio_section(portfolio_figures(whole))])
        _one_of_the_basket(tester, whole, dated)
    elif tester.combined:
        _each_market(tester, result, dated)
    with top:
        warned = list(map(without_upload_folders, warnings))
        show.download("Report", "backtest.html", lambda: document(backtest_report(tester, result, tz, warned)))
        show.download("Trades", "trades.csv", lambda: safe_csv(whole.trades))


def _from_forms(bench: Workbench) -> tuple[str, Backtester]:
    with st.sidebar:
        controls.strategy_picker(bench.paths)
    about = controls.strategy_description(bench.paths)
    with st.sidebar:
        show.aside(about)
    tester = loading.backtester(controls.backtest_request(bench.paths), controls.strategy(bench.paths))
    return controls.strategy_name(), tester


def _from_run(bench: Workbench, picked: dict[str, Any]) -> tuple[str, Backtester]:
    st.sidebar.button("Back to my own settings", icon=":material/arrow_back:", on_click=state.forget, args=(PICKED,))
    run = bench.store.run(picked["run"])
    tester, names = loading.training(run, picked["fold"]), list(run.markets)
    controls.adopt(PICKED, tester.parameters, picked["params"])
    if tester.is_portfolio:
        return run.strategy.name, tester
    with st.sidebar:
        name = controls.market_picker(names) if len(names) > 1 else names[0]
    return run.strategy.name, tester.alone(tester.markets.members[names.index(name)])


def _each_market(tester: Backtester, result: Result, dated: Dates) -> None:
    markets = {market.name: market for market in tester.markets}
    each = {name: plotted(tester, result, market) for name, market in markets.items()}
    show.sections([markets_section({"Market": {name: own.metrics for name, own in each.items()}})])
    name = controls.market_picker(list(markets))
    shown, bars = dated([each[name], markets[name].bars])
    _prices_and_trades(traded_bars(shown, bars), shown, name)


def _one_of_the_basket(tester: Backtester, result: PlottedResult, dated: Dates) -> None:
    """The portfolio's own trades in it, not those that it would have made alone."""
    markets = {market.name: market for market in tester.markets.traded}
    name = controls.market_picker(list(markets))
    market = markets[name]
    own = replace(on_market(result, name), plots=tester.plots(market, result.params, market.times[-1]))
    bars, own = dated([market.bars.loc[market.span_times], own])
    _prices_and_trades(bars, own, name)


def _prices_and_trades(bars: pd.DataFrame, result: PlottedResult, market: str = "") -> None:
    trades = result.trades
    # A choice holds only for the result, or the bars, that it was made on.
    of_result = controls.digest(result.params, result.metrics, market)
    of_bars = controls.digest(len(bars), bars.index[0], bars.index[-1])
    view = state.settings().get("view", {})
    chosen = view["trade"] if view.get("of") == of_result else None
    if chosen is not None:
        shown = around_trade(bars, trades, chosen)
    else:
        shown = bars.iloc[view["first"] : view["last"] + 1] if view.get("of") == of_bars else bars

    with st.container(horizontal=True, vertical_alignment="bottom"):
        about = "Drag across the chart to look closer." if chosen is None else _about(trades, chosen)
        show.heading("Prices and trades", f"{about} {price_note(shown, trades)}")
        why_not = "The chart shows the whole span already." if shown is bars else None
        show.button("Whole span", why_not=why_not, on_click=state.forget, args=("view",))
    with st.container():
        if trades.empty:
            show.notice("info", _why_no_trade(result))
    figure = trades_chart(result, shown, chosen=chosen, height=400)
    figure.update_layout(dragmode="select", selectdirection="h")
    show.chart(figure, "prices", selection_mode="box", on_select=lambda: _zoom(bars, of_bars))
    if not trades.empty:
        _trade_table(trades, of_result, chosen)


def _why_no_trade(result: PlottedResult) -> str:
    if result.metrics["trades"]:  # a portfolio's dropped signals are those of all its markets
        return "The portfolio made no trade in this market."
    why = explain_few_trades(result.dropped_signals, 0, result.notes)
    return " ".join(["There was no trade.", *(why or ["The entry never signalled, or no order was reached."])])


def _zoom(bars: pd.DataFrame, of_bars: str) -> None:
    for box in st.session_state["chart-prices"].selection.box:
        start, end = sorted(pd.Timestamp(each) for each in box["x"])
        drawn = pd.DatetimeIndex(bars.index).tz_localize(None)
        first, last = int((drawn < start).sum()), int((drawn <= end).sum()) - 1
        if last > first:
            state.settings()["view"] = {"of": of_bars, "first": first, "last": last}


def _about(trades: pd.DataFrame, chosen: int) -> str:
    """With what the table has no room for."""
    trade = trades.iloc[chosen]
    levels = [f", {name} {price_text(trade[name])}" for name in ("stop", "target") if pd.notna(trade.get(name))]
    return f"{trade_text(trades, chosen)} {trade['bars']:,} bars, quantity {trade['quantity']:,.8g}{''.join(levels)}."


def _trade_table(trades: pd.DataFrame, of_result: str, chosen: int | None) -> None:
    def choose() -> None:
        state.settings()["view"] = {"of": of_result, "trade": st.session_state["trade"].row}

    column, times = st.column_config, pd.concat([trades["entry_time"], trades["exit_time"]])
    when = "YYYY-MM-DD" if (times == times.dt.normalize()).all() else "YYYY-MM-DD HH:mm"
    returns, return_column = show.number_column(trades["return"], "Return", "+.2%")
    columns: dict[str, Any] = {
        "show": column.ButtonColumn("", width=78, pinned=True, on_click=choose, key="trade"),
        "number": column.NumberColumn("#"),
        "side": "Side",
        "entry_time": column.DatetimeColumn("Entry", format=when, timezone=str(times.dt.tz)),
        "exit_time": column.DatetimeColumn("Exit", format=when, timezone=str(times.dt.tz)),
        "percent": return_column,
        "pnl": column.NumberColumn("Profit", format="%+.2f"),
        "reason": "Ended by",
        "entry_price": column.NumberColumn("Entry price", format=_price_format(trades["entry_price"])),
        "exit_price": column.NumberColumn("Exit price", format=_price_format(trades["exit_price"])),
    }
    labels = ["▶ Shown" if at == chosen else "Show" for at in range(len(trades))]
    rows = trades.assign(show=labels, number=trades.index + 1, percent=returns)
    show.grid(rows.reset_index(drop=True), columns, "trades", rows=6)


def _price_format(prices: pd.Series) -> str:
    """As `price_text`: prices on a tick stay exact."""
    return "%.10g" if all(float(f"{each:.10g}") == each for each in prices.head(100)) else "%.6g"
