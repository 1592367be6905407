"""Resumes a stored run where it stopped, once sure that old and new scores will compare."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np

from backtest.backtester import Backtester
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.market.terms import Terms
from backtest.request import BacktestRequest, Reader
from backtest.runs.runner import Runner
from backtest.search.evolution import Evolution
from backtest.search.trials import Trials, join
from backtest.simulation.metrics import METRICS, same_metrics
from backtest.store.reading import StoredRun
from backtest.store.recording import Recorder, versions
from backtest.strategy.base import Strategy
from backtest.strategy.loading import StrategyLike, as_strategy, load_strategy

_REPLAYED = 8  # of each search's best individuals, besides its front


def reopen(
    run: StoredRun,
    *,
    strategy: StrategyLike | None = None,
    generations: int | None = None,
    patience: int | None = None,
    time_limit: float | None = None,
    permutations: int | None = None,
    check: Callable[[Runner], None] | None = None,
) -> Runner:
    """Holds the run, ready for its next step on its stored bars. The limits that are given replace the stored ones,
    though a finished run takes `patience` and `time_limit` only if it then carries on.

    This runs the strategy's code: that of `strategy` or else of its own file, either of which must match the stored
    source, or the stored source itself if the file is gone. `check` may refuse the runner before anything is written.
    """
    if run.has_function_objective:
        raise InputError(
            f"Run {run.id} cannot be resumed: its objective was a Python function, which a store does not keep. "
            "Start a new run from the notebook or script that defines it."
        )
    with ExitStack() as on_failure:
        recorder = on_failure.enter_context(closing(Recorder(run.store, run.id)))
        run = run.store.run(run.id)  # its last holder may have changed its limits
        given = {
            "generations": generations,
            "patience": patience,
            "time_limit": time_limit,
            "permutations": permutations,
        }
        limits = {name: value for name, value in given.items() if value is not None}
        tester = stored_backtester(run, _unchanged_strategy(run, strategy))
        runner = _restored(run, tester, limits, check)
        done = max(search.generation for search in runner.searches)
        if generations is not None and generations < done:
            raise InputError(f"Run {run.id} already has {done:,} generations. Ask for that many or more.")
        if (patience or time_limit) and runner.is_over and run.summary():
            limits = {name: value for name, value in limits.items() if name not in ("patience", "time_limit")}
            runner = _restored(run, tester, limits, None)  # the two would claim an end that they never made
        if limits:
            recorder.save_request(run, replace(run.request, search=runner.request.search))
        runner.recorder = recorder
        on_failure.pop_all()
        return runner


def stored_backtester(
    run: StoredRun, strategy: type[Strategy], request: BacktestRequest | None = None, read: Reader | None = None
) -> Backtester:
    """On the run's stored bars. `request` may ask for another span, or other terms or cash, than its own.

    It may also name other references, if there is a way to `read` them.
    """
    asked, stored = request or run.request.backtest, run.request.backtest.references
    kept = dict(zip(stored, run.reference_bars(), strict=True))
    references = [
        kept[name] if read is None or source is stored.get(name) else read(source)
        for name, source in asked.references.items()
    ]
    return asked.on_bars(strategy, run.all_bars(), references, run.timeframe)


def stored_terms(run: StoredRun, market: str | None = None) -> Terms:
    """Those of that market, if the run has it, and otherwise those that all its markets share."""
    if market in run.markets:
        return run.markets[market].terms
    if (terms := run.request.backtest.terms) is None:
        raise InputError(
            f"The markets of run {run.id} have different costs or instruments, so it has none for other bars. "
            f"Export its winner with `runs export {run.id} winner.json`, and use `backtest --params winner.json`."
        )
    return terms


def stored_strategy(run: StoredRun) -> tuple[type[Strategy], str]:
    """The strategy as it was in the run, and words for where its code came from."""
    source = run.strategy
    if source.origin == "python":
        raise InputError(
            f"The strategy of run {run.id}, {source.name}, was defined in a notebook, a script or a function, so it "
            "cannot be loaded. Put it in a file of its own, and name that with --strategy."
        )
    where = source.path or f"the built-in {source.name}"
    if not source.is_in_place():
        return source.load_copy(), f"the stored copy of the strategy, since {where} is gone"
    if source.changes_on_disk():
        return source.load_copy(), f"the stored copy of the strategy, since {where} has changed"
    return load_strategy(source.reference), f"{where}, which is unchanged"


def _unchanged_strategy(run: StoredRun, given: StrategyLike | None) -> type[Strategy]:
    source = run.strategy
    if source.origin == "python":
        raise InputError(
            f"Run {run.id} cannot be resumed: its strategy, {source.name}, was defined in a notebook, a script or a "
            "function. Start a new run, with the strategy in a file of its own if you will want to resume it."
        )
    strategy = None if given is None else as_strategy(given)
    changes = source.changes_in(strategy) if strategy else source.is_in_place() and source.changes_on_disk()
    if changes:
        raise InputError(
            f"The source of the strategy {source.name} differs from that in run {run.id}:\n{changes}\n"
            "Old and new scores would not compare. Start a new run, or undo the change: "
            f"`runs export {run.id} old.py` writes the stored source, which `--strategy old.py` resumes with."
        )
    return strategy or stored_strategy(run)[0]


def _restored(
    run: StoredRun, tester: Backtester, limits: dict[str, Any], check: Callable[[Runner], None] | None
) -> Runner:
    if [split.train for split in run.request.method.splits(tester.markets)] != run.training_spans:
        # Earlier releases measured durations between daily bars' instants, so a clock change moved a cut by a bar.
        tester = replace(tester, markets=replace(tester.markets, dates=tester.markets.times))
    runner = Runner(tester, replace(run.request.search, **limits), run.request.method)
    if check:
        check(runner)
    if runner.searches[0].evolution.space.columns != run.columns:
        raise _drifted(run, "its parameters now come out differently")
    if [split.train for split in runner.splits] != run.training_spans:
        raise _drifted(run, "its training spans now come out differently")
    for fold, search in enumerate(runner.searches, 1):
        if saved := run.saved_search(fold):
            search.evolution.restore(saved.checkpoint)
            search.seconds = saved.seconds
            _require_same_results(run, search.evolution, saved.metrics)
    return runner


def _require_same_results(run: StoredRun, search: Evolution[Any], metrics: list[str]) -> None:
    """Catches what the source does not show: a library, a file that the strategy reads, or a new trading rule.

    Only the `metrics` that were stored are compared, since this release may have more.
    """
    best = join([search.front, search.survivors.take(np.arange(search.survivors.size)[:_REPLAYED])])
    with Engine(workers=1, device="cpu") as engine:
        again = Trials(
            best.numbers, best.values, *search.scoring.assess(search.tester.measure(search.params_of(best), engine))
        )
    stored = list(map(METRICS.index, metrics))
    if not same_metrics(again.metrics[:, stored], best.metrics[:, stored]):
        raise _drifted(run, "its best candidates no longer give their stored results")
    if again.ruined[: search.front.size].any():
        raise InputError(
            f"Run {run.id} cannot be resumed: it is led by a candidate that loses all its equity, which the release "
            "that began it allowed. Start a new run."
        )


def _drifted(run: StoredRun, how: str) -> InputError:
    now = versions()
    newer = [f"{name} {old} is now {now.get(name)}" for name, old in run.versions.items() if old != now.get(name)]
    return InputError(
        f"Run {run.id} cannot be resumed: {how}. Something that the strategy depends on has changed"
        f"{' (' + ', '.join(newer) + ')' if newer else ''}. Undo that, or start a new run."
    )
