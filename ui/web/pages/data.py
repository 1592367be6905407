"""The Data page: which bars, which span, and what trading costs."""

from typing import Any

import pandas as pd
import streamlit as st

from backtest import Costs, InputError
from backtest.data import find_span
from backtest.runs import describe_with_flaws
from ui.charts.prices import price_chart, price_note
from ui.labels import data_facts, flag, span_of
from ui.sections.dates import Dates
from ui.sections.model import Facts
from ui.web import controls, loading, show, state
from ui.web.loading import Workbench
from ui.web.paths import DATA_SUFFIXES, data_files, file_label, save_upload


def page(bench: Workbench) -> None:
    with st.sidebar:
        _source()
        _terms()
        _instrument()
        _holding_costs()
        if file := state.settings().get("file"):
            _reading_options(file)
    show.title("Edge or luck?", "Choose bars, evolve a strategy on most of them, and judge it on the rest.")
    if problem := st.session_state.pop("upload_problem", None):
        show.notice("error", problem)
    source = controls.data_source()
    reading = loading.reading(source.on_calendar(state.text("calendar")))
    bars, description = reading.bars, describe_with_flaws(reading)
    first, last = find_span(pd.DatetimeIndex(bars.index), state.text("from"), state.text("to"))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        controls.strategy_picker(bench.paths, width=280)
        st.button("Search for an edge", type="primary", on_click=state.go_to, args=("optimize", "start"))
        st.button("Backtest it once", on_click=_backtest_own)
    with show.plain_errors():
        show.aside(controls.strategy_description(bench.paths))
    dated = Dates([reading.source_index, bars.index])
    span = dated(bars.iloc[first : last + 1])
    name = source.label if source.file else "The demo market"
    show.heading(name, f"{len(span):,} bars, {span_of(span.index)}. {price_note(span)}")
    if source.file is None:
        show.notice("info", "These bars are synthetic, with a planted edge. Choose or upload a file to use your own.")
    for warning in description["warnings"]:
        show.notice("warning", warning)
    show.chart(price_chart(span, height=380), "market")
    if source.file:
        show.heading("How the file was understood", " ".join(description["notes"]))
        show.part(Facts(list(data_facts(dated(description)))))


def _backtest_own() -> None:
    state.forget(controls.PICKED)
    state.go_to("backtest")


def _source() -> None:
    state.choose(
        "Bars", "file", ["", *data_files()], "", words=lambda name: file_label(name) if name else "Demo market"
    )
    key = f"upload-{st.session_state.setdefault('uploads', 0)}"
    st.file_uploader("Or upload a file", DATA_SUFFIXES, key=key, on_change=_keep_upload, args=(key,))


def _keep_upload(key: str) -> None:
    """The upload becomes a file like any other, and the uploader is emptied."""
    if upload := st.session_state[key]:
        st.session_state["uploads"] += 1
        try:
            state.settings()["file"] = save_upload(upload.name, upload.getvalue())
        except InputError as error:
            st.session_state["upload_problem"] = str(error)


def _terms() -> None:
    with st.grid(2, min_column_width=110):
        st.text_input(
            "From",
            placeholder="first bar",
            help="Such as 2024-06-01, in UTC. Earlier bars warm up the indicators.",
            **state.field("from", ""),
        )
        st.text_input("To", placeholder="last bar", help="A date includes its whole day.", **state.field("to", ""))
        st.text_input(
            "Timeframe",
            placeholder="as it is",
            help="Merge the bars into longer ones, such as 1h or 1d.",
            **state.field("timeframe", ""),
        )
        hint = "The exchange, such as XNYS or CMES. Sessions, longer bars and durations then follow its hours."
        st.text_input("Calendar", placeholder="none", help=hint, **state.field("calendar", ""))
        money = {
            "cash": ("Cash", 1000.0, "The starting equity."),
            "fee_bps": ("Fee, bps", 1.0, "On each fill; 5 is 0.05%."),
            "slippage_bps": ("Slippage, bps", 1.0, "How far each fill moves against you."),
        }
        others: dict[str, Any] = {name: 0 for name in ("fee_per_unit", "slippage_ticks", "spread") if state.text(name)}
        defaults = vars(Costs(**others)) | {"cash": controls.CASH}
        for name, (label, step, hint) in money.items():
            st.number_input(label, 0.0, step=step, format="%g", help=hint, **state.field(name, defaults[name]))


def _instrument() -> None:
    boxes = {
        "instrument": ("Instrument", "none", "A CME future such as MES, or a currency pair such as EURUSD."),
        "point_value": ("Point value", "1", "What one unit makes when the price rises by 1."),
        "tick": ("Tick", "none", "The smallest step of the price."),
        "lot": ("Lot", "none", "Quantities are rounded down to a multiple of this."),
        "margin": ("Margin", "none", "The equity that each unit needs."),
        "fee_per_unit": ("Fee per unit", "0", "On each fill, for each share or contract."),
        "minimum_fee": ("Minimum fee", "0", "The least that a fill pays."),
        "slippage_ticks": ("Slippage, ticks", "0", "How far each fill moves against you."),
        "spread": ("Spread", "0", "From bid to ask, in units of price. Or a column's name."),
    }
    with st.expander("Instrument and its costs"), st.grid(2, min_column_width=110):
        for name, (label, empty, hint) in boxes.items():
            st.text_input(label, placeholder=empty, help=hint, **state.field(name, ""))


def _holding_costs() -> None:
    boxes = {
        "funding": ("Funding", "0", "What a long pays a short in each period; 0.0001 is 0.01%. Or a column's name."),
        "funding_period": ("Funding period", "8h", "The time that the funding rate is for."),
        "borrow_rate": ("Borrow rate", "0", "Yearly, on what is borrowed; 0.05 is 5%."),
        "swap_long": ("Swap, long", "0", "What a long pays a year, on its value; 0.02 is 2%."),
        "swap_short": ("Swap, short", "0", "What a short pays a year. A negative one is received."),
    }
    with st.expander("Funding and borrowing"):
        for name, (label, empty, hint) in boxes.items():
            st.text_input(label, placeholder=empty, help=hint, **state.field(name, ""))


def _reading_options(file: str) -> None:
    """They belong to one file: its zone or date format would misread the next."""
    boxes = {
        "symbol": ("Symbol", "the only one", "The market to read, from a file of several."),
        "stamps": ("Times mark the", "start", "`start` or `end` of each bar. NinjaTrader and TradeStation write ends."),
        "tz": ("Zone", "UTC", "The zone of times that state none, such as America/New_York."),
        "date_format": ("Date format", "detected", "Such as `%d/%m/%Y`."),
        "columns": (
            "Columns",
            "detected",
            "`time,open,high,low,close,volume` in order, or such as `close=Last`. `oi=OPENINT` keeps an extra one.",
        ),
        "decimal": ("Decimal mark", "detected", "A point or a comma."),
        "encoding": ("Encoding", "detected", "Of a text file, such as `cp1252` or `utf-16`."),
    }
    with st.expander("How to read the file"):
        for name, (label, empty, hint) in boxes.items():
            st.text_input(
                f"{label} `{flag(name)}`", placeholder=empty, help=hint, **state.field(f"read/{file}/{name}", "")
            )
        hint = "Scale all four prices to the adjusted close."
        st.checkbox("Adjust `--adjust`", help=hint, **state.field(f"read/{file}/adjust", False))
