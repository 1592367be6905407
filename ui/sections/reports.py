"""Which sections make up the report of a run, or of a single backtest."""

from collections.abc import Sequence

import pandas as pd

from backtest.runs import (
    Backtester,
    BacktestRequest,
    Evidence,
    Holdout,
    PlottedResult,
    Result,
    StoredRun,
    Summary,
    benchmark,
    plotted,
    portfolio_figures,
    survivors_warning,
)
from backtest.strategy import code_of
from features.durations import format_duration
from ui.charts.equity import equity_chart
from ui.charts.permutations import permutations_chart
from ui.labels import account_words, costs_text, objective_text, span_of, zoned_span_text
from ui.sections import backtest
from ui.sections.analysis import analysis_sections
from ui.sections.dates import Dates
from ui.sections.discovery import curves_sections, found_sections, source_sections
from ui.sections.metrics import headline, markets_section, metrics_section, refusals
from ui.sections.model import Banner, Code, Facts, Notice, Report, Section, Text
from ui.sections.parameters import ParamWords
from ui.sections.portfolio import portfolio_section
from ui.sections.reproduce import reproduce_backtest, reproduce_run
from ui.sections.search import Progress
from ui.sections.verdict import (
    evidence_section,
    headline_section,
    permutations_advice,
    result_sections,
    verdict_section,
)


def run_title(run: StoredRun) -> str:
    return f"{run.strategy.name} on {run.label}"


def run_subtitle(run: StoredRun, tz: str | None = None) -> str:
    search, method = run.request.search, run.request.method
    parts = (
        f"Run {run.id}",
        f"{100 * method.holdout:g}% holdout" if isinstance(method, Holdout) else f"{run.folds - run.has_refit} folds",
        f"{format_duration(run.timeframe)} bars, {zoned_span_text(Dates.of(run, tz)(run.span))}",
        f"for {objective_text(run)}",
        f"population {search.population:,}",
        f"seed {search.seed}",
        *account_words(run.request.backtest),
        costs_text(run.request.backtest.terms),
        *(f"{name} pinned to {value}" for name, value in (search.pins or {}).items()),
        *(f"{name} from {low} to {high}" for name, (low, high) in (search.ranges or {}).items()),
    )
    return " · ".join(parts)


def verdict_sections(run: StoredRun, summary: Summary) -> list[Section]:
    sections = [verdict_section(summary)]
    if advice := permutations_advice(run):
        sections.append(Section("", "", [Text(advice[0]), Code(advice[1], is_command=True)]))
    return [*sections, headline_section(summary["holdout"])] if summary["holdout"] else sections


def detail_sections(run: StoredRun, summary: Summary, evidence: Evidence) -> list[Section]:
    sections = [evidence_section(evidence)]
    if test := evidence.get("permutations"):
        note = "Each search's in-sample winner: on the real bars, and on copies of them with nothing to predict."
        sections.append(Section("Permutations", note, [permutations_chart(test)]))
    return [*sections, *result_sections(summary, ParamWords.of(run))]


def run_report(run: StoredRun, tz: str | None = None, heat_map: Sequence[Section] = ()) -> Report:
    """It runs no stored code, so a heat map must be given. Until the run is judged, it shows nothing of the holdout."""
    judged, holdout, training = run.judged(), run.result("holdout"), run.result("training")
    shown, dated = holdout or training, Dates.of(run, tz)
    if judged and shown:
        part, where = ("holdout", " out-of-sample") if holdout else ("training", " in-sample")
        summary, evidence = dated(judged[0]), judged[1]
        sections = [
            *found_sections(summary),
            *curves_sections(dated(run.kept_curves()), where),
            *verdict_sections(run, summary),
            *(Section("", "", [Notice("warning", each)]) for each in run_survivors(run)),
            *backtest.equity_sections(dated(shown), dated(run.benchmark(shown)), where),
            *detail_sections(run, summary, evidence),
            *heat_map,
            *_trade_sections(run, dated, dated(shown), part, where),
            *analysis_sections(dated(shown), run.timeframe, where),
            *source_sections(summary),
        ]
        if holdout and training and not run.has_folds:
            note = "The search picked the winner for this curve, so it looks too good."
            chart = equity_chart(dated(training.equity), dated(run.benchmark(training)))
            sections.append(Section("Equity in-sample", note, [chart]))
    else:
        line = "The holdout has not been traded since its last generation. Finish the run for a verdict."
        sections = [Section("", "", [Banner("unjudged", "No verdict yet", [line])])]
    if not run.has_folds and (progress := Progress.read(run, 1)).history:
        sections += [*progress.curves(), *progress.landscape(run.trials())]
    return Report(run_title(run), run_subtitle(run, tz), [*sections, reproduce_run(run)])


