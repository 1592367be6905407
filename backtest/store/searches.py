"""A search's generations and state as rows of the store, and the way back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from backtest.search.evolution import Evolution
from backtest.search.search import Standing
from backtest.search.space import Column
from backtest.search.trials import Trials
from backtest.simulation.metrics import METRICS
from backtest.store.packets import Arrays, Meta, Packet, pack

_FIELDS = ("values", "metrics", "scores", "misses")


def generation_packet(search: Evolution[Any], generation: int) -> Packet:
    """The first is 1."""
    texts, arrays = _split(search.generations[generation - 1], "", search.space.columns)
    return pack({"entry": search.history[generation - 1], "metrics": METRICS, **texts}, arrays)


def state_packet(search: Evolution[Any], standing: Standing) -> Packet:
    population = search.survivors if search.history else search.founders()
    arrays = {"population.genes": search.space.coordinates(search.genes)}
    meta: Meta = {
        **standing._asdict(),
        "leader": search.params_of(search.leader)[0] if search.history else None,
        "metrics": METRICS,
    }
    for group, members in (("population", population), ("front", search.front)):
        texts, numbers = _split(members, f"{group}.", search.space.columns)
        meta, arrays = meta | texts, arrays | {f"{group}.trials": members.numbers, **numbers}
    return pack(meta, arrays)


def stored_trials(meta: Meta, arrays: Arrays, metrics: Sequence[str], *, prefix: str = "", first: int = 0) -> Trials:
    """`metrics` names those that were stored. One that this release has beyond them is NaN."""
    values, stored, scores, misses = (arrays[prefix + name] for name in _FIELDS)
    if texts := meta.get(f"{prefix}conditions"):
        values = np.hstack([values, np.array(texts, dtype=object).T], dtype=object)
    known, absent = dict(zip(metrics, stored.T, strict=True)), np.full(len(misses), np.nan)
    if tuple(metrics) != METRICS:
        stored = np.column_stack([known.get(name, absent) for name in METRICS])
    return Trials(arrays.get(f"{prefix}trials", first + np.arange(len(misses))), values, stored, scores, misses)


def _split(trials: Trials, prefix: str, columns: Sequence[Column]) -> tuple[Meta, Arrays]:
    """Conditions, which are the last of the values, go as a list of texts for each."""
    arrays = {prefix + name: getattr(trials, name) for name in _FIELDS}
    if not (count := sum(column["kind"] == "condition" for column in columns)):
        return {}, arrays
    numbers, texts = trials.values[:, :-count].astype(float), trials.values[:, -count:]
    return {f"{prefix}conditions": texts.T.tolist()}, arrays | {f"{prefix}values": numbers}
