"""What a discovered candidate costs on one core, what a strategy with many `if`s gains, and the memory that it takes.

python -m benchmarks.discovery_speed BARS.csv
python -m benchmarks.discovery_speed BARS.csv --generations 20 --candidates 50000
"""

import argparse
import pickle
import resource
import sys
import time
import tracemalloc
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import pandas as pd

import features as f
from backtest import Backtest, Choice, Engine, Float, Int, Level, Rules, Side, Strategy, load_bars
from backtest.backtester import Backtester, backtester_of
from backtest.search.evolution import Evolution
from backtest.search.search import Search, SearchSettings
from backtest.search.trials import from_values, join
from backtest.simulation.simulator import Simulator, load_kernels
from backtest.strategy.base import Params
from benchmarks.figures import judge, positive
from features.series import Series

MOST_RATIO, MOST_GROWTH = 1.2, 0.05
_POPULATION, _YEAR = 500, 35_040  # of 15-minute bars
_BYTES_OF_MAXRSS = 1 if sys.platform == "darwin" else 1024


class ManyIfs(Strategy):
    """It has 432 shapes, and numbers that seldom come back."""

    signal = Choice(["rsi", "zscore", "cross", "breakout"])
    trend = Choice(["sma", "ema", None])
    needs_volume = Choice([False, True])
    leave = Choice(["rsi", "average", None])
    stop = Choice(["atr", "low", None])
    has_target = Choice([False, True])
    fast = Int(5, 30, default=14)
    slow = Int(50, 200, default=100)
    level = Float(1.0, 3.0, default=2.0)

    def rules(self, bars: f.Bars) -> Rules:
        close, entry, leave, stop = bars.close, self._signal(bars), None, None
        if self.trend:
            entry &= close > (f.sma if self.trend == "sma" else f.ema)(close, self.slow)
        if self.needs_volume:
            entry &= bars.volume > f.sma(bars.volume, 50)
        if self.leave:
            leave = f.rsi(close, self.fast) > 70 if self.leave == "rsi" else close < f.sma(close, self.fast)
        if self.stop == "atr":
            stop = Level.distance(self.level * f.atr(bars, 14))
        elif self.stop == "low":
            stop = Level.price(f.lowest(bars.low, self.fast))
        target = Level.fraction(0.01 * self.level) if self.has_target else None
        return Rules(long=Side(entry, exit=leave, stop=stop, target=target, max_hold=24))

    def _signal(self, bars: f.Bars) -> Series:
        if self.signal == "rsi":
            return f.rsi(bars.close, self.fast) < 50 - 10 * self.level
        if self.signal == "zscore":
            return f.zscore(bars.close, self.fast) < -self.level
        if self.signal == "cross":
            return f.cross_above(f.ema(bars.close, self.fast), f.ema(bars.close, self.slow))
        return bars.close > f.highest(bars.high, self.slow).shift(1)


def processor_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def search_of(tester: Backtester, seed: int) -> Search:
    return Search(tester, SearchSettings(population=_POPULATION, seed=seed).checked(tester.strategy))


def compare_searches(bars: pd.DataFrame, generations: int, seed: int) -> tuple[bool, Evolution[Any]]:
    """The two searches take turns, so that a busy machine slows both."""
    tuned, discovering = (backtester_of(Backtest(name, bars)) for name in ("seller_exhaustion", "discover"))
    start = time.process_time()
    searches = search_of(tuned, seed), search_of(discovering, seed)
    print(f"Screening the terms, once for a search: {time.process_time() - start:.2f} s")
    with Engine(workers=1, device="cpu") as engine:
        search_of(tuned, seed + 1).step(engine)  # loads the kernels
        turns = [[processor_seconds(partial(each.step, engine)) for each in searches] for _ in range(generations)]
    one, other = (
        sum(spent) / search.evolution.evaluations
        for spent, search in zip(zip(*turns, strict=True), searches, strict=True)
    )
    print(f"A candidate, breeding included: seller_exhaustion {one * 1e6:.0f} µs, discover {other * 1e6:.0f} µs")
    return judge(f"{other / one:.2f} times", f"at most {MOST_RATIO}", other / one <= MOST_RATIO), searches[1].evolution


def compare_ifs(bars: pd.DataFrame, generations: int, seed: int) -> bool:
    """The candidates of a real search, each generation in one call, against a call for each of its shapes."""
    tester = backtester_of(Backtest(ManyIfs, bars))
    search, together, apart = search_of(tester, seed), Simulator(tester.jobs[0]), Simulator(tester.jobs[0])
    one = other = 0.0
    with Engine(workers=1, device="cpu") as engine:
        for _ in range(generations):
            search.step(engine)
            candidates = search.evolution.params_of(search.evolution.generations[-1])
            shapes: defaultdict[tuple[object, ...], list[Params]] = defaultdict(list)
            for each in candidates:
                shapes[tuple(each[name] for name in each if isinstance(vars(ManyIfs)[name], Choice))].append(each)
            one += processor_seconds(partial(together.tally, candidates))
            other += sum(processor_seconds(partial(apart.tally, each)) for each in shapes.values())
    each_us = 1e6 / search.evolution.evaluations
    print(f"A candidate with many ifs: {one * each_us:.0f} µs, and {other * each_us:.0f} µs a shape at a time")
    return judge(f"{other / one:.2f} times as fast", "above 1", other > one)


def measure_memory(evolution: Evolution[Any], candidates: int, seed: int) -> bool:
    """Every term is as likely as any other, so the caches get more than in a search. No trial is kept."""
    space, simulator, rng, peaks = evolution.space, Simulator(evolution.tester.jobs[0]), Random(seed), []
    for _ in range(-(-candidates // _POPULATION)):
        simulator.tally([space.params(space.key(space.sample(rng, evenly=True))) for _ in range(_POPULATION)])
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _BYTES_OF_MAXRSS / 2**20)
    half, whole = peaks[(len(peaks) - 1) // 2], peaks[-1]
    print(f"The process's peak: {half:.0f} MiB after half of {candidates:,} candidates, {whole:.0f} MiB after all")
    print(f"Apart from that, a search keeps its trials: {bytes_of_a_trial(evolution):.0f} bytes each")
    return judge(f"it grows by {whole / half - 1:.1%}", f"under {MOST_GROWTH:.0%}", whole / half - 1 < MOST_GROWTH)


def bytes_of_a_trial(evolution: Evolution[Any]) -> float:
    """Measured on a copy of the trials, and of the keys by which the search knows what it has tried."""
    saved = pickle.dumps(join(evolution.generations))
    tracemalloc.start()
    trials = pickle.loads(saved)
    tried = set(from_values(evolution.space.columns, trials.values))
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return size / len(tried)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", help=f"bars with volume, of which the last {_YEAR:,} are used")
    parser.add_argument("--generations", type=positive, default=100, help="a fifth as many for the ifs")
    parser.add_argument("--candidates", type=positive, default=1_000_000, help="for the memory")
    parser.add_argument("--seed", type=positive, default=1)
    options = parser.parse_args()
    bars = load_bars(options.file)[-_YEAR:]
    load_kernels()
    print(f"{len(bars):,} bars, {options.generations} generations of {_POPULATION}, in processor time")
    is_fast, evolution = compare_searches(bars, options.generations, options.seed)
    is_bounded = measure_memory(evolution, options.candidates, options.seed)
    ifs_gain = compare_ifs(bars, -(-options.generations // 5), options.seed)
    sys.exit(0 if is_fast and is_bounded and ifs_gain else 1)


if __name__ == "__main__":
    main()
