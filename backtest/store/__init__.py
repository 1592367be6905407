"""Runs kept in SQLite: `reading` for any process, `recording` for the one that advances a run. See docs/store.md."""
