"""Stores from earlier releases open, and files that cannot be trusted are left alone."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from backtest.runs.store.database import FORMAT
from backtest.runs.store.reading import Store
from tests.store.common import SEARCH, STORE, answer

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(params=range(1, FORMAT + 1))
def printed(request):
    """Puts that format's fixture in place as the store, and gives what its runs printed when they were made."""
    STORE.parent.mkdir()
    shutil.copyfile(FIXTURES / f"format_{request.param}.db", STORE)
    return json.loads((FIXTURES / f"format_{request.param}.json").read_text())


def test_an_old_store_opens_and_reading_leaves_it_as_it_was(printed, run, run_json):
    before = STORE.read_bytes()
    assert [each["status"] for each in run_json("runs list")["runs"]] == ["unfinished", *["finished"] * 3]
    for summary in (printed["optimize"], printed["walk-forward"]):
        assert run_json(f"runs show {summary['run']}").items() >= answer(summary).items()
        assert "Verdict" in run(f"runs show {summary['run']}").stdout
        stored = Store(STORE).run(summary["run"])
        unseen, metrics = stored.result("holdout"), summary["holdout"]["metrics"]
        assert (len(unseen.trades), unseen.equity.iloc[-1]) == (metrics["trades"], metrics["final_equity"])
        assert (len(stored.trials()), len(stored.population())) == (summary["evaluations"], 12)
        assert unseen.plots.fast.notna().all()
        assert stored.bars().index[-1] == unseen.equity.index[-1]
    assert STORE.read_bytes() == before


def test_its_runs_resume_and_replay(printed, run_json):
    finished, best = run_json("optimize --resume last"), printed["optimize"]["best"]
    assert (finished["evaluations"], finished["looks"]["runs"]) == (printed["optimize"]["evaluations"], 4)
    assert finished["best"]["params"] == pytest.approx(best["params"])
    assert run_json(f"backtest --run {printed['optimize']['run']}")["metrics"] == pytest.approx(best["metrics"])
    walked = printed["walk-forward"]
    assert run_json(f"walk-forward --resume {walked['run']} --generations 3")["evaluations"] > walked["evaluations"]


def test_its_run_on_several_markets_opens_replays_and_resumes(printed, run_json):
    summary = printed["markets"]
    assert run_json(f"runs show {summary['run']}").items() >= answer(summary).items()
    stored, replayed = Store(STORE).run(summary["run"]), run_json(f"backtest --run {summary['run']}")
    for name, own in summary["markets"].items():
        unseen = stored.result("holdout", market=name)
        assert unseen.equity.iloc[-1] == own["holdout"]["metrics"]["final_equity"]
        assert unseen.plots.fast.notna().all()
        assert replayed["markets"][name]["metrics"] == pytest.approx(own["best"]["metrics"])
    assert set(stored.result("holdout").trades.market) == {"bars", "weekdays"}
    assert (stored.bars("weekdays").funding == 0.0001).all()
    assert run_json(f"optimize --resume {summary['run']} --generations 3")["evaluations"] > summary["evaluations"]


def execute(statement):
    with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
        db.execute(statement)


def foreign():
    STORE.unlink()
    execute("CREATE TABLE runs (miles)")


def newer_with_a_log():
    """As a newer release leaves it when it is killed."""
    with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
        files = {path: path.read_bytes() for path in STORE.parent.iterdir()}
    for path, content in files.items():
        path.write_bytes(content)


def overwrite(start, content):
    old = STORE.read_bytes()
    STORE.write_bytes(old[:start] + content + old[start + len(content) :])


def contents():
    return {path.name: path.read_bytes() for path in STORE.parent.iterdir() if not path.name.endswith("-shm")}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: STORE.write_text("x"), "not an evoback store"),
        (lambda: shutil.copyfile("bars.csv", STORE), "not an evoback store"),
        (foreign, "not an evoback store"),
        (lambda: execute(f"PRAGMA user_version = {FORMAT + 1}"), "newer evoback"),
        (newer_with_a_log, "newer evoback"),
        (lambda: execute("DROP TABLE looks"), "damaged"),
        (lambda: STORE.write_bytes(STORE.read_bytes()[:50_000]), "damaged"),
        (lambda: overwrite(8192, b"\xff" * 80_000), "damaged"),
    ],
    ids=["one byte", "text", "foreign", "newer", "newer with a log", "no table", "cut short", "overwritten"],
)
def test_a_file_that_cannot_be_trusted_is_refused_and_untouched(printed, run, spoil, message):
    spoil()
    before = contents()
    for line in ("runs list", "runs show last", "runs delete last", "optimize --resume last", f"optimize {SEARCH}"):
        assert message in run(line, 2).stderr
        assert contents() == before


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE generations SET data = zeroblob(length(data))",
        "UPDATE bars SET data = zeroblob(length(data))",
        """UPDATE runs SET meta = replace(meta, '"fee_bps":5', '"fee_bps":0')""",
        "DELETE FROM generations WHERE generation = 1",
    ],
)
def test_changed_numbers_are_never_used(printed, run, statement):
    execute(statement)
    before = STORE.read_bytes()
    assert "damaged" in run("optimize --resume last --generations 9", 2).stderr
    assert STORE.read_bytes() == before
