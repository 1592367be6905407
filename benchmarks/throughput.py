"""Times `run_many` on one core beside a hand-written baseline and other backtesters. A missed target exits with 1.

make benchmark FILE=BARS.csv
python -m benchmarks.throughput BARS.csv --peers baseline
"""

import argparse
import importlib.util
import os
import sys
import tempfile

from benchmarks.figures import positive

WORKLOADS = ("seller_exhaustion", "ema_cross", "bollinger_reversion")
PEERS = {  # its class, and the module that must be installed for it
    "baseline": ("benchmarks.baseline:Baseline", "talib"),
    "raptorbt": ("benchmarks.peers.raptor:Raptor", "raptorbt"),
    "vectorbt-numba": ("benchmarks.peers.vector:VectorNumba", "vectorbt"),
    "vectorbt-rust": ("benchmarks.peers.vector:VectorRust", "vectorbt_rust"),
    "backtesting.py": ("benchmarks.peers.backtesting_py:BacktestingPy", "backtesting"),
}
_THREADS = ("RAYON_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", help="bars with volume, as load_bars reads them")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="the baseline always runs")
    parser.add_argument("--candidates", type=positive, default=256, help="in a round; slow peers take fewer")
    parser.add_argument("--rounds", type=positive, default=7)
    parser.add_argument("--keep-compiled", action="store_true", help="use the machine code of earlier runs")
    options = parser.parse_args()
    peers = {name: PEERS[name] for name in ("baseline", *options.peers)}
    if missing := [module for _, module in peers.values() if importlib.util.find_spec(module) is None]:
        parser.error(f"not installed: {', '.join(missing)}. Run `make benchmark FILE=...`, or give --peers baseline.")

    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ.update(dict.fromkeys(_THREADS, "1"), TQDM_DISABLE="1")
    with tempfile.TemporaryDirectory() as empty:
        if not options.keep_compiled:
            os.environ["NUMBA_CACHE_DIR"] = empty
        # Libraries read these settings as they are imported.
        from backtest import InputError
        from benchmarks.contest import compare

        classes = {name: path for name, (path, _) in peers.items()}
        try:
            met = compare(options.file, options.workloads, classes, options.candidates, options.rounds)
        except InputError as error:
            parser.error(str(error))
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
