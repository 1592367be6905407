"""The flaws of the bars as evidence. Where the gain depends on one, there is no `edge`."""

from collections.abc import Sequence
from dataclasses import replace

from backtest.backtester import Backtester
from backtest.market.flaws import SharedFlaw, flaws_in
from backtest.simulation.result import Result
from backtest.validation.checks import DataCheck, Evidence, StressTest
from backtest.validation.outcome import Outcome
from backtest.validation.splits import Legs, Split
from backtest.validation.stress import Gain, gain_despite, significance
from backtest.validation.verdict import distrusted

Traded = tuple[Legs, Result]

_KEPT = 0.9  # of the excess return. A flaw that takes no more than the rest has no part in it


def despite_flaws(outcome: Outcome, tester: Backtester, splits: Sequence[Split]) -> Outcome:
    legs = [(split.test, fold.best.params) for split, fold in zip(splits, outcome.folds, strict=True) if split.test]
    relied_on: list[Traded] = [(legs, outcome.holdout)] if outcome.holdout else []
    if relied_on and outcome.evidence.get("permutations"):
        first = outcome.folds[0].best
        relied_on.append(([(splits[0].train, first.params)], first))
    checks = _check_data(tester, relied_on, significance(outcome.evidence))
    reasons = [
        f"{check['problem']} {stress['change']}, the out-of-sample trades return {stress['total_return']:+.1%} "
        f"(p = {stress['p_value']:.2g}), so the gain may come from that alone. {check['remedy']}"
        for check in checks
        if check["gain_depends"] and (stress := check["stress"])
    ]
    return withheld(outcome, reasons, Evidence(data=checks, earlier_training=None))


def withheld(outcome: Outcome, reasons: Sequence[str], evidence: Evidence) -> Outcome:
    """With that evidence added, and at best inconclusive if there are reasons to distrust the bars."""
    return replace(outcome, verdict=distrusted(outcome.verdict, reasons), evidence=outcome.evidence | evidence)


def _check_data(tester: Backtester, evidence: Sequence[Traded], level: float) -> list[DataCheck]:
    """`evidence` is what the verdict rests on: any out-of-sample trades, and with permutations the in-sample."""
    flaws = flaws_in(tester.markets)
    if not (flaws and evidence and evidence[0][1].metrics["total_return"] > 0):
        return [_record(flaw, None, None, level) for flaw in flaws]
    plain = [gain_despite(tester, *each, []) for each in evidence]

    def stress(some: Sequence[SharedFlaw]) -> tuple[Gain, bool]:
        gains = [gain_despite(tester, *each, some) for each in evidence]
        kept = (now.excess >= was.excess - (1 - _KEPT) * abs(was.excess) for was, now in zip(plain, gains, strict=True))
        return gains[0], gains[0].total_return > 0 and all(kept)

    # All at once, or each of two flawed markets would pass on the other's false gain.
    together = stress(flaws)
    survives = together[0].is_significant(level) or together[1]
    alone = [stress([flaw]) for flaw in flaws] if len(flaws) > 1 else [together]
    only_together = all(is_kept for _, is_kept in alone)
    return [
        _record(flaw, gain, not survives and (only_together or not is_kept), level)
        for flaw, (gain, is_kept) in zip(flaws, alone, strict=True)
    ]


def _record(shared: SharedFlaw, gain: Gain | None, depends: bool | None, level: float) -> DataCheck:
    worst = max(shared.found.values(), key=lambda flaw: flaw.measure / flaw.threshold)
    stress = gain and StressTest(
        change=_change(shared),
        total_return=gain.total_return,
        p_value=gain.p_value,
        significance=level,
        share_to_keep=_KEPT,
    )
    start, end = (time.isoformat() for time in shared.ends)
    return DataCheck(
        kind=shared.kind,
        markets=shared.names,
        column=shared.column,
        bars=shared.bars,
        span={"from": start, "to": end},
        measure=worst.measure,
        threshold=worst.threshold,
        problem=shared.problem,
        remedy=shared.remedy,
        stress=stress or None,
        gain_depends=depends,
    )


def _change(shared: SharedFlaw) -> str:
    if delay := max(flaw.delay for flaw in shared.found.values()):
        return f"With those fills {'one bar' if delay == 1 else f'{delay} bars'} later"
    return {"filled": "Without those bars", "leak": "Without that column"}.get(shared.kind, "At that spread")
