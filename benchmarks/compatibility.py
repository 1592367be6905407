"""Checks that this tree gives the bits of another checkout, and is as fast. A difference or a miss exits with 1.

git worktree add ../released a598a89
python -m benchmarks.compatibility ../released BARS.csv
"""

import argparse
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from backtest import Backtest, load_bars
from backtest.backtester import backtester_of
from backtest.diagnosis.benchmark import random_candidates
from backtest.strategy.loading import builtin_names
from benchmarks import compatibility_worker as worker
from benchmarks.figures import judge, positive
from benchmarks.workloads import EXAMPLES, WORKLOADS

_SLOWER = 1.05
_CANDIDATES = 256


class Tree:
    """A process that imports the product from one checkout, and runs functions of `compatibility_worker`."""

    def __init__(self, root: Path) -> None:
        command, environment = [sys.executable, "-P", worker.__file__], os.environ | {"PYTHONPATH": str(root)}
        self._process = subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if self.call(worker.root) != root:
            sys.exit(f"{root} is no checkout of this project.")

    def call(self, function: Callable[..., Any], *args: object) -> Any:
        assert self._process.stdin and self._process.stdout  # noqa: PT018
        pickle.dump((function.__name__, args), self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def close(self) -> None:
        self._process.communicate()


def same(trees: Sequence[Tree], title: str, function: Callable[..., Any], cases: dict[str, tuple[Any, ...]]) -> bool:
    """Whether `function(*case)`, which gives a dict of plain values, is equal in both trees for every case."""
    differences = []
    for name, args in cases.items():
        ours, theirs = (tree.call(function, *args) for tree in trees)
        differences += [f"{name}: {key}" for key in ours | theirs if ours.get(key) != theirs.get(key)]
    for difference in differences[:10]:
        print(f"  differs: {difference}")
    return judge(f"{title}: {len(differences)} differences in {len(cases)} cases", "0", not differences)


def same_backtests(trees: Sequence[Tree], file: str, strategies: int) -> bool:
    bars = load_bars(file)
    named = [*builtin_names(), *map(str, sorted(EXAMPLES.glob("*.py")))]
    written = {
        name: (file, name, random_candidates(backtester_of(Backtest(name, bars)).jobs[0], 24, seed=0)) for name in named
    }
    drawn = {f"seed {seed}": (file, seed) for seed in range(strategies)}
    print("Trades, equity, metrics and refused entries, alone and through run_many")
    return all(
        [
            same(trees, "built-ins and examples", worker.named_strategy, written),
            same(trees, "random strategies", worker.random_strategy, drawn),
        ]
    )


def as_fast(trees: Sequence[Tree], file: str, rounds: int) -> bool:
    print(f"run_many of {_CANDIDATES} candidates: the least processor time of {rounds} rounds, taken in turn")
    bars, met = load_bars(file), []
    for name, workload in WORKLOADS.items():
        case = file, workload.strategy, workload.draw(workload.backtest(bars), _CANDIDATES, seed=0)
        times = [[tree.call(worker.time_run_many, *case) for tree in trees] for _ in range(rounds)]
        ours, theirs = map(min, zip(*times, strict=True))
        figure = f"{name}: {1000 * ours:.1f} ms against {1000 * theirs:.1f}, {ours / theirs:.3f} times"
        met.append(judge(figure, f"at most {_SLOWER}", ours <= _SLOWER * theirs))
    return all(met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkout", type=Path, help="the root of the other tree")
    parser.add_argument("file", help="bars with volume, as load_bars reads them")
    parser.add_argument("--strategies", type=positive, default=400, help="how many random ones")
    parser.add_argument("--rounds", type=positive, default=30)
    options = parser.parse_args()
    with closing(Tree(Path(__file__).resolve().parents[1])) as ours, closing(Tree(options.checkout.resolve())) as other:
        trees = ours, other
        met = [same_backtests(trees, options.file, options.strategies), as_fast(trees, options.file, options.rounds)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
