"""The rounds of `benchmarks.throughput`, and its report."""

import math
import pkgutil
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import metadata

import pandas as pd

from backtest import Backtest, Engine, InputError, load_bars
from backtest.strategy.base import Params
from benchmarks.agreement import METRICS, check_rows, check_trades
from benchmarks.baseline import Baseline
from benchmarks.figures import judge, seconds, timed
from benchmarks.peers import Peer
from benchmarks.workloads import WORKLOADS, Market
from features.arrays import Floats

# How many times a peer's speed we aim for. Wherever none is given, we must be ahead.
TARGETS = {
    "seller_exhaustion": {"baseline": 5.5, "raptorbt": 10},
    "ema_cross": {"baseline": 1.4},
    "bollinger_reversion": {"baseline": 1.4},
}
_OURS = "evoback"
_FEWEST = 2  # candidates in a peer's round, and in a first call


@dataclass
class _Entrant:
    run: Callable[[Sequence[Params]], Floats]
    candidates: int
    compiling: float = 0.0
    best: float = math.inf
    trades: int = 0
    our_trades: int = 0
    """On the same candidates."""


def compare(file: str, workloads: Sequence[str], paths: Mapping[str, str], candidates: int, rounds: int) -> bool:
    """`paths` names each peer's class. Returns whether every target was met."""
    bars = load_bars(file)
    if "volume" not in bars:
        raise InputError(f"{file} has no volume, which seller_exhaustion needs. Give a file that has.")
    peers: dict[str, type[Peer]] = {name: pkgutil.resolve_name(path) for name, path in paths.items()}
    packages = dict.fromkeys(package for peer in peers.values() for package in peer.packages)
    print(", ".join(f"{package} {metadata.version(package)}" for package in packages))
    print(f"{len(bars):,} bars, one core, best of {rounds} rounds, each with new random candidates and empty caches.")
    print("Peers take their indicators from TA-Lib, and what needs no parameter is computed for them beforehand.")
    print("Compiling is what a first call takes beyond a second. Code that two workloads share counts in the first.")
    met = [_contest(name, bars, peers, candidates, rounds) for name in workloads]
    return all(met)


def _run_many(test: Backtest, candidates: Sequence[Params]) -> Floats:
    with Engine(workers=1, device="cpu") as engine:  # a new one, so that its cache of series is empty
        return test.run_many(candidates, engine=engine)[METRICS].to_numpy()


def _contest(name: str, bars: pd.DataFrame, peers: Mapping[str, type[Peer]], count: int, rounds: int) -> bool:
    workload, market = WORKLOADS[name], Market(bars)
    test, baseline = workload.backtest(bars), Baseline(market, workload)
    entrants = {_OURS: _Entrant(partial(_run_many, test), count)}
    for label, peer in peers.items():
        entrants[label] = _Entrant(peer(market, workload).run, min(count, max(_FEWEST, round(count * peer.share))))
    print(f"\n{name}", flush=True)

    candidates = workload.draw(test, count, seed=0)
    for each in entrants.values():
        warm_up = partial(each.run, candidates[:_FEWEST])
        each.compiling = max(0.0, seconds(warm_up) - seconds(warm_up))
    checked = _run_many(test, candidates)
    for params, row in zip(candidates, checked, strict=True):
        check_trades(test, baseline, params, row)
    print(f"  On {count} candidates the baseline makes the same {int(checked[:, 0].sum()):,} trades.", flush=True)

    tied = 0
    for seed in range(1, rounds + 1):
        candidates, rows = workload.draw(test, count, seed), {}
        for label, each in entrants.items():
            taken, rows[label] = timed(partial(each.run, candidates[: each.candidates]))
            each.best = min(each.best, taken * 1e9 / len(bars) / each.candidates)
            each.trades += int(rows[label][:, 0].sum())
            each.our_trades += int(rows[_OURS][: each.candidates, 0].sum())
        tied += check_rows(test, baseline, candidates, rows[_OURS], rows["baseline"])
    but = f", but for {tied} where a close equals its average and rounding decides" if tied else ""
    print(f"  Its metrics are ours on the {count * rounds:,} timed ones{but}.")
    if workload.windows_repeat:
        print("  The baseline and the peers compute an indicator once for each distinct window in a round.")
    return _report(name, entrants, peers)


def _report(name: str, entrants: Mapping[str, _Entrant], peers: Mapping[str, type[Peer]]) -> bool:
    print(f"\n  {'':16}{'ns a bar a candidate':>20}{'candidates':>12}{'compiling':>11}{'trades':>10}{'ours':>10}")
    for label, each in entrants.items():
        figures = (
            f"{each.best:20,.2f}{each.candidates:12,}{each.compiling:9.1f} s{each.trades:10,}{each.our_trades:10,}"
        )
        print(f"  {label:16}{figures}")
    print()
    met = []
    for label in peers:
        ratio, target = entrants[label].best / entrants[_OURS].best, TARGETS.get(name, {}).get(label, 1)
        met.append(judge(f"{ratio:,.1f} times the speed of {label}", str(target), ratio >= target))
    print("\n  Differences in the work:")
    for label, peer in peers.items():
        print(textwrap.fill(f"{label}: {peer.differences[name]}.", 110, initial_indent="  ", subsequent_indent="    "))
    return all(met)
