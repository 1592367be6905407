"""Results and runs in a notebook. `backtest.viewable` calls these."""

import os
from collections.abc import Sequence
from pathlib import Path

from backtest import InputError
from backtest.runs import Backtester, DiscoveryRun, Result, Run, RunOrigin, Search, WalkForwardRun, benchmark
from backtest.strategy import code_of
from ui.charts.equity import overview_chart
from ui.charts.style import Figure
from ui.labels import VERDICTS, params_text, span_of, time_text
from ui.report.document import document
from ui.report.html import asset, render, tag
from ui.sections.analysis import usual_heat_map
from ui.sections.dates import Dates
from ui.sections.discovery import finding_section, strategies_sections
from ui.sections.metrics import headline
from ui.sections.model import Banner, HtmlPart, Text
from ui.sections.reports import backtest_report, run_report
from ui.terminal.files import check_output, write_file
from ui.terminal.progress import SearchProgress
from ui.terminal.report import inputs_of

Shown = Result | Run | WalkForwardRun

# A notebook would read what lies between two dollar signs as mathematics.
_CLASSES = "evo-notebook tex2jax_ignore mathjax_ignore"
_LAYOUT = """.evo-notebook { display: grid; gap: 0.6rem; max-width: 56rem; }
.evo-notebook .evo-facts > * { width: auto; float: none; }"""


def progress(searches: Sequence[Search]) -> SearchProgress:
    from ui.notebook_progress import NotebookProgress  # it needs IPython

    return NotebookProgress(searches)


def plot(shown: Shown) -> Figure:
    result, where = _main_result(shown)
    equity, held = _dates(result)([result.equity, benchmark(None, result)])
    return overview_chart(equity, held, f"Equity{where}")


def html_of(shown: Shown) -> str:
    parts = _found(shown) if isinstance(shown, DiscoveryRun) else _figures(shown)
    return f"<style>{asset('sections.css')}{_LAYOUT}</style>{tag('div', *map(render, parts), kind=_CLASSES)}"


def _found(run: DiscoveryRun) -> list[HtmlPart]:
    strategies = [vars(each) | {"holdout": each.holdout and vars(each.holdout)} for each in run.strategies]
    summary = {"strategies": strategies, "holdout": run.holdout, "evidence": run.evidence, "looks": None}
    sections = [finding_section(summary), *strategies_sections(summary)]
    return [part for section in sections for part in section.parts if isinstance(part, HtmlPart)]


def _figures(shown: Shown) -> list[HtmlPart]:
    result, where = _main_result(shown)
    span = span_of(_dates(result)([result.equity.index[0], result.equity.index[-1]]))
    whose = "The last fold's parameters" if isinstance(shown, WalkForwardRun) else "Parameters"
    parts: list[HtmlPart] = [
        Text(f"Traded{where} from {span}:"),
        headline(result.metrics),
        Text(f"{whose}, with windows in bars: {params_text(result.params)}"),
        *map(Text, result.notes.values()),
    ]
    if isinstance(shown, WalkForwardRun):
        if shown.refit:
            parts.append(Text(f"The refit's parameters, which are those to trade: {params_text(shown.refit.params)}"))
        parts.append(Text(f"The next refit is due at {time_text(shown.refit_due)} UTC."))
    if not isinstance(shown, Result):
        parts.insert(0, Banner(shown.verdict, f"Verdict: {VERDICTS[shown.verdict]}", shown.reasons))
    return parts


def write_report(shown: Shown, path: str | os.PathLike[str], tz: str | None) -> None:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, such as 'report.html', not {path!r:.60}.")
    file, origin = Path(path).expanduser(), shown.origin
    if isinstance(origin, RunOrigin):
        with origin.stored() as run:
            check_output(file, inputs_of(run))
            report = run_report(run, tz, usual_heat_map(run, origin.runner.tester))
    elif isinstance(origin, Backtester) and isinstance(shown, Result):
        check_output(file, [Path(source) if (source := code_of(origin.strategy).path) else None])
        report = backtest_report(origin, shown, tz)
    else:
        raise InputError("A pickled or copied result has lost its strategy. Write the report from the original.")
    content = document(report)
    write_file(file, lambda draft: draft.write_bytes(content))


def _main_result(shown: Shown) -> tuple[Result, str]:
    """And words for where it was traded."""
    if isinstance(shown, Result):
        return shown, " out-of-sample" * isinstance(shown.origin, RunOrigin)
    if isinstance(shown, Run) and shown.holdout is None:
        return shown.best, " in-sample"
    assert shown.holdout
    return shown.holdout, " out-of-sample"


def _dates(result: Result) -> Dates:
    return Dates(each.index for each in result.closes)
