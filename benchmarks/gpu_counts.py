"""Counts the launches and compilations of a GPU worker with a T4's memory. It needs g++, and no card.

python -m benchmarks.gpu_counts

The product's own host code drives the stand-in for CuPy from tests/gpu. On short series that runs the kernels, whose
results must have the CPU's bits. On long ones it only logs them, and takes the share of bars that signal from the CPU.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from backtest import load_strategy
from backtest.diagnosis.benchmark import random_candidates, random_rules, timed_job
from backtest.execution.modes import largest_gpu_chunk
from backtest.simulation.gpu import GpuSimulator
from backtest.simulation.job import Job
from backtest.simulation.parity import trades_agree
from backtest.simulation.signals import find_signals
from backtest.simulation.simulator import Simulator
from backtest.strategy.base import Params
from benchmarks.figures import judge
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.gpu.parity import QUICK_BARS, checked_gpu, same_bits

T4_BYTES = 15_000 * 2**20
_STAND_IN = Path(__file__).parents[1] / "tests" / "gpu" / "stand_in"
_SHORT, _YEAR, _MILLION = 3_001, 35_040, 1_000_000  # bars
_CHECKED = 100  # candidates


class Counts(NamedTuple):
    launches: int
    compilations: int
    traded: float
    """The mean number of candidates in a trade launch."""


def signal_share(job: Job, candidates: Sequence[Params]) -> float:
    """The share of bars at which a condition holds, as a mean over those that ever do."""
    found = find_signals(job, Evaluator(CpuBackend(job.panel)), candidates)
    counts = np.concatenate([np.bitwise_count(each.selection.bits).sum(axis=2).ravel() for each in found])
    return float(counts[counts > 0].mean() / job.bars)


def count(name: str, bars: int, candidates: Sequence[Params], log: Path) -> Counts:
    """One generation, from an empty cache."""
    strategy, gpu = load_strategy(name), checked_gpu()
    short, job, sample = timed_job(strategy, _SHORT), timed_job(strategy, bars), candidates[:_CHECKED]
    share = signal_share(timed_job(strategy, _YEAR), sample)
    log.write_text("")
    os.environ["STAND_IN_COUNTING"] = str(share)
    with closing(GpuSimulator(job, gpu)) as simulator:
        size = largest_gpu_chunk(job)
        tallies = [simulator.tally(candidates[first : first + size]) for first in range(0, len(candidates), size)]
    del os.environ["STAND_IN_COUNTING"]
    events: list[dict[str, Any]] = list(map(json.loads, log.read_text().splitlines()))
    with closing(GpuSimulator(short, gpu)) as simulator:
        if not same_bits(simulator.tally(sample), Simulator(short).tally(sample)):
            sys.exit(f"The results of {name} differ from the CPU's.")

    kinds = Counter(each["event"] for each in events)
    kernels = Counter(each["name"] for each in events if each["event"] == "launch")
    traded = sum(int(np.count_nonzero(~np.isnan(each[:, 0]))) for each in tallies)
    print(f"\n{len(candidates):,} candidates of {name} on {bars:,} bars, of which {share:.2%} signal")
    print(f"  {kinds['launch']} launches: {', '.join(f'{number} {kernel}' for kernel, number in kernels.items())}")
    print(f"  {kinds['compile']} compilations, {kinds['download']} downloads, {kinds['out of memory']} out of memory")
    return Counts(kinds["launch"], kinds["compile"], traded / kernels["trade_all"])


def tuned(log: Path) -> list[bool]:
    name = "seller_exhaustion"
    candidates = random_candidates(timed_job(load_strategy(name), _SHORT), 10_000, seed=0)
    one = count(name, _MILLION, candidates, log)
    met = [
        judge(f"{one.launches} launches", "at most 100", one.launches <= 100),
        judge(f"{one.traded:,.0f} candidates in a trade launch", "at least 2,000", one.traded >= 2_000),
    ]
    more = count(name, 5 * _MILLION, candidates, log).launches
    return [*met, judge(f"{more} launches, {more / one.launches:.1f} times as many", "at most 600", more <= 600)]


def discovered(log: Path, bars: int) -> list[bool]:
    rules = random_rules(timed_job(load_strategy("discover"), _YEAR), 1_000, seed=0)
    few = count("discover", bars, rules[:100], log)
    met = [
        judge(f"{few.compilations} compilations", "0", few.compilations == 0),
        judge(f"{few.launches} launches", "at most 50", few.launches <= 50),
    ]
    more = count("discover", bars, rules, log).launches
    return [*met, judge(f"{more} launches, {more / few.launches:.1f} times as many", "under 100", more < 100)]


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    sys.path.insert(0, str(_STAND_IN))
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        os.environ.update(STAND_IN_FOLDER=folder, STAND_IN_LOG=str(log), STAND_IN_MEMORY=str(T4_BYTES))
        if not trades_agree(checked_gpu(), QUICK_BARS):  # a worker's start-up
            sys.exit("The trades differ from the CPU's.")
        met = [*tuned(log), *discovered(log, _YEAR), *discovered(log, _MILLION)]
    print(f"\nOn {_SHORT:,} bars, the first {_CHECKED} candidates of each have the CPU's bits.")
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
