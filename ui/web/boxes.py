"""The boxes of the forms, each under the name of its setting, which is also its flag on the command line.

Numbers are typed as text. A browser's own box for numbers drops a comma, and so reads 7,5 as 75.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import streamlit as st

from backtest import InputError
from backtest.errors import whole_number
from ui.web import state


class Box(NamedTuple):
    label: str
    empty: str
    """What holds while nothing is typed."""
    hint: str
    panel: str | None = None


READING, MARKETS = "How to read the file", "Portfolio and other markets"
INSTRUMENT, HOLDING = "Instrument and its costs", "Funding and borrowing"

ON_DATA = {
    "data": Box("Bars", "", "A file or a folder below the working folder, an upload, or synthetic bars."),
    "from": Box("From", "first bar", "Such as 2024-06-01, in UTC. Earlier bars warm up the indicators."),
    "to": Box("To", "last bar", "A date includes its whole day."),
    "timeframe": Box("Timeframe", "as it is", "Merge the bars into longer ones, such as 1h or 1d."),
    "calendar": Box("Calendar", "none", "The exchange, such as XNYS or CMES. Sessions and durations follow its hours."),
    "cash": Box("Cash", "10000", "The starting equity."),
    "fee_bps": Box("Fee, bps", "5", "On each fill; 5 is 0.05%."),
    "slippage_bps": Box("Slippage, bps", "5", "How far each fill moves against you."),
    "symbol": Box("Symbol", "the only one", "The market to read, from a file of several.", READING),
    "stamps": Box("Time stamps", "start", "`start` or `end` of each bar. NinjaTrader writes ends.", READING),
    "tz": Box("Time zone", "UTC", "The zone of times that state none, such as America/New_York.", READING),
    "date_format": Box("Date format", "detected", "Such as `%d/%m/%Y`.", READING),
    "decimal": Box("Decimal mark", "detected", "A point or a comma.", READING),
    "encoding": Box("Encoding", "detected", "Of a text file, such as `cp1252` or `utf-16`.", READING),
    "columns": Box("Columns", "detected", "`time,open,high,low,close,volume` in order, or `close=Last`.", READING),
    "adjust": Box("Adjust prices", "", "Scale all four prices to the adjusted close.", READING),
    "universe": Box("Portfolio", "", "Trade all the symbols of a folder, archive or table in one account.", MARKETS),
    "max_positions": Box("Max positions", "one for each market", "The most that are held at once.", MARKETS),
    "more": Box("More markets", "none", "Each has its own cash, and all get the same parameters.", MARKETS),
    "reference": Box("References", "none", "Bars that `bars.market(NAME)` reads, and that are not traded.", MARKETS),
    "instrument": Box(
        "Instrument", "none", "A future such as MES, a pair such as EURUSD, or a .toml file.", INSTRUMENT
    ),
    "point_value": Box("Point value", "1", "What one unit makes when the price rises by 1.", INSTRUMENT),
    "tick": Box("Tick", "none", "The smallest step of the price.", INSTRUMENT),
    "lot": Box("Lot", "none", "Quantities are rounded down to a multiple of this.", INSTRUMENT),
    "margin": Box("Margin", "none", "The equity that each unit needs.", INSTRUMENT),
    "fee_per_unit": Box("Fee per unit", "0", "On each fill, for each share or contract.", INSTRUMENT),
    "minimum_fee": Box("Minimum fee", "0", "The least that a fill pays.", INSTRUMENT),
    "slippage_ticks": Box("Slippage, ticks", "0", "How far each fill moves against you.", INSTRUMENT),
    "spread": Box("Spread", "0", "From bid to ask, in units of price. Or a column's name.", INSTRUMENT),
    "funding": Box("Funding", "0", "What a long pays in each period; 0.0001 is 0.01%. Or a column's name.", HOLDING),
    "funding_period": Box("Funding period", "8h", "The time that the funding rate is for.", HOLDING),
    "swap_long": Box("Swap, long", "0", "What a long pays a year, on its value; 0.02 is 2%.", HOLDING),
    "swap_short": Box("Swap, short", "0", "What a short pays a year. A negative one is received.", HOLDING),
    "borrow_rate": Box("Borrow rate", "0", "Yearly, on what is borrowed; 0.05 is 5%.", HOLDING),
}
MORE = "Early stopping and device"
BOXES = ON_DATA | {
    "strategy": Box("Strategy", "", "To add your own, start the workbench with `--strategies DIR`."),
    "objective": Box("Objective", "", "With several, the search keeps a Pareto front."),
    "combine": Box("Across markets", "", "Whether the mean of the markets' objectives counts, or the worst."),
    "population": Box("Population", "", "Candidates in a generation."),
    "generations": Box("Generations", "", "Where Run stops. Raise it to carry on."),
    "min_trades": Box("Min trades", "30", "The fewest that a winner may have in-sample."),
    "max_drawdown": Box("Max drawdown", "any", "The largest drawdown that a winner may have; 0.25 is 25%."),
    "holdout": Box("Holdout", "0.2", "The last share of the span, kept for the verdict; 0.2 is 20%."),
    "train": Box("Train", "half", "Bars, or a duration such as 180d, in each training span."),
    "test": Box("Test", "a tenth", "Bars, or a duration such as 60d, in each test span."),
    "anchored": Box("Anchored", "", "Start every training span at the first bar."),
    "refit": Box("Refit", "", "End with a search on the latest bars, whose winner is the one to trade."),
    "keep": Box("Keep", "", "At most so many strategies are kept and judged."),
    "blocks": Box("Blocks", "all", "The families of terms that rules are made of."),
    "seed": Box("Seed", "random", "The same seed gives the same result."),
    "permutations": Box("Permutations", "0", ""),
    "patience": Box("Patience", "none", "Stop after so many generations without a gain.", MORE),
    "time_limit": Box("Time limit", "none", "Stop after so many seconds.", MORE),
    "workers": Box("Workers", "", "Processes that simulate candidates. They change no result.", MORE),
    "device": Box("Device", "", "The CPU and a GPU give the same results.", MORE),
}


def names_in(panel: str) -> list[str]:
    return [name for name, box in BOXES.items() if box.panel == panel]


def quoted(name: str) -> str:
    """As a message names it."""
    return f"“{BOXES[name].label}”"


def text(name: str, default: object = "", *, of: str = "", empty: object = None, **options: Any) -> None:
    """Draws it. `of` begins the name of a setting that belongs to one file. `empty` replaces the box's own."""
    box, shown = BOXES[name], state.as_text(default)
    placeholder = shown or state.as_text(empty) or box.empty
    st.text_input(box.label, placeholder=placeholder, help=box.hint, **state.field(of + name, shown), **options)


def check(name: str, default: bool = False, *, of: str = "") -> None:
    st.checkbox(BOXES[name].label, help=BOXES[name].hint, **state.field(of + name, default))


def value(name: str, default: Any = None, *, of: str = "") -> Any:
    """A number if it reads as one. Other text is left for the library to accept or refuse."""
    if (typed := state.text(of + name)) is None:
        return default
    if re.fullmatch(r"[-+]?[\d.]*,[\d.,]*", typed):
        raise InputError(f"{quoted(name)} cannot read {typed}. Write numbers without a comma, such as 7.5 or 10000.")
    for kind in (int, float):
        with suppress(ValueError):
            return kind(typed)
    return typed


def count(name: str, default: int | None = None, *, of: str = "", **bounds: int) -> Any:
    given = value(name, default, of=of)
    return None if given is None else whole_number(given, quoted(name), **bounds)