def run_survivors(run: StoredRun) -> list[str]:
    """The warning, if its basket may hold only survivors."""
    span = pd.DatetimeIndex(list(run.span.values()))
    return [*filter(None, [survivors_warning(run.stamps, span)])] if run.request.backtest.is_portfolio else []


def survivors(tester: Backtester) -> list[str]:
    """Likewise."""
    clocks = [each.clock for each in tester.markets] if tester.is_portfolio else []
    return [*filter(None, [survivors_warning(clocks, tester.markets.span_times)])]


def _trade_sections(run: StoredRun, dated: Dates, shown: PlottedResult, part: str, where: str) -> list[Section]:
    if shown.is_portfolio:
        return backtest.basket_trade_sections(shown, lambda name: dated(run.bars(name)), where)
    if len(run.markets) == 1:
        return backtest.trade_sections(dated(run.result(part, market=run.label)) or shown, dated(run.bars()), where)
    charts = [
        backtest.price_section(dated(own), dated(run.bars(name)), f" of {name}{where}")
        for name in run.markets
        if (own := run.result(part, market=name))
    ]
    return [*charts, *backtest.trades_sections(shown.trades, where)]


def backtest_report(tester: Backtester, result: Result, tz: str | None = None, warned: Sequence[str] = ()) -> Report:
    """`warned` is what the user has been told. A backtester does not know how its files were read."""
    dated, whole = Dates.of(tester, tz), plotted(tester, result)
    shown, markets = dated(whole), {market.name: market for market in tester.markets}
    if tester.is_portfolio:
        parts = [portfolio_section(portfolio_figures(whole))]
        trades = backtest.basket_trade_sections(shown, lambda name: dated(markets[name].bars))
    elif tester.combined:
        each = {name: plotted(tester, result, market) for name, market in markets.items()}
        parts = [markets_section({"Market": {name: own.metrics for name, own in each.items()}})]
        charts = [backtest.price_section(dated(each[name]), dated(markets[name].bars), f" of {name}") for name in each]
        trades = [*charts, *backtest.trades_sections(shown.trades)]
    else:
        parts, trades = [], backtest.trade_sections(shown, dated(tester.markets.members[0].bars))
    params = [(name, ParamWords.of(tester).value(name, each)) for name, each in result.params.items()]
    why = "One backtest cannot tell an edge from luck. A search with a holdout can."
    texts = dict.fromkeys([*warned, *tester.flaw_warnings(), *survivors(tester)])
    warnings = [Notice("warning", each) for each in texts]
    sections = [
        Section("", "", [Banner("unjudged", "No verdict", [why]), *warnings, headline(result.metrics)]),
        *backtest.equity_sections(shown, dated(benchmark(tester, result))),
        metrics_section({"Value": result.metrics}, refusals(result), of_portfolio=tester.is_portfolio),
        *parts,
        *[Section("Parameters", "Windows are in bars.", [Facts(params)])] * bool(params),
        *trades,
        *analysis_sections(shown, tester.timeframe),
        reproduce_backtest(tester, result.params),
    ]
    return Report(
        f"{code_of(tester.strategy).name} on {backtest_label(tester)}", backtest_subtitle(tester, tz), sections
    )


def backtest_label(tester: Backtester) -> str:
    is_lone = not (tester.combined or tester.is_portfolio)
    return tester.markets.members[0].source.label if is_lone else BacktestRequest.of(tester).label


def backtest_subtitle(tester: Backtester, tz: str | None) -> str:
    times, asked = tester.markets.span_times, BacktestRequest.of(tester)
    span = Dates.of(tester, tz)([times[0], times[-1]])
    bars = f"{len(times):,} bars of {format_duration(tester.timeframe)}, {span_of(span)}"
    return " · ".join([bars, *account_words(asked), costs_text(asked.terms)])
