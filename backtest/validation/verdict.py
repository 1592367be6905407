"""The verdict: what the trades on unseen bars allow us to say."""

import math
from typing import NamedTuple

from backtest.simulation.job import Costs
from backtest.simulation.result import Result
from backtest.validation.timing import Timing

EDGE, INCONCLUSIVE, NO_EDGE = "edge", "inconclusive", "no_edge"

FEWEST_TRADES = 20
EDGE_LEVEL = 0.025  # half of the 5% that we promise, since no test is exact on every market
HOPEFUL_LEVEL = 0.25


class Verdict(NamedTuple):
    label: str
    reasons: list[str]


def judge(unseen: Result, timing: Timing | None, costs: Costs) -> Verdict:
    """`timing` is None if there was no trade."""
    trades, profit = int(unseen.metrics["trades"]), unseen.metrics["total_return"]
    if timing is None or trades < FEWEST_TRADES:
        return Verdict(INCONCLUSIVE, _too_few(trades, len(unseen.equity)))
    market = unseen.metrics["buy_and_hold_return"]
    facts = [
        f"On bars that the search never saw, {trades:,} trades returned {profit:+.1%} after costs"
        + (f", and buy-and-hold {market:+.1%}." if math.isfinite(market) else "."),
        f"Randomly timed trades of the same sides and lengths did as well {_share(timing.p_value)} of the time; "
        f"an edge needs {EDGE_LEVEL:.1%} or less.",
    ]
    round_trip = 2 * (costs.fee_bps + costs.slippage_bps) / 10_000
    is_skilled = timing.p_value <= EDGE_LEVEL
    if profit <= 0:
        label = NO_EDGE
        why = "The timing beats chance, but the trades still lost money." if is_skilled else "The result did not last."
    elif timing.p_value > HOPEFUL_LEVEL:
        label, why = NO_EDGE, "Luck, or the market's own direction, explains the profit."
    elif not is_skilled:
        label, why = INCONCLUSIVE, "That is promising, but luck could do it. More unseen bars would settle it."
    elif timing.gain <= round_trip:
        label = INCONCLUSIVE
        why = (
            f"But the timing gained {timing.gain:.3%} a trade, and a trade costs {round_trip:.3%}: "
            "the profit needed the market's help. Lower costs, or more unseen bars, would settle it."
        )
    else:
        label, why = EDGE, "Luck is an unlikely explanation, provided that these bars were not used in earlier tries."
    return Verdict(label, [*facts, why])


def nothing_held_out() -> Verdict:
    return Verdict(
        INCONCLUSIVE,
        [
            "No bars were held out, and a search finds a good training result even in pure noise.",
            "Hold out some bars, such as 0.2, or run walk-forward.",
        ],
    )


def none_qualified(limits: str) -> Verdict:
    return Verdict(
        INCONCLUSIVE,
        [
            f"No candidate had {limits} in training, so the result shown is only the nearest miss.",
            "Loosen the limits, widen the ranges, or use more bars.",
        ],
    )


def _too_few(trades: int, bars: int) -> list[str]:
    made = (
        "There was no trade"
        if not trades
        else "There was only 1 trade"
        if trades == 1
        else f"There were only {trades} trades"
    )
    pace = f"At this pace that takes about {math.ceil(bars * FEWEST_TRADES / trades):,} unseen bars. " if trades else ""
    return [
        f"{made} on the {bars:,} bars that the search never saw, and a verdict needs {FEWEST_TRADES}.",
        f"{pace}Use a longer history, leave more of it unseen, or ask for more trades in training.",
    ]


def _share(p_value: float) -> str:
    return "under 0.1%" if p_value < 0.001 else f"{p_value:.1%}"
