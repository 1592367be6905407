"""Whole runs: a search, or one for each fold, and then the verdict."""
