"""What a search needs to know of its candidates, and which of a strategy's parameters it varies."""

from collections.abc import Mapping, Sequence
from random import Random
from typing import Any, Protocol, TypeVar

from backtest.errors import InputError, unknown
from backtest.strategy.base import Params, Strategy, check_params, parameters_of
from backtest.strategy.parameters import Parameter, Range, Value, Window, describe_parameter, with_bounds
from features.arrays import Floats

Genes = TypeVar("Genes")
Key = tuple[Value, ...]
"""The values of a candidate's parameters that vary. Two candidates with one key are the same candidate."""
Column = dict[str, Any]
"""A parameter, as JSON can hold it: {"name", "kind"}, the kind being "int", "float", "choice" (with "options"),
"condition" or "fixed" (with "value")."""
Pins = Mapping[str, object] | None
Ranges = Mapping[str, Sequence[object]] | None


class Space(Protocol[Genes]):
    """The candidates of a search. Nothing else looks inside `Genes`, so each kind of gene has a space of its own."""

    size: float
    """How many different candidates there are; it may be infinite."""
    columns: list[Column]
    """How keys are stored and shown."""

    def sample(self, rng: Random, *, evenly: bool = False) -> Genes:
        """A random candidate. With `evenly`, all are equally likely, so that the last untried one is found too."""

    def cross(self, one: Genes, other: Genes, rng: Random) -> tuple[Genes, Genes]:
        """Two children. Like `mutate`, it leaves its arguments as they are."""

    def mutate(self, genes: Genes, rng: Random) -> Genes: ...

    def key(self, genes: Genes) -> Key: ...

    def params(self, key: Key) -> Params:
        """Every parameter, the fixed ones too."""

    def price(self, genes: Genes) -> float:
        """The share of its scores that a candidate pays for its complexity."""

    def guide(self, genes: Sequence[Genes], metrics: Floats) -> Floats | None:
        """A second score, by which every other survivor is chosen. None if the objectives alone decide."""

    def neighbours(self, params: Params) -> dict[str, list[Value]]:
        """For each parameter that varies, some values near its own, that one among them."""

    def coordinates(self, genes: Sequence[Genes]) -> Floats:
        """A point in the unit cube for each candidate. The distance between two candidates is that of their points."""

    def restore(self, key: Key, coordinates: Floats) -> Genes:
        """The genes of a candidate of which the store kept these two."""


def searched_parameters(
    strategy: type[Strategy], pins: Pins, ranges: Ranges
) -> tuple[dict[str, Parameter[Any]], Params]:
    """The strategy's parameters with these ranges in place of their own, and the pins, checked."""
    parameters = parameters_of(strategy)
    pinned = check_params(parameters, pins or {}, None)
    if not isinstance(ranges, Mapping | None):
        raise InputError(f"ranges must be a dict of names and (low, high) pairs, not {ranges!r:.60}.")
    for name, bounds in (ranges or {}).items():
        if name not in parameters:
            raise unknown("parameter", name, parameters)
        if name in pinned:
            raise InputError(f"The parameter {name!r} is both pinned and given a range. Do one or the other.")
        parameters[name] = _with_range(name, parameters[name], bounds)
    return parameters, pinned


def window_bounds(strategy: type[Strategy], pins: Pins = None, ranges: Ranges = None) -> list[dict[str, object]]:
    """The longest windows of a search and the shortest, as they were written, each with the pins."""
    parameters, pinned = searched_parameters(strategy, pins, ranges)
    windows = {name: each for name, each in parameters.items() if isinstance(each, Window)}
    return [{**{name: getattr(each, end) for name, each in windows.items()}, **pinned} for end in ("high", "low")]


def describe_space(strategy: type[Strategy], pins: Pins, ranges: Ranges) -> dict[str, Any]:
    """`pins` and `ranges`, checked and as JSON can hold them."""
    parameters, pinned = searched_parameters(strategy, pins, ranges)
    bounds = {name: describe_parameter(parameters[name]) for name in ranges or {}}
    return {"pins": pinned, "ranges": {name: [each["low"], each["high"]] for name, each in bounds.items()}}


def _with_range(name: str, parameter: Parameter[Any], bounds: object) -> Parameter[Any]:
    if not isinstance(parameter, Range):
        kind = describe_parameter(parameter)["kind"]
        raise InputError(f"The parameter {name!r} is a {kind}, so it has no range. Pin it to one value instead.")
    if not isinstance(bounds, tuple | list) or len(bounds) != 2:
        raise InputError(f"The range of {name!r} must be a pair (low, high), not {bounds!r}.")
    try:
        return with_bounds(parameter, *bounds)
    except InputError as error:
        raise InputError(f"Bad range for the parameter {name!r}. {error}") from None
