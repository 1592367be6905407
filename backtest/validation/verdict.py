"""The verdict: what the out-of-sample trades allow us to say."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from backtest.search.scoring import Scoring
from backtest.search.trials import Trials
from backtest.simulation.combined import markets_in
from backtest.simulation.dropped_signals import explain_few_trades
from backtest.simulation.result import Result
from backtest.validation.checks import Permutations, Timing
from backtest.validation.permutations import SUGGESTED, could_pass

EDGE, INCONCLUSIVE, NO_EDGE = "edge", "inconclusive", "no_edge"
_EVEN = 0.5  # the p-value of trades that do just as well as random entries
_NOT_LUCK, _MORE_BARS = "Luck is an unlikely explanation", "out-of-sample bars would settle it"
BY_HAND = (
    "Permutations cannot see tuning done by hand beforehand, such as rules, pins or ranges that were chosen by looking "
    "at the training bars."
)


class Verdict(NamedTuple):
    label: str
    reasons: list[str]
    suggested_permutations: int = 0
    """Above 0 if so many could settle it."""


def judge(
    holdout: Result, timing: Timing | None, permutations: Permutations | None = None, *, may_permute: bool = True
) -> Verdict:
    """`timing` is None if there was no trade."""
    trades, separate = int(holdout.metrics["trades"]), _separate_trades(holdout)
    if holdout.metrics["final_equity"] == 0:
        return Verdict(NO_EDGE, ["Out-of-sample, the strategy lost all of its equity."])
    if timing is None or separate < timing.fewest_trades:
        together = "overlap in time" if markets_in(holdout) else "begin at the same time"
        overlap = [f"Trades that {together} count as one, so the markets' {trades:,} count as {separate}."]
        return Verdict(INCONCLUSIVE, overlap * (separate < trades) + _too_few(separate, holdout))
    label, why, suggested = _decide(holdout.metrics["total_return"], timing, permutations, may_permute)
    reasons = [*_facts(holdout, timing, permutations), *why, *filter(None, [holdout.notes.get("close")])]
    return Verdict(label, reasons, suggested)


def distrusted(verdict: Verdict, reasons: Sequence[str]) -> Verdict:
    """At best inconclusive, if there are reasons to distrust the bars."""
    if not reasons or verdict.label == NO_EDGE:
        return verdict
    kept = [each for each in verdict.reasons if _NOT_LUCK not in each and _MORE_BARS not in each]
    return Verdict(INCONCLUSIVE, [*kept, *reasons])


def may_be_edge(holdout: Result, timing: Timing | None) -> bool:
    """Whether the out-of-sample trades give what `edge` needs of them, whatever the permutations show."""
    if timing is None or _separate_trades(holdout) < timing.fewest_trades:
        return False
    return holdout.metrics["total_return"] > 0 and timing.p_value < _EVEN


def _decide(profit: float, timing: Timing, permutations: Permutations | None, may_permute: bool) -> Verdict:
    is_significant, net_gain = timing.p_value <= timing.edge_level, timing.gain_per_trade - timing.cost_per_trade
    if profit <= 0:
        lost = "The timing beats chance, but the trades still lost money."
        return Verdict(NO_EDGE, [lost if is_significant else "The result did not last."])
    if permutations and permutations.combined_p_value is not None:
        is_significant = permutations.combined_p_value <= permutations.edge_level and timing.p_value < _EVEN
        share = timing.training_share
        net_gain = max(net_gain, share * permutations.net_gain_per_trade + (1 - share) * net_gain)
    if is_significant and net_gain > 0:
        why = f"{_NOT_LUCK}, provided that these bars were not used in earlier tries."
        return Verdict(EDGE, [why, *([BY_HAND] if permutations else [])])
    if not is_significant and timing.p_value > timing.no_edge_level:
        return Verdict(NO_EDGE, ["Luck, or the market's own direction, explains the profit."])
    suggested = (
        SUGGESTED if may_permute and could_pass(timing, permutations) and (net_gain > 0 or not permutations) else 0
    )
    if is_significant:
        why = (
            f"But a trade costs {timing.cost_per_trade:.3%}{' with funding and interest' * (timing.holding_cost > 0)}, "
            f"so the profit needed the market's help. Lower costs or more {_MORE_BARS}"
        )
    else:
        why = f"That is promising, but luck could do it. More {_MORE_BARS}"
    return Verdict(INCONCLUSIVE, [f"{why}, and {suggested} permutations might." if suggested else f"{why}."], suggested)


def _facts(holdout: Result, timing: Timing, permutations: Permutations | None) -> Iterator[str]:
    trades, profit, held = (holdout.metrics[name] for name in ("trades", "total_return", "buy_and_hold_return"))
    yield (
        f"Out-of-sample, {trades:,.0f} trade{'s' * (trades != 1)} returned {profit:+.1%} after costs"
        + (f", and buy-and-hold {held:+.1%}." if math.isfinite(held) else ".")
    )
    yield (
        f"The excess return over random entries is {timing.gain_per_trade:+.3%} a trade, before costs. "
        f"The p-value, the chance of so much by luck alone, is {_p_text(timing.p_value)}"
        + ("." if permutations else f", and an edge needs {timing.edge_level:.3g} or less.")
    )
    if permutations and permutations.combined_p_value is not None:
        yield (
            f"In training, the same search did as well on {permutations.matches:,} of {permutations.count:,} copies of "
            f"the bars with nothing to predict. The combined p-value is {_p_text(permutations.combined_p_value)}, "
            f"and an edge needs {permutations.edge_level:.3g} or less."
        )
    if markets := markets_in(holdout):
        losers = [name for name, result in markets.items() if result.metrics["total_return"] <= 0]
        yield (
            f"The portfolio made money on {len(markets) - len(losers) or 'none'} of its {len(markets)} markets"
            + (f", and not on {', '.join(losers)}." if 0 < len(losers) < len(markets) else ".")
        )


def without_holdout() -> Verdict:
    return Verdict(
        INCONCLUSIVE,
        [
            "There is no holdout, and a search finds a good in-sample result even in pure noise.",
            "Use a holdout, such as 0.2, or run walk-forward.",
        ],
    )


def without_winner(
    scoring: Scoring, leaders: Trials, winners: Sequence[Result], *, several: bool, any_ruined: bool
) -> Verdict | None:
    """The verdict if no search found a real winner; None if one did."""
    if leaders.competes.any():
        return None
    where = " on every market" if several else ""
    if leaders.qualified.any():
        goals = " and ".join(scoring.names)
        problem = f"No candidate that met the constraints had a defined {goals}{where}, so the one shown is arbitrary."
        return Verdict(INCONCLUSIVE, [problem, "Choose another objective, or ask for more trades in training."])
    if leaders.ruined.all():
        problem = f"Every candidate lost all of its equity in training{' on some market' * several}, so none could win."
        return Verdict(INCONCLUSIVE, [problem, "Use less leverage or a smaller size, or add a stop."])
    wanted = f"{scoring.constraints}{where} in training{' without losing all of its equity' * any_ruined}"
    problem = f"No candidate had {wanted}, so the result shown is only the best candidate that fails the constraints."
    otherwise = "Loosen the constraints, widen the ranges, or use more bars."
    return Verdict(INCONCLUSIVE, [problem, *advise_on_trades(winners, scoring.min_trades, otherwise)])


def advise_on_trades(results: Sequence[Result], needed: int, otherwise: str) -> list[str]:
    """Why a market has too few trades, if dropped signals explain it; `otherwise` if they cannot be the whole cause."""
    for result in (each for whole in results for each in markets_in(whole).values() or [whole]):
        trades, dropped = result.metrics["trades"], result.dropped_signals
        if trades < needed and (why := explain_few_trades(dropped, trades, result.notes)):
            return why + [otherwise] * (trades + sum(dropped.values()) < needed)
    return [otherwise]


def _separate_trades(result: Result) -> int:
    """In one account that holds several markets, or follows weights: the times at which it entered or rebalanced."""
    if markets_in(result):
        return _one_after_another(result.trades)
    fills = result.fills
    if "market" in fills or (fills["reason"] == "rebalance").any():
        return int(fills["time"][fills["reason"].isin(["entry", "rebalance"])].nunique())
    return int(result.metrics["trades"])


def _one_after_another(trades: pd.DataFrame) -> int:
    """The most trades that one account could have made. One that ends in its entry bar fills that bar."""
    entries, exits = (trades[f"{end}_time"].to_numpy("M8[ns]").view("i8").tolist() for end in ("entry", "exit"))
    count, free = 0, -math.inf
    for end, start in sorted((max(end, start + 1), start) for start, end in zip(entries, exits, strict=True)):
        if start >= free:
            count, free = count + 1, end
    return count


def _too_few(trades: int, holdout: Result) -> list[str]:
    needed, bars = Timing.fewest_trades, len(holdout.equity)
    made = {0: "There was no trade", 1: "There was only 1 trade"}.get(trades, f"There were only {trades} trades")
    pace = f"At this pace that takes about {math.ceil(bars * needed / trades):,} out-of-sample bars. " if trades else ""
    otherwise = f"{pace}Use a longer history or a larger holdout, or ask for more trades in training."
    return [
        f"{made} on the {bars:,} out-of-sample bars, and a verdict needs {needed}.",
        *advise_on_trades([holdout], needed, otherwise),
    ]


def _p_text(p_value: float) -> str:
    return "below 0.0001" if p_value < 0.0001 else f"{p_value:.2g}"
