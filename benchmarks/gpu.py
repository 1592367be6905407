"""Times the CPU pool, the hybrid mode and GPU workers, and checks that all give the same bits. It needs a card.

python -m benchmarks.gpu
"""

import argparse
import sys

from backtest import DeviceError, load_strategy
from backtest.diagnosis.benchmark import standard_workloads, time_modes, timed_job, workload_of
from features.gpu.cards import list_cards

H100_AIM = 10e9  # candidate-bars a second, on a million bars or more


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bars", type=int, default=1_000_000, help="synthetic bars")
    parser.add_argument("--candidates", type=int, default=4_096, help="in each batch")
    parser.add_argument("--strategy", nargs="+", help="in place of a tuned strategy, discovery and a portfolio")
    options = parser.parse_args()
    try:
        print(", ".join(map(str, list_cards())))
        print(f"{options.bars:,} bars, batches of {options.candidates:,} random candidates", flush=True)
        jobs = {name: timed_job(load_strategy(name), options.bars) for name in options.strategy or ()}
        workloads = [workload_of(name, job, options.candidates) for name, job in jobs.items()]
        for each in time_modes(workloads or standard_workloads(options.bars, options.candidates)):
            rate = each.candidate_bars_per_second
            print(
                f"{each.workload}: {rate / 1e9:.3f} billion candidate-bars a second ({rate / H100_AIM:.0%} of the H100"
                f" aim), {each.gain:.2f} times the CPU, first batch {each.first_batch_seconds:.1f} s: {each.engine}"
            )
    except DeviceError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
