"""The sections that show what a discovery kept."""

from typing import TYPE_CHECKING

from backtest.runs import Summary
from ui.labels import VERDICTS, metric_text, params_text
from ui.sections.model import Banner, Code, Facts, Notice, Section, Table
from ui.sections.verdict import verdict_warnings

if TYPE_CHECKING:
    import pandas as pd

_NONE_KEPT = "No candidate passed the in-sample checks. Of the one that scored best:"
_CHECKS = {
    "examined": "The best candidates that made a profit, with at most two of each kind",
    "duplicates": "Equal to a better one, once the terms that add nothing were pruned",
    "doubled_costs": "No profit at doubled costs",
    "unsteady": "A profit in fewer than three quarters of the span",
    "neighbours": "Less than half the score with neighbouring numbers",
    "correlated": "Daily returns too like those of a better one",
    "surplus": "Passed, but enough had been kept",
    "kept": "Kept",
}


def found_sections(summary: Summary) -> list[Section]:
    """None for a run of another kind."""
    if "funnel" not in summary:
        return []
    return [finding_section(summary), *strategies_sections(summary), funnel_section(summary)]


def curves_sections(curves: "pd.DataFrame", where: str) -> list[Section]:
    """They end with a heading for what follows, which is of the first strategy alone."""
    from ui.charts.equity import comparison_chart

    if curves.empty:
        return []
    chart = comparison_chart({f"Strategy {number}": curves[number] for number in curves})
    first = Section("The first strategy", "`signal` and `backtest --run` use this one.", [])
    return [Section(f"Their returns{where}", "", [chart]), first]


def finding_section(summary: Summary) -> Section:
    """What the whole discovery comes to."""
    verdicts = [each["verdict"] for each in summary["strategies"]]
    edges = [str(number) for number, each in enumerate(verdicts, 1) if each == "edge"]
    kept = f"the {len(verdicts)} strategies kept" if len(verdicts) != 1 else "the one strategy kept"
    allowance = "A search finds rules that look good in-sample even in pure noise."
    if edges:
        lines = [f"Out-of-sample, {len(edges)} of {kept} showed an edge: number {', '.join(edges)}."]
        banner = Banner("edge", "Found an edge", [*lines, "The verdicts allow for how many were judged."])
    elif not verdicts:
        banner = Banner("no_edge", "Found nothing", [_NONE_KEPT, *summary["reasons"]])
    elif summary["holdout"] is None:
        banner = Banner("inconclusive", "Nothing was judged", [f"There is no holdout. {allowance}"])
    else:
        lines = [f"Out-of-sample, no edge could be shown for {kept}.", allowance]
        banner = Banner("no_edge", "Found nothing", lines)
    return Section("", "", [banner, *(Notice("warning", each) for each in verdict_warnings(summary, ""))])


def funnel_section(summary: Summary) -> Section:
    rows = [[_CHECKS.get(name, name), f"{count:,}"] for name, count in summary["funnel"].items()]
    return Section("Choosing", "In-sample only, and in this order.", [Table(("", "Candidates"), rows)])


def strategies_sections(summary: Summary) -> list[Section]:
    rows, rules = [], list[tuple[str, object]]()
    for number, each in enumerate(summary["strategies"], 1):
        inside, outside = each["metrics"], each["holdout"] and each["holdout"]["metrics"]
        trained = [metric_text(name, inside[name]) for name in ("sharpe", "trades")]
        tested = [metric_text(name, outside and outside[name]) for name in ("sharpe", "total_return", "trades")]
        p_value = f"{timing['p_value']:.2g}" if (timing := each["evidence"]["timing"]) else "n/a"
        rows.append([number, VERDICTS[each["verdict"]], *trained, *tested, p_value])
        used = {name: value for name, value in each["params"].items() if value not in (None, "false")}
        rules.append((f"Strategy {number}", params_text(used)))
        if each["verdict"] == "inconclusive" and each["holdout"]:
            rules.append(("  Inconclusive", " ".join(each["reasons"])))
    headers = ("#", "Verdict", "Sharpe in", "Trades in", "Sharpe out", "Return out", "Trades out", "p-value")
    note = (
        "In-sample (in) and out-of-sample (out). They are ranked in-sample, by the result before costs and by the "
        "objective in turn. Windows are in bars."
    )
    if len(rows) > 1:
        note += " The more are kept, the lower the p-value that each needs, and the first is given the most room."
    return [Section("Strategies", note, [Table(headers, rows, left=2), Facts(rules)])] if rows else []


def source_sections(summary: Summary) -> list[Section]:
    return [
        Section(f"Strategy {number}", " ".join(each["reasons"]), [Code(each["source"])] if each["source"] else [])
        for number, each in enumerate(summary.get("strategies", ()), 1)
    ]
