"""The store from Python: what is read back is what was computed."""

import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import features as f
from backtest import Backtest, InputError, Int, Rules, Side, Strategy, optimize, walk_forward
from backtest.runs.resuming import reopen
from backtest.store.reading import Store
from backtest.validation.checks import split_evidence
from tests.store.common import BARS, STORE, STRATEGY, finish, new_runner
from tests.support.bars import random_bars

SMALL = {"population": 12, "generations": 3, "min_trades": 3, "seed": 7}


def assert_same_result(stored, result):
    np.testing.assert_equal((stored.params, stored.metrics), (result.params, result.metrics))
    assert (stored.refused_entries, stored.dropped_signals) == (result.refused_entries, result.dropped_signals)
    assert_frame_equal(stored.trades, result.trades.join(result.levels), check_exact=True)
    assert_series_equal(stored.equity, result.equity, check_exact=True, check_freq=False)
    fast = f.build_features(BARS, lambda bars: {"fast": f.ema(bars.close, result.params["fast"])}, device="cpu").fast
    assert list(stored.plots) == ["fast", "slow"]
    np.testing.assert_array_equal(stored.plots.fast, fast[result.equity.index])


def test_an_optimize_run_reads_back_whole(engine):
    test = Backtest("mine.py", BARS, start="2024-01-03", end="2024-02-25")
    run = optimize(test, **SMALL, objective="sharpe,trades", engine=engine, store=STORE)
    Path("mine.py").unlink()
    stored = Store(STORE).run(run.id)
    assert (stored.status(), stored.strategy.text, stored.summary()["run"]) == ("finished", STRATEGY, run.id)
    assert_frame_equal(stored.bars(), BARS.rename_axis("timestamp"), check_exact=True, check_freq=False)
    assert_frame_equal(stored.trials(), run.trials, check_exact=True)
    assert stored.front().sharpe.tolist() == run.front.sharpe.tolist()
    assert (stored.history(), stored.leader()) == (run.history, run.best.params)
    assert_same_result(stored.result("training"), run.best)
    assert_same_result(stored.result("holdout"), run.holdout)
    unstored = optimize(test, **SMALL, objective="sharpe,trades", engine=engine)
    assert unstored.id is None
    assert_frame_equal(unstored.trials, run.trials, check_exact=True)


def test_a_walk_forward_run_reads_back_fold_by_fold(engine):
    test = Backtest("mine.py", BARS)
    run = walk_forward(test, train=timedelta(days=30), test=np.int64(300), **SMALL, engine=engine, store=STORE)
    stored = Store(STORE).run(run.id)
    assert stored.folds == len(run.folds) == 3
    for number, fold in enumerate(run._folds, 1):
        assert_same_result(stored.result("training", number), fold.best)
        assert_same_result(stored.result("holdout", number), fold.holdout)
    joined = stored.result("holdout")
    assert joined.equity.tolist() == run.holdout.equity.tolist()
    assert_frame_equal(joined.plots, pd.concat([stored.result("holdout", fold).plots for fold in (1, 2, 3)]))
    assert stored.trials().groupby("fold").size().tolist() == [fold.evaluations for fold in run._folds]
    with reopen(stored) as runner:
        assert runner.conclude(engine).holdout.metrics == run.holdout.metrics


def test_a_run_is_created_stepped_reopened_and_judged_separately(engine):
    with new_runner(generations=2).store_in(STORE) as runner:
        stored, first = runner.stored, runner.stored.population()
        assert (stored.status(), stored.history(), stored.leader()) == ("running", [], None)
        assert (len(first), first.fitness.count(), len(stored.trials()), len(stored.front())) == (12, 0, 0, 0)
    for step in range(1, 5):  # the last two go beyond `generations`
        with reopen(stored) as runner:
            runner.step(engine)
            search = runner.searches[0].evolution
        assert stored.population().fitness.tolist() == search.survivors.fitness.tolist()
        assert stored.population().stop.tolist() == [each["stop"] for each in search.params_of(search.survivors)]
        assert step > 1 or set(stored.population().stop) == set(first.stop)
    assert (stored.status(), stored.summary(), stored.result("holdout")) == ("unfinished", None, None)
    alone = optimize(Backtest("mine.py", BARS), **SMALL | {"generations": 4}, engine=engine)
    assert_frame_equal(stored.trials(), alone.trials, check_exact=True)
    with reopen(stored) as runner:
        runner.conclude(engine)
        assert stored.summary()["looks"] == {"count": 1, "runs": 1, "warning": None}
        runner.step(engine)
        assert (stored.summary(), stored.result("training")) == (None, None)


