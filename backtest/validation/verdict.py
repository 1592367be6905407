"""The verdict: what the trades on unseen bars allow us to say."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from backtest.market.costs import Costs
from backtest.search.scoring import Scoring
from backtest.search.trials import Trials
from backtest.simulation.combined import markets_in
from backtest.simulation.dropped_signals import explain_few_trades
from backtest.simulation.result import Result
from backtest.validation.checks import Timing

EDGE, INCONCLUSIVE, NO_EDGE = "edge", "inconclusive", "no_edge"


class Verdict(NamedTuple):
    label: str
    reasons: list[str]


def judge(unseen: Result, timing: Timing | None, costs: Costs) -> Verdict:
    """`timing` is None if there was no trade."""
    trades, profit = int(unseen.metrics["trades"]), unseen.metrics["total_return"]
    if unseen.metrics["final_equity"] == 0:
        return Verdict(NO_EDGE, ["On bars that the search never saw, the strategy lost all of its equity."])
    markets = markets_in(unseen)
    separate = _one_after_another(unseen.trades) if markets else trades
    if timing is None or separate < timing.fewest_trades:
        overlap = [f"Trades that overlap in time count as one, so the markets' {trades:,} count as {separate}."]
        return Verdict(INCONCLUSIVE, overlap * (separate < trades) + _too_few(separate, unseen))
    market, gain = unseen.metrics["buy_and_hold_return"], timing.gain_per_trade
    facts = [
        f"On bars that the search never saw, {trades:,} trades returned {profit:+.1%} after costs"
        + (f", and buy-and-hold {market:+.1%}." if math.isfinite(market) else "."),
        f"They made {abs(gain):.3%} a trade {'less' if gain < 0 else 'more'} than randomly timed trades "
        f"of the same sides and lengths. Luck does as well {_share(timing.p_value)} of the time, "
        f"and an edge needs {timing.edge_level:.1%} or less.",
    ]
    if markets:
        losers = [name for name, result in markets.items() if result.metrics["total_return"] <= 0]
        facts.append(
            f"The portfolio made money on {len(markets) - len(losers) or 'none'} of its {len(markets)} markets"
            + (f", and not on {', '.join(losers)}." if 0 < len(losers) < len(markets) else ".")
        )
    holding = max(timing.holding_cost, 0.0)  # funding received is no part of the timing, and lowers no bar
    round_trip = 2 * (costs.fee_bps + costs.slippage_bps) / 10_000 + timing.further_cost + holding
    is_skilled = timing.p_value <= timing.edge_level
    if profit <= 0:
        label = NO_EDGE
        why = "The timing beats chance, but the trades still lost money." if is_skilled else "The result did not last."
    elif timing.p_value > timing.no_edge_level:
        label, why = NO_EDGE, "Luck, or the market's own direction, explains the profit."
    elif not is_skilled:
        label, why = INCONCLUSIVE, "That is promising, but luck could do it. More unseen bars would settle it."
    elif gain <= round_trip:
        label = INCONCLUSIVE
        why = (
            f"But a trade costs {round_trip:.3%}{' with funding and interest' if holding else ''}, so "
            "the profit needed the market's help. Lower costs, or more unseen bars, would settle it."
        )
    else:
        label, why = EDGE, "Luck is an unlikely explanation, provided that these bars were not used in earlier tries."
    return Verdict(label, [*facts, why, *filter(None, [unseen.notes.get("close")])])


def nothing_held_out() -> Verdict:
    return Verdict(
        INCONCLUSIVE,
        [
            "No bars were held out, and a search finds a good training result even in pure noise.",
            "Hold out some bars, such as 0.2, or run walk-forward.",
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
        problem = f"No candidate within the limits had a defined {goals}{where}, so the one shown is arbitrary."
        return Verdict(INCONCLUSIVE, [problem, "Choose another objective, or ask for more trades in training."])
    if leaders.ruined.all():
        problem = f"Every candidate lost all of its equity in training{' on some market' * several}, so none could win."
        return Verdict(INCONCLUSIVE, [problem, "Use less leverage or a smaller size, or add a stop."])
    wanted = f"{scoring.constraints}{where} in training{' without losing all of its equity' * any_ruined}"
    problem = f"No candidate had {wanted}, so the result shown is only the nearest miss."
    otherwise = "Loosen the limits, widen the ranges, or use more bars."
    return Verdict(INCONCLUSIVE, [problem, *advise_on_trades(winners, scoring.min_trades, otherwise)])


def advise_on_trades(results: Sequence[Result], needed: int, otherwise: str) -> list[str]:
    """Why a market has too few trades, if dropped signals explain it; `otherwise` if they cannot be the whole cause."""
    for result in (each for whole in results for each in markets_in(whole).values() or [whole]):
        trades, dropped = result.metrics["trades"], result.dropped_signals
        if trades < needed and (why := explain_few_trades(dropped, trades, result.notes)):
            return why + [otherwise] * (trades + sum(dropped.values()) < needed)
    return [otherwise]


def _one_after_another(trades: pd.DataFrame) -> int:
    """The most trades that one account could have made. One that ends in its entry bar fills that bar."""
    entries, exits = (trades[f"{end}_time"].to_numpy("M8[ns]").view("i8").tolist() for end in ("entry", "exit"))
    count, free = 0, -math.inf
    for end, start in sorted((max(end, start + 1), start) for start, end in zip(entries, exits, strict=True)):
        if start >= free:
            count, free = count + 1, end
    return count


def _too_few(trades: int, unseen: Result) -> list[str]:
    needed, bars = Timing.fewest_trades, len(unseen.equity)
    made = {0: "There was no trade", 1: "There was only 1 trade"}.get(trades, f"There were only {trades} trades")
    pace = f"At this pace that takes about {math.ceil(bars * needed / trades):,} unseen bars. " if trades else ""
    otherwise = f"{pace}Use a longer history, leave more of it unseen, or ask for more trades in training."
    return [
        f"{made} on the {bars:,} bars that the search never saw, and a verdict needs {needed}.",
        *advise_on_trades([unseen], needed, otherwise),
    ]


def _share(p_value: float) -> str:
    return "under 0.1%" if p_value < 0.001 else f"{p_value:.1%}"
