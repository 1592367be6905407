"""Stored runs side by side, for `runs compare` and the workbench. It needs no charts, and runs no stored code."""

import hashlib
from collections.abc import Sequence

from backtest.runs import Holdout, StoredRun, Summary
from backtest.strategy import as_bytes
from features.durations import format_duration
from ui.labels import VERDICTS, account_words, costs_text, metric_text, objective_text, params_text, span_text
from ui.sections.dates import Dates
from ui.sections.metrics import metrics_section
from ui.sections.model import Notice, Section, Table
from ui.sections.parameters import ParamWords

_OUTCOMES = ("Verdict", "Candidates", "Winner")  # the other rows say what was asked for


def comparison_sections(runs: Sequence[StoredRun], *, explained: bool = True) -> list[Section]:
    """Their settings, and then their out-of-sample metrics."""
    summaries = {run.id: Dates.of(run)(run.summary()) for run in runs}
    facts = [_facts(run, summaries[run.id]) for run in runs]
    rows = [[name, *(each[name] for each in facts)] for name in facts[0]]
    differing = [name.lower() for name, *cells in rows if len(set(cells)) > 1 and name not in _OUTCOMES]
    note = f"They differ in: {', '.join(differing)}." if differing else "Their settings are the same."
    settings = Section("Side by side", note, [Table(["", *summaries], rows, left=len(runs) + 1, layout="even")])
    holdouts = {id: each["holdout"]["metrics"] for id, each in summaries.items() if each and each["holdout"]}
    if not holdouts:
        notice = Notice("info", "None of these has been judged out-of-sample, so there are no results to compare.")
        return [settings, Section("", "", [notice])]
    note = (
        "On each run's holdout. Picking the best of several verdicts is itself a search, "
        "so confirm the pick on newer bars."
    )
    of_portfolio = any(run.request.backtest.is_portfolio for run in runs)  # one market has one place
    return [settings, metrics_section(holdouts, note, explained=explained, of_portfolio=of_portfolio)]


def _facts(run: StoredRun, summary: Summary | None) -> dict[str, str]:
    asked, search, overview = run.request.backtest, run.request.search, run.overview()
    source = hashlib.sha256(b"".join(map(as_bytes, run.strategy.files.values()))).hexdigest()
    bars = hashlib.sha256("".join([*run.digests, *run.reference_digests]).encode()).hexdigest()
    ranges = [f"{name} from {low} to {high}" for name, (low, high) in (search.ranges or {}).items()]
    ranges += [f"blocks {', '.join(search.blocks)}"] if search.blocks else []
    fall = f", drawdown at most {metric_text('max_drawdown', search.max_drawdown)}" * bool(search.max_drawdown)
    return {
        "Verdict": _verdict(summary) if summary else "None yet",
        "Strategy": f"{run.strategy.name} (source {source[:6]})",
        "Bars": ", ".join([f"{run.label} (digest {bars[:6]})", *account_words(asked)]),
        "Timeframe": format_duration(run.timeframe),
        "Span": span_text(Dates.of(run)(run.span)),
        "Holdout": _holdout(run, summary),
        "Cash": f"{asked.cash:,.2f}",
        "Costs": _costs(run),
        "Objective": objective_text(run),
        "Constraints": f"{search.min_trades:,} or more trades{fall}",
        "Pins": params_text(search.pins or {}, exact=True),
        "Ranges": ", ".join(ranges) or "the strategy's own",
        "Search": _search(run),
        "Seed": str(search.seed),
        "Candidates": f"{overview['evaluations']:,} in {overview['generations']:,} generations",
        "Winner": _winner(run, summary) if summary else "n/a",
    }


def _verdict(summary: Summary) -> str:
    """A discovery's winner and metrics are those of its first strategy, as its verdict is."""
    kept = len(summary.get("strategies", ()))
    return VERDICTS[summary["verdict"]] + f", for the first of {kept} strategies" * (kept > 1)


def _holdout(run: StoredRun, summary: Summary | None) -> str:
    method = run.request.method
    if isinstance(method, Holdout):
        kind = f"the last {100 * method.holdout:g}%"
    else:
        lengths = [f"{name} {each}" for name, each in (("train", method.train), ("test", method.test)) if each]
        kind = ", ".join([f"{run.folds - run.has_refit} {'anchored ' * method.anchored}folds", *lengths])
    return f"{kind}: {span_text(summary['holdout']['span'])}" if summary and summary["holdout"] else kind


def _costs(run: StoredRun) -> str:
    if terms := run.request.backtest.terms:
        return costs_text(terms)
    return "; ".join(f"{name}: {costs_text(market.terms)}" for name, market in run.markets.items())


def _search(run: StoredRun) -> str:
    search = run.request.search
    limits = {
        "population {:,}": search.population,
        "up to {:,} generations": search.generations,
        "patience {:,}": search.patience,
        "time limit {:g} s": search.time_limit,
        "keep {:,}": getattr(run.request.method, "keep", None),
        "{:,} permutations": search.permutations,
    }
    return ", ".join([run.kind, *(form.format(value) for form, value in limits.items() if value)])


def _winner(run: StoredRun, summary: Summary) -> str:
    best = (summary.get("refit") or summary.get("folds", [summary])[-1])["best"]
    fails = "" if best["qualified"] else " (fails the constraints)"
    whose = "Of the refit: " if run.has_refit else "Of the last fold: " * (run.folds > 1)
    return f"{whose}{ParamWords.of(run).line(best['params'])}{fails}"
