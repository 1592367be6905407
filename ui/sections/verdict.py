"""The sections that show a judged run: its verdict, the evidence, and its winners."""

import shlex
from collections.abc import Iterator

from backtest.runs import BY_HAND, Evidence, StoredRun, Summary, reuse_warnings
from ui.labels import (
    FLAWS,
    FRONT_RULE,
    METRICS,
    VERDICTS,
    flag_words,
    metric_label,
    metric_text,
    span_text,
    zoned_span_text,
    zoned_time_text,
)
from ui.sections.metrics import headline, markets_section, metrics_section
from ui.sections.model import Banner, Facts, Notice, Section, Table, Text
from ui.sections.parameters import ParamWords
from ui.sections.portfolio import portfolio_section

_MOST_OF_THE_FRONT = 10
_UNITS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}


def verdict_section(summary: Summary) -> Section:
    label, warnings = summary["verdict"], verdict_warnings(summary, " ".join(summary["reasons"]))
    banner = Banner(label, f"Verdict: {VERDICTS[label]}", summary["reasons"])
    return Section("", "", [banner, *(Notice("warning", each) for each in warnings)])


def verdict_warnings(summary: Summary, reasons: str) -> list[str]:
    """Of flawed bars and a reused holdout, unless the `reasons` have said it."""
    warnings = [
        f"{each['problem']} {'The gain does not depend on that.' if each['gain_depends'] is False else each['remedy']}"
        for each in summary["evidence"].get("data", [])
        if each["problem"] not in reasons
    ]
    return warnings + [each for each in reuse_warnings(summary) if each not in reasons]


def permutations_advice(run: StoredRun, resume_command: str | None = None) -> tuple[str, str] | None:
    """A sentence and a command, if permutations could settle its verdict."""
    if (suggestion := run.suggestion()) is None:
        return None
    count, seconds = suggestion
    amount, unit = next((seconds / each, unit) for unit, each in _UNITS.items() if seconds >= 2 * each or each == 1)
    store = flag_words({"resume": run.id, "store": run.store.path})
    command = resume_command or shlex.join(["evoback", run.kind, *store])
    return (
        f"Repeating the search on {count} copies with nothing to predict could settle it. "
        f"That takes about {max(round(amount), 2):,} {unit}, or less if it fails early:",
        f"{command} --permutations {count}",
    )


def headline_section(holdout: Summary) -> Section:
    where = f"Out-of-sample, {zoned_span_text(holdout['span'])}:"
    return Section("", "", [Text(where), headline(holdout["metrics"])])


def evidence_section(evidence: Evidence) -> Section:
    also = " and the permutations" if evidence.get("permutations") else ""
    note = f"The out-of-sample trades{also} decide, unless their bars fail a check. The rest helps to weigh that."
    note += f" {BY_HAND}" if also else ""
    rows = [*_checks(evidence), *_data_checks(evidence)]
    return Section("Evidence", note, [Table(("Check", "Result", ""), rows, layout="remarks")])


def result_sections(summary: Summary, words: ParamWords, *, explained: bool = True) -> list[Section]:
    """The winner or the folds, the metrics, and each market's."""
    is_walk = "folds" in summary
    parts = {"Out-of-sample": "holdout"} if is_walk else {"In-sample": "best", "Out-of-sample": "holdout"}
    parts = {heading: part for heading, part in parts.items() if summary[part]}
    spans = [
        f"{'All test spans' if is_walk else heading}: {zoned_span_text(summary[part]['span'])}."
        for heading, part in parts.items()
    ]
    columns = {heading: summary[part]["metrics"] for heading, part in parts.items()}
    of_portfolio = all("contributions" in summary[part] for part in parts.values())
    sections = [
        _folds(summary, words) if is_walk else _winner(summary, words),
        *([_refit(summary["refit"], words)] if "refit" in summary else []),
        metrics_section(columns, " ".join(spans), explained=explained, of_portfolio=of_portfolio),
    ]
    if markets := summary.get("markets"):
        tables = {
            heading: {name: each[part]["metrics"] for name, each in markets.items() if each[part]}
            for heading, part in parts.items()
        }
        sections.append(markets_section(tables))
    for heading, part in parts.items() if of_portfolio else ():
        sections.append(portfolio_section(summary[part], f", {heading.lower()}", brief=not explained))
    return sections


