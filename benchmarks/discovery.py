"""How often `discover` finds a planted rule, and how often it calls noise an edge. A miss exits with 1.

python -m benchmarks.discovery
python -m benchmarks.discovery real --files BTC.csv ADA.csv
"""

import argparse
import sys
from dataclasses import dataclass
from random import Random
from statistics import fmean
from typing import Any

import numpy as np

from backtest import Backtest, Costs, Engine, discover, load_bars
from backtest.backtester import backtester_of
from backtest.runs.discovering import DISCOVERY_SIZE, DiscoveryRun
from backtest.search.rule_space import space_of
from benchmarks.figures import judge, positive, timed
from benchmarks.markets import BARS_A_YEAR, KINDS, without_edge
from benchmarks.planted import RULES, with_rule

_BARS = 5 * BARS_A_YEAR
_AGAINST_RANDOM = 3  # markets of each kind


@dataclass(frozen=True)
class Bench:
    options: argparse.Namespace
    engine: Engine

    def discover(self, test: Backtest, seed: int) -> DiscoveryRun:
        size = {"population": self.options.population, "generations": self.options.generations}
        return discover(test, seed=seed, engine=self.engine, **size)


def planted(bench: Bench, sharpe: int) -> bool:
    print(f"A planted rule with a Sharpe ratio of {sharpe}: `edge` for a strategy in which a reader recognizes it")
    met, ours, randoms = [], [], []
    for name, rule in RULES.items():
        found, true = [], []
        for seed in range(bench.options.markets):
            bars, lead = with_rule(rule, sharpe, _BARS, seed)
            test = Backtest("discover", bars, references={"LEAD": lead})
            run = bench.discover(test, seed)
            edges = [each for each in run.strategies if each.verdict == "edge"]
            found.append(any(rule.is_recognized_in(str(each.params["entry"])) for each in edges))
            if not found[-1] and sharpe == 4:
                print(f"  missed on market {seed}: {run.verdict} for {run.best.params}")
            true.append(test.run(rule.params).metrics["sharpe"])
            if sharpe == 4 and seed < _AGAINST_RANDOM and run.holdout:
                ours.append(np.nan_to_num(run.holdout.metrics["sharpe"]))
                randoms.append(_best_random_rule(bars, lead, run, seed))
        figure = f"{name} (it made {fmean(true):.1f}): {sum(found)} of {len(found)}"
        met.append(judge(figure, "80%" if sharpe == 4 else "none", sharpe != 4 or fmean(found) >= 0.8))
    if ours:
        figure = f"Mean Sharpe out-of-sample: {fmean(ours):.1f}, and {fmean(randoms):.1f} for as many random rules"
        met.append(judge(figure, "higher", fmean(ours) > fmean(randoms)))
    return all(met)


def _best_random_rule(bars: Any, lead: Any, run: DiscoveryRun, seed: int) -> float:
    """Its Sharpe ratio out-of-sample, chosen in training from as many as the run tried."""
    assert run.holdout
    training = Backtest("discover", bars, references={"LEAD": lead}, end=run.best.equity.index[-1])
    space, rng = space_of(backtester_of(training)), Random(seed)
    candidates = [space.params(space.key(space.sample(rng, evenly=True))) for _ in range(run.evaluations)]
    table = training.run_many(candidates)
    best = candidates[int(table["sharpe"].where(table["trades"] >= 30).argmax())]
    later = Backtest("discover", bars, references={"LEAD": lead}, start=run.holdout.equity.index[0])
    return float(np.nan_to_num(later.run(best).metrics["sharpe"]))


def noise(bench: Bench) -> bool:
    print("Flat, rising and wild markets without an edge, half of them without costs")
    count, kept, false = bench.options.noise, 0, 0
    for seed in range(count):
        costs = Costs(fee_bps=0, slippage_bps=0) if seed % 2 else Costs()
        run = bench.discover(Backtest("discover", without_edge(KINDS[seed % 3], _BARS, seed), costs=costs), seed)
        kept += len(run.strategies)
        false += "edge" in [run.verdict, *(each.verdict for each in run.strategies)]
        if seed % 25 == 24:
            print(f"  {false} of {seed + 1}", flush=True)
    return judge(f"Any `edge` on {false} of {count}, with {kept / count:.1f} kept on each", "5%", false <= count / 20)


def real(bench: Bench) -> bool:
    for file in bench.options.files:
        taken, run = timed(lambda file=file: discover(load_bars(file), seed=1, engine=bench.engine))  # type: ignore[misc]
        print(f"{file}: {taken:.0f} s, {len(run.strategies)} kept", flush=True)
        for each in run.strategies:
            outside = each.holdout.metrics["sharpe"] if each.holdout else np.nan
            print(f"  {each.verdict:12} {each.metrics['sharpe']:5.1f} {outside:5.1f}  {each.params['entry']}")
    return True


def main() -> None:
    parts = {
        "strong": lambda bench: planted(bench, 4),
        "weak": lambda bench: planted(bench, 2),
        "noise": noise,
        "real": real,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--files", nargs="*", default=[], help="real bars, searched with the default settings")
    parser.add_argument("--markets", type=positive, default=10, help="for each planted rule")
    parser.add_argument("--noise", type=positive, default=200, help="markets without an edge")
    parser.add_argument("--population", type=positive, default=DISCOVERY_SIZE["population"])
    parser.add_argument("--generations", type=positive, default=DISCOVERY_SIZE["generations"])
    parser.add_argument("--workers", type=positive, default=1)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}")
    with Engine(workers=options.workers, device="cpu") as engine:
        met = [parts[name](Bench(options, engine)) for name in options.parts or parts]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
