"""How often the real `optimize` and `walk_forward` say "edge" where there is none, and where there is one.

python -m benchmarks.calibration
"""

import argparse
import sys
from collections import Counter
from itertools import product

from backtest import Backtest, Costs, Engine, Strategy, load_strategy, optimize, walk_forward
from backtest.strategy.loading import builtin_names
from benchmarks import markets

MOST_FALSE_EDGES, LEAST_POWER, PLANTED_SHARPES = 0.05, 0.8, (4, 3, 2, 1)
BARS = 5 * markets.BARS_A_YEAR


def verdict(test: Backtest, seed: int, engine: Engine, options: argparse.Namespace) -> str:
    search = walk_forward if options.walk_forward else optimize
    return search(
        test, population=options.population, generations=options.generations, seed=seed, engine=engine
    ).verdict


def show(label: str, verdicts: Counter[str]) -> float:
    shares = {name: verdicts[name] / verdicts.total() for name in ("edge", "inconclusive", "no_edge")}
    print(f"{label:44}{verdicts.total():8}" + "".join(f"{share:14.1%}" for share in shares.values()), flush=True)
    return shares["edge"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--markets", type=int, default=80, help="for each row")
    parser.add_argument("--population", type=int, default=50)
    parser.add_argument("--generations", type=int, default=20)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--walk-forward", action="store_true")
    options = parser.parse_args()
    strategies: list[type[Strategy]] = [*map(load_strategy, builtin_names()), markets.FadeTrend]
    everything = Counter[str]()
    print(f"{'Five years of hourly bars':44}{'markets':>8}{'edge':>14}{'inconclusive':>14}{'no_edge':>14}")

    with Engine(workers=options.workers, device="cpu") as engine:
        for row, (kind, bps) in enumerate(product(markets.KINDS, (5, 0))):
            verdicts, costs = Counter[str](), Costs(fee_bps=bps, slippage_bps=bps)
            for seed in range(row * options.markets, (row + 1) * options.markets):
                test = Backtest(strategies[seed % len(strategies)], markets.without_edge(kind, BARS, seed), costs=costs)
                verdicts[verdict(test, seed, engine, options)] += 1
            show(f"No edge, {kind}, {'with' if bps else 'without'} costs", verdicts)
            everything += verdicts
        false_edges = show("No edge, all", everything)

        power = {}
        for (edge, (strategy, market)), sharpe in product(markets.EDGES.items(), PLANTED_SHARPES):
            verdicts, realized = Counter[str](), 0.0
            for seed in range(sharpe * options.markets, (sharpe + 1) * options.markets):
                test = Backtest(strategy, market(sharpe, BARS, seed))
                verdicts[verdict(test, seed, engine, options)] += 1
                realized += test.run().metrics["sharpe"] / options.markets
            power[edge, sharpe] = show(f"Planted {edge}, Sharpe {sharpe} (measured {realized:.2f})", verdicts)

    print(f"Targets: at most {MOST_FALSE_EDGES:.0%} false edges, and at least {LEAST_POWER:.0%} found at Sharpe 4")
    is_powerful = all(power[edge, 4] >= LEAST_POWER for edge in markets.EDGES)
    sys.exit(0 if false_edges <= MOST_FALSE_EDGES and is_powerful else 1)


if __name__ == "__main__":
    main()
