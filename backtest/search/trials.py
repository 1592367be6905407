"""Every candidate that a search has tried, kept as plain numbers."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from backtest.search.genes import Genome, Grid, Options, Values
from backtest.simulation.metrics import METRICS
from features.arrays import Floats, Ints

Column = dict[str, Any]
"""A parameter, as JSON can hold it: {"name", "kind"}, the kind being "int", "float", "choice" (with "options") or
"fixed" (with "value")."""


class Block(NamedTuple):
    """The candidates of one generation, a row each."""

    values: Floats
    """The parameters that are not fixed; a choice as its option's position."""
    metrics: Floats
    """All NaN for a candidate whose `require` is false."""
    scores: Floats
    misses: Floats

    @property
    def competes(self) -> NDArray[np.bool_]:
        """Whether each keeps the limits and has every objective defined."""
        competes: NDArray[np.bool_] = (self.misses == 0) & ~np.isnan(self.scores).any(axis=1)
        return competes

    @property
    def fitness(self) -> Floats:
        return np.where(self.competes, self.scores[:, 0], -np.inf)


@dataclass(frozen=True)
class Checkpoint:
    """Who is left after a generation. With all the blocks and the history, it is enough to carry on exactly."""

    survivors: Ints
    """Best first, each by its number among all rows of all blocks."""
    genes: Floats
    """The survivors'."""
    front: Ints


def columns_of(genome: Genome) -> list[Column]:
    columns: list[Column] = []
    for name, gene in genome.all_genes.items():
        if name not in genome.genes:
            columns.append({"name": name, "kind": "fixed", "value": gene.decode(0.0)})
        elif isinstance(gene, Options):
            columns.append({"name": name, "kind": "choice", "options": list(gene.options)})
        else:
            columns.append(
                {"name": name, "kind": "int" if isinstance(gene, Grid) and type(gene.low) is int else "float"}
            )
    return columns


def to_numbers(columns: Sequence[Column], rows: Sequence[Values]) -> Floats:
    varying = [column for column in columns if column["kind"] != "fixed"]
    numbers = np.empty((len(rows), len(varying)))
    for at, values in enumerate(zip(*rows, strict=True)):
        options = varying[at].get("options")
        numbers[:, at] = [options.index(value) for value in values] if options else values
    return numbers


def from_numbers(columns: Sequence[Column], numbers: Floats) -> list[Values]:
    arrays = _decode(columns, numbers)
    varying = [arrays[column["name"]].tolist() for column in columns if column["kind"] != "fixed"]
    return list(zip(*varying, strict=True)) if varying else [()] * len(numbers)


def join(blocks: Sequence[Block]) -> Block:
    return Block(*map(np.concatenate, zip(*blocks, strict=True)))


def beside(params: Mapping[str, Any], taken: Set[str]) -> dict[str, Any]:
    """The parameters under names that no other column has."""
    renamed = {}
    for name, value in params.items():
        label = name
        while label in taken or (label != name and label in params):
            label = f"param_{label}"
        renamed[label] = value
    return renamed


def candidates_frame(columns: Sequence[Column], block: Block, metrics: Sequence[str] = METRICS) -> pd.DataFrame:
    """Parameters, metrics, fitness and qualified. A parameter named like another column gets the prefix "param_"."""
    last = dict(zip(metrics, block.metrics.T, strict=True))
    last |= {"fitness": block.fitness, "qualified": block.misses == 0}
    params = _decode(columns, block.values)
    for column in columns:  # options of several types stay as they are: pandas would turn None into NaN and 1 into 1.0
        values, options = params[column["name"]], column.get("options", ())
        params[column["name"]] = pd.Series(values, dtype=values.dtype)
        if len(set(map(type, options))) < 2:
            params[column["name"]] = params[column["name"]].infer_objects()
    params = beside(params, {"generation", *last})
    return pd.DataFrame(params | last, copy=False)


def trials_frame(columns: Sequence[Column], blocks: Sequence[Block], metrics: Sequence[str] = METRICS) -> pd.DataFrame:
    """A row for each candidate that was simulated: its generation, and then as in `candidates_frame`."""
    every = join(blocks)
    frame = candidates_frame(columns, every, metrics)
    frame.insert(0, "generation", np.repeat(np.arange(1, len(blocks) + 1), [len(block.misses) for block in blocks]))
    simulated = np.isfinite(every.misses)
    return frame if simulated.all() else frame[simulated].reset_index(drop=True)


def rows_of(blocks: Sequence[Block], trials: Ints) -> list[int]:
    """Where these simulated candidates, numbered among all rows of all blocks, stand in `trials_frame`."""
    simulated = np.isfinite(np.concatenate([block.misses for block in blocks]))
    return [int(row) for row in simulated.cumsum()[trials] - 1]


def _decode(columns: Sequence[Column], numbers: Floats) -> dict[str, Any]:
    arrays, rows = {}, iter(numbers.T)
    for column in columns:
        if column["kind"] == "fixed":
            arrays[column["name"]] = np.full(len(numbers), column["value"], dtype=object)
        elif column["kind"] == "choice":
            arrays[column["name"]] = np.array(column["options"], dtype=object)[next(rows).astype(np.int64)]
        else:
            arrays[column["name"]] = next(rows).astype(column["kind"] + "64")
    return arrays
