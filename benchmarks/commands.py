"""The parts of `benchmarks.scaling` that run the command line, as a user would."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil

from benchmarks.baseline import Baseline
from benchmarks.figures import judge, seconds, timed
from benchmarks.workloads import WORKLOADS, Market

POPULATION = 1_000
_CLI = (sys.executable, str(Path(__file__).parents[1] / "cli.py"))
_TRAINING, _SAMPLE = 0.8, 256  # the share of the bars that a search trains on; the baseline's candidates in a round
_SAMPLING_SECONDS = 0.05


class Setup(NamedTuple):
    file: Path
    bars: pd.DataFrame
    workload: str
    evaluations: int
    many_bars: int
    rounds: int
    folder: Path
    """For stores and other files. It is removed afterwards."""

    def shapes(self) -> list[tuple[int, int]]:
        """Populations, each with the generations that it needs for the evaluations."""
        return [(size, -(-self.evaluations // size)) for size in (POPULATION, POPULATION // 10)]

    def new_store(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder), "runs.db")


def repeated(bars: pd.DataFrame, count: int) -> pd.DataFrame:
    """The same bars over and over, 15 minutes apart."""
    times = pd.date_range("1975-01-01", periods=count, freq="15min", tz="UTC", name="timestamp")
    return bars.iloc[np.arange(count) % len(bars)].set_axis(times)


def _run(setup: Setup, *arguments: object, **environment: str) -> subprocess.CompletedProcess[str]:
    command = [*_CLI, *map(str, arguments)]
    done = subprocess.run(command, cwd=setup.folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr}")
    return done


def _optimize(setup: Setup, file: Path, population: int, generations: int) -> list[str]:
    options = {"data": file, "strategy": WORKLOADS[setup.workload].strategy, "workers": 2, "seed": 1}
    options |= {"population": population, "generations": generations, "store": setup.new_store()}
    return ["optimize", "--json", *(f"--{name}={value}" for name, value in options.items())]


def command(setup: Setup) -> bool:
    """The whole `optimize --workers 2` command, against the baseline on one core and the same training bars"""
    workload, training = WORKLOADS[setup.workload], setup.bars[: round(len(setup.bars) * _TRAINING)]
    baseline, test = Baseline(Market(training), workload), workload.backtest(training)
    baseline.run(workload.draw(test, 2, seed=0))
    _run(setup, *_optimize(setup, setup.file, 10, 2))  # compiles
    met = []
    for population, generations in setup.shapes():
        ours, theirs = [], []
        for seed in range(setup.rounds):
            taken, done = timed(partial(_run, setup, *_optimize(setup, setup.file, population, generations)))
            ours.append(taken)
            theirs.append(seconds(partial(baseline.run, workload.draw(test, _SAMPLE, seed))) / _SAMPLE)
        evaluations = json.loads(done.stdout)["evaluations"]
        needed = min(theirs) * evaluations
        figure = f"{population:,} x {generations}, {evaluations:,} evaluations: {min(ours):.2f} s"
        share = min(ours) / needed
        met.append(judge(f"{figure}, {share:.2f} of the baseline's {needed:.1f} s", "0.25", share <= 0.25))
    return all(met)


def memory(setup: Setup) -> bool:
    """Peak memory (PSS, sampled) of `optimize --workers 2` with its workers, from a Parquet file to the verdict"""
    if sys.platform != "linux":
        sys.exit("Only Linux reports PSS. Leave out the part `memory`.")
    file, log, peak = setup.folder / "many.parquet", setup.folder / "memory.log", 0
    repeated(setup.bars, setup.many_bars).to_parquet(file)
    arguments, started = [*_CLI, *_optimize(setup, file, POPULATION, 3)], time.perf_counter()
    with (
        log.open("w") as errors,
        psutil.Popen(arguments, cwd=setup.folder, stdout=subprocess.DEVNULL, stderr=errors) as process,
    ):
        while process.poll() is None:
            total = 0
            for each in (process, *process.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):  # it ended since it was listed
                    total += each.memory_full_info().pss
            peak = max(peak, total)
            time.sleep(_SAMPLING_SECONDS)
    if process.returncode:
        sys.exit(f"The search ended with status {process.returncode}:\n{log.read_text()}")
    figure = f"{setup.many_bars:,} bars, {POPULATION:,} x 3, in {time.perf_counter() - started:.0f} s"
    return judge(f"{figure}: {peak / 2**30:.2f} GiB", "under 4", peak < 4 * 2**30)


def start(setup: Setup) -> bool:
    """How long a user waits for the first answer"""
    arguments = ("backtest", "--data", setup.file, "--strategy", WORKLOADS[setup.workload].strategy)
    backtest = partial(_run, setup, *arguments, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=setup.folder))
    helping = min(seconds(partial(_run, setup, "--help")) for _ in range(setup.rounds))
    first, done = timed(backtest)
    second, again = min((timed(backtest) for _ in range(setup.rounds)), key=lambda pair: pair[0])
    told = "Compiling" in done.stderr and "Compiling" not in again.stderr
    return all(
        [
            judge(f"--help: {helping:.2f} s", "0.4", helping <= 0.4),
            judge(f"the first backtest ever: {first:.1f} s", "20", first <= 20),
            judge(f"a message while it compiles, and only then: {'yes' if told else 'no'}", "yes", told),
            judge(f"a later backtest: {second:.2f} s", "2.5", second <= 2.5),
        ]
    )
