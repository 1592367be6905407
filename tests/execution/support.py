"""Real processes for tests of the engine: finding them, and strategies that make them fail."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from backtest import Backtest, Engine, Int, Rules, Side, Strategy
from backtest.simulation.simulator import load_kernels
from backtest.strategy.rules import spec_of
from tests.support.bars import random_bars

ROOT = Path(__file__).resolve().parents[2]
CANDIDATES = [{"level": level} for level in range(1, 41)]

needs_proc = pytest.mark.skipif(not Path("/proc/self/stat").exists(), reason="finds processes in /proc")


def backtest_with(hook=None, bars=700, *, in_parent=False):
    """A backtest whose rules first call `hook(level, side)`, but by default only in a worker."""
    parent = os.getpid()

    class Hooked(Strategy):
        level = Int(1, 99, default=50)

        def rules(self, bars):
            side = Side(bars.volume < self.level, max_hold=3)
            if hook and (in_parent or os.getpid() != parent):
                hook(self.level, side)
            return Rules(long=side)

    return Backtest(Hooked, random_bars(0, bars))


def on_cpu(test, candidates=CANDIDATES):
    return test.run_many(candidates, engine=Engine(workers=1, device="cpu"))


def assert_same_bits(found, expected):
    """Every NaN counts as the same one."""
    assert found.shape == expected.shape
    assert found.fillna(-1234.5).to_numpy().tobytes() == expected.fillna(-1234.5).to_numpy().tobytes()


def at_level(level, action, *, once=None):
    """A hook that acts on one candidate: every time, or only while the file `once` does not exist."""

    def hook(seen, side):
        if seen == level and not (once and once.exists()):
            if once:
                once.touch()
            action(side)

    return hook


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def hang(_):
    time.sleep(3600)


def corrupt(side):
    spec_of(side).size = "all of it"  # fails after the strategy's own code has returned


def start_script(source, **options):
    """Runs a script from standard input, where multiprocessing's spawn could not import it again."""
    load_kernels()  # or the script would compile them, while a test waits
    script = subprocess.Popen(
        [sys.executable, "-"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=ROOT,
        **options,
    )
    with script.stdin:
        script.stdin.write(source)
    script.stdin = None
    return script
