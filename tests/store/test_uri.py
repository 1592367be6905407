"""Windows paths in SQLite's URIs, as far as another system can show."""

import sqlite3
import sys
from contextlib import closing
from pathlib import PurePosixPath, PureWindowsPath

import pytest

from backtest.store.database import sqlite_uri


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\server\share\my runs.db"), "file:////server/share/my%20runs.db"),
        (PureWindowsPath(r"C:\a#b\runs.db"), "file:///C:/a%23b/runs.db"),
        (PurePosixPath("/a?b/runs.db"), "file:///a%3Fb/runs.db"),
    ],
)
def test_a_uri_has_no_host(path, uri):
    assert sqlite_uri(path, "mode=ro") == f"{uri}?mode=ro"


@pytest.mark.skipif(sys.platform != "linux", reason="two leading slashes must mean the local root")
def test_sqlite_takes_the_uri_of_a_share(tmp_path):
    share = PureWindowsPath(f"/{tmp_path}/runs.db")
    with pytest.raises(sqlite3.OperationalError, match="authority"):
        sqlite3.connect(share.as_uri(), uri=True)
    with closing(sqlite3.connect(sqlite_uri(share, "mode=rwc"), uri=True)):
        assert (tmp_path / "runs.db").exists()
