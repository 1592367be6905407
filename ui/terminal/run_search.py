"""The `optimize` and `walk-forward` commands."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

from ui.terminal.command import tell
from ui.terminal.data_options import DataOptions
from ui.terminal.engine_options import EngineOptions
from ui.terminal.options import BacktestOptions, Json, SearchOptions, option

if TYPE_CHECKING:
    from backtest.runs.session import Session

_LENGTH = "Bars, or a duration such as 180d, in each"


def optimize(
    source: DataOptions,
    setup: BacktestOptions,
    search: SearchOptions,
    machine: EngineOptions,
    holdout: Annotated[float, option("Search", "The last share of the span, kept back to judge the winner.")] = 0.2,
    as_json: Json = False,
) -> None:
    """Evolve a strategy's parameters, and judge the winner on bars that the search never saw."""
    from backtest.runs.optimization import Optimization
    from backtest.runs.summary import optimize_summary
    from ui.terminal import printing

    with redirect_stdout(sys.stderr):  # what a strategy prints must not land among the results
        test = setup.build(source)
        session = Optimization(test, search.settings(test), holdout)
        run, device, mode = _run(session, machine)
    summary = optimize_summary(run, session.searches[0].scoring, device)
    if as_json:
        printing.print_json(summary)
        return
    printing.say(f"{setup.strategy} on {source.label} | {mode}", "bold")
    printing.print_optimization(summary)


def walk_forward(
    source: DataOptions,
    setup: BacktestOptions,
    search: SearchOptions,
    machine: EngineOptions,
    train: Annotated[str | None, option("Folds", f"{_LENGTH} training span.", default="half of the span")] = None,
    test: Annotated[str | None, option("Folds", f"{_LENGTH} test span.", default="a tenth of the span")] = None,
    anchored: Annotated[bool, option("Folds", "Start every training span at the first bar.", "--anchored")] = False,
    as_json: Json = False,
) -> None:
    """Search afresh before each of several test spans, and judge those spans joined together."""
    from backtest.runs.summary import walk_forward_summary
    from backtest.runs.walking import WalkForward
    from ui.terminal import printing

    with redirect_stdout(sys.stderr):
        backtest = setup.build(source)
        session = WalkForward(backtest, search.settings(backtest), _length(train), _length(test), anchored)
        run, device, mode = _run(session, machine)
    summary = walk_forward_summary(run, session.searches[0].scoring, device)
    if as_json:
        printing.print_json(summary)
        return
    printing.say(f"{setup.strategy} on {source.label} | {mode}", "bold")
    printing.print_walk_forward(summary)


def _run(session: "Session[Any]", machine: EngineOptions) -> tuple[Any, str, str]:
    """The outcome, the device, and the line that describes the engine."""
    from ui.terminal.progress import SearchProgress

    with machine.start() as engine:
        tell(f"Seed {session.seed} | {engine}")
        with SearchProgress(session.searches) as progress:
            outcome = session.run(engine, progress.show)
        return outcome, engine.device, str(engine)


def _length(text: str | None) -> int | str | None:
    return int(text) if text and text.isascii() and text.isdigit() else text
