"""The sections that show a judged run: its verdict, the evidence, and its winners."""

from collections.abc import Iterator

from backtest.runs.summary import Summary
from backtest.validation.verdict import EDGE_LEVEL
from ui.labels import FRONT_RULE, VERDICTS, metric_label, metric_text, params_text, span_text
from ui.report.markup import Html, Section, aside, facts, notice, table, tag
from ui.report.results import HEADLINE, headline, metrics_section


def verdict_section(summary: Summary) -> Section:
    label, looks, unseen = summary["verdict"], summary["looks"], summary["holdout"]
    parts = [banner(label, f"Verdict: {VERDICTS[label]}", *summary["reasons"])]
    if looks and looks["warning"]:
        parts.append(notice("warning", looks["warning"]))
    if unseen:
        where = f"On the bars that the search never saw, {span_text(unseen['span'])} UTC:"
        parts += [aside(where), headline(unseen["metrics"])]
    return Section("", "", parts)


def banner(kind: str, title: str, *lines: str) -> Html:
    return tag("div", tag("h2", title), *(tag("p", line) for line in lines), kind=f"evo-verdict evo-{kind}")


def evidence_sections(summary: Summary) -> list[Section]:
    rows = [[name, found, meaning] for name, meaning, found in _checks(summary)]
    note = "Only the unseen trades and their timing decide the verdict. The rest helps to weigh it."
    evidence = Section("Evidence", note, [table(("Check", "Result", ""), rows, remarks=True)])
    columns = {"Training": summary["best"]} if "best" in summary else {}
    if summary["holdout"]:
        columns["Held out" if columns else "All test spans"] = summary["holdout"]
    metrics = metrics_section({name: each["metrics"] for name, each in columns.items()})
    markets = [_markets(summary)] if "markets" in summary else []
    return [evidence, *markets, _winner(summary) if "best" in summary else _folds(summary), metrics]


def _markets(summary: Summary) -> Section:
    part, where = ("holdout", "On the unseen bars") if summary["holdout"] else ("best", "In training")
    rows = [
        [market, *(metric_text(name, each[part] and each[part]["metrics"][name]) for name in HEADLINE)]
        for market, each in summary["markets"].items()
    ]
    note = f"{where}, each as if it had all the cash. The other results are those of an equal-weight portfolio."
    return Section("Each market", note, [table(("Market", *map(metric_label, HEADLINE)), rows)])


def _checks(summary: Summary) -> Iterator[tuple[str, str, str]]:
    evidence = summary["evidence"]
    if timing := evidence["timing"]:
        gain = _percent(timing["gain_per_trade"], "+.3%")
        yield "Lead over random timing", "What an unseen trade made beyond a randomly timed one, before costs.", gain
        meaning = f"How often luck gives such a lead. An edge needs {EDGE_LEVEL:.1%} or less."
        yield "Chance of luck", meaning, _percent(timing["p_value"], ".2%")
    if intervals := evidence["intervals"]:
        for name in ("total_return", "sharpe", "max_drawdown"):
            meaning = f"Its {intervals['confidence']:.0%} interval on the unseen bars."
            yield (
                f"{metric_label(name)}, likely range",
                meaning,
                " to ".join(metric_text(name, end) for end in intervals[name]),
            )
    for part in ("unseen", "training"):
        if metrics := evidence["doubled_costs"].get(part):
            total, sharpe = (metric_text(name, metrics[name]) for name in ("total_return", "sharpe"))
            yield f"Doubled costs, {part}", "The return at twice every cost paid.", f"{total}, Sharpe {sharpe}"
    if deflated := evidence.get("deflated_sharpe"):
        luck = metric_text("sharpe", deflated["sharpe_by_luck"])
        meaning = f"Confidence that training beats {luck}, the best Sharpe of {deflated['trials']:,} worthless trials."
        yield "Deflated Sharpe", meaning, _percent(deflated["probability"], ".1%")
    if overfitting := evidence.get("overfitting"):
        meaning = "Its probability. It tends to be too low: the trials were bred on the same bars."
        yield "Backtest overfitting", meaning, _percent(overfitting["probability"], ".0%")


def _percent(share: float | None, form: str) -> str:
    return "n/a" if share is None else format(share, form)


def _winner(summary: Summary) -> Section:
    best, goal = summary["best"], summary["objective"][0]
    rows = []
    for name, value in best["params"].items():
        moves = [each for each in summary["evidence"]["sensitivity"].get(name, []) if each["value"] != value]
        scores = [each["score"] for each in moves if each["score"] is not None]
        nearby = f"{metric_text(goal, min(scores))} to {metric_text(goal, max(scores))}" if scores else "n/a"
        rows.append([name, value, nearby if moves else "fixed"])
    note = "Windows are in bars. A training score that collapses when one parameter moves a little marks a fluke."
    if summary["front"]:
        note += f" From the Pareto front, this is {FRONT_RULE}."
    headers = ("Parameter", "Value", f"{metric_label(goal)} when moved")
    return Section("The winner" if best["qualified"] else "The nearest miss", note, [table(headers, rows, left=2)])


def _folds(summary: Summary) -> Section:
    rows, winners = [], []
    for number, fold in enumerate(summary["folds"], 1):
        best, unseen = fold["best"], fold["holdout"]
        tested = [
            metric_text(name, unseen and unseen["metrics"][name]) for name in ("sharpe", "total_return", "trades")
        ]
        spans = span_text(best["span"]), span_text(unseen["span"]) if unseen else "after ruin"
        name = f"{number}{'' if best['qualified'] else '*'}"
        rows.append([name, *spans, metric_text("sharpe", best["metrics"]["sharpe"]), *tested])
        winners.append((f"Fold {name}", params_text(best["params"])))
    has_miss = not all(fold["best"]["qualified"] for fold in summary["folds"])
    note = "* No candidate kept the limits in training, so the nearest miss was traded." if has_miss else ""
    headers = ("Fold", "Training", "Test", "Training Sharpe", "Test Sharpe", "Return", "Trades")
    return Section("Folds", note, [table(headers, rows, left=3), facts(winners)])
