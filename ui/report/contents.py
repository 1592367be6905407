"""Which sections make up the account of a run, or of a single backtest."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from backtest import Backtest
from backtest.runs.sources import source_of
from backtest.runs.store.reading import StoredResult, StoredRun
from backtest.runs.summary import Summary
from features.durations import format_duration
from ui.charts.equity import equity_chart
from ui.labels import costs_text, metric_label, span_text
from ui.report import results
from ui.report.judgement import banner, evidence_sections, verdict_section
from ui.report.markup import Html, Section, facts, tag
from ui.report.progress import Progress
from ui.report.repeating import backtest_repetition, run_repetition


@dataclass(frozen=True)
class Account:
    title: str
    subtitle: str
    sections: list[Section]


def title_block(title: str, subtitle: str = "") -> Html:
    return tag("header", tag("h1", title), tag("p", subtitle) if subtitle else "", kind="evo-title")


def run_title(run: StoredRun) -> str:
    return f"{run.strategy.name} on {run.data['label']}"


def run_subtitle(run: StoredRun) -> str:
    settings = run.settings
    parts = (
        f"Run {run.id}",
        f"{run.folds} folds" if run.kind != "optimize" else f"{100 * settings['holdout']:g}% held out",
        f"{format_duration(run.data['timeframe'])} bars, {span_text(run.data['span'])} UTC",
        f"for {objective_text(run)}",
        f"population {settings['population']:,}",
        f"seed {settings['seed']}",
        costs_text(settings),
        *(f"{name} pinned to {value}" for name, value in settings["pins"].items()),
        *(f"{name} from {low} to {high}" for name, (low, high) in settings["ranges"].items()),
    )
    return " · ".join(parts)


def objective_text(run: StoredRun) -> str:
    goals = " and ".join(map(metric_label, run.settings["objective"]))
    return f"the {run.settings['combine']} {goals} of {len(run.markets)} markets" if run.markets else goals


def judged_sections(run: StoredRun, summary: Summary) -> tuple[Section, list[Section], list[Section]]:
    """The verdict, the unseen equity if there is any, and the evidence."""
    unseen = run.result("holdout")
    curve = [results.equity_section(unseen, run.benchmark(unseen), " on unseen bars")] if unseen else []
    return verdict_section(summary), curve, evidence_sections(summary)


def run_account(run: StoredRun) -> Account:
    """It runs no stored code. Until the run is judged, it shows nothing of the held-out bars."""
    summary, unseen, training = run.summary(), run.result("holdout"), run.result("training")
    shown = unseen or training
    if summary and shown:
        part, where = ("holdout", " on unseen bars") if unseen else ("training", " in training")
        sections = [
            verdict_section(summary),
            *results.equity_sections(shown, run.benchmark(shown), where),
            *evidence_sections(summary),
            *_trade_sections(run, shown, part, where),
        ]
        if unseen and training and run.kind == "optimize":
            note = "The search picked the winner for this curve, so it flatters."
            chart = equity_chart(training.equity, run.benchmark(training))
            sections.append(Section("Equity in training", note, [chart]))
    else:
        lines = "The held-out bars have not been looked at since its last generation. Finish the run for a verdict."
        sections = [Section("", "", [banner("unjudged", "No verdict yet", lines)])]
    if run.kind == "optimize" and (progress := Progress.read(run, 1)).history:
        sections += [*progress.curves(), *progress.landscape(run.trials())]
    return Account(run_title(run), run_subtitle(run), [*sections, run_repetition(run)])


def _trade_sections(run: StoredRun, shown: StoredResult, part: str, where: str) -> list[Section]:
    if not run.markets:
        return results.trade_sections(shown, run.bars(), where)
    own = {name: run.result(part, market=name) for name in run.markets}
    charts = [results.price_section(each, run.bars(name), f" of {name}{where}") for name, each in own.items() if each]
    return charts if shown.trades.empty else [*charts, results.trade_table(shown.trades, where)]


def backtest_account(test: Backtest, result: StoredResult, label: str, options: Mapping[str, str]) -> Account:
    """`label` and `options` say where the bars came from, the latter as flags and their values."""
    why = "One backtest cannot tell an edge from luck. A search that holds bars out can."
    params = facts(result.params.items())
    sections = [
        Section("", "", [banner("unjudged", "No verdict", why), results.headline(result.metrics)]),
        *results.equity_sections(result, test._bars["close"]),
        results.metrics_section({"Value": result.metrics}, results.refusals(result)),
        *[Section("Parameters", "Windows are in bars.", [params])] * bool(result.params),
        *results.trade_sections(result, test._bars),
        backtest_repetition(test, result.params, label, options),
    ]
    return Account(f"{source_of(test._job.strategy).name} on {label}", backtest_subtitle(test), sections)


def backtest_subtitle(test: Backtest) -> str:
    job = test._job
    bars = f"{job.bars - job.first:,} bars of {format_duration(job.timeframe)}"
    return f"{bars}, {results.span_of(test._times[job.first :])} · {costs_text(asdict(job.costs))}"
