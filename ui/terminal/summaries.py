"""Which sections the terminal shows of a run, and of a backtest."""

import numpy as np

from backtest.runs import Backtester, BacktestRequest, Evidence, StoredRun, Summary
from ui.labels import STOPS, account_words, costs_text, zone_text, zoned_span_text
from ui.sections.dates import Dates
from ui.sections.discovery import finding_section, funnel_section, strategies_sections
from ui.sections.metrics import markets_section, metrics_section, trades_table
from ui.sections.model import Section
from ui.sections.parameters import ParamWords
from ui.sections.portfolio import portfolio_section
from ui.sections.verdict import evidence_section, front_section, result_sections, verdict_section
from ui.terminal.printing import print_sections, say

TRADES_SHOWN = 10


def costs_lines(tester: Backtester) -> str:
    """A line for each account. Basis points hide how much slippage is, so it is also given as a price."""
    asked = BacktestRequest.of(tester)
    lines = [f"{text[0].upper()}{text[1:]}."] if (text := ", ".join(account_words(asked))) else []
    if tester.is_portfolio:
        return "\n".join([*lines, f"Costs: {costs_text(asked.terms, mark_defaults=True)}."])
    for market in tester.markets:
        costs, close = market.terms.costs, market.columns["close"][-1]
        line = (
            f"Costs{f' on {market.name}' if tester.combined else ''}: {costs_text(market.terms, mark_defaults=True)}."
        )
        if costs.slippage_bps:
            slip = abs(close) * costs.slippage_bps / 10_000
            line += f" At the last close, {_price(close, 8)}, each fill slips by {_price(slip, 3)}"
            line += f", or {slip / tick:.3g} ticks." if (tick := market.terms.instrument.tick) else "."
        lines.append(line)
    return "\n".join(lines)


def _price(value: float, digits: int) -> str:
    return np.format_float_positional(value, digits, fractional=False, trim="-")


def print_backtest(summary: Summary, words: ParamWords) -> None:
    """Its `trades` are the latest few."""
    say(f"{zoned_span_text(summary['span'])}\nParameters: {words.line(summary['params'])}")
    of_portfolio = "contributions" in summary
    sections = [metrics_section({"Value": summary["metrics"]}, explained=False, of_portfolio=of_portfolio)]
    if markets := summary.get("markets"):
        sections.append(markets_section({"Market": {name: each["metrics"] for name, each in markets.items()}}))
    if of_portfolio:
        sections.append(portfolio_section(summary, brief=True))
    if trades := summary["trades"]:
        total = summary["metrics"]["trades"]
        title = "Latest trades" if len(trades) < total else "Trades"
        note = f"Times are {zone_text(trades[0]['entry_time'])}."
        sections.append(Section(title, note, [trades_table(trades, total, brief=True)]))
    print_sections(sections)


def print_run(run: StoredRun, summary: Summary, evidence: Evidence) -> None:
    summary = Dates.of(run)(summary)
    if "folds" in summary:
        extent = f"{len(summary['folds'])} folds" + " and a refit" * ("refit" in summary)
    else:
        extent = f"{len(summary['history']):,} generations ({STOPS[summary['stopped']]})"
    aim = " and ".join(summary["objective"])
    if "markets" in summary:
        aim = f"the {summary['combine']} {aim} of {len(summary['markets'])} markets"
    say(f"{summary['evaluations']:,} candidates in {extent}, for {aim}, with seed {summary['seed']}")
    if "funnel" in summary:
        print_sections([funnel_section(summary), *strategies_sections(summary), finding_section(summary)])
        return
    front = [front_section(summary)] if summary.get("front") else []
    results = result_sections(summary, ParamWords.of(run), explained=False)
    print_sections([*front, *results, evidence_section(evidence), verdict_section(summary)])
