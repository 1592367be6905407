"""A file goes `files` (unpacking) -> `formats` (a table of cells) -> `columns` (which is which) -> `rows`.

`rows` reads the cells with `times` and `numbers`, and `folders` takes each file of a set through those steps.
"""
