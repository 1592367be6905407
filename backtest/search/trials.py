"""The candidates that a search has tried, as arrays with a row for each, and as tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backtest.search.scoring import RUIN_MISS
from backtest.search.space import Column, Key
from backtest.simulation.metrics import METRICS
from backtest.strategy.columns import beside
from features.arrays import Floats, Ints

Values = NDArray[Any]


class Trials(NamedTuple):
    numbers: Ints
    """Each one's position among all that its search has tried; -1 until it is scored."""
    values: Values
    """The parameters that are not fixed; a choice as its option's position. Floats, unless one is a condition."""
    metrics: Floats
    """All NaN for a candidate whose `require` is false."""
    scores: Floats
    misses: Floats
    """By how far it fails the constraints: 0 if it meets them, and infinite if it was not simulated."""

    @classmethod
    def unscored(cls, values: Values, goals: int) -> "Trials":
        count = len(values)
        metrics, scores = np.full((count, len(METRICS)), np.nan), np.full((count, goals), np.nan)
        return cls(np.full(count, -1), values, metrics, scores, np.full(count, np.inf))

    @property
    def size(self) -> int:
        return len(self.numbers)

    @property
    def simulated(self) -> NDArray[np.bool_]:
        return np.isfinite(self.misses)

    @property
    def qualified(self) -> NDArray[np.bool_]:
        return np.equal(self.misses, 0)

    @property
    def ruined(self) -> NDArray[np.bool_]:
        """Whether each lost all its equity, on any market."""
        return self.simulated & (self.misses >= RUIN_MISS)

    @property
    def competes(self) -> NDArray[np.bool_]:
        """Whether each meets the constraints and has every objective defined."""
        return self.qualified & ~np.isnan(self.scores).any(axis=1)

    @property
    def fitness(self) -> Floats:
        return np.where(self.competes, self.scores[:, 0], -np.inf)

    def take(self, rows: Ints) -> "Trials":
        return Trials._make([each.take(rows, axis=0) for each in self])


def join(parts: Sequence[Trials]) -> Trials:
    return Trials._make(map(np.concatenate, zip(*parts, strict=True)))


def to_values(columns: Sequence[Column], keys: Sequence[Key]) -> Values:
    varying = [column for column in columns if column["kind"] != "fixed"]
    values = np.empty(
        (len(keys), len(varying)), object if any(each["kind"] == "condition" for each in varying) else float
    )
    for at, column in enumerate(zip(*keys, strict=True)):
        options = varying[at].get("options")
        values[:, at] = [options.index(value) for value in column] if options else column
    return values


def from_values(columns: Sequence[Column], values: Values) -> list[Key]:
    arrays = _decode(columns, values)
    varying = [arrays[column["name"]].tolist() for column in columns if column["kind"] != "fixed"]
    return list(zip(*varying, strict=True)) if varying else [()] * len(values)


def candidates_frame(columns: Sequence[Column], trials: Trials) -> pd.DataFrame:
    """Parameters, metrics, fitness and qualified. A parameter named like another column gets the prefix "param_"."""
    last = dict(zip(METRICS, trials.metrics.T, strict=True))
    last |= {"fitness": trials.fitness, "qualified": trials.qualified}
    params = _decode(columns, trials.values)
    for column in columns:  # options of several types stay as they are: pandas would turn None into NaN and 1 into 1.0
        values, options = params[column["name"]], column.get("options", ())
        params[column["name"]] = pd.Series(values, dtype=values.dtype)
        if len(set(map(type, options))) < 2:
            params[column["name"]] = params[column["name"]].infer_objects()
    params = beside(params, {"generation", *last})
    return pd.DataFrame(params | last, copy=False)


def trials_frame(columns: Sequence[Column], generations: Sequence[Trials]) -> pd.DataFrame:
    """A row for each candidate that was simulated: its generation, and then as in `candidates_frame`."""
    every = join(generations)
    frame = candidates_frame(columns, every)
    frame.insert(0, "generation", np.repeat(np.arange(1, len(generations) + 1), [each.size for each in generations]))
    return frame if every.simulated.all() else frame[every.simulated].reset_index(drop=True)


def rows_of(generations: Sequence[Trials], trials: Trials) -> Ints:
    """Where these simulated candidates stand in `trials_frame`."""
    return np.searchsorted(np.flatnonzero(np.concatenate([each.simulated for each in generations])), trials.numbers)


def _decode(columns: Sequence[Column], values: Values) -> dict[str, Any]:
    arrays, rows = {}, iter(values.T)
    for column in columns:
        if column["kind"] == "fixed":
            arrays[column["name"]] = np.full(len(values), column["value"], dtype=object)
        elif column["kind"] == "choice":
            arrays[column["name"]] = np.array(column["options"], dtype=object)[next(rows).astype(np.int64)]
        elif column["kind"] == "condition":
            arrays[column["name"]] = next(rows)
        else:
            arrays[column["name"]] = next(rows).astype(column["kind"] + "64")
    return arrays
