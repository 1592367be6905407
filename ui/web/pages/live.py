"""A run on the Optimize page, redrawn from the store while it advances."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import streamlit as st

from backtest.runs import StoredRun, advise_on_trades, benchmark
from ui.charts.equity import equity_chart
from ui.charts.search import natural
from ui.labels import FRONT_RULE, METRICS, metric_label, metric_text, span_of
from ui.sections.backtest import equity_section
from ui.sections.dates import Dates
from ui.sections.discovery import curves_sections, found_sections
from ui.sections.model import Cards
from ui.sections.reports import detail_sections
from ui.sections.search import Progress
from ui.sections.verdict import headline_section, permutations_advice, verdict_section
from ui.web import controls, loading, show, state
from ui.web.loading import Workbench
from ui.web.pages import found
from ui.web.pages.analysis import analysis_panel, heat_map_panel
from ui.web.pages.exports import export_buttons, winner_button
from ui.web.pages.status import RunStatus

_BUSY_SECONDS, _IDLE_SECONDS = 1.0, 3.0  # between looks at the store
_MOST_ROWS = 1_000
_SHOWN_METRICS = ("sharpe", "total_return", "max_drawdown", "trades")


def show_run(bench: Workbench, run: StoredRun, status: RunStatus, limits: Mapping[str, Any]) -> None:
    address = state.encode(state.settings())

    @st.fragment(run_every=_BUSY_SECONDS if status.is_busy else None)
    def redraw() -> None:
        with show.plain_errors():
            now = RunStatus.of(bench, run.id, limits) if status.is_busy else status
            if now.is_busy != status.is_busy or "page" in st.session_state or state.encode(state.settings()) != address:
                st.rerun()  # the buttons change, a candidate was picked, or the address must follow a setting
            _draw(bench, run, now)

    @st.fragment(run_every=_IDLE_SECONDS)
    def watch() -> None:
        """The command line or another tab may advance it."""
        with show.plain_errors():
            if RunStatus.of(bench, run.id, limits) != status:
                st.rerun()

    redraw()
    if not status.is_busy:
        watch()


def _draw(bench: Workbench, run: StoredRun, status: RunStatus) -> None:
    progress, fold = Progress.read(run, status.fold), status.fold
    with st.container():
        _status(bench, run, status)
    with st.container():
        if status.verdict:
            _verdict(run)
    with st.container():
        if progress.history and progress.history[-1]["evaluations"]:
            _course(run, fold, progress)
    order = "Best first" if len(progress.goals) == 1 else "Nearest to the Pareto front first"
    scored = (
        f"{order}, scored in-sample. {progress.scoring}" if progress.history else "Drawn at random, and not scored yet."
    )
    cut = f" The first {_MOST_ROWS:,} are shown." * (len(progress.population) > _MOST_ROWS)
    show.heading("Population", f"{scored} Windows are in bars.{cut} A wide table scrolls sideways.")
    _members(run, fold, progress, progress.population, "population")
    for section in progress.landscape():
        show.sections([section])
        if section.title == "Pareto front":
            _members(run, fold, progress, progress.front, "front")


def _status(bench: Workbench, run: StoredRun, status: RunStatus) -> None:
    st.progress(status.share_done(run), status.text(run))
    reply = process.reply if (process := bench.searches.of(run.id)) else {}
    if engine := reply.get("engine"):
        show.aside(f"Device: {engine}")
    if "error" in reply:
        show.notice("error", reply["error"])


def _verdict(run: StoredRun) -> None:
    if (judged := run.judged()) is None:  # it has just been withdrawn
        return
    dated = Dates.of(run)
    summary, evidence = dated(judged[0]), judged[1]
    holdout = run.result("holdout")
    curves = curves_sections(dated(run.kept_curves()), " out-of-sample" if holdout else " in-sample")
    kept = found_sections(summary)  # the last is on how they were chosen, which can wait until after their curves
    found.sections(run, [*kept[:-1], *curves[:1], *kept[-1:], *curves[1:], verdict_section(summary)])
    if advice := permutations_advice(run):
        show.aside(f"{advice[0]} type that number beside Validate, and press it again.")
    if holdout:
        show.sections([headline_section(summary["holdout"])])
        show.sections([equity_section(dated(holdout), dated(run.benchmark(holdout)), " out-of-sample")])
    with st.container(horizontal=True, gap="xsmall"):
        winner_button(run)
        export_buttons(run, is_judged=True, is_trusted=True)
    show.sections(detail_sections(run, summary, evidence))
    if holdout:
        analysis_panel(dated(holdout), run.timeframe, " out-of-sample")
    heat_map_panel(run)
    st.divider()


def _course(run: StoredRun, fold: int, progress: Progress) -> None:
    whose = "the refit" if run.has_refit and fold == run.folds else f"fold {fold}"
    show.heading(f"The search of {whose}, in-sample" if run.has_folds else "The search, in-sample")
    show.part(_numbers(progress))
    if not progress.history[-1]["qualified"]:
        with show.plain_errors():
            show.notice("warning", _no_candidate(run, fold, progress))
    for column, section in zip(st.columns(2), progress.curves(), strict=True):
        with column:
            show.sections([section])
    with show.plain_errors():
        _leader(run, fold)


def _numbers(progress: Progress) -> Cards:
    last, goal = progress.history[-1], progress.goals[0]
    best, median = natural(pd.Series([last["best"], last["median"]]), goal)
    label = "fitness" if any(each["kind"] == "condition" for each in progress.columns) else metric_label(goal)
    return Cards(
        [
            (f"Best {label}", metric_text(goal, best)),
            (f"Median {label}", metric_text(goal, median)),
            ("Meet the constraints", f"{last['qualified']:,.0f} of {len(progress.population):,}"),
            ("Diversity", f"{last['diversity']:.2f}"),
            ("Candidates tried", f"{last['evaluations']:,.0f}"),
        ]
    )


def _no_candidate(run: StoredRun, fold: int, progress: Progress) -> str:
    least, deepest = run.request.search.min_trades, run.request.search.max_drawdown
    fall = "" if deepest is None else f", with a drawdown of at most {metric_text('max_drawdown', deepest)}"
    each, most = " on each market" * run.are_apart, metric_text("trades", progress.population["trades"].max())
    leader = loading.training(run, fold).run(run.leader(fold) or {})
    otherwise = "If more generations find none, loosen the constraints, widen the ranges or use more bars."
    return (
        f"No candidate meets the constraints yet: at least {least:,} in-sample trades{each}{fall}, and no ruin. "
        f"The busiest has {most}. {' '.join(advise_on_trades([leader], least, otherwise))}"
    )


def _leader(run: StoredRun, fold: int) -> None:
    tester = loading.training(run, fold)
    result = tester.run(run.leader(fold) or {})
    equity, held = Dates.of(tester)([result.equity, benchmark(tester, result)])
    note = f"{span_of(equity.index)}. It was picked for this curve, so it looks too good."
    if len(run.goals) > 1:
        note += f" The leader is {FRONT_RULE}."
    show.heading("The leader's in-sample equity", note)
    show.chart(equity_chart(equity, held, height=270, points=1_000), "leader")


def _members(run: StoredRun, fold: int, progress: Progress, members: pd.DataFrame, key: str) -> None:
    def pick() -> None:
        controls.pick(run, fold, progress.params_of(members, st.session_state[f"pick-{key}"].row))

    column, shown = st.column_config, members.head(_MOST_ROWS)
    table: dict[str, object] = {"pick": "Backtest", "rank": range(1, len(shown) + 1)}
    columns: dict[str, Any] = {
        "pick": column.ButtonColumn("", width=90, pinned=True, on_click=pick, key=f"pick-{key}"),
        "rank": column.NumberColumn("#"),
    }
    if len(progress.goals) > 1 and progress.history:
        table["leader"], columns["leader"] = progress.is_leader(shown).map({True: "★", False: ""}), "Leader"
    if progress.history:
        for name in dict.fromkeys(each for each in (*progress.goals, *_SHOWN_METRICS) if each in METRICS):
            table[name], columns[name] = show.number_column(shown[name], *METRICS[name])
        table["qualified"], columns["qualified"] = (
            shown["qualified"],
            column.CheckboxColumn("Qualified", help="It meets the constraints."),
        )
    for spec in sorted(progress.columns, key=lambda each: each["kind"] != "condition"):
        name, values = spec["name"], shown[progress.names[spec["name"]]]
        if spec["kind"] in ("int", "float"):
            form = "%d" if spec["kind"] == "int" else "%.4g"
            table[f"/{name}"], columns[f"/{name}"] = values, column.NumberColumn(name, format=form)
        else:
            table[f"/{name}"] = ["None" if pd.isna(each) else str(each) for each in values]
            columns[f"/{name}"] = column.TextColumn(name)
    show.grid(pd.DataFrame(table), columns, key, rows=8)
