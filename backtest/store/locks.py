"""Lets one process at a time advance a run.

The lock is an exclusive transaction on an empty SQLite file. The system drops it the moment that its process dies, a
forked child does not inherit it, and it also keeps apart two holders in one process.
"""

import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

from backtest.store.database import StoreError, error_code, plain_errors, sqlite_uri

_WAIT_SECONDS = 0.5  # `is_locked` holds the file for an instant


def lock_file(store: Path, run: str) -> Path:
    return Path(f"{store.resolve()}-locks", run.encode().hex())


def lock(store: Path, run: str) -> sqlite3.Connection:
    """Held until it is closed."""
    file = lock_file(store, run)
    with plain_errors(store), ExitStack() as on_failure:
        file.parent.mkdir(exist_ok=True)
        db = sqlite3.connect(file, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        on_failure.callback(db.close)
        if _is_refused(db, "PRAGMA journal_mode = OFF", "BEGIN EXCLUSIVE"):
            raise StoreError(f"Run {run} is already running in another process. Wait for it, or stop that process.")
        on_failure.pop_all()
        return db


def is_locked(store: Path, run: str) -> bool:
    file = lock_file(store, run)
    if not file.exists():
        return False
    with plain_errors(store), closing(sqlite3.connect(sqlite_uri(file, "mode=ro"), uri=True, timeout=0)) as db:
        return _is_refused(db, "SELECT count(*) FROM sqlite_master")


def _is_refused(db: sqlite3.Connection, *statements: str) -> bool:
    try:
        for statement in statements:
            db.execute(statement).fetchall()
    except sqlite3.OperationalError as error:
        if error_code(error) != sqlite3.SQLITE_BUSY:
            raise
        return True
    return False