def front_section(summary: Summary) -> Section:
    """Some of its members, evenly spaced. The report and the workbench draw them all instead."""
    front, winner = summary["front"], summary["best"]["params"]
    names = [name for name in dict.fromkeys([*summary["objective"], "total_return", "trades"]) if name in METRICS]
    spacing = -(-len(front) // _MOST_OF_THE_FRONT)
    rows = [
        ["picked" * (each["params"] == winner), *(metric_text(name, each["metrics"][name]) for name in names)]
        for at, each in enumerate(front)
        if at % spacing == 0 or each is front[-1] or each["params"] == winner
    ]
    note = f"{len(rows)} of its {len(front):,} candidates; --json has them all."
    return Section("Pareto front", note, [Table(["", *map(metric_label, names)], rows)])


def _checks(evidence: Evidence) -> Iterator[tuple[str, str, str]]:
    """Each one's name, its result, and what it means."""
    if timing := evidence["timing"]:
        meaning = "What an out-of-sample trade made beyond a random one, before costs."
        yield "Excess return over random entries", _number(timing.gain_per_trade, "+.3%"), meaning
        needs = "" if evidence.get("permutations") else f" An edge needs {timing.edge_level:g} or less."
        yield "p-value", _number(timing.p_value, ".2g"), f"How often chance alone gives such an excess.{needs}"
    if test := evidence.get("permutations"):
        meaning = f"The search did as well on {test.matches:,} of {test.count:,} copies with nothing to predict."
        yield "Permutation p-value", _number(test.p_value, ".2g"), meaning
        if timing:
            meaning = f"Of both tests together. An edge needs {test.edge_level:g} or less."
            yield "Combined p-value", _number(test.combined_p_value, ".2g"), meaning
    if intervals := evidence["intervals"]:
        for name in ("total_return", "sharpe", "max_drawdown"):
            ends = " to ".join(metric_text(name, end) for end in getattr(intervals, name))
            meaning = f"Its {intervals.confidence:.0%} interval, out-of-sample."
            yield f"{metric_label(name)}, likely range", ends, meaning
    for part, where in (("unseen", "out-of-sample"), ("training", "in-sample")):
        if metrics := evidence["doubled_costs"].get(part):
            total, sharpe = (metric_text(name, metrics[name]) for name in ("total_return", "sharpe"))
            yield f"Doubled costs, {where}", f"{total}, Sharpe {sharpe}", "The return with every cost paid doubled."
    if deflated := evidence.get("deflated_sharpe"):
        luck = metric_text("sharpe", deflated.sharpe_by_luck)
        meaning = f"Confidence that in-sample Sharpe beats {luck}, the best of {deflated.trials:,} worthless trials."
        yield "Deflated Sharpe", _number(deflated.probability, ".1%"), meaning
    if overfitting := evidence.get("overfitting"):
        meaning = "Its probability. A diagnostic only, and often too low: the trials were bred on the same bars."
        yield "Backtest overfitting", _number(overfitting.probability, ".0%"), meaning


def _number(figure: float | None, form: str) -> str:
    """The store keeps None for a figure that is not finite."""
    return "n/a" if figure is None else format(figure, form)


def _data_checks(evidence: Evidence) -> Iterator[tuple[str, str, str]]:
    """A run from before there were any has none."""
    if evidence.get("data") == []:
        yield "Data checks", "passed", "No sign of prices that nobody could trade at, or of a leaking column."
    for check in evidence.get("data", []):
        name = f"{FLAWS[check['kind']]} {check['column'] or 'other markets' * (check['kind'] == 'lead_lag')}".strip()
        if stress := check["stress"]:
            result = f"{metric_text('total_return', stress['total_return'])}, p = {stress['p_value']:.2g}"
            outcome = "may depend on it" if check["gain_depends"] else "survives"
            yield name, result, f"{stress['change']}, out-of-sample. The gain {outcome}."
        else:
            yield name, f"{check['bars']:,} bars", "There is no out-of-sample profit that could depend on it."
    if (earlier := evidence.get("earlier_training")) is not None:
        which, rest = "this" if earlier["same_strategy"] else "another", earlier["p_value_of_the_rest"]
        meaning = f"Out-of-sample bars that an earlier run trained {which} strategy on."
        if rest is not None:
            meaning += f" On the rest p = {rest:.2g}, and an edge needs {earlier['significance']:g} or less."
        yield "Trained on before", f"{earlier['share']:.0%}", meaning


def _winner(summary: Summary, words: ParamWords) -> Section:
    best, goal = summary["best"], summary["objective"][0]
    rows = []
    for name, value in best["params"].items():
        moves = [each for each in summary["evidence"]["sensitivity"].get(name, []) if each["value"] != value]
        scores = [each["score"] for each in moves if each["score"] is not None]
        nearby = f"{metric_text(goal, min(scores))} to {metric_text(goal, max(scores))}" if scores else "n/a"
        rows.append([name, words.value(name, value), nearby if moves else "fixed"])
    note = "Rounded, with windows in bars. An in-sample score that collapses when one moves a little is likely luck."
    if "combine" in summary:
        note += f" These scores are the {summary['combine']} of the markets'; the metrics below are their portfolio's."
    if summary["front"]:
        note += f" From the Pareto front, this is {FRONT_RULE}."
    if not best["qualified"]:
        note = f"No candidate met the constraints, so the best that fails them is shown. {note}"
    table = Table(("Parameter", "Value", f"{metric_label(goal)} when moved"), rows, left=2)
    return Section(
        "The winner" if best["qualified"] else "Best candidate that fails the constraints",
        note,
        [table] if rows else [],
    )


def _refit(refit: Summary, words: ParamWords) -> Section:
    best = refit["best"]
    note = "`signal` and `export` use these parameters. The verdict is on the way that they were found, not on them."
    note += " No candidate met the constraints, so this is the best that fails them." * (not best["qualified"])
    facts: list[tuple[str, object]] = [
        ("Parameters", words.line(best["params"])),
        ("Training", zoned_span_text(best["span"])),
        ("Training Sharpe", metric_text("sharpe", best["metrics"]["sharpe"])),
        ("Next refit due", zoned_time_text(refit["due"])),
    ]
    return Section("Refit", note, [Facts(facts)])


def _folds(summary: Summary, words: ParamWords) -> Section:
    rows, winners = [], list[tuple[str, object]]()
    for number, fold in enumerate(summary["folds"], 1):
        best, holdout = fold["best"], fold["holdout"]
        tested = [
            metric_text(name, holdout and holdout["metrics"][name]) for name in ("sharpe", "total_return", "trades")
        ]
        spans = span_text(best["span"]), span_text(holdout["span"]) if holdout else "after ruin"
        name = f"{number}{'' if best['qualified'] else '*'}"
        rows.append([name, *spans, metric_text("sharpe", best["metrics"]["sharpe"]), *tested])
        winners.append((f"Fold {name}", words.line(best["params"])))
    has_failed = not all(fold["best"]["qualified"] for fold in summary["folds"])
    note = "* No candidate met the constraints, so the best that fails them was traded." if has_failed else ""
    headers = ("Fold", "Training", "Test", "Training Sharpe", "Test Sharpe", "Return", "Trades")
    return Section("Folds", note, [Table(headers, rows, left=3), Facts(winners)])
