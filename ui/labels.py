"""How metrics, parameters and spans are worded, wherever they are shown."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple


class Metric(NamedTuple):
    label: str
    format: str


METRICS = {
    "final_equity": Metric("Final equity", ",.2f"),
    "total_return": Metric("Total return", "+,.2%"),
    "buy_and_hold_return": Metric("Buy-and-hold return", "+,.2%"),
    "cagr": Metric("Annual growth (CAGR)", "+,.2%"),
    "volatility": Metric("Volatility", ",.2%"),
    "sharpe": Metric("Sharpe", ".2f"),
    "sortino": Metric("Sortino", ".2f"),
    "max_drawdown": Metric("Max drawdown", ".2%"),
    "calmar": Metric("Calmar", ",.2f"),
    "trades": Metric("Trades", ",.0f"),
    "win_rate": Metric("Win rate", ".1%"),
    "expectancy": Metric("Mean trade", "+.3%"),
    "profit_factor": Metric("Profit factor", ",.2f"),
    "fees": Metric("Fees", ",.2f"),
    "exposure": Metric("Time in the market", ".1%"),
    "ambiguous_bars": Metric("Ambiguous bars", ",.0f"),
}
VERDICTS = {"edge": "Edge", "inconclusive": "Inconclusive", "no_edge": "No edge"}
STOPS = {
    "generations": "all generations ran",
    "patience": "it stopped gaining",
    "time_limit": "time ran out",
    "exhausted": "every candidate was tried",
    "request": "it was stopped",
}
FRONT_RULE = "the one nearest to the best value of every objective, each scaled to its range on the front"


def metric_text(name: str, value: float | None) -> str:
    """`name` may be that of a user's own objective."""
    if value is None or not math.isfinite(value):
        return "n/a"
    if name not in METRICS or abs(value) >= 1e12:
        return f"{value:.4g}"
    return format(value, METRICS[name].format)


def params_text(params: Mapping[str, object]) -> str:
    """In full, so that they can be copied and give the same result."""
    return ", ".join(f"{name}={value}" for name, value in params.items()) or "none"


def time_text(moment: str) -> str:
    """An ISO time, which is UTC, to the minute; or to the day at midnight."""
    return f"{datetime.fromisoformat(moment):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def span_text(span: Mapping[str, str]) -> str:
    return f"{time_text(span['from'])} to {time_text(span['to'])}"
