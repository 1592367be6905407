"""Checks that a card trades exactly as the CPU does."""

from contextlib import closing

import features as f
from backtest.simulation.gpu import GpuSimulator
from backtest.simulation.job import Costs, Job
from backtest.simulation.simulator import Simulator
from backtest.strategy.base import Params, Strategy
from backtest.strategy.parameters import Float, Window
from backtest.strategy.rules import Level, Rules, Side
from features.durations import SECOND
from features.gpu.parity import same_bits, sample_columns
from features.gpu.runtime import Gpu

SAMPLE_CANDIDATES: list[Params] = [{"window": 3 + 2 * i, "room": 0.4 + 0.3 * i} for i in range(11)]


class EveryRule(Strategy):
    """Trades both sides, with every kind of level and of exit."""

    window = Window(3, 30, default=5)
    room = Float(0.4, 4.0, default=1.0)

    def rules(self, bars: f.Bars) -> Rules:
        average, room = f.ema(bars.close, self.window), self.room * f.atr(bars, self.window)
        up, down = bars.close > average, bars.close < average
        stop, trail = Level.price(bars.low - room), Level.distance(2.0 * room)
        return Rules(
            long=Side(up, exit=down, stop=stop, target=Level.risk(1.5), trail=Level.fraction(0.011)),
            short=Side(
                down, stop=Level.distance(room), target=Level.fraction(0.006), trail=trail, max_hold=7, size=0.6
            ),
        )


def sample_job(bars: int, strategy: type[Strategy] = EveryRule) -> Job:
    return Job(strategy, sample_columns(bars), 0, 900 * SECOND, Costs(), 10_000.0)


def trades_agree(gpu: Gpu, bars: int) -> bool:
    """Whether the sample's tallies, and one candidate's trades and equity, have the CPU's bits."""
    job = sample_job(bars)
    with closing(GpuSimulator(job, gpu)) as on_card:
        cpu, card = (
            [each.tally(SAMPLE_CANDIDATES), *each.record(SAMPLE_CANDIDATES[4])] for each in (Simulator(job), on_card)
        )
    return all(map(same_bits, cpu, card))
