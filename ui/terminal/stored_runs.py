"""The `runs` commands. None of them runs a strategy's code."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from ui.sections.model import Table
from ui.terminal.options import DEFAULT_STORE, Json, StoreFile
from ui.terminal.streams import tell

if TYPE_CHECKING:
    from backtest.runs import StoredRun

Id = Annotated[str, Argument(metavar="ID", help="A run's ID, or last.")]


def list_runs(store: StoreFile = DEFAULT_STORE, as_json: Json = False) -> None:
    """List the stored runs, newest first."""
    from backtest.runs import Store
    from ui.labels import VERDICTS, time_text
    from ui.terminal import printing

    runs = [run.overview() for run in Store(store).runs()]
    if as_json:
        printing.print_json({"runs": runs})
    elif not runs:
        printing.say(f"There are no runs in {store}. `optimize` and `walk-forward` keep theirs there.")
    else:
        rows = [
            [
                each["run"],
                time_text(each["created"]),
                *(each[name] for name in ("kind", "strategy", "data")),
                VERDICTS[each["verdict"]] if each["status"] == "finished" else each["status"],
                f"{each['evaluations']:,}",
            ]
            for each in runs
        ]
        printing.print_table(
            Table(("Run", "Started, UTC", "Kind", "Strategy", "Data", "Result", "Trials"), rows, left=6)
        )


def show(id: Id, store: StoreFile = DEFAULT_STORE, as_json: Json = False) -> None:
    """Show a run's settings and its result, or how far it has come."""
    from backtest.runs import Store, plain
    from ui.labels import costs_text, params_text, span_text, time_text
    from ui.sections.dates import Dates
    from ui.terminal import printing
    from ui.terminal.summaries import print_run

    run = Store(store).run(id)
    if as_json:
        printing.print_json(plain(_record(run)))
        return
    overview, judged = run.overview(), run.judged()
    printing.say(f"Run {run.id}: {run.strategy.name} on {run.label} | {overview['status']}", "bold")
    printing.say(f"Started {time_text(run.created)} UTC, with evoback {run.versions['evoback']}")
    printing.say(f"Strategy: {run.strategy.reference}\nSpan: {span_text(Dates.of(run)(run.span))} UTC")
    if references := run.request.backtest.references:
        printing.say(f"References: {', '.join(f'{name} from {each.label}' for name, each in references.items())}")
    printing.say(f"Costs: {costs_text(run.request.backtest.terms)}")
    terms = run.request.backtest.shared_settings
    settings = {name: value for name, value in run.settings.items() if value not in (None, {}) and name not in terms}
    printing.say(f"Settings: {params_text(settings | {'objective': ','.join(settings['objective'])}, exact=True)}\n")
    if judged:
        print_run(run, *judged)
        return
    printing.say(f"{overview['evaluations']:,} candidates in {overview['generations']:,} generations so far.")
    if overview["status"] == "unfinished":
        printing.say(run.advice())


def compare(
    ids: Annotated[list[str], Argument(metavar="ID ID...", help="Two or more runs' IDs, or last.")],
    store: StoreFile = DEFAULT_STORE,
    as_json: Json = False,
) -> None:
    """Show runs side by side: their settings, winners and out-of-sample results."""
    from backtest import InputError
    from backtest.runs import Store, plain
    from ui.sections.compare import comparison_sections
    from ui.terminal import printing

    runs = list({run.id: run for run in map(Store(store).run, ids)}.values())
    if len(runs) < 2:
        raise InputError(f"That is only run {runs[0].id}. Name two or more different runs; `runs list` shows them.")
    if as_json:
        printing.print_json({"runs": [plain(_record(run)) for run in runs]})
    else:
        printing.print_sections(comparison_sections(runs, explained=False))


def export(
    id: Id,
    file: Annotated[
        Path, Argument(metavar="FILE", help=".csv or .parquet: the trials. .json: the winner. .py: the strategy.")
    ],
    store: StoreFile = DEFAULT_STORE,
    as_json: Json = False,
) -> None:
    """Write a run's trials, its winner (for `backtest --params`) or its strategy to a file."""
    from backtest import runs
    from ui.terminal import files, printing

    run, suffix = runs.Store(store).run(id), file.suffix.lower()
    files.check_output(file, [run.store.path, *run.files])
    content, written = runs.export(run, suffix), [file]
    if suffix == ".py":
        written = files.write_code(file, run.strategy)
        tell(f"This is the source as it was searched. `export --run {run.id} --out FILE.py` has the winner's defaults.")
    else:
        files.write_bytes(file, content)
    if as_json:
        printing.print_json({"run": run.id, "files": list(map(str, written))})
    else:
        printing.say(f"Wrote {', '.join(map(str, written))} from run {run.id}.")


def delete(id: Id, store: StoreFile = DEFAULT_STORE, as_json: Json = False) -> None:
    """Delete a run for good. Its use of the holdout stays counted."""
    from backtest.runs import Store
    from ui.terminal import printing

    run = Store(store).run(id)
    run.store.delete(run.id)
    if as_json:
        printing.print_json({"run": run.id, "deleted": True})
    else:
        printing.say(f"Deleted run {run.id}.")


def _record(run: "StoredRun") -> dict[str, object]:
    """All that `runs show --json` gives."""
    from features.durations import format_duration

    overview, summary, asked = run.overview(), run.summary(), run.request.backtest
    so_far = {"seed": run.settings["seed"], **({} if run.has_folds else {"history": run.history()})}
    details: dict[str, object] = {"settings": run.settings, "span": run.span, "versions": run.versions}
    details |= {"timeframe": format_duration(run.timeframe)}
    details |= {"universe": list(run.markets)} if asked.is_portfolio else {}
    details |= {"references": list(asked.references)} if asked.references else {}
    return overview | (summary or so_far) | details | {"source": run.strategy.files}
