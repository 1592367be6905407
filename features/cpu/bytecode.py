"""Turns formulas into the tables of numbers that a `Machine` runs."""

from functools import lru_cache

import numpy as np

from features.arrays import Ints
from features.compiler.programs import Formula
from features.cpu.interpreter import POINTWISE_LOOPS
from features.cpu.operators import OPERATORS, POINTWISE, REPLAY

_NUMBERS = {op: number for number, op in enumerate(OPERATORS)} | {"replay": REPLAY}
# Rough tenths of a processor cycle for a consecutive bar, and for a picked one.
_COSTS = {
    "constant": (0, 0),
    **dict.fromkeys(("load", "shift"), (2, 25)),
    **dict.fromkeys(("sum", "offsets", "comoment", "highest", "lowest"), (8, 250)),
    **dict.fromkeys(("std", "zscore"), (25, 700)),
    "sma": (15, 300),
    "replay": (50, 450),
    **{op: (each.cost, each.cost) for op, each in POINTWISE.items()},
}
_PICKING_COST = 0, 90


@lru_cache(maxsize=1024)
def assemble(formulas: tuple[Formula, ...]) -> tuple[Ints, Ints, Ints]:
    """The machine's `code`, `steps` and `formulas`. Running the code writes to it, so each backend takes a copy."""
    loops = {op: address() for op, address in POINTWISE_LOOPS.items()}  # all, so that no worker has to compile one
    lines: dict[tuple[int, ...], int] = {}
    steps: list[int] = []
    table = []
    for formula in formulas:
        first = len(steps)
        for op, args in formula:
            operands = [*args, *args[-1:] * (4 - len(args))]  # spare arguments stay in bounds
            if op in POINTWISE:
                operands = [*(steps[first + arg] for arg in operands[:3]), loops[op]]
            line = (_NUMBERS[op], *operands)
            steps.append(lines.setdefault(line, len(lines)))
        costs = [_PICKING_COST, *(_COSTS[op] for op, _ in formula)]
        table.append((first, len(steps), *map(sum, zip(*costs, strict=True))))
    return (
        np.array([(*line, 0, 0) for line in lines], dtype=np.int64),
        np.array(steps, dtype=np.int64),
        np.array(table, dtype=np.int64),
    )
