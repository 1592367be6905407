"""What the evaluator needs from a device."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats, Ints
from features.compiler.programs import Formula, Program, Stored
from features.panel import Panel

Answers = TypeVar("Answers")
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


class Call(NamedTuple):
    """Some candidates of one shape, whose stored rows are ready."""

    members: NDArray[np.intp]
    program: Program
    addresses: Ints
    constants: Floats


class Clauses(NamedTuple):
    """Some candidates' conditions. One holds where all its clauses do, and a clause where any of its terms does."""

    rows: Ints
    """The address of each term's bits."""
    ends_clause: Ints
    """For each term, 1 if it is the last of its clause."""
    bounds: Ints
    """Where the terms of each candidate's queries begin, and where the last end. Without a term, no bar is selected."""


def starts_of(sizes: Ints) -> Ints:
    """`Selection.starts`, from how many values each candidate's queries have."""
    return np.ascontiguousarray(sizes.cumsum().reshape(sizes.shape) - sizes)


def on_each_market(places: Ints, markets: int) -> Ints:
    """The `places` of `Backend.gather` once for each market, with an entry of the answers in place of the candidate."""
    each = np.repeat(places, markets, axis=0)
    each[:, 0] = each[:, 0] * markets + np.arange(len(each)) % markets
    return each


class Backend(Protocol[Answers]):
    """Keeps rows of one float64 for each market and bar, known by their addresses, and runs programs on them.

    `addresses` is [candidate, slot] and `constants` is [candidate, column]. Here too a candidate comes once for each
    market, with the addresses of that market's part of its rows; except for a series across markets, or of a named one.
    """

    panel: Panel
    max_rows: int
    """How many rows the evaluator should keep, unless a single candidate needs more."""
    max_thin_rows: int
    """The same for the short rows of checkpoints, or with several markets of a named one's series; 0 if it has none."""
    max_bit_rows: int
    """The same for rows of one bit for each market and bar."""
    max_answer_rows: int
    """How many rows the values that one call selects may fill at their largest."""
    max_candidates: int
    """How many candidates one call should get."""

    def column(self, key: str) -> int:
        """The address of a column of the panel."""

    def allocate(self, rows: int, thin: bool) -> list[int]:
        """The addresses of at least that many new rows, valid for as long as the backend lives."""

    def allocate_bits(self, rows: int) -> list[int]:
        """The same for rows of bits."""

    def fill(self, stored: Stored, addresses: Ints, constants: Floats, bars: int) -> None:
        """Computes the first `bars` values of a stored series or table, for each candidate."""

    def read(self, address: int, bars: int) -> Floats:
        """The first values of a row, in host memory. They are valid until the next call that writes."""

    def write(self, address: int, values: Floats) -> None:
        """Sets the first values of a row."""

    def select(
        self, program: Program, addresses: Ints, constants: Floats, spans: Ints
    ) -> Iterable[tuple[slice, Answers]]:
        """Answers the program's queries, for one or more runs of the candidates.

        `spans` is [market, 2]: the first bar to answer for, and the stop.
        """

    def mark(self, program: Program, addresses: Ints, constants: Floats, spans: Ints, rows: Ints) -> None:
        """Writes the bits of each candidate's only query to a row of bits."""

    def combine(self, clauses: Clauses, widths: Ints) -> Iterable[tuple[slice, Answers]]:
        """Answers whose values are still to be gathered. `widths` is [candidate, query]: how many each bar has."""

    def gather(self, formula: Formula, addresses: Ints, constants: Floats, places: Ints, answers: Answers) -> None:
        """Writes a formula's values at the selected bars. `places` has rows of (candidate, query, place, width)."""
