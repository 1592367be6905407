"""Prints results, from the same summaries that `--json` prints."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from ui.labels import FRONT_RULE, METRICS, STOPS, VERDICTS, metric_text, params_text, span_text, time_text

Summary = Mapping[str, Any]

_VERDICT_STYLES = {"edge": "bold green", "inconclusive": "bold yellow", "no_edge": "bold red"}
_MOST_ROWS = 10
_OF_EACH_MARKET = {
    "total_return": "Return",
    "buy_and_hold_return": "Buy-and-hold",
    "sharpe": "Sharpe",
    "max_drawdown": "Drawdown",
    "trades": "Trades",
}


def print_json(summary: Summary) -> None:
    print(json.dumps(summary, allow_nan=False))


def say(text: str = "", style: str | None = None) -> None:
    """Users' text is never read as markup, and lines are left whole so that they can be copied."""
    Console(markup=False, highlight=False, emoji=False, soft_wrap=True).print(text, style=style)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """The first `left` columns are aligned to the left. Without a terminal to fit, no cell is wrapped."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, show_header=any(headers))
    for number, header in enumerate(headers):
        table.add_column(header, justify="left" if number < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False, width=None if Console().is_terminal else 1000)
    console.print()
    console.print(table)


def print_backtest(summary: Summary) -> None:
    say(f"{span_text(summary['span'])} UTC")
    say(f"Parameters: {params_text(summary['params'])}")
    markets, trades = summary.get("markets", {}), summary["trades"]
    _print_metrics({"Portfolio" if markets else "": summary})
    _print_markets("Market", markets)
    if trades:
        first = "Trade" if len(trades) <= _MOST_ROWS else "Latest"
        headers = [first, *["Market"] * bool(markets), "Entry", "Price", "Exit", "Price", "Return", "Reason"]
        print_table(headers, map(_trade_row, trades[-_MOST_ROWS:]), left=1 + bool(markets))


def _trade_row(trade: Summary) -> list[str]:
    fills = [[time_text(trade[f"{end}_time"]), format(trade[f"{end}_price"], ".6g")] for end in ("entry", "exit")]
    market = [trade["market"]] if "market" in trade else []
    return [trade["side"], *market, *fills[0], *fills[1], f"{trade['return']:+.2%}", trade["reason"]]


def print_run(summary: Summary) -> None:
    (_print_walk_forward if "folds" in summary else _print_optimization)(summary)
    if summary["looks"] and summary["looks"]["warning"]:
        say(f"\nWarning: {summary['looks']['warning']}", "yellow")


def _print_optimization(summary: Summary) -> None:
    best, evidence = summary["best"], summary["evidence"]
    say(
        f"{summary['evaluations']:,} candidates in {len(summary['history']):,} generations "
        f"({STOPS[summary['stopped']]}), for {_aim(summary)}, with seed {summary['seed']}"
    )
    say(f"Training: {span_text(best['span'])} UTC")
    columns = {"Training": best}
    if summary["holdout"]:
        say(f"Held out: {span_text(summary['holdout']['span'])} UTC")
        columns["Held out"] = summary["holdout"]
    if summary["front"]:
        _print_front(summary)
    _print_parameters(summary)
    _print_metrics(columns, "Portfolio" * ("markets" in summary))
    for label, part in (("Training", "best"), ("Held out", "holdout")):
        _print_markets(label, {name: each[part] for name, each in summary.get("markets", {}).items() if each[part]})
    say()
    if deflated := evidence["deflated_sharpe"]:
        say(
            f"Deflated Sharpe ratio: {deflated['probability']:.1%} confidence. If the spread of the "
            f"{deflated['trials']:,} trials were all luck, their best Sharpe would be {deflated['sharpe_by_luck']:.2f}."
        )
    if overfitting := evidence["overfitting"]:
        say(
            f"Probability of backtest overfitting: {overfitting['probability']:.0%}. "
            "A diagnostic only: the trials were bred on the same bars."
        )
    _print_verdict(summary)


def _print_walk_forward(summary: Summary) -> None:
    folds = summary["folds"]
    say(
        f"{summary['evaluations']:,} candidates in {len(folds)} folds, for {_aim(summary)}, with seed {summary['seed']}"
    )
    headers = ("Fold", "Train from", "Test from", "Train Sharpe", "Test Sharpe", "Return", "Trades")
    print_table(headers, [_fold_row(number, fold) for number, fold in enumerate(folds, 1)], left=3)
    if not all(fold["best"]["qualified"] for fold in folds):
        say("* No candidate kept the limits in training, so the nearest miss was traded.")
    say()
    for number, fold in enumerate(folds, 1):
        say(f"Fold {number}: {params_text(fold['best']['params'])}")
    say(f"\nAll test spans: {span_text(summary['holdout']['span'])} UTC")
    _print_metrics({"Out of sample": summary["holdout"]}, "Portfolio" * ("markets" in summary))
    _print_markets("Out of sample", {name: each["holdout"] for name, each in summary.get("markets", {}).items()})
    say()
    _print_verdict(summary)


def _fold_row(number: int, fold: Summary) -> list[str]:
    best, unseen = fold["best"], fold["holdout"]
    tested = [metric_text(name, unseen and unseen["metrics"][name]) for name in ("sharpe", "total_return", "trades")]
    starts = [time_text(best["span"]["from"]), time_text(unseen["span"]["from"]) if unseen else "after ruin"]
    return [
        f"{number}{'' if best['qualified'] else '*'}",
        *starts,
        metric_text("sharpe", best["metrics"]["sharpe"]),
        *tested,
    ]


def _print_metrics(columns: Mapping[str, Summary], title: str = "") -> None:
    rows = [
        [metric.label, *(metric_text(name, each["metrics"][name]) for each in columns.values())]
        for name, metric in METRICS.items()
    ]
    print_table([title, *columns], rows)


def _print_markets(title: str, markets: Mapping[str, Summary]) -> None:
    rows = [
        [market, *(metric_text(name, each["metrics"][name]) for name in _OF_EACH_MARKET)]
        for market, each in markets.items()
    ]
    if rows:
        print_table([title, *_OF_EACH_MARKET.values()], rows)


def _aim(summary: Summary) -> str:
    goals = " and ".join(summary["objective"])
    return f"the {summary['combine']} {goals} of {len(summary['markets'])} markets" if "markets" in summary else goals


def _print_front(summary: Summary) -> None:
    front, winner = summary["front"], summary["best"]["params"]
    names = [name for name in dict.fromkeys([*summary["objective"], "total_return", "trades"]) if name in METRICS]
    spacing = -(-len(front) // _MOST_ROWS)
    shown = [
        each for at, each in enumerate(front) if at % spacing == 0 or each is front[-1] or each["params"] == winner
    ]
    rows = [
        ["picked" if each["params"] == winner else "", *(metric_text(name, each["metrics"][name]) for name in names)]
        for each in shown
    ]
    print_table(["Pareto front", *(METRICS[name].label for name in names)], rows)
    say(f"{len(shown)} of its {len(front):,} candidates; --json has them all. The pick is {FRONT_RULE}.")


def _print_parameters(summary: Summary) -> None:
    best, goal = summary["best"], summary["objective"][0]
    rows = []
    for name, value in best["params"].items():
        moves = [each for each in summary["evidence"]["sensitivity"].get(name, []) if each["value"] != value]
        scores = [each["score"] for each in moves if each["score"] is not None]
        nearby = " to ".join(metric_text(goal, end(scores)) for end in (min, max)) if scores else "n/a"
        rows.append([name, str(value), nearby if moves else "fixed"])
    if rows:
        print_table(["Winner" if best["qualified"] else "Nearest miss", "Value", f"{goal} when moved"], rows)


def _print_verdict(summary: Summary) -> None:
    evidence = summary["evidence"]
    if intervals := evidence["intervals"]:
        ranges = [
            f"{label} {' to '.join(metric_text(name, end) for end in intervals[name])}"
            for name, label in (("total_return", "return"), ("sharpe", "Sharpe"), ("max_drawdown", "drawdown"))
        ]
        say(f"Unseen bars, {intervals['confidence']:.0%} intervals: {', '.join(ranges)}.")
    for part, label in (("training", "Training"), ("unseen", "Unseen bars")):
        if metrics := evidence["doubled_costs"].get(part):
            total, sharpe = (metric_text(name, metrics[name]) for name in ("total_return", "sharpe"))
            say(f"{label}, at doubled costs: return {total}, Sharpe {sharpe}.")
    say(f"\nVerdict: {VERDICTS[summary['verdict']]}", _VERDICT_STYLES[summary["verdict"]])
    for reason in summary["reasons"]:
        say(reason)
