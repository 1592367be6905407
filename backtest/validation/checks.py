"""The evidence for a verdict: each check's figures, with the thresholds that they were held to.

The store keeps both, so the report of an old run gives the thresholds of its day.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

from backtest.strategy.parameters import Value


def _unlisted(default: float) -> Any:
    """A field that is stored, but is no part of the public `evidence`."""
    return field(default=default, metadata={"unlisted": True})


@dataclass(frozen=True)
class Timing:
    """The out-of-sample trades against randomly timed ones."""

    p_value: float
    gain_per_trade: float
    """The mean return of a trade before costs, less that of a randomly timed one."""
    holding_cost: float = _unlisted(0.0)
    """The mean share of its value that a trade paid in funding, swaps and interest; negative if more was received."""
    shuffles: int = 0
    further_cost: float = _unlisted(0.0)
    """The mean share of its value that a trade's fills cost beyond the basis points of one entry and one exit."""
    fewest_trades: int = _unlisted(10)
    edge_level: float = _unlisted(0.025)  # half of the 5% that we promise, since no test is exact on every market
    no_edge_level: float = _unlisted(0.25)


@dataclass(frozen=True)
class Intervals:
    """[low, high] for some out-of-sample metrics."""

    confidence: float
    total_return: list[float]
    sharpe: list[float]
    max_drawdown: list[float]


@dataclass(frozen=True)
class DeflatedSharpe:
    probability: float
    trials: int
    sharpe_by_luck: float


@dataclass(frozen=True)
class Overfitting:
    probability: float
    trials: int
    blocks: int


class Neighbour(TypedDict):
    """The winner with another value for one parameter."""

    value: Value
    score: float
    qualified: bool


class StressTest(TypedDict):
    """The out-of-sample result if flawed bars are not taken at their word."""

    change: str
    total_return: float
    p_value: float
    significance: float
    """The gain survives with a p-value up to this, or if it keeps `share_to_keep` of its excess return."""
    share_to_keep: float


class DataCheck(TypedDict):
    """One kind of flaw in the bars."""

    kind: str
    markets: list[str]
    column: str | None
    bars: int
    span: dict[str, str]
    measure: float
    threshold: float
    problem: str
    remedy: str
    stress: StressTest | None
    gain_depends: bool | None
    """None, like `stress`, if there is no out-of-sample profit."""


class EarlierTraining(TypedDict):
    """Earlier runs in the store were trained on some of the out-of-sample bars."""

    runs: list[str]
    same_strategy: list[str]
    share: float
    """Of those bars: what the same strategy was trained on, if it was, and otherwise any."""
    p_value_of_the_rest: float | None
    significance: float
    most_after_a_change: float
    """The rest is judged only if no more than this share was trained on with other source, pins or ranges."""
    withholds_edge: bool
    warning: str


class Evidence(TypedDict, total=False):
    """None where a check cannot be computed. A walk-forward has no checks of its searches."""

    timing: Timing | None
    intervals: Intervals | None
    deflated_sharpe: DeflatedSharpe | None
    overfitting: Overfitting | None
    sensitivity: dict[str, list[Neighbour]]
    doubled_costs: dict[str, dict[str, float] | None]
    """The metrics on the "training" and the "unseen" bars."""
    data: list[DataCheck]
    earlier_training: EarlierTraining | None


_CHECKS = {"timing": Timing, "intervals": Intervals, "deflated_sharpe": DeflatedSharpe, "overfitting": Overfitting}


def split_evidence(evidence: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """As plain data: the public `evidence`, and the unlisted fields of each check."""
    public, unlisted = dict(evidence), dict[str, Any]()
    for key in _CHECKS:
        if check := evidence.get(key):
            public[key] = {each.name: getattr(check, each.name) for each in fields(check) if not each.metadata}
            unlisted[key] = {each.name: getattr(check, each.name) for each in fields(check) if each.metadata}
    return public, unlisted


def join_evidence(public: Mapping[str, Any], unlisted: Mapping[str, Any]) -> Evidence:
    checks = {key: kind(**public[key], **unlisted.get(key, {})) for key, kind in _CHECKS.items() if public.get(key)}
    return Evidence(**{**public, **checks})  # type: ignore[typeddict-item]
