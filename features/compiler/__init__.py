"""From the series of many candidates to the work that a device does.

`evaluator` has the steps. Indicators are composed from a few primitives, so only those are written for each device.
Time zones, longer bars and a trader's own indicators run in Python, and so are the same in every mode.

With several markets, the backend gets each candidate once for each market, with its addresses moved to that market's
part of each row. So `rules` runs once, all markets share one cache, and no kernel knows of the other markets. A series
of a named market is computed once, and read through an index.

A shape's program costs a millisecond or two of Python, and nearly every discovered rule has its own. So rare shapes are
split into terms at their `&` and `|`, where one bit a bar is enough. `~a` is false where `a` is missing, and stays one
term. A term is worked out at every bar, so a common shape keeps its program, whose later terms skip most bars.
"""
