"""Takes up a stored run where it stopped, once sure that old and new scores will compare."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from backtest.backtester import Backtest
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.market.costs import Costs
from backtest.markets import Markets
from backtest.runs.optimization import Optimization
from backtest.runs.search import Search, SearchSettings
from backtest.runs.session import Session
from backtest.runs.store.database import Writer
from backtest.runs.store.locks import lock
from backtest.runs.store.packets import pack
from backtest.runs.store.reading import StoredRun
from backtest.runs.store.recording import Recorder, describe, versions
from backtest.runs.walking import WalkForward
from backtest.strategy.base import Strategy
from backtest.strategy.loading import StrategyLike, as_strategy, load_strategy

_REPLAYED = 8  # of each search's best individuals
_TOLERANCE = 1e-9  # `cagr` comes from the system's pow, whose last bit varies between machines


def reopen(
    run: StoredRun,
    *,
    strategy: StrategyLike | None = None,
    generations: int | None = None,
    patience: int | None = None,
    time_limit: float | None = None,
    check: Callable[[Session[Any]], None] | None = None,
) -> Recorder[Any]:
    """Holds the run, ready for its next step on its stored bars. The limits that are given replace the stored ones,
    though a finished run takes `patience` and `time_limit` only if it then carries on.

    This runs the strategy's code: that of `strategy` or else of its own file, either of which must match the stored
    source, or the stored source itself if the file is gone. `check` may refuse the session before anything is written.
    """
    if run._header["function_objective"]:
        raise InputError(
            f"Run {run.id} cannot be resumed: its objective was a Python function, which a store does not keep. "
            "Start a new run from the notebook or script that defines it."
        )
    with ExitStack() as held:
        writer = held.enter_context(closing(Writer(run.store.path)))
        held.enter_context(closing(lock(run.store.path, run.id)))
        run = run.store.run(run.id)  # its last holder may have changed its limits
        given = {"generations": generations, "patience": patience, "time_limit": time_limit}
        limits = {name: value for name, value in given.items() if value is not None}
        markets = stored_markets(run, _unchanged_strategy(run, strategy))
        session = _session(run, markets, run.settings | limits)
        if check:
            check(session)
        _restore(run, session)
        done = max(search.population.generation for search in session.searches)
        if generations is not None and generations < done:
            raise InputError(f"Run {run.id} already has {done:,} generations. Ask for that many or more.")
        if (patience or time_limit) and all(search.stopped for search in session.searches) and run.summary():
            limits = {name: value for name, value in limits.items() if name == "generations"}
            session = _session(run, markets, run.settings | limits)  # the two would claim an end that they never made
            _restore(run, session)
        if limits:
            header = pack(run._header | {"settings": session.describe()})
            with writer.transaction() as db:
                db.execute(
                    "UPDATE runs SET meta_crc = ?, meta = ? WHERE id = ?", (header.meta_crc, header.meta, run.id)
                )
        return Recorder(session, run.store.run(run.id), writer, held.pop_all())


def stored_markets(run: StoredRun, strategy: type[Strategy]) -> Markets:
    """All the run's markets, each as in `stored_backtest`."""
    several = {name: stored_backtest(run, strategy, name) for name in run.markets}
    return Markets.of(several or stored_backtest(run, strategy))


def stored_backtest(run: StoredRun, strategy: type[Strategy], market: str | None = None) -> Backtest:
    """The bars, whole span, costs and cash of the run's only market, or of the one that is named."""
    bars, span = run.bars(market), (run.data if market is None else run.markets[market])["span"]
    first, last = (int(bars.index.searchsorted(span[end])) for end in ("from", "to"))
    costs, cash = stored_costs(run, market), run.settings["cash"]
    return Backtest._of_checked(strategy, bars, (first, last), run.data["timeframe"], costs, cash)


def stored_costs(run: StoredRun, market: str | None = None) -> Costs:
    """Without `market`, those that all the run's markets share."""
    every = [each["costs"] for each in run.markets.values()]
    if market is None and any(each != every[0] for each in every):
        raise InputError(
            f"The markets of run {run.id} have different costs, so it has none for other bars. "
            f"Export its winner with `runs export {run.id} winner.json`, and use `backtest --params winner.json`."
        )
    stored = run.settings if market is None else run.markets[market]["costs"]
    return Costs(**{each.name: stored[each.name] for each in fields(Costs) if each.name in stored})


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


def same_metrics(now: ArrayLike, stored: ArrayLike) -> bool:
    return np.allclose(now, stored, rtol=_TOLERANCE, atol=1e-12, equal_nan=True)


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


def _session(run: StoredRun, markets: Markets, values: dict[str, Any]) -> Session[Any]:
    settings = SearchSettings(
        **{each.name: values[each.name] for each in fields(SearchSettings) if each.name in values}
    )
    if run.kind == Optimization.kind:
        return Optimization(markets, settings, values["holdout"])
    return WalkForward(markets, settings, values["train"], values["test"], values["anchored"])


def _restore(run: StoredRun, session: Session[Any]) -> None:
    now = describe(session)
    for key, words in (("columns", "parameters"), ("splits", "training spans"), ("metrics", "metrics")):
        if now[key] != run._header[key]:
            raise _drifted(run, f"its {words} now come out differently")
    for fold, search in enumerate(session.searches, 1):
        if saved := run.saved_search(fold):
            search.restore(*saved)
            if not _replays(search):
                raise _drifted(run, "its best candidates no longer give their stored results")


def _replays(search: Search) -> bool:
    """Catches what the source does not show: a library, a file that the strategy reads, or a new trading rule."""
    evolution = search.population._evolution
    assert evolution  # it was just restored
    best = evolution.individuals[:_REPLAYED]
    with Engine(workers=1, device="cpu") as engine:
        again = search.scoring.assess(search.training.measure([each.params for each in best], engine))[0]
    return same_metrics(again, evolution.survivors.metrics[:_REPLAYED])


def _drifted(run: StoredRun, how: str) -> InputError:
    now = versions()
    newer = [f"{name} {old} is now {now.get(name)}" for name, old in run.versions.items() if old != now.get(name)]
    return InputError(
        f"Run {run.id} cannot be resumed: {how}. Something that the strategy depends on has changed"
        f"{' (' + ', '.join(newer) + ')' if newer else ''}. Undo that, or start a new run."
    )
