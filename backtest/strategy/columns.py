"""Parameters as the columns of a table."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import pandas as pd


def beside(params: Mapping[str, Any], taken: Set[str]) -> dict[str, Any]:
    """The parameters under names that no other column has."""
    renamed = {}
    for name, value in params.items():
        label = name
        while label in taken or (label != name and label in params):
            label = f"param_{label}"
        renamed[label] = value
    return renamed


def param_column(values: Sequence[Any]) -> pd.Series:
    """Values of several types stay as they are: pandas would turn None into NaN and 1 into 1.0."""
    column = pd.Series(values, dtype=object)
    return column.infer_objects() if len(set(map(type, values))) < 2 else column
