"""The SQLite file: its tables, the checks before it is touched, transactions, and what its failures mean."""

import os
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path, PurePath

from backtest.errors import InputError

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"evob", "big")

_PACKET = "meta_crc INTEGER NOT NULL, data_crc INTEGER NOT NULL, meta TEXT NOT NULL, data BLOB NOT NULL"
_RUN = "run TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE"
_TABLES = {
    "runs": f"number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, {_PACKET}",
    "bars": f"digest TEXT PRIMARY KEY, {_PACKET}",
    "markets": f"{_RUN}, digest TEXT NOT NULL REFERENCES bars (digest), PRIMARY KEY (run, digest)",
    "generations": f"{_RUN}, search INTEGER, generation INTEGER, {_PACKET}, PRIMARY KEY (run, search, generation)",
    "states": f"{_RUN}, search INTEGER, {_PACKET}, PRIMARY KEY (run, search)",
    "results": f"{_RUN}, name TEXT, {_PACKET}, PRIMARY KEY (run, name)",
    "spans": f"digest TEXT PRIMARY KEY, first INTEGER NOT NULL, last INTEGER NOT NULL, {_PACKET}",
    "looks": "run TEXT, steps INTEGER, span TEXT REFERENCES spans (digest), PRIMARY KEY (run, steps, span)",
}
_SMALLEST_FILE = 512  # one page; SQLite would take a file of one byte for an empty database
_PATIENCE_SECONDS, _SECONDS_BETWEEN_SYNCS = 600.0, 1.0
_CANNOT_WRITE = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM)
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


class StoreError(InputError):
    """The store cannot be read or written."""


class Damage(Exception):
    """What a store holds is not what was written. `plain_errors` adds the file's name and the remedy."""


def error_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def plain_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Cannot use the store {path}: {error.strerror}. Fix that, or choose another.") from error
    except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
        raise
    except (sqlite3.DatabaseError, Damage) as error:
        code = error_code(error)
        if code in _NO_ROOM:
            problem = f"The disk is full or failing, so the store {path} cannot be written ({error})."
            remedy = "Every generation saved before this is safe. Free some space, and try again."
        elif code in _CANNOT_WRITE:
            problem = f"Cannot use the store {path}: {error}."
            remedy = "Check that you may write to it and its folder, or choose another."
        elif code == sqlite3.SQLITE_BUSY:
            problem, remedy = f"Another program keeps the store {path} locked.", "Close it, and try again."
        elif code == sqlite3.SQLITE_NOTADB:
            raise _not_ours(path) from error
        else:
            problem = f"The store {path} is damaged: {error}."
            remedy = "It was left as it is. Restore a backup, or choose another store."
        raise StoreError(f"{problem} {remedy}") from error


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view of a store, which cannot change it. A store that does not exist yet reads as empty."""
    with plain_errors(path), ExitStack() as stack:
        if path.is_dir() or (path.exists() and 0 < path.stat().st_size < _SMALLEST_FILE):
            raise _not_ours(path)
        db = stack.enter_context(closing(_begin_reading(path))) if path.exists() else None
        if db is None or _is_blank(db, path):
            db = stack.enter_context(closing(sqlite3.connect(":memory:")))
            _create_tables(db)
        yield db


class Writer:
    """A connection that may write, to a store that was first found sound. It makes the store if there is none."""

    def __init__(self, path: Path) -> None:
        self.path, self._synced = path, time.monotonic()
        self._syncs: bool | None = None
        with reading(path) as db:
            _require_sound(db)
        if path.exists() and not os.access(path, os.W_OK):  # SQLite would find out only after starting a log
            raise StoreError(f"The store {path} is write-protected. Make it writable, or choose another.")
        with plain_errors(path), ExitStack() as on_failure:
            path.parent.mkdir(parents=True, exist_ok=True)
            db = self._db = on_failure.enter_context(closing(_connect(path, "mode=rwc")))
            if _patiently(db, "PRAGMA page_count").fetchone() == (0,):
                db.execute("PRAGMA page_size = 8192")
                _patiently(db, "PRAGMA auto_vacuum = FULL")  # deleting a run gives its space back
            db.execute("PRAGMA foreign_keys = ON")
            with self._transaction(routine=False):
                if _is_blank(db, path):
                    _create_tables(db)
            _patiently(db, "PRAGMA journal_mode = WAL")
            on_failure.pop_all()

    @contextmanager
    def transaction(self, *, routine: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing. `routine` ones wait for the disk only once a second: waiting outlasts a fast generation.

        A process that dies loses nothing either way. A power cut can lose that second, and leaves the store sound.
        The first one in an older store raises its format, so that older releases keep off the new rows.
        """
        with self._transaction(routine=routine) as db:
            if db.execute("PRAGMA user_version").fetchone()[0] < FORMAT:
                db.execute(f"PRAGMA user_version = {FORMAT}")
            yield db

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _transaction(self, *, routine: bool) -> Iterator[sqlite3.Connection]:
        db, now = self._db, time.monotonic()
        syncs = not routine or now - self._synced >= _SECONDS_BETWEEN_SYNCS
        with plain_errors(self.path):
            if syncs != self._syncs:
                _patiently(db, f"PRAGMA synchronous = {'FULL' if syncs else 'NORMAL'}")
                self._syncs = syncs
            try:
                _patiently(db, "BEGIN IMMEDIATE")
                yield db
                _patiently(db, "COMMIT")
            finally:
                db.rollback()  # does nothing after a commit
        if syncs:
            self._synced = now


