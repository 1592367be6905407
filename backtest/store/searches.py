"""A search's generations and state as rows of the store, and the way back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from backtest.search.evolution import Evolution
from backtest.search.trials import Trials
from backtest.simulation.metrics import METRICS
from backtest.store.packets import Arrays, Packet, pack

_FIELDS = ("values", "metrics", "scores", "misses")


def generation_packet(search: Evolution[Any]) -> Packet:
    """Of its latest generation."""
    return pack({"entry": search.history[-1], "metrics": METRICS}, _arrays(search.generations[-1], ""))


def state_packet(search: Evolution[Any], seconds: float) -> Packet:
    population = search.survivors if search.history else search.founders()
    arrays = {"population.genes": search.space.coordinates(search.genes)}
    for group, members in (("population", population), ("front", search.front)):
        arrays |= {f"{group}.trials": members.numbers, **_arrays(members, f"{group}.")}
    meta = {
        "generation": len(search.history),
        "evaluations": search.evaluations,
        "seconds": seconds,
        "leader": search.params_of(search.leader)[0] if search.history else None,
        "metrics": METRICS,
    }
    return pack(meta, arrays)


def stored_trials(arrays: Arrays, metrics: Sequence[str], *, prefix: str = "", first: int = 0) -> Trials:
    """`metrics` names those that were stored. One that this release has beyond them is NaN."""
    values, stored, scores, misses = (arrays[prefix + name] for name in _FIELDS)
    known, absent = dict(zip(metrics, stored.T, strict=True)), np.full(len(misses), np.nan)
    if tuple(metrics) != METRICS:
        stored = np.column_stack([known.get(name, absent) for name in METRICS])
    return Trials(arrays.get(f"{prefix}trials", first + np.arange(len(misses))), values, stored, scores, misses)


def _arrays(trials: Trials, prefix: str) -> Arrays:
    return {prefix + name: getattr(trials, name) for name in _FIELDS}
