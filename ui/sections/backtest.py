"""The charts and the trades of one backtest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

from backtest.runs import PlottedResult
from ui.charts.equity import drawdown_chart, equity_chart, exposure_chart, positions_chart
from ui.charts.prices import around_trade, price_chart, price_note
from ui.charts.style import Figure
from ui.labels import span_of, zone_text
from ui.sections.analysis import drawdowns_tables
from ui.sections.metrics import trades_table
from ui.sections.model import MonthlyReturns, Section

_MOST_ROWS = 1_000


def traded_bars(result: PlottedResult, bars: pd.DataFrame) -> pd.DataFrame:
    return bars.loc[result.equity.index[0] : result.equity.index[-1]]


def equity_section(result: PlottedResult, close: pd.Series, where: str) -> Section:
    """`close` is what buy-and-hold holds. `where` ends the title, as in " out-of-sample"."""
    basket = ", and puts an equal share into each market at its first close" * result.is_portfolio
    note = f"After costs. Buy-and-hold pays none{basket}."
    return Section(f"Equity{where}", note, [equity_chart(result.equity, close)])


def equity_sections(result: PlottedResult, close: pd.Series, where: str = "") -> list[Section]:
    equity, deepest = result.equity, drawdowns_tables(result.equity)
    lengths = "The table has the deepest, each from its peak to its recovery."
    return [
        equity_section(result, close, where),
        Section(f"Drawdown{where}", lengths * bool(deepest), [drawdown_chart(equity), *deepest]),
        Section(f"Monthly returns{where}", "The first and last may be partial.", [MonthlyReturns(equity)]),
        *holdings_sections(result, where),
    ]


def trades_chart(result: PlottedResult, bars: pd.DataFrame, **options: Any) -> Figure:
    return price_chart(bars, result.trades, result.plots, fills=result.fills, levels=result.bar_levels, **options)


def price_section(result: PlottedResult, bars: pd.DataFrame, where: str) -> Section:
    bars, trades = traded_bars(result, bars), result.trades
    return Section(f"Prices and trades{where}", price_note(bars, trades), [trades_chart(result, bars)])


def trade_sections(result: PlottedResult, bars: pd.DataFrame, where: str = "") -> list[Section]:
    """All trades on the candles, the best and the worst from close by, and their table."""
    bars = traded_bars(result, bars)
    close_ups = [_close_up(title, result, bars, at) for at, title in _best_and_worst(result.trades).items()]
    return [price_section(result, bars, where), *close_ups, *trades_sections(result.trades, where)]


def holdings_sections(result: PlottedResult, where: str = "") -> list[Section]:
    """A portfolio's. Any other result has none."""
    if not result.is_portfolio:
        return []
    note = "The value of all positions at each close. Shorts add to it as longs do."
    return [
        Section(f"Exposure{where}", note, [exposure_chart(result.holdings["exposure"])]),
        Section(f"Positions{where}", "", [positions_chart(result.holdings["positions"])]),
    ]


def basket_trade_sections(
    result: PlottedResult, bars_of: Callable[[str], pd.DataFrame], where: str = ""
) -> list[Section]:
    """A portfolio's best and worst trade on their markets' candles, and the table of all."""
    trades, sections = result.trades, []
    for at, title in _best_and_worst(trades).items():
        name = trades["market"].iloc[at]
        among_own = int((trades["market"].iloc[:at] == name).sum())
        bars = traded_bars(result, bars_of(name))
        sections.append(_close_up(f"{title}, in {name}", on_market(result, name), bars, among_own))
    return [*sections, *trades_sections(trades, where)]


def on_market(result: PlottedResult, name: str) -> PlottedResult:
    """A portfolio's, with only that market's trades and fills. The index still numbers them among all."""
    trades, fills = (each[each["market"] == name] for each in (result.trades, result.fills))
    return replace(result, trades=trades, fills=fills)


def _best_and_worst(trades: pd.DataFrame) -> dict[int, str]:
    """Their titles, by position."""
    returns = trades["return"].to_numpy()
    if len(returns) < 2:
        return dict.fromkeys(range(len(returns)), "The only trade")
    return {int(returns.argmax()): "The best trade", int(returns.argmin()): "The worst trade"}


def _close_up(title: str, result: PlottedResult, bars: pd.DataFrame, at: int) -> Section:
    near = around_trade(bars, result.trades, at)
    note = f"{trade_text(result.trades, at)} {price_note(near, result.trades)}"
    return Section(title, note, [trades_chart(result, near, chosen=at, height=320)])


def trade_text(trades: pd.DataFrame, position: int) -> str:
    trade = trades.iloc[position]
    span = span_of([trade["entry_time"], trade["exit_time"]])
    text = f"Trade {trades.index[position] + 1:,}: {trade['side']}, {span}, {trade['return']:+.2%} ({trade['reason']})."
    forms = {"mae": ".2%", "mfe": ".2%", "r": "+.2f"}
    known = [f"{name.upper()} {trade[name]:{form}}" for name, form in forms.items() if pd.notna(trade.get(name))]
    return f"{text} {', '.join(known)}." if known else text


def trades_sections(trades: pd.DataFrame, where: str = "") -> list[Section]:
    """Their table, if there are any."""
    if trades.empty:
        return []
    latest: list[Any] = trades.tail(_MOST_ROWS).to_dict("records")
    cut = f"The last {len(latest):,} of {len(trades):,}. `backtest --trades FILE` writes them all."
    note = cut if len(latest) < len(trades) else f"{len(trades):,} in all."
    zone = zone_text(latest[0]["entry_time"])
    return [Section(f"Trades{where}", f"{note} Times are {zone}.", [trades_table(latest, len(trades))])]