def sqlite_uri(absolute: PurePath, options: str) -> str:
    """SQLite refuses a URI with a host, so a Windows share's server goes into the path: file:////server/share."""
    rest = absolute.as_uri().removeprefix("file://")
    return f"file://{rest if rest.startswith('/') else '//' + rest}?{options}"


def _connect(path: Path, options: str) -> sqlite3.Connection:
    uri = sqlite_uri(path.resolve(), options)
    return sqlite3.connect(uri, uri=True, timeout=0.1, isolation_level=None, check_same_thread=False)


def _begin_reading(path: Path) -> sqlite3.Connection:
    # On closing, a connection that may write folds a log into the file, and one that may not leaves a new log behind.
    has_log = os.path.exists(f"{path.resolve()}-wal")
    if not has_log and not os.access(path, os.W_OK):
        return _snapshot(path, "immutable=1")
    try:
        return _snapshot(path, "mode=ro" if has_log else "mode=rw")
    except sqlite3.OperationalError as error:
        # Readers share an index of the log, in a file that a full disk or a read-only folder cannot take.
        if error_code(error) in _NO_ROOM:
            return _snapshot(path, "mode=rw", "PRAGMA locking_mode = EXCLUSIVE")
        if error_code(error) in _CANNOT_WRITE and not has_log:
            return _snapshot(path, "immutable=1")
        raise


def _snapshot(path: Path, options: str, *settings: str) -> sqlite3.Connection:
    with ExitStack() as on_failure:
        db = on_failure.enter_context(closing(_connect(path, options)))
        for statement in (*settings, "PRAGMA query_only = ON", "BEGIN", "SELECT count(*) FROM sqlite_master"):
            _patiently(db, statement).fetchall()
        on_failure.pop_all()
        return db


def _patiently(db: sqlite3.Connection, statement: str) -> sqlite3.Cursor:
    """Waits for other processes here and not inside SQLite, where Ctrl-C would go unheard."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return db.execute(statement)
        except sqlite3.OperationalError as error:
            if error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _is_blank(db: sqlite3.Connection, path: Path) -> bool:
    """Whether nothing was ever put in it. Anything else must be a store in a format that this release knows."""
    (owner,), (version,) = (db.execute(f"PRAGMA {name}").fetchone() for name in ("application_id", "user_version"))
    names = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    if not (owner or version or names):
        return True
    if owner != APPLICATION_ID:
        raise _not_ours(path)
    if version > FORMAT:
        raise StoreError(
            f"The store {path} is from a newer evoback: it has format {version}, and this release knows {FORMAT}. "
            "It was left as it is. Upgrade evoback, or choose another store."
        )
    if version < 1 or not names >= set(_TABLES):
        raise Damage("its version or one of its tables is missing")
    return False


def _require_sound(db: sqlite3.Connection) -> None:
    (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
    if finding != "ok":
        raise Damage(finding.splitlines()[-1])
    # The rows that a list of runs reads: a run added to a store that cannot list it would be lost from sight.
    for table, which in (("runs", "1"), ("states", "1"), ("results", "name = 'summary'")):
        for text, crc in db.execute(f"SELECT CAST(meta AS BLOB), meta_crc FROM {table} WHERE {which}"):
            verify(table, text, crc)


def verify(table: str, content: bytes | None, crc: int) -> None:
    if zlib.crc32(content or b"") != crc:
        raise Damage(f"a row of {table!r} fails its checksum")


def _create_tables(db: sqlite3.Connection) -> None:
    for name, columns in _TABLES.items():
        db.execute(f"CREATE TABLE {name} ({columns})")
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT}")


def _not_ours(path: Path) -> StoreError:
    return StoreError(f"{path} is not an evoback store, or is damaged. It was left as it is. Choose another file.")
