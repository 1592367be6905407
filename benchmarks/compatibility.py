"""Checks that this tree gives the bits of another checkout, and is as fast. A difference or a miss exits with 1.

git worktree add ../released a598a89
python -m benchmarks.compatibility ../released BARS.csv
"""

import argparse
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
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
from benchmarks.workloads import WORKLOADS

_SLOWER = 1.05
_CANDIDATES = 256
_SENTENCES = ("reasons", "warning")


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
    examples = trees[1].call(worker.root) / "docs" / "examples"  # ours may use what the other tree lacks
    named = [*builtin_names(), *map(str, sorted(examples.glob("*.py")))]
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


def same_searches(trees: Sequence[Tree], file: str) -> bool:
    small = {"population": 25, "generations": 8, "min_trades": 5}
    kinds: dict[str, tuple[str, dict[str, Any], int]] = {
        "a holdout": ("optimize", {}, 0),
        "no holdout, with patience": ("optimize", {"holdout": 0, "patience": 2}, 0),
        "a front": ("optimize", {"objective": "sharpe,max_drawdown", "max_drawdown": 0.5}, 0),
        "none qualifies": ("optimize", {"min_trades": 10**6}, 0),
        "one market by name": ("optimize", {}, 1),
        "two markets": ("optimize", {"combine": "worst"}, 2),
        "walk-forward": ("walk_forward", {"train": "60d", "test": "25d", "generations": 3}, 0),
        "walk-forward on two markets": ("walk_forward", {"test": 3_000, "anchored": True, "generations": 3}, 2),
    }
    searches = {
        f"{name}, {title}": (file, name, kind, small | options | {"seed": seed}, markets)
        for seed, name in enumerate(builtin_names())
        for title, (kind, options, markets) in kinds.items()
    }
    populations = {name: (file, name, seed) for seed, name in enumerate(builtin_names())}
    print("Trials, winners, evidence and verdicts for a seed")
    return all([same(trees, "searches", worker.search, searches), same(trees, "steps", worker.stepped, populations)])


def same_store(trees: Sequence[Tree], file: str) -> bool:
    """The other tree writes a store, and each tree then works on its own copy."""
    search = ["--data", file, "--timeframe", "1h", "--population", "20", "--generations", "3", "--min-trades", "3"]
    kinds = [["optimize"], ["optimize", "--objective", "sharpe,trades", "--data", file], ["walk-forward"]]
    differences = 0
    with tempfile.TemporaryDirectory() as folder:
        stores = [["--store", str(Path(folder, name))] for name in ("ours.db", "theirs.db")]
        ids = [trees[1].call(worker.command, *kind, *search, *stores[1])["run"] for kind in kinds]
        shutil.copy(stores[1][1], stores[0][1])
        for (kind, *_), id in zip(kinds, ids, strict=True):
            show, replay = ["runs", "show", id], ["backtest", "--run", id]
            for words in (show, replay, [kind, "--resume", id, "--generations", "5"], show, replay):
                ours, theirs = (
                    tree.call(worker.command, *words, *own) for tree, own in zip(trees, stores, strict=True)
                )
                if keys := [key for key in theirs if not _holds(ours, {key: theirs[key]})]:
                    print(f"  differs: {' '.join(words)}: {', '.join(keys)}")
                differences += len(keys)
    print("A store from the other tree")
    return judge(f"shown, replayed and extended: {differences} differences in {len(ids)} runs", "0", not differences)


def _holds(ours: object, theirs: object) -> bool:
    """Equal, but for keys that have been added, and for the wording of sentences."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(key in ours and (key in _SENTENCES or _holds(ours[key], each)) for key, each in theirs.items())
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(_holds, ours, theirs))
    return ours == theirs


def same_bars(trees: Sequence[Tree], folder: Path) -> bool:
    files = {str(file): (str(file),) for file in sorted(folder.rglob("*")) if file.is_file()}
    readable = {name: case for name, case in files.items() if trees[1].call(worker.loaded, *case)["bars"] != "refused"}
    print("The bars of every file that the other tree reads")
    return same(trees, "files", worker.loaded, readable)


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
    parser.add_argument("--files", type=Path, help="a folder of data files, to be read by both")
    parser.add_argument("--strategies", type=positive, default=400, help="how many random ones")
    parser.add_argument("--rounds", type=positive, default=30)
    options = parser.parse_args()
    with closing(Tree(Path(__file__).resolve().parents[1])) as ours, closing(Tree(options.checkout.resolve())) as other:
        trees = ours, other
        met = [
            same_backtests(trees, options.file, options.strategies),
            same_searches(trees, options.file),
            same_store(trees, options.file),
            options.files is None or same_bars(trees, options.files),
            as_fast(trees, options.file, options.rounds),
        ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
