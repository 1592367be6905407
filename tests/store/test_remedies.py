"""Runs that are stuck, winners that are used elsewhere, and stores that must not be written to."""

import json
import multiprocessing
import os
import shlex
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from backtest import InputError
from backtest.store.reading import Store
from tests.store.common import SEARCH, STORE, STRATEGY, answer


def fail_after(run, generations, fault):
    """Makes mine.py fail on every candidate but those of the first generations, and gives that shorter run."""
    shorter = run(f"optimize {SEARCH} --generations {generations} --store shorter.db --json")
    known = Store("shorter.db").run("last").saved_search(1).checkpoint.generations
    stops = {stop for block in known for stop in block.values[:, 2].tolist()}
    guard = f"bars):\n        if self.stop not in {stops}:\n            {fault}\n"
    Path("mine.py").write_text("import os\n" + STRATEGY.replace("bars):\n", guard))
    return json.loads(shorter.stdout)


@pytest.mark.parametrize(("fault", "workers", "status"), [("raise KeyError", 1, 2), ("os._exit(1)", 2, 3)])
def test_a_stuck_run_says_how_to_end_it(run, fault, workers, status):
    shorter = fail_after(run, 2, fault)
    failure = run(f"optimize {SEARCH} --generations 9 --workers {workers}", status).stderr
    id = Store(STORE).run("last").id
    for line, code in (("runs show last", 0), ("runs export last w.json", 2), ("backtest --run last", 2)):
        assert f"`optimize --resume {id} --generations 2`" in run(line, code).output
    advice = shlex.split(failure.partition("judge what it has found: ")[2].splitlines()[0])
    ended = run(shlex.join([*advice[advice.index("optimize") :], "--json"]))
    assert "sensitivity could not be measured" in ended.stderr  # it moves `stop` to values that fail
    summary = json.loads(ended.stdout)
    assert {each["score"] for each in summary["evidence"].pop("sensitivity")["stop"]} == {None}
    del shorter["evidence"]["sensitivity"]
    assert answer(summary) == answer(shorter)


def test_a_run_without_a_generation_gets_no_advice_that_cannot_work(run):
    Path("mine.py").write_text(STRATEGY.replace("bars):\n", "bars):\n        raise KeyError\n"))
    assert "--generations" not in run(f"optimize {SEARCH}", 2).stderr + run("runs show last").stdout


@pytest.mark.parametrize("command", ["optimize", "walk-forward --train 700 --test 800"])
@pytest.mark.parametrize("qualified", [True, False])
def test_an_exported_winner_carries_its_warnings(run, run_json, command, qualified):
    summary = run_json(f"{command} {SEARCH} --generations 1 --min-trades {3 if qualified else 999}")
    run("runs export last w.json")
    exported = json.loads(Path("w.json").read_text())
    assert [exported[key] for key in ("timeframe", "qualified", "verdict")] == ["1h", qualified, summary["verdict"]]
    line = "backtest --data bars.csv --strategy mine.py --params w.json"
    messages = run(line).stderr
    assert ("constraints" in messages, "windows count" in messages) == (not qualified, False)
    assert "windows count 1h bars, and these are 4h bars" in run(f"{line} --timeframe 4h").stderr


def test_a_write_protected_store_is_read_without_leaving_files(run):
    def as_a_plain_user():
        if os.geteuid() == 0:  # who may write to anything
            os.setuid(65534)
        assert [each.status() for each in Store(copy).runs()] == ["finished"]
        with pytest.raises(InputError, match="write-protected"):
            Store(copy).delete("last")

    run(f"optimize {SEARCH} --generations 1")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copy(STORE, folder))
        copy.chmod(0o444)
        copy.parent.chmod(0o777)
        process = multiprocessing.get_context("fork").Process(target=as_a_plain_user)
        process.start()
        process.join()
        assert (process.exitcode, list(copy.parent.iterdir())) == (0, [copy])


@pytest.mark.parametrize("table", ["runs", "states", "results"])
def test_a_store_whose_runs_cannot_be_listed_is_not_written_to(run, table):
    run(f"optimize {SEARCH} --generations 1")
    with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
        db.execute(f"UPDATE {table} SET meta = meta || ' '")
    before = STORE.read_bytes()
    for line in ("runs list", f"optimize {SEARCH}"):
        assert "damaged" in run(line, 2).stderr
    assert STORE.read_bytes() == before


def test_the_command_that_resumes_keeps_the_report(run):
    fail_after(run, 1, "raise KeyError")
    assert f"--report {Path('r.html').absolute()} " in run(f"optimize {SEARCH} --report r.html", 2).stderr


def test_limits_are_stored_only_by_a_resume_that_uses_them(run, run_json):
    first = run_json(f"optimize {SEARCH} --generations 2 --time-limit 1e-9")
    assert "A larger --time-limit would" in run("optimize --resume last --patience 9 --time-limit 2e-9").stderr
    settings = Store(STORE).run("last").settings
    assert (settings["patience"], settings["time_limit"], run_json("optimize --resume last")) == (None, 1e-9, first)
    run("optimize --resume last --patience 9 --time-limit 999")
    settings = Store(STORE).run("last").settings
    assert (settings["patience"], settings["time_limit"]) == (9, 999)
