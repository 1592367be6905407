"""A small strategy, market and command line for the store's tests."""

import multiprocessing
import os
import sys
from pathlib import Path

import cli
from backtest import Backtest
from backtest.backtester import backtester_of
from backtest.runs import Holdout, Runner, SearchSettings, Store
from backtest.simulation.simulator import load_kernels
from tests.support.bars import random_bars

BARS = random_bars(1, 1500, price=1000)
WEEKDAYS = random_bars(2, 1500, price=500).pipe(lambda bars: bars[bars.index.day_of_week < 5])
STORE = Path(".evoback", "runs.db")
SEARCH = "--data bars.csv --strategy mine.py --population 12 --min-trades 3 --seed 7"
STRATEGY = """\
import features as f
from backtest import Choice, Float, Level, Rules, Side, Strategy, Window


class Mine(Strategy):
    fast = Window(2, 20, default=5)
    slow = Window("10h", "3d", default="1d")
    stop = Float(0.002, 0.02, default=0.01)
    note = Choice(["=1+1", -2, None])

    def rules(self, bars):
        fast, slow = f.ema(bars.close, self.fast), f.sma(bars.close, self.slow)
        buy = Side(f.cross_above(fast, slow), exit=fast < slow, stop=Level.fraction(self.stop))
        return Rules(long=buy, require=self.fast < self.slow, plot={"fast": fast, "slow": slow})
"""
_INPUTS = {
    "bars.csv": BARS.rename_axis("timestamp").to_csv(),
    "weekdays.csv": WEEKDAYS.rename_axis("timestamp").to_csv(),
    "mine.py": STRATEGY,
}


def write_inputs():
    for name, text in _INPUTS.items():
        Path(name).write_text(text, newline="")


def new_runner(bars=BARS, holdout=0.2, **settings):
    settings = {"population": 12, "generations": 4, "min_trades": 3, "seed": 7} | settings
    return Runner(backtester_of(Backtest("mine.py", bars)), SearchSettings(**settings), Holdout(holdout))


def finish(runner, engine):
    runner.advance(engine)
    return runner.conclude(engine)


def answer(summary):
    """What must not depend on how a run came about."""
    return {name: value for name, value in summary.items() if name not in ("run", "looks")}


def generations_stored(store=STORE):
    return sum(run.overview()["generations"] for run in Store(store).runs())


def fork_command(line, prepare=None):
    """The command line in a process of its own, forked so that it starts at once. Its stderr goes to errors.txt."""

    def main():
        sys.stdout, sys.stderr = (open(name, "w", buffering=1) for name in (os.devnull, "errors.txt"))  # noqa: SIM115
        if prepare:
            prepare()
        cli.app(line.split())

    load_kernels()
    process = multiprocessing.get_context("fork").Process(target=main)
    process.start()
    return process
