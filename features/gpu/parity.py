"""Checks that a card computes every operator exactly as the CPU does, before any result depends on it."""

from collections.abc import Sequence
from contextlib import closing
from functools import cache
from typing import NamedTuple

import numpy as np

from features.arrays import Floats
from features.compiler.backend import Selection
from features.compiler.batches import Query
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.cpu.operators import POINTWISE
from features.errors import DeviceError
from features.gpu.backend import WORTH_FUSING
from features.gpu.evaluator import GpuEvaluator
from features.gpu.runtime import Gpu, start_gpu
from features.indicators import across, technical
from features.indicators import basic as f
from features.panel import MarketBars, Panel
from features.series import Bars, Series, bars_of

QUICK_BARS = 1_301
_WINDOWS = (2, 7, 19, 45)  # enough candidates for an average to be kept as checkpoints
_START = 70


class _Answer(NamedTuple):
    bits: bytes
    operators: Floats
    """[operator, bar]"""
    at_signals: Floats


def same_bits(a: Floats, b: Floats) -> bool:
    """Equal to the last bit and the sign of zero. Processors differ in which NaN they make, so all NaNs are one."""
    a, b = (np.where(np.isnan(each), np.nan, each) for each in (a, b))
    return a.shape == b.shape and a.tobytes() == b.tobytes()


def sample_columns(bars: int) -> dict[str, Floats]:
    """A random walk in whole cents, so that it has ties, and volume with zeros, gaps and a constant stretch."""
    random = np.random.RandomState(0)
    walk = np.cumsum(0.004 * random.standard_normal(bars + 1))
    path = 100.0 * np.exp(np.sin(walk))  # stays in one range, however long it is
    open_, close = (path[:-1] * (1 + 0.001 * random.standard_normal(bars))).round(2), path[1:].round(2)
    above, below = 0.002 * random.exponential(size=(2, bars))
    high, low = (np.maximum(open_, close) * (1 + above)).round(2), (np.minimum(open_, close) * (1 - below)).round(2)
    volume = random.lognormal(2.0, 1.0, bars).round()
    volume[bars // 3 : bars // 3 + 20] = 5.0
    volume[bars // 2 : bars // 2 + 3] = np.nan
    return {"open": open_, "high": high, "low": low, "close": close, "volume": volume}


def every_operator(bars: Bars, window: int) -> dict[str, Series]:
    close, volume = bars.close, bars.volume
    rising, heavy = close > bars.open, volume >= 8.0
    turnover = close * volume + bars.low  # differs in the last bit if multiplying and adding are fused
    # Mixtures of conditions and numbers, so that each operator meets ties, zeros, gaps and both signs.
    first = f.where(rising, heavy, turnover - 500.0)
    second = f.where(close > close.shift(2), volume > 5.0, volume - 5.0)
    return {
        "arithmetic": (turnover - bars.high) / (volume - 5.0),
        "shift": turnover.shift(window),
        "ema": f.ema(turnover, window),
        **{each.__name__: each(volume, window) for each in (f.highest, f.lowest, f.zscore, f.sum)},
        **{each.__name__: each(turnover, window) for each in (f.sma, f.std)},
        **{op: Series(op, (first, second, close)[: each.arity], close.timeline) for op, each in POINTWISE.items()},
        "correlation": f.correlation(close, volume, window),
        "value_when": f.value_when(heavy, close),
        "take": Series("take", (close, f.value_when(heavy, close.timeline.position())), close.timeline),
        "obv": technical.obv(bars),
        "cci": technical.cci(bars, window),
        "supertrend": technical.supertrend(bars, window, 1.0).line,
    }


def find_differences(gpu: Gpu, bars: int) -> list[str]:
    """The names of the operators whose results differ; "signals" stands for marking and compacting them."""
    columns = sample_columns(bars)
    market = Bars(columns, None)
    operators = [every_operator(market, window) for window in _WINDOWS]
    rising = market.close > market.open
    candidates: list[Sequence[Query]] = [
        [(1.0, *each.values()), (rising & (market.volume > window / 4), f.ema(market.volume, window))]
        for window, each in zip(_WINDOWS, operators, strict=True)
    ]
    expected: dict[int, _Answer] = {}
    for members, selection in Evaluator(CpuBackend(columns)).select(candidates, _START):
        expected |= _by_candidate(members.tolist(), selection, len(operators[0]))
    pairs = []
    for worth_fusing in (WORTH_FUSING, 0):  # the interpreter, and a fused kernel
        with closing(GpuEvaluator(gpu, columns, worth_fusing=worth_fusing)) as evaluator:
            for members, packed in evaluator.select(candidates, _START, lambda members, each: (members, each.fetch())):
                found = _by_candidate(members.tolist(), packed.unpack(), len(operators[0]))
                pairs += [(expected[member], answer) for member, answer in found.items()]

    if len(pairs) < 2 * len(expected) or any(cpu.bits != card.bits for cpu, card in pairs):
        return ["signals"]
    names = enumerate(operators[0])
    differing = [name for i, name in names if not all(same_bits(a.operators[i], b.operators[i]) for a, b in pairs)]
    if not differing and not all(same_bits(cpu.at_signals, card.at_signals) for cpu, card in pairs):
        return ["signals"]
    return differing or ["ranks"] * (not _agrees_across_markets(gpu, columns))


def _agrees_across_markets(gpu: Gpu, columns: dict[str, Floats]) -> bool:
    """On three markets that are listed at different times, and of which two miss bars."""
    volume, count = columns["volume"], min(len(columns["volume"]), QUICK_BARS) // 4
    markets = [
        MarketBars(
            columns={"volume": volume[at * count :][:count]},
            places=9 * at + step * np.arange(count),
            is_delisted=not at,
        )
        for at, step in enumerate((1, 3, 2))
    ]
    panel = Panel(markets)
    x = bars_of(panel).volume / 3.0
    picked, ranks = across.read_when(x > 9.0, across.rank(x))
    series = [across.rank(x), across.market_mean(x), across.market_sum(x), f.where(picked == 1.0, ranks, 0.0)]
    with closing(GpuEvaluator(gpu, panel)) as evaluator:
        return same_bits(evaluator.compute(series), Evaluator(CpuBackend(panel)).compute(series))


def checked_gpu() -> Gpu:
    """This process's card, once it has passed a quick comparison with the CPU."""
    gpu = start_gpu()
    _check(gpu)
    return gpu


def disagreement(gpu: Gpu, what: str) -> DeviceError:
    return DeviceError(
        f"{gpu.card} does not compute the same numbers as the CPU ({what}), so it is not used. "
        "Use --device cpu, and report this with the output of `evoback check-device --json`."
    )


@cache
def _check(gpu: Gpu) -> None:
    if differences := find_differences(gpu, QUICK_BARS):
        raise disagreement(gpu, ", ".join(differences))


def _by_candidate(members: list[int], selection: Selection, width: int) -> dict[int, _Answer]:
    answers = {}
    for member, bits, (dense, sparse) in zip(members, selection.bits, selection.starts, strict=True):
        bars, signals = np.bitwise_count(bits).sum(axis=1).tolist()
        values = selection.values[dense:][: bars * width].reshape(-1, width)
        answers[member] = _Answer(bits.tobytes(), values.T, selection.values[sparse:][:signals])
    return answers