@pytest.mark.parametrize(
    "settings",
    [
        {"objective": "sharpe,max_drawdown,trades", "generations": 6},
        {"patience": 2, "generations": 40},
        {"min_trades": 10_000},
        {"pins": {"stop": 0.01, "slow": "1d"}, "ranges": {"fast": (2, 10)}, "generations": 9},
        {"pins": {"stop": 0.01, "slow": "1d", "fast": 3, "note": None}},
    ],
    ids=["a front", "patience", "none qualifies", "exhausted", "all pinned"],
)
def test_reopening_after_every_step_changes_nothing(engine, settings):
    with new_runner(**settings).store_in(STORE) as runner:
        stored = runner.stored
    while not runner.searches[0].stopped:
        with reopen(stored) as runner:
            runner.step(engine)
    with reopen(stored) as runner:
        ours = finish(runner, engine)
    alone = optimize(Backtest("mine.py", BARS), **SMALL | {"generations": 4} | settings, engine=engine)
    assert_frame_equal(stored.trials(), alone.trials, check_exact=True)
    np.testing.assert_equal(
        (
            stored.history(),
            ours.folds[0].best.params,
            runner.searches[0].stopped,
            split_evidence(ours.evidence)[0],
            ours.verdict.reasons,
        ),
        (alone.history, alone.best.params, alone.stopped, alone.evidence, alone.reasons),
    )


def test_time_spent_before_a_resume_counts_against_the_limit(engine):
    with new_runner(time_limit=1e-9).store_in(STORE) as runner:
        runner.step(engine)
    with reopen(runner.stored) as runner:
        assert runner.searches[0].stopped == "time_limit"
    with reopen(runner.stored, time_limit=1e6) as runner:
        finish(runner, engine)
    assert runner.stored.summary()["stopped"] == "generations"


def test_a_held_run_cannot_be_reopened_or_deleted():
    with new_runner().store_in(STORE) as runner:
        for attempt in (lambda: reopen(runner.stored), lambda: Store(STORE).delete("last")):
            with pytest.raises(InputError, match="already running"):
                attempt()
        assert runner.stored.status() == "running"


def test_a_step_that_was_not_saved_is_never_built_on(engine):
    with new_runner(population=500).store_in(STORE) as runner:
        runner.recorder._writer._db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(InputError, match="disk is full"):
            runner.step(engine)
        with pytest.raises(InputError, match="Reopen it"):
            runner.step(engine)
    assert runner.stored.history() == []


def test_bars_are_kept_once_and_go_with_their_last_run():
    def copies():
        with closing(sqlite3.connect(STORE)) as db:
            return db.execute("SELECT count(*) FROM bars").fetchone()[0]

    for bars in (BARS, BARS.copy(), BARS + 1):
        new_runner(bars).store_in(STORE).close()
    counts = [copies()]
    for _ in range(3):
        Store(STORE).delete("last")
        counts.append(copies())
    assert counts == [2, 1, 1, 0]


def test_a_class_or_an_objective_from_a_notebook_is_stored_but_not_resumed(engine):
    class Local(Strategy):
        hold = Int(1, 50)

        def rules(self, bars):
            return Rules(long=Side(True, max_hold=self.hold))

    for strategy, objective, why in ((Local, "sharpe", "notebook"), ("mine.py", lambda m: m["trades"], "function")):
        run = optimize(Backtest(strategy, BARS), **SMALL, holdout=0, objective=objective, engine=engine, store=STORE)
        stored = Store(STORE).run(run.id)
        assert (stored.winner().params, stored.summary()["looks"]) == (run.best.params, None)
        assert "def rules" in stored.strategy.text
        with pytest.raises(InputError, match=f"cannot be resumed.*{why}"):
            reopen(stored)


def looks_after(engine, bars, holdout=0.2):
    with new_runner(bars, holdout, generations=1).store_in(STORE) as runner:
        finish(runner, engine)
        return runner.stored.summary()["looks"]["count"]


@pytest.mark.parametrize(
    ("bars", "count"),
    [
        (BARS[:1400], 2),
        (BARS, 2),
        (BARS * 0.97, 2),
        (BARS.resample("4h").agg({"open": "first", "high": "max", "low": "min", "close": "last"}), 2),
        (BARS[:1120], 1),
        (random_bars(2, 1400, price=1000), 1),
    ],
    ids=["the same", "grown", "adjusted", "resampled", "earlier bars", "another market"],
)
def test_looks_count_where_the_same_market_overlaps(engine, bars, count):
    assert looks_after(engine, BARS[:1400]) == 1
    assert looks_after(engine, bars) == count


def test_a_deleted_run_has_still_looked_and_python_warns(engine):
    looks_after(engine, BARS)
    Store(STORE).delete("last")
    with pytest.warns(UserWarning, match="reused: 2 verdicts .* by 2 runs"):
        optimize(Backtest("mine.py", BARS), **SMALL, engine=engine, store=STORE)
