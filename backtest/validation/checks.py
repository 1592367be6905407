"""The evidence for a verdict: each check's figures, with the thresholds that they were held to.

The store keeps both, so the report of an old run gives the thresholds of its day.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypedDict

from backtest.strategy.parameters import Value


def _unlisted(default: object) -> Any:
    """A field that is stored, but is no part of the public `evidence`."""
    return field(default=default, metadata={"unlisted": True})


@dataclass(frozen=True)
class Timing:
    """The out-of-sample trades against random entries. Figures for a trade are shares of the value that it opened."""

    p_value: float
    gain_per_trade: float
    """The excess return over random entries, before costs."""
    trading_cost: float = _unlisted(0.0)
    """What the fills paid in fees, slippage and spread."""
    holding_cost: float = _unlisted(0.0)
    """What was paid in funding, swaps and interest; negative if more was received."""
    shuffles: int = 0
    fewest_trades: int = _unlisted(10)
    edge_level: float = _unlisted(0.025)  # half of the 5% that we promise, since no test is exact on every market
    no_edge_level: float = _unlisted(0.25)
    training_share: float = _unlisted(0.8)
    """The weight of permutations beside it: the share of the bars that they test, and at most this much."""

    @property
    def share_of_level(self) -> float:
        """Below 1 where several strategies are judged. Every other test that can give `edge` is as much stricter."""
        return self.edge_level / Timing.edge_level

    @property
    def cost_per_trade(self) -> float:
        """Funding that is received is no part of the timing, and lowers no hurdle."""
        return self.trading_cost + max(self.holding_cost, 0.0)


@dataclass(frozen=True)
class Permutations:
    """The search on the real training bars against the same search on copies with nothing to predict."""

    count: int
    p_value: float
    combined_p_value: float | None
    """With that of `Timing`, if there is one."""
    real: float = _unlisted(0.0)
    """The t-statistic of the winner's excess return in training."""
    copies: Sequence[float] = _unlisted(())
    """The same for each copy's winner."""
    net_gain_per_trade: float = _unlisted(0.0)
    """The winner's excess return in training, less its costs and the part that the copies' winners show too."""
    edge_level: float = _unlisted(0.01)

    @property
    def matches(self) -> int:
        """How many copies did as well as the real bars."""
        return sum(each >= self.real for each in self.copies)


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
    permutations: Permutations | None
    intervals: Intervals | None
    deflated_sharpe: DeflatedSharpe | None
    overfitting: Overfitting | None
    sensitivity: dict[str, list[Neighbour]]
    doubled_costs: dict[str, dict[str, float] | None]
    """The metrics on the "training" and the "unseen" bars."""
    data: list[DataCheck]
    earlier_training: EarlierTraining | None


_CHECKS = {
    "timing": Timing,
    "permutations": Permutations,
    "intervals": Intervals,
    "deflated_sharpe": DeflatedSharpe,
    "overfitting": Overfitting,
}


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
