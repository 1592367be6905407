"""Bars: reading them, checking them, resampling them, downloading them, and choosing a span.

A file goes `sources` (unpacking) -> `formats` (a table of cells) -> `columns` (which is which) -> `rows` (times and
numbers) -> `bars` (order, duplicates, repairs) -> `resampling` and `inspection`. `files` runs those steps.
"""
