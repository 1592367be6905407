"""Permutations on the command line: asked for at once or later, and kept through a kill."""

import os
import re
import signal
from pathlib import Path

import pytest

from backtest.runs import Store
from backtest.store.recording import Recorder
from backtest.validation import permutations
from benchmarks import markets
from tests.store.common import SEARCH, STORE, answer, fork_command

LINE = f"optimize {SEARCH} --generations 2 --holdout 0 --workers 1"


@pytest.fixture(autouse=True)
def _few_shuffles(monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 5)


@pytest.fixture
def searched(monkeypatch):
    """The numbers of the copies that are searched."""
    numbers, search = [], permutations._search_a_copy
    monkeypatch.setattr(permutations, "_search_a_copy", lambda *args: (numbers.append(args[3]), search(*args))[1])
    return numbers


def test_a_kill_loses_only_the_copy_in_progress(run_json, searched):
    def die_after_three():
        save = Recorder.save_permutations
        Recorder.save_permutations = lambda *args: (
            save(*args),
            len(args[1]) < 3 or os.kill(os.getpid(), signal.SIGKILL),
        )

    killed = fork_command(f"{LINE} --permutations 6", die_after_three)
    killed.join()
    assert (killed.exitcode, Store(STORE).run("last").status()) == (-signal.SIGKILL, "unfinished")
    resumed = run_json("optimize --resume last")
    assert searched == [3, 4, 5]
    assert answer(resumed) == answer(run_json(f"{LINE} --permutations 6"))
    whole, interrupted = (run.permutations() for run in Store(STORE).runs())
    assert whole == interrupted


def test_they_are_added_and_dropped_by_resuming_and_a_generation_withdraws_them(run_json, searched):
    plain = run_json(LINE)
    counts = [
        run_json(f"optimize --resume last {flags}")["evidence"]["permutations"]["count"]
        for flags in ("--permutations 2", "--permutations 3", "--permutations 1")
    ]
    assert (counts, searched) == ([2, 3, 1], [0, 1, 2])
    assert answer(run_json("optimize --resume last --permutations 0")) == answer(plain)
    run_json("optimize --resume last --permutations 1 --generations 3")
    assert searched == [0, 1, 2, 0]


def test_an_inconclusive_verdict_gives_the_command_that_settles_it(run, run_json, monkeypatch):
    monkeypatch.setattr("backtest.validation.verdict.SUGGESTED", 49)
    markets.with_trends(4, 15_000, 0).rename_axis("timestamp").to_csv("trends.csv")
    search = "--population 6 --generations 2 --min-trades 5 --seed 1"
    text = run(f"optimize --data trends.csv --strategy {markets.__file__}:FollowTrend {search}").stdout
    assert re.search(r"takes about \d+ (seconds|minutes)", " ".join(text.split()))
    command = re.search(r"optimize --resume .* --permutations 49", " ".join(text.split()))[0]
    run("report last --out before.html")
    settled = run_json(command)
    assert (settled["verdict"], settled["looks"]["count"]) == ("edge", 1)
    run("report last --out after.html")
    before, after = (Path(f"{name}.html").read_text() for name in ("before", "after"))
    assert ("could settle it" in before, "could settle it" in after) == (True, False)
    assert ("Real bars, p = 0.02" in before, "Real bars, p = 0.02" in after) == (False, True)
