"""Turns a file or a DataFrame into a table of cells."""
