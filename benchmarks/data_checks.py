"""How often the real `optimize` says "edge" on random walks whose bars were spoilt, and how often the data checks flag
sound bars. Files that are given are checked too.

python -m benchmarks.data_checks [--markets N] [FILE ...]
"""

import argparse
import sys
import warnings
from collections.abc import Callable

import features as f
from backtest import Backtest, Choice, Costs, Engine, Float, Rules, Side, Strategy, Window, load_bars, optimize
from backtest.backtester import backtester_of
from backtest.errors import DataWarning
from benchmarks.figures import judge, positive
from benchmarks.flawed_bars import Bars, bouncing, heikin_ashi, renko, resampled, walk

FREE = Costs(fee_bps=0, slippage_bps=0)  # so that weak flaws pay too
SPOILT: dict[str, Callable[[int], Bars]] = {
    "Heikin-Ashi": lambda seed: heikin_ashi(walk(4_000, seed)),
    "Heikin-Ashi, resampled by 8": lambda seed: resampled(heikin_ashi(walk(24_000, seed)), "8h"),
    "a mean of 3 bars, resampled by 4": lambda seed: resampled(walk(16_000, seed).rolling(3).mean().dropna(), "4h"),
    "Renko": lambda seed: renko(walk(4_000, seed), 0.4),
    "weekends filled forward": lambda seed: walk(3_000, seed, 0.015, freq="B").resample("1D").ffill(),
    "weekends interpolated": lambda seed: walk(3_000, seed, 0.015, freq="B").resample("1D").interpolate(),
    "a bounce of 0.6%": lambda seed: bouncing(walk(4_000, seed), 0.006),
    "a tick of 1%": lambda seed: walk(4_000, seed, 0.004, start=1.0).round(2),
}


class LastBar(Strategy):
    move, hold, way = Float(0, 0.03), Window(1, 5), Choice([1, -1])

    def rules(self, bars: f.Bars) -> Rules:
        change = self.way * (bars.close / bars.open - 1)
        long, short = (Side(each > self.move, max_hold=self.hold) for each in (change, -change))
        return Rules(long=long, short=short)


def flaws(bars: Bars, costs: Costs) -> list[str]:
    return backtester_of(Backtest(LastBar, bars, costs=costs)).flaw_warnings()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="*", metavar="FILE")
    parser.add_argument("--markets", type=positive, default=50, help="of each kind")
    options = parser.parse_args()
    warnings.simplefilter("ignore", DataWarning)
    seeds, edges = range(options.markets), 0
    print(f"{'':36}{'markets':>8}{'flagged':>8}{'p≤2.5%':>8}{'edge':>8}")
    with Engine(workers=1, device="cpu") as engine:
        for name, make in SPOILT.items():
            tests = (Backtest(LastBar, make(seed), costs=FREE) for seed in seeds)
            runs = [optimize(test, population=20, generations=4, seed=1, engine=engine) for test in tests]
            flagged, found = sum(bool(run.evidence["data"]) for run in runs), sum(run.verdict == "edge" for run in runs)
            significant = sum(run.evidence["timing"]["p_value"] <= 0.025 for run in runs if run.evidence["timing"])
            print(f"{name:36}{len(runs):8}{flagged:8}{significant:8}{found:8}", flush=True)
            edges += found
    spoilt, sound = len(SPOILT) * len(seeds), 20 * len(seeds)
    alarms = sum(bool(flaws(walk(4_000, seed, freq="B", nights=seed % 2 * 0.005), FREE)) for seed in range(sound))
    met = [
        judge(f"edge on {edges} of {spoilt} spoilt markets", "at most 2%", edges <= 0.02 * spoilt),
        judge(f"{alarms} of {sound} sound markets flagged", "at most 0.5%", alarms <= 0.005 * sound),
    ]
    for file in options.files:
        print(file, *flaws(load_bars(file), Costs()) or ["passes"])
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
