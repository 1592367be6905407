"""The best training Sharpe that each search finds for `seller_exhaustion`, as the median of seven seeds.

poetry install --with peers
python -m benchmarks.search_quality BARS.csv [MORE.csv]
"""

import argparse
import statistics
import sys

from backtest import Backtest, Engine, load_bars, optimize
from benchmarks import rivals

MUST_BEAT = (
    (("evoback", 2_000), ("Optuna TPE", 2_000)),
    (("evoback", 2_000), ("random", 100_000)),
    (("evoback", 10_000), ("plain", 10_000)),
)


def compare(file: str, seeds: range, engine: Engine) -> bool:
    test = Backtest("seller_exhaustion", load_bars(file))
    problem = rivals.Problem(test, engine)

    def ours(_: rivals.Problem, evaluations: int, seed: int) -> float:
        generations = evaluations // rivals.POPULATION
        run = optimize(test, population=rivals.POPULATION, generations=generations, holdout=0, seed=seed, engine=engine)
        return run.best.metrics["sharpe"] if run.qualified else float("-inf")

    searches = {
        "evoback": ours,
        "plain": rivals.plain_search,
        "random": rivals.random_search,
        "Optuna TPE": rivals.tpe_search,
    }
    medians = {}
    print(file)
    for name, evaluations in dict.fromkeys([("plain", 2_000), *(entry for pair in MUST_BEAT for entry in pair)]):
        found = sorted(searches[name](problem, evaluations, seed) for seed in seeds)
        medians[name, evaluations] = statistics.median(found)
        print(
            f"  {name:11}{evaluations:8,}: {statistics.median(found):.2f}  ({found[0]:.2f} to {found[-1]:.2f})",
            flush=True,
        )
    misses = [(own, rival) for own, rival in MUST_BEAT if medians[own] <= medians[rival]]
    for own, rival in misses:
        print(f"  Missed: {own} does not beat {rival}")
    return not misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", help="all of each file's bars are the training span")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with Engine(workers=options.workers, device="cpu") as engine:
        met = [compare(file, range(1, 8), engine) for file in options.files]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
