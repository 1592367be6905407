"""The charts and the trades of one backtest."""

from typing import Any

import pandas as pd

from backtest.runs import PlottedResult
from ui.charts.equity import drawdown_chart, equity_chart
from ui.charts.prices import around_trade, price_chart, price_note
from ui.charts.style import Figure
from ui.labels import span_of, zone_text
from ui.sections.metrics import trades_table
from ui.sections.model import MonthlyReturns, Section

_MOST_ROWS = 1_000


def traded_bars(result: PlottedResult, bars: pd.DataFrame) -> pd.DataFrame:
    return bars.loc[result.equity.index[0] : result.equity.index[-1]]


def equity_section(result: PlottedResult, close: pd.Series, where: str) -> Section:
    """`close` is what buy-and-hold holds. `where` ends the title, as in " out of sample"."""
    return Section(f"Equity{where}", "After costs. Buy-and-hold pays none.", [equity_chart(result.equity, close)])


def equity_sections(result: PlottedResult, close: pd.Series, where: str = "") -> list[Section]:
    equity = result.equity
    return [
        equity_section(result, close, where),
        Section(f"Drawdown{where}", "", [drawdown_chart(equity)]),
        Section(f"Monthly returns{where}", "The first and last may be partial.", [MonthlyReturns(equity)]),
    ]


def trades_chart(result: PlottedResult, bars: pd.DataFrame, **options: Any) -> Figure:
    return price_chart(bars, result.trades, result.plots, fills=result.fills, levels=result.bar_levels, **options)


def price_section(result: PlottedResult, bars: pd.DataFrame, where: str) -> Section:
    bars, trades = traded_bars(result, bars), result.trades
    return Section(f"Prices and trades{where}", price_note(bars, trades), [trades_chart(result, bars)])


def trade_sections(result: PlottedResult, bars: pd.DataFrame, where: str = "") -> list[Section]:
    """All trades on the candles, the best and the worst from close by, and their table."""
    bars, trades = traded_bars(result, bars), result.trades
    sections = [price_section(result, bars, where)]
    if trades.empty:
        return sections
    returns = trades["return"].to_numpy()
    for at, word in {int(returns.argmax()): "best", int(returns.argmin()): "worst"}.items():
        near = around_trade(bars, trades, at)
        chart = trades_chart(result, near, chosen=at, height=320)
        name = f"The {word} trade" if len(trades) > 1 else "The only trade"
        sections.append(Section(name, f"{trade_text(trades, at)} {price_note(near, trades)}", [chart]))
    return [*sections, trades_section(trades, where)]


def trade_text(trades: pd.DataFrame, position: int) -> str:
    trade = trades.iloc[position]
    span = span_of([trade["entry_time"], trade["exit_time"]])
    return f"Trade {position + 1:,}: {trade['side']}, {span}, {trade['return']:+.2%} ({trade['reason']})."


def trades_section(trades: pd.DataFrame, where: str) -> Section:
    latest: list[Any] = trades.tail(_MOST_ROWS).to_dict("records")
    cut = f"The last {len(latest):,} of {len(trades):,}. `backtest --trades FILE` writes them all."
    note = cut if len(latest) < len(trades) else f"{len(trades):,} in all."
    zone = zone_text(latest[0]["entry_time"])
    return Section(f"Trades{where}", f"{note} Times are {zone}.", [trades_table(latest, len(trades))])
