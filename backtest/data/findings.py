"""The repairs, warnings and notes that reading leaves, and the wording that they share."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


@dataclass
class Findings:
    """Repairs are counted. A warning is shown whenever the bars are read, and a note only when they are described."""

    repairs: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def repaired(self, kind: str, count: int, message: str, *, warn: bool = True) -> None:
        self.repairs[kind] += int(count)
        (self.warnings if warn else self.notes).append(message)

    def extend(self, other: "Findings") -> None:
        self.repairs.update(other.repairs)
        self.warnings += other.warnings
        self.notes += other.notes


def counted(count: int | np.integer[Any], noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(nanoseconds: int | np.integer[Any]) -> str:
    """A time for messages."""
    return f"{pd.Timestamp(int(nanoseconds)).isoformat(' ').removesuffix(':00')} UTC"


def iso_time(nanoseconds: int | np.integer[Any]) -> str:
    return f"{pd.Timestamp(int(nanoseconds)).isoformat()}Z"
