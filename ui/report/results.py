"""The sections that show one backtest."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from backtest import Backtest
from backtest.runs.store.reading import StoredResult
from backtest.simulation.result import Result
from ui.charts.equity import drawdown_chart, equity_chart
from ui.charts.prices import around_trade, price_chart, price_note
from ui.labels import METRICS, metric_text, span_text, time_text
from ui.report.markup import Html, Section, figures, table, tag
from ui.report.months import monthly_table

Metrics = Mapping[str, Any]

HEADLINE = ("total_return", "buy_and_hold_return", "sharpe", "max_drawdown", "trades", "win_rate")
_MOST_ROWS = 1_000


def with_plots(test: Backtest, result: Result) -> StoredResult:
    """A fresh result in the form that the store gives, so that one set of sections serves both."""
    return StoredResult(
        params=result.params,
        metrics=result.metrics,
        refused_entries=result.refused_entries,
        trades=result.trades.join(result.levels),
        equity=result.equity,
        plots=test._plots(result.params).loc[result.equity.index[0] :],
    )


def traded_bars(result: StoredResult, bars: pd.DataFrame) -> pd.DataFrame:
    return bars.loc[result.equity.index[0] : result.equity.index[-1]]


def span_of(times: pd.Index) -> str:
    return span_text({"from": times[0].isoformat(), "to": times[-1].isoformat()}) + " UTC"


def headline(metrics: Metrics) -> Html:
    return figures((METRICS[name].label, metric_text(name, metrics[name])) for name in HEADLINE)


def metrics_section(columns: Mapping[str, Metrics], note: str = "") -> Section:
    rows = [
        [metric.label, *(metric_text(name, each.get(name)) for each in columns.values()), metric.meaning]
        for name, metric in METRICS.items()
    ]
    return Section("Metrics", note, [table(["Metric", *columns, ""], rows, remarks=True)])


def refusals(result: StoredResult) -> str:
    return (
        f"Entries refused because a stop or target was missing, or not on its side of the open: "
        f"{result.refused_entries:,}."
    )


def equity_section(result: StoredResult, close: pd.Series, where: str) -> Section:
    """`close` is what buy-and-hold holds. `where` ends the title, as in " on unseen bars"."""
    return Section(f"Equity{where}", "After costs. Buy-and-hold pays none.", [equity_chart(result.equity, close)])


def equity_sections(result: StoredResult, close: pd.Series, where: str = "") -> list[Section]:
    equity = result.equity
    return [
        equity_section(result, close, where),
        Section(f"Drawdown{where}", "", [drawdown_chart(equity)]),
        Section(f"Monthly returns{where}", "The first and last may be partial.", [monthly_table(equity)]),
    ]


def price_section(result: StoredResult, bars: pd.DataFrame, where: str) -> Section:
    bars, trades = traded_bars(result, bars), result.trades
    return Section(f"Prices and trades{where}", price_note(bars, trades), [price_chart(bars, trades, result.plots)])


def trade_sections(result: StoredResult, bars: pd.DataFrame, where: str = "") -> list[Section]:
    """All trades on the candles, the best and the worst from close by, and their table."""
    bars, trades, plots = traded_bars(result, bars), result.trades, result.plots
    sections = [price_section(result, bars, where)]
    if trades.empty:
        return sections
    returns = trades["return"].to_numpy()
    for at, word in {int(returns.argmax()): "best", int(returns.argmin()): "worst"}.items():
        near = around_trade(bars, trades, at)
        chart = price_chart(near, trades, plots, chosen=at, height=320)
        name = f"The {word} trade" if len(trades) > 1 else "The only trade"
        sections.append(Section(name, f"{trade_text(trades, at)} {price_note(near, trades)}", [chart]))
    return [*sections, trade_table(trades, where)]


def trade_text(trades: pd.DataFrame, position: int) -> str:
    trade = trades.iloc[position]
    span = span_of(pd.Index([trade["entry_time"], trade["exit_time"]]))
    return f"Trade {position + 1:,}: {trade['side']}, {span}, {trade['return']:+.2%} ({trade['reason']})."


def trade_table(trades: pd.DataFrame, where: str) -> Section:
    latest, market = trades.tail(_MOST_ROWS), ["market"] * ("market" in trades)
    rows = [
        [
            f"{number:,}",
            *(trade[name] for name in (*market, "side", "reason")),
            *(time_text(trade[f"{end}_time"].isoformat()) for end in ("entry", "exit")),
            *(f"{trade[f'{end}_price']:.6g}" for end in ("entry", "exit")),
            f"{trade['bars']:,}",
            f"{trade['pnl']:+,.2f}",
            f"{trade['return']:+.2%}",
        ]
        for number, trade in enumerate(latest.to_dict("records"), len(trades) - len(latest) + 1)
    ]
    words = ("#", *map(str.capitalize, market), "Side", "Ended by", "Entry", "Exit")
    body = table((*words, "Entry price", "Exit price", "Bars", "Profit", "Return"), rows, left=len(words))
    cut = f"The last {len(latest):,} of {len(trades):,}. `backtest --trades FILE` writes them all."
    note = cut if len(latest) < len(trades) else f"{len(trades):,} in all."
    return Section(f"Trades{where}", f"{note} Times are UTC.", [tag("div", body, kind="evo-long")])
