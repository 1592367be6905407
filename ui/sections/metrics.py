"""The sections that give a result's figures. They need no charts, so the terminal shows them too."""

from collections.abc import Mapping, Sequence
from typing import Any

from backtest.runs import CAUSES, PlottedResult, Result, explain_few_trades
from ui.labels import METRICS, OF_A_PORTFOLIO, metric_label, metric_text, number_text, price_text, time_text
from ui.sections.model import Cards, Section, Table

Metrics = Mapping[str, Any]
_HEADLINE = ("total_return", "buy_and_hold_return", "sharpe", "max_drawdown", "trades", "win_rate")


def headline(metrics: Metrics) -> Cards:
    return Cards([(metric_label(name), metric_text(name, metrics[name])) for name in _HEADLINE])


def metrics_section(
    columns: Mapping[str, Metrics],
    note: str = "",
    *,
    explained: bool = True,
    of_portfolio: bool = False,
) -> Section:
    """A metric that is newer than all of these results is left out."""
    rows = [
        [metric.label, *(metric_text(name, each.get(name)) for each in columns.values()), *[metric.meaning] * explained]
        for name, metric in (METRICS | OF_A_PORTFOLIO if of_portfolio else METRICS).items()
        if any(name in each for each in columns.values())
    ]
    return Section(
        "Metrics", note, [Table(["Metric", *columns, *[""] * explained], rows, 1, "remarks" if explained else None)]
    )


def markets_section(tables: Mapping[str, Mapping[str, Metrics]]) -> Section:
    """For each heading, the metrics of each market."""
    parts = [
        Table(
            [heading, *map(metric_label, _HEADLINE)],
            [[market, *(metric_text(name, each[name]) for name in _HEADLINE)] for market, each in markets.items()],
        )
        for heading, markets in tables.items()
        if markets
    ]
    note = "Each market alone. The other results are those of the portfolio, which shares the cash equally."
    return Section("Portfolio and markets", note, parts)


def trades_table(trades: Sequence[Metrics], total: int, *, brief: bool = False) -> Table:
    """For the latest of `total` trades. A `brief` one fits a terminal."""
    columns: dict[str, Any] = {
        "Market": lambda trade: trade["market"],
        "Side": lambda trade: trade["side"],
        "Ended by": lambda trade: trade["reason"],
        "Entry": lambda trade: time_text(trade["entry_time"]),
        "Exit": lambda trade: time_text(trade["exit_time"]),
        "Entry price": lambda trade: price_text(trade["entry_price"]),
        "Exit price": lambda trade: price_text(trade["exit_price"]),
        "Bars": lambda trade: f"{trade['bars']:,}",
        "Profit": lambda trade: f"{trade['pnl']:+,.2f}",
        "Return": lambda trade: f"{trade['return']:+.2%}",
        "R": lambda trade: number_text(trade["r"], "+.2f"),
        "MAE": lambda trade: number_text(trade["mae"], ".2%"),
        "MFE": lambda trade: number_text(trade["mfe"], ".2%"),
    }
    left_out = [header for header in ("Market", "MAE", "MFE") if header.lower() not in trades[0]]
    left_out += ["R"] * all(number_text(trade.get("r"), "") == "n/a" for trade in trades)
    left_out += ["Bars", "Profit", "R", "MAE", "MFE"] * brief
    columns = {header: cell for header, cell in columns.items() if header not in left_out}
    numbered = enumerate(trades, total - len(trades) + 1)
    rows = [[f"{number:,}", *(cell(trade) for cell in columns.values())] for number, trade in numbered]
    return Table(["#", *columns], rows, 2 + list(columns).index("Exit"), "long")


def refusals(result: PlottedResult | Result) -> str:
    """The entry signals that were dropped, and what to do if they outnumber the trades; and the result's notes."""
    dropped = result.dropped_signals
    counts = [f"{count:,} because {CAUSES[cause].what}" for cause, count in dropped.items() if count]
    remedy = " ".join(explain_few_trades(dropped, result.metrics["trades"], result.notes)[1:])
    notes = [note for note in result.notes.values() if note not in remedy]
    return " ".join(filter(None, [f"Entry signals dropped: {'; '.join(counts) or 'none'}.", remedy, *notes]))
