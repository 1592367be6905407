"""Runs kept in SQLite: `reading` for any process, `recording` for the one that advances a run.

Format 2. `PRAGMA application_id` is 0x65766F62 ("evob"), and `PRAGMA user_version` is the format.

Most rows hold a packet. Its `meta` is a JSON object, which may have NaN and Infinity. `meta["arrays"]` lists
[name, NumPy type, shape] for the little-endian arrays that lie end to end in `data`. `meta_crc` and `data_crc` are
their CRC-32. Times are UTC: nanoseconds since 1970 in arrays and columns, and ISO 8601 in JSON. A table named t has
`"t": {"columns", "text"}` in `meta`, and an array t.COLUMN for each column that is not text. Searches, generations,
folds (N) and markets (M) count from 1.

runs         `created`, `versions`, `request` (see request.py), `strategy` with its `files`, `function_objective`, the
             digests of its `bars` and `references`, `timeframe`, `metrics`, `columns` (the parameters), `windows`, and
             `splits`: the first and last position of each search's training bars, on the markets' common clock.
bars         The table `bars`, as it was after reading. Its key is the SHA-256 of `meta` and `data`.
markets      No packet: which bars a run uses.
generations  The history's `entry`, the names of the `metrics`, and arrays with a row for each candidate. `values` has
             the parameters that are not fixed, with a choice as its option's position. `metrics` and `scores` (higher
             is better) are combined over the markets. `misses` is 0 if it meets the constraints, and infinite if it
             was not simulated.
states       `generation`, `evaluations`, `seconds`, `exhausted`, `stale_generations`, `leader` and `metrics`. Under
             `population.` and `front.` it has the same four arrays, and `trials`: positions among the search's rows.
             Also `population.genes`. Random numbers follow from the seed and the generation, so they have no state.
results      By name. A further generation deletes them in its own transaction.
             - `summary`: the command's JSON, and `checks`, the thresholds that the evidence was held to.
             - `training/N`, `holdout/N`, and `holdout` for several folds joined: `params`, `metrics`,
               `refused_entries`, `dropped_signals`, the tables `trades` and `plots`, and the arrays `times` and
               `equity`. A portfolio adds `turnover`, `contributions` and `holdings`.
             - One of those with `@M`: the same for one of several markets that have their own cash.
             - `permutations`: the array `copies`, with the result of each so far.
             - `suggestion`: the `permutations` that could settle the verdict, and `seconds_each`.
             - `kept`: the table `curves`, with the equity of each strategy that a discovery kept.
spans        The `ends` and `closes` of a holdout's bars. Under `training/...`, those that deleted `runs` trained on,
             each with an outline of its strategy; `untested` is how many came before any test span.
looks        No packet: a run's use of a span, after so many `steps`.

Format 1 has the same tables, and `format_1.py` converts its rows as they are read.

To change the format:
- New keys, arrays, columns, results and metrics need no new version, if an older release can safely ignore them.
  Readers must cope with their absence.
- Anything else raises `database.FORMAT`, and so does a setting that changes results. Reading never changes an older
  store; the first write raises its version, in the same transaction.
- `python -m tests.store.make_fixture` then writes the new fixture. The older fixtures are never made again.
"""
