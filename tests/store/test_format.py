"""Stores from earlier releases open, and files that cannot be trusted are left alone."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from backtest.simulation.metrics import METRICS
from backtest.store.database import FORMAT
from backtest.store.packets import metas, pack, packets
from backtest.store.reading import Store, StoredRun
from tests.store.common import SEARCH, STORE, STRATEGY, answer
from tests.store.make_fixture import COMMANDS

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


def version():
    with closing(sqlite3.connect(STORE)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def everything(id):
    """All that can be read of a run, as values that compare."""
    run = Store(STORE).run(id)
    results = [run.result(part, market=name) for part in ("training", "holdout") for name in (None, *run.markets)]
    tables = [run.trials(), run.population(), *map(run.bars, run.markets), *(each.trades for each in results)]
    return run.request, answer(run.summary()), run.judged()[1], run.history(), [each.to_csv() for each in tables]


def test_the_first_write_upgrades_it_and_changes_no_other_run(printed, run):
    ids, first = [each["run"] for each in printed.values()], version()
    before = list(map(everything, ids))
    run("optimize --resume last --seed 1", 2)
    assert version() == first
    run("optimize --resume last")
    assert (version(), list(map(everything, ids))) == (FORMAT, before)


def test_its_runs_hold_the_request_that_the_same_command_makes_today(printed, run_json):
    old = Store(STORE).run(printed["markets"]["run"])
    for name in old.markets:
        old.bars(name).to_csv(f"{name}.csv")
    new = Store(STORE).run(run_json(f"{COMMANDS['markets']} {SEARCH}")["run"])
    folders = [str(each.files[0].parent) for each in (old, new)]
    assert repr(old.request).replace(*folders) == repr(new.request)
    assert (old.settings, old.digests, old.timeframe) == (new.settings, new.digests, new.timeframe)


def test_the_flags_that_format_1_kept_become_options():
    with closing(sqlite3.connect(f"{(FIXTURES / 'format_1.db').as_uri()}?immutable=1", uri=True)) as db:
        header = metas(db, "runs")[0]
    header["markets"][0]["options"] |= {"--adjust": "", "--date-format": "%d/%m/%Y", "--timeframe": "1h"}
    (market,) = StoredRun(Store(STORE), header).markets.values()
    assert market.source.options == {"adjust": True, "date_format": "%d/%m/%Y", "timeframe": "1h"}


def rewrite(table, change, **keys):
    """Lets `change` edit the JSON and the arrays of some rows, and gives them new checksums."""
    where = " AND ".join(f"{name} = ?" for name in keys) or "1"
    with closing(sqlite3.connect(STORE)) as db, db:
        rows = db.execute(f"SELECT rowid FROM {table} WHERE {where} ORDER BY rowid", [*keys.values()]).fetchall()
        for (rowid,), (meta, arrays) in zip(rows, list(packets(db, table, **keys)), strict=True):
            change(meta, arrays)
            update = f"UPDATE {table} SET meta_crc = ?, data_crc = ?, meta = ?, data = ? WHERE rowid = ?"
            db.execute(update, (*pack(meta, arrays), rowid))


def test_a_run_from_before_a_metric_existed_is_shown_replayed_and_resumed(printed, run, run_json):
    def without(value):
        if isinstance(value, dict):
            value.pop("sortino", None)
        if isinstance(value, list) and "sortino" in value:
            value.remove("sortino")
        for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            without(each)

    def forget(meta, arrays):
        without(meta)
        arrays |= {
            name: np.delete(each, METRICS.index("sortino"), 1) for name, each in arrays.items() if "metrics" in name
        }

    id, whole = printed["optimize"]["run"], Store(STORE).run(printed["optimize"]["run"]).trials()
    for table in ("runs", "generations", "states", "results"):
        rewrite(table, forget)
    assert "Sortino" not in run(f"runs show {id}").stdout
    assert "differ" not in run(f"backtest --run {id}").stderr
    for generations in (5, 6):  # the second finds rows with it and without
        assert run_json(f"optimize --resume {id} --generations {generations}")["best"]["metrics"]["sortino"]
    trials = Store(STORE).run(id).trials()
    old, new = trials[: len(whole)], trials[len(whole) :]
    assert old.equals(whole.assign(sortino=np.nan))
    assert new.sortino.notna().any()


def test_a_run_that_an_older_release_let_a_ruined_candidate_lead_is_shown_but_not_extended(run, monkeypatch):
    Path("mine.py").write_text(STRATEGY.replace("stop=Level.fraction(self.stop)", "leverage=100"))
    with monkeypatch.context() as older:
        older.setattr("backtest.search.scoring.RUIN_MISS", 0.0)
        run(f"optimize {SEARCH} --generations 1 --min-trades 0")
    assert "Verdict" in run("runs show last").stdout
    assert "led by a candidate that loses all its equity" in run("optimize --resume last --generations 2", 2).stderr


def test_a_report_gives_the_threshold_that_its_verdict_was_held_to(run, run_json):
    run(f"optimize {SEARCH} --generations 1")
    rewrite("results", lambda meta, _: meta["checks"]["timing"].update(edge_level=0.07), name="summary")
    run("report last --out r.html")
    for text in (Path("r.html").read_text(encoding="utf-8"), run("runs show last").stdout):
        assert "such an excess. An edge needs 0.07 or less" in text
    assert "checks" not in run_json("runs show last")


def test_a_verdict_in_format_1_keeps_the_thresholds_of_its_day():
    stored = Store(shutil.copy(FIXTURES / "format_1.db", "old.db")).run("50f0f6df")
    timing = stored.judged()[1]["timing"]
    assert (timing.fewest_trades, timing.edge_level, timing.no_edge_level) == (10, 0.025, 0.25)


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
