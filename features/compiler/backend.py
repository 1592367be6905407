"""What the evaluator needs from a device."""

from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats, Ints
from features.compiler.programs import Program, Stored
from features.panel import Panel

Answers = TypeVar("Answers", covariant=True)
"""A `Selection`, or its counterpart in a device's own memory."""


class Selection(NamedTuple):
    """The answers to some candidates' queries, in host memory.

    With several markets, each candidate has that many entries in a row, and the bars in each are that market's own.
    """

    bits: NDArray[np.uint64]
    """[candidate, query, word]: bit `bar % 64` of word `bar // 64` is set where the condition is true."""
    starts: Ints
    """[candidate, query]: where that query's part of `values` begins."""
    values: Floats
    """For each selected bar in turn, the value of each of the query's series."""


def starts_of(sizes: Ints) -> Ints:
    """`Selection.starts`, from how many values each candidate's queries have."""
    return np.ascontiguousarray(sizes.cumsum().reshape(sizes.shape) - sizes)


class Backend(Protocol[Answers]):
    """Keeps rows of one float64 for each market and bar, known by their addresses, and runs programs on them.

    `addresses` is [candidate, slot] and `constants` is [candidate, column]. Here too a candidate comes once for each
    market, with the addresses of that market's part of its rows; except for a series across markets, or of a named one.
    """

    panel: Panel
    max_rows: int
    """How many rows the evaluator should keep, unless a single candidate needs more."""
    max_thin_rows: int
    """The same for the short rows of checkpoints; 0 if it has none."""
    max_candidates: int
    """How many candidates one call should get."""

    def column(self, key: str) -> int:
        """The address of a column of the panel."""

    def allocate(self, rows: int, thin: bool) -> list[int]:
        """The addresses of at least that many new rows, valid for as long as the backend lives."""

    def fill(self, stored: Stored, addresses: Ints, constants: Floats, bars: int) -> None:
        """Computes the first `bars` values of a stored series or table, for each candidate."""

    def read(self, address: int, bars: int) -> Floats:
        """The first values of a row, in host memory. They are valid until the next call that writes."""

    def write(self, address: int, values: Floats) -> None:
        """Sets the first values of a row."""

    def select(self, program: Program, addresses: Ints, constants: Floats, spans: Ints) -> Answers:
        """Answers the program's queries. `spans` is [market, 2]: the first bar to answer for, and the stop."""
