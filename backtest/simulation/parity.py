"""Checks that a card trades exactly as the CPU does."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from functools import cache
from itertools import starmap
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

import features as f
from backtest.market.costs import Costs
from backtest.market.instruments import Instrument
from backtest.simulation.gpu import GpuSimulator
from backtest.simulation.job import Job, JobMarket
from backtest.simulation.simulator import Record, Simulator
from backtest.strategy.base import Params, Strategy
from backtest.strategy.parameters import Float, Window
from backtest.strategy.rules import Add, Exit, Level, Rules, Side, Target, Trail
from features.arrays import Floats
from features.durations import SECOND
from features.gpu.parity import same_bits, sample_columns
from features.gpu.runtime import Gpu
from features.series import TIME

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


class EveryOrder(EveryRule):
    """Waits for a limit on one side and a trigger on the other, with every way to size a position."""

    def rules(self, bars: f.Bars) -> Rules:
        average, room = f.ema(bars.close, self.window), self.room * f.atr(bars, self.window)
        up, down = f.cross_above(bars.close, average), f.cross_below(bars.close, average)
        stop, target, near = Level.distance(room), Level.risk(1.5), Level.distance(0.3 * room)
        return Rules(
            long=Side(up, limit=near, expires=4, stop=stop, target=target, break_even=near, risk=0.01, leverage=2.5),
            short=Side(down, exit=up, trigger=Level.price(bars.low), expires=3, trail=stop, leverage=7, cooldown=2),
        )


class EveryOption(EveryRule):
    """Scales in and out: in a bracket within a session, or else from a close, with a trail that is a price."""

    def rules(self, bars: f.Bars) -> Rules:
        average, room = f.ema(bars.close, self.window), self.room * f.atr(bars, self.window)
        up, down = f.cross_above(bars.close, average), f.cross_below(bars.close, average)
        near, far = Level.distance(0.4 * room), Level.distance(2.0 * room)
        targets = [Target(near, share=0.4), Target(Level.risk(0.5), share=0.3), Target(Level.fraction(0.002), after=6)]
        if self.window % 4 == 1:
            leave, trail = Exit(down, min_profit=0.001, min_hold=2), Level.price(average - 2.0 * room)
            return Rules(
                long=Side(up, exit=leave, stop=far, target=targets, trail=trail, quantity=bars.volume, fill="close"),
                short=Side(down, stop=far, target=far, add=Add(near, times=3, against=True, scale=1.5), size=0.3),
            )
        shared: dict[str, Any] = {
            "trigger": near,
            "expires": 5,
            "stop": far,
            "target": targets,
            "trail": Trail(near, after=Level.risk(0.4)),
            "add": Add(near, times=2),
            "session": bars.session("03:00-15:00"),
            "max_entries": 3,
            "rank": room,
        }
        return Rules(long=Side(up, **shared, risk=0.002), short=Side(up, **shared, quantity=4), bracket=True)


class EveryShape(EveryRule):
    """Each window has a shape of its own, so that candidates are answered from their terms."""

    def rules(self, bars: f.Bars) -> Rules:
        entry = bars.close > bars.close.shift(self.window)
        for digit in f"{self.window:b}":
            one, other = (bars.close > bars.close.shift(lag) for lag in (1 + int(digit), self.window + 1))
            entry &= one if digit == "1" else one | other
        near = Level.distance(0.002 * self.room * bars.close)
        side = Side(entry, stop=near, target=near if self.window % 3 else None, max_hold=9)
        return Rules(long=side) if self.window % 4 == 1 else Rules(short=side)


class EveryPortfolioRule(EveryOption):
    """`EveryOption`, or else leveraged weights on both sides, some of which must be scaled down."""

    def rules(self, bars: f.Bars) -> Rules:
        if self.window % 8 != 7:
            return super().rules(bars)
        lead = bars.close - f.ema(bars.close, self.window)
        return Rules(weights=self.room * (2.5 - f.rank(lead)) / 3, rebalance=f.cross_above(lead, 0.0), leverage=1.5)


def sample_job(bars: int, strategy: type[Strategy] = EveryRule) -> Job:
    return Job(strategy, [JobMarket(columns=sample_columns(bars), timeframe=900 * SECOND)], 10_000.0)


def order_job(bars: int) -> Job:
    """`EveryOrder`, paying for funding at both signs and for borrowing, on bars with a pause after every seventh."""
    columns, steps = sample_columns(bars), np.arange(bars)
    columns |= {TIME: 9e8 * (steps + steps // 7), "rate": np.where(steps % 5, np.nan, 1e-4 * (steps % 11 - 4))}
    return sample_job(bars, EveryOrder).with_market(columns=columns, costs=Costs(funding="rate", borrow_rate=0.07))


def contract_job(bars: int) -> Job:
    """`EveryOption` on the bars of `order_job`, in whole contracts and ticks, with every cost of a fill and swaps."""
    columns = {**order_job(bars).columns, "width": 0.01 * (np.arange(bars) % 3)}
    costs = Costs(fee_per_unit=0.3, minimum_fee=1.0, slippage_ticks=1, spread="width", swap_long=0.2, swap_short=-0.1)
    contract = Instrument(point_value=2.5, tick=0.01, lot=1, margin=400)
    return sample_job(bars, EveryOption).with_market(columns=columns, costs=costs, instrument=contract)


def portfolio_job(bars: int) -> Job:
    """Four markets made from that of `contract_job`: one whole, one with gaps, one that lists late, one that ends."""
    whole, steps = contract_job(bars).market, np.arange(bars)
    clocks = {"A": steps, "B": steps[steps % 5 > 0], "C": steps[bars // 3 :], "D": steps[: -bars // 3]}

    def market(at: int, name: str) -> JobMarket:
        columns = {column: np.roll(values, 17 * at)[clocks[name]] for column, values in whole.columns.items()}
        columns[TIME] = whole.columns[TIME][clocks[name]]
        return replace(whole, name=name, columns=columns, places=clocks[name], is_delisted=name == "D")

    return Job(EveryPortfolioRule, list(starmap(market, enumerate(clocks))), 40_000.0, max_positions=len(clocks))


def shapes_job(bars: int) -> Job:
    return sample_job(bars, EveryShape)


SAMPLE_JOBS = sample_job, order_job, contract_job, shapes_job


def trades_agree(gpu: Gpu, bars: int) -> bool:
    """Whether the samples' tallies, and one candidate's trades and equity, have the CPU's bits."""
    return all(_agree(gpu, job(bars)) for job in SAMPLE_JOBS)


@cache
def portfolios_agree(gpu: Gpu, bars: int) -> bool:
    """The same for the portfolio loop, which is checked apart, since it takes a while to compile."""
    return _agree(gpu, portfolio_job(bars))


def _agree(gpu: Gpu, job: Job) -> bool:
    with closing(GpuSimulator(job, gpu)) as on_card:
        cpu, params = Simulator(job), SAMPLE_CANDIDATES[4]
        same_tallies = same_bits(cpu.tally(SAMPLE_CANDIDATES), on_card.tally(SAMPLE_CANDIDATES))
        return same_tallies and same_records(cpu.record(params), on_card.record(params))


def same_records(first: Record, second: Record) -> bool:
    def numbers(record: Iterable[Any]) -> list[Floats]:
        return [structured_to_unstructured(each, np.float64) if each.dtype.names else each for each in record]

    return all(map(same_bits, numbers(first), numbers(second)))
