"""Times the CPU pool, the hybrid mode and GPU workers, and checks that all give the same bits. It needs a card.

python -m benchmarks.gpu
"""

import argparse
import sys

from backtest import DeviceError, load_strategy
from backtest.diagnosis.benchmark import time_modes
from backtest.simulation.parity import sample_job
from features.gpu.cards import list_cards

H100_AIM = 10e9  # candidate-bars a second, on a million bars or more


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bars", type=int, default=1_000_000, help="synthetic bars")
    parser.add_argument("--candidates", type=int, default=4_096, help="in each batch")
    parser.add_argument("--strategy", nargs="+", default=["seller_exhaustion", "ema_cross"])
    options = parser.parse_args()
    try:
        print(", ".join(map(str, list_cards())))
        for name in options.strategy:
            print(f"\n{name}, {options.bars:,} bars, batches of {options.candidates:,} random candidates", flush=True)
            for each in time_modes(sample_job(options.bars, load_strategy(name)), options.candidates):
                rate = each.candidate_bars_per_second
                print(
                    f"{rate / 1e9:8.3f} billion candidate-bars a second ({rate / H100_AIM:4.0%} of the H100 aim),"
                    f" {each.gain:6.2f} times the CPU, first batch {each.first_batch_seconds:5.1f} s: {each.engine}"
                )
    except DeviceError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
