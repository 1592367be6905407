"""Round numbers to compare a series with, from its values in the training bars."""

import math

import numpy as np

from features.arrays import Floats

_LOWER = (0.005, 0.01, 0.02, 0.035, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4)
_QUANTILES = (*_LOWER, 0.5, *(1 - each for each in reversed(_LOWER)))
_MOST_STATES = 24  # a series with so few values, such as the hour, is also tested for each of them
_STEPS_IN_RANGE = 16


def comparisons_for(values: Floats, *, is_whole: bool) -> list[tuple[str, float]]:
    """Each comparison's numbers come in rising order. `values` are finite."""
    states = np.unique(values)
    if len(states) <= _MOST_STATES and all(float(f"{each:.4g}") == each for each in states.tolist()):
        return [(comparison, each + 0.0) for comparison in ("==", "<=", ">=") for each in states.tolist()]
    levels = np.quantile(values, _QUANTILES, method="lower").tolist()
    step = _round_step((levels[-3] - levels[2] or states[-1] - states[0]) / _STEPS_IN_RANGE)
    step = max(step, 1.0) if is_whole else step
    numbers = sorted({float(f"{round(level / step) * step:.12g}") + 0.0 for level in levels})
    return [(comparison, each) for comparison in (("<=", ">=") if is_whole else ("<", ">")) for each in numbers]


def _round_step(most: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is no more than that."""
    if not 0 < most < math.inf:
        return 1.0
    digit, exponent = f"{most:.6e}".split("e")
    return float(f"{5 if digit >= '5' else 2 if digit >= '2' else 1}e{exponent}")
