"""The figures that only a portfolio has. They need no charts, so the terminal shows them too."""

from collections.abc import Mapping
from typing import Any

from ui.sections.model import Facts, Section, Table

Figures = Mapping[str, Any]
"""As `portfolio_figures` gives them."""

_SUMS = ("trades", "pnl", "fees", "contribution")
_AT_EACH_END = 5  # of a brief table


def portfolio_section(figures: Figures, where: str = "", *, brief: bool = False) -> Section:
    """A `brief` one sums up the markets between the best and the worst."""
    ranked = sorted(figures["contributions"].items(), key=lambda pair: -pair[1]["pnl"])
    if brief and len(middle := ranked[_AT_EACH_END:-_AT_EACH_END]) > 2:
        ranked[_AT_EACH_END:-_AT_EACH_END] = [(f"{len(middle):,} others", _total(middle))]
    rows = [
        [name, f"{each['trades']:,}", f"{each['pnl']:+,.2f}", f"{each['fees']:,.2f}", f"{each['contribution']:+.2%}"]
        for name, each in [*ranked, ("All markets", _total(ranked))]
    ]
    table = Table(["Market", "Trades", "Profit", "Fees", "Contribution"], rows, 1, "long")
    note = "Each market's profit after costs, and that as a share of the starting cash."
    return Section(f"Contributions{where}", note, [table, _facts(figures)])


def _total(markets: list[tuple[str, Figures]]) -> Figures:
    return {name: sum(each[name] for _, each in markets) for name in _SUMS}


def _facts(figures: Figures) -> Facts:
    exposures, counts = ([each[name] for each in figures["holdings"]] for name in ("exposure", "positions"))
    items = [
        ("Exposure", f"{sum(exposures) / len(exposures):.1%} of equity on average, and {max(exposures):.1%} at most"),
        ("Positions", f"{sum(counts) / len(counts):.1f} on average, and {max(counts):,} at most"),
        ("Turnover", f"{figures['turnover']:,.0%} of equity a year"),
    ]
    return Facts(items)
