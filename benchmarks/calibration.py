"""How often the real `optimize` and `walk_forward` say "edge" where there is none, and where there is one; and how the
verdict's time grows with the bars.

python -m benchmarks.calibration [PART ...]
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product
from typing import Any

from backtest import Backtest, Costs, Engine, Portfolio, Strategy, load_strategy, optimize, walk_forward
from backtest.backtester import backtester_of
from backtest.errors import DataWarning
from backtest.runs import Runner, SearchSettings, WalkForward
from backtest.strategy.loading import builtin_names
from benchmarks import markets

YEARS = 5
BARS = YEARS * markets.BARS_A_YEAR
PLAIN = {"population": 50, "generations": 20}
PERMUTED = {"population": 20, "generations": 5, "permutations": 250}
STRATEGIES: list[type[Strategy]] = [*map(load_strategy, builtin_names()), markets.FadeTrend]
LABELS = ("edge", "inconclusive", "no_edge")


@dataclass(frozen=True)
class Bench:
    engine: Engine
    scale: float
    first_seed: int

    def seeds(self, start: int, count: int) -> range:
        start += self.first_seed
        return range(start, start + max(1, round(count * self.scale)))

    def row(
        self,
        label: str,
        make: Callable[[int], Backtest],
        seeds: Iterable[int],
        options: dict[str, Any],
        search: Callable[..., Any] = optimize,
    ) -> Counter[str]:
        found = Counter[str]()
        for seed in seeds:
            run = search(make(seed), seed=seed, engine=self.engine, **options)
            timing, permutations = run.evidence["timing"], run.evidence["permutations"]
            found.update({"markets": 1, run.verdict: 1, "copies": permutations["count"] if permutations else 0})
            found["alone"] += bool(timing and timing["p_value"] <= 0.025)
        return show(label, found)


def show(label: str, found: Counter[str]) -> Counter[str]:
    shares = "".join(f"{found[name] / found['markets']:14.1%}" for name in (*LABELS, "alone"))
    print(f"{label:44}{found['markets']:8}{shares}{found['copies'] / found['markets']:8.0f}", flush=True)
    return found


def meets(found: Counter[str], *, least: float = 0.0, most: float = 1.0) -> bool:
    is_met = least <= found["edge"] / found["markets"] <= most
    print(f"  target: edge on {least:.0%} to {most:.0%}: {'met' if is_met else 'MISSED'}", flush=True)
    return is_met


def costs_of(seed: int) -> Costs:
    """None on every other market: luck alone must then be told from an edge."""
    return Costs(fee_bps=5 * (seed % 2), slippage_bps=5 * (seed % 2))


def noise(seed: int, kind: str | None = None, costs: Costs | None = None) -> Backtest:
    bars = markets.without_edge(kind or markets.KINDS[seed % len(markets.KINDS)], BARS, seed)
    return Backtest(STRATEGIES[seed % len(STRATEGIES)], bars, costs=costs or costs_of(seed))


def planted(bench: Bench, edge: str, sharpe: int, count: int, options: dict[str, Any]) -> Counter[str]:
    strategy, market = markets.EDGES[edge]
    seeds = bench.seeds(80 * sharpe, count)
    return bench.row(
        f"Planted {edge}, Sharpe {sharpe}", lambda seed: Backtest(strategy, market(sharpe, BARS, seed)), seeds, options
    )


def plain(bench: Bench) -> bool:
    """Without permutations."""
    found = Counter[str]()
    for row, (kind, bps) in enumerate(product(markets.KINDS, (5, 0))):
        label, costs = f"No edge, {kind}, {'with' if bps else 'without'} costs", Costs(fee_bps=bps, slippage_bps=bps)
        found += bench.row(label, lambda seed: noise(seed, kind, costs), bench.seeds(80 * row, 80), PLAIN)  # noqa: B023 - called at once
    met = [meets(show("No edge, all", found), most=0.05)]
    for sharpe, edge in product((2, 4, 3, 1), markets.EDGES):
        found = planted(bench, edge, sharpe, 80 if sharpe == 2 else 40, PLAIN)
        met.append(sharpe != 4 or meets(found, least=0.8))
    return all(met)


def false(bench: Bench) -> bool:
    """With permutations, on markets without an edge."""
    return meets(bench.row("No edge", noise, bench.seeds(1_000, 400), PERMUTED), most=0.02)


def power(bench: Bench) -> bool:
    """With permutations, at a planted Sharpe ratio of 2."""
    return all([meets(planted(bench, edge, 2, 50, PERMUTED), least=0.75) for edge in markets.EDGES])  # noqa: C419 - each is run


def folds(bench: Bench) -> bool:
    """Walk-forward, with permutations."""
    return meets(bench.row("No edge, walk-forward", noise, bench.seeds(2_000, 200), PERMUTED, walk_forward), most=0.02)


def portfolio(bench: Bench) -> bool:
    """A rising basket of daily bars, with permutations."""

    def make(seed: int, persistence: float = 0.0) -> Backtest:
        basket = markets.basket(YEARS * 252, seed, persistence)
        if persistence or seed % 4 < 2:
            return Portfolio(markets.Rotation, basket, costs=costs_of(seed))
        return Portfolio(markets.RankedDips, basket, max_positions=3, costs=costs_of(seed))

    found = bench.row("No edge, portfolio", make, bench.seeds(3_000, 200), PERMUTED)
    bench.row("Planted leaders, portfolio", lambda seed: make(seed, 0.2), bench.seeds(3_500, 10), PERMUTED)
    return meets(found, most=0.02)


def session(bench: Bench) -> bool:
    """A day trader's strategy on a market that rises overnight, with permutations."""

    def make(seed: int) -> Backtest:
        return Backtest(markets.Breakout, markets.with_nights(YEARS * 252, seed), costs=costs_of(seed))

    return meets(bench.row("No edge, session", make, bench.seeds(4_000, 200), PERMUTED), most=0.02)


def growth(bench: Bench) -> bool:
    """The processor time of a walk-forward's verdict, with ten times the bars and folds."""

    def seconds(bars: int) -> float:
        tester = backtester_of(Backtest(markets.FollowTrend, markets.with_trends(2, bars, 0)))
        runner = Runner(tester, SearchSettings(population=20, generations=2, seed=0), WalkForward(8_000, 4_000))
        with Engine(workers=1, device="cpu") as engine:
            runner.advance(engine)
            started = time.process_time()
            runner.conclude(engine)
        return time.process_time() - started

    seconds(12_000)  # loads the kernels
    short, long = seconds(8_000 + 40_000), seconds(8_000 + 400_000)
    print(f"The verdict on 10 folds takes {short:.1f} s, and on 100 {long / short:.1f} times as long (target: 13)")
    return long / short <= 13


PARTS = {part.__name__: part for part in (false, power, plain, folds, portfolio, session, growth)}


def main() -> None:
    listed = "\n".join(f"  {name:10}{part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(description=f"{__doc__}\n{listed}", formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default all")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of markets")
    parser.add_argument("--first-seed", type=int, default=0, help="another one gives other markets")
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    warnings.simplefilter("ignore", DataWarning)
    print(f"{'':44}{'markets':>8}{''.join(f'{name:>14}' for name in LABELS)}{'timing p≤2.5%':>14}{'copies':>8}")
    met = []
    with Engine(workers=options.workers, device="cpu") as engine:
        for name in options.parts or PARTS:
            print(f"{name}: {PARTS[name].__doc__}", flush=True)
            met.append(PARTS[name](Bench(engine, options.scale, options.first_seed)))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
