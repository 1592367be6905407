"""The terms that a search may put in a condition, made from blocks and the training bars."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import features as f
from backtest.backtester import Backtester
from backtest.errors import InputError
from backtest.search.prediction import HORIZONS, Prediction, as_bits
from backtest.search.support import support_of
from backtest.search.thresholds import comparisons_for
from backtest.strategy.base import describe_fault, file_of
from backtest.strategy.conditions.blocks import ABOVE, CROSS, LEVEL, MULTIPLE, TRUE, Block, blocks_of
from backtest.strategy.conditions.functions import FUNCTIONS, Functions
from backtest.strategy.conditions.parsing import parse_call
from backtest.strategy.conditions.terms import COMPARISONS, Term, series_of, source_bars, term_text, unit_of
from features.arrays import Floats
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.series import Bars, Series, bars_of

_MOST_BARS = 100_000  # evenly spaced
_LEAST_BARS, _MOST_TRUE = 10, 0.92  # a term must be true at so many bars, and at no more than that share
_LEAST_WINDOWS = 4  # that fit in the bars
_COMPUTED_AT_ONCE = 8


class Screened(NamedTuple):
    text: str
    block: int
    series: int
    """Equal for terms that differ only in their comparison and number. It rises with the block's windows."""
    comparison: str | None
    number: float
    share: float
    """Of the bars, at which it is true."""

    @property
    def kind(self) -> tuple[int, str | None]:
        """Equal for terms that differ only in their numbers."""
        return self.block, self.comparison


class Vocabulary(NamedTuple):
    terms: list[Screened]
    strengths: Floats
    """How well each predicts."""
    combinations: dict[tuple[int, ...], float]
    """Some that predict more together, by their positions, and how well."""


class Screening:
    def __init__(self, tester: Backtester) -> None:
        self._jobs, self.support = tester.jobs, support_of(tester)
        self._evaluators = [Evaluator(CpuBackend(job.panel)) for job in tester.jobs]
        self._bars = [bars_of(job.panel) for job in tester.jobs]
        self._spans = [slice(market.first, None) for job in tester.jobs for market in job.markets]
        self._stride = math.ceil(
            sum(each.bars - each.first for job in tester.jobs for each in job.markets) / _MOST_BARS
        )
        self._prediction = Prediction(self._later_moves(), self._stride)

    def blocks(self, families: Sequence[str]) -> list[Block]:
        return [block for family in families for block in blocks_of(family, self.support)]

    def vocabulary(self, blocks: Sequence[Block], functions: Functions) -> Vocabulary | None:
        """Of terms that are true at the same bars, it has only the first. None if it would have none."""
        outlines = [
            (number, block.form, _outline(block, window, functions))
            for number, block in enumerate(blocks)
            for window in block.windows
            if _LEAST_WINDOWS * window * (4 if "{slow}" in (block.right or "") else 1) <= self.support.bars
        ]
        found: dict[bytes, Screened] = {}
        for start in range(0, len(outlines), _COMPUTED_AT_ONCE):
            part = outlines[start : start + _COMPUTED_AT_ONCE]
            measures = [[_measure(form, term, bars, functions) for _, form, term in part] for bars in self._bars]
            for at, values in enumerate(self._sampled(measures)):
                number, form, outline = part[at]
                form = TRUE if measures[0][at].is_condition else form
                most = _MOST_TRUE * np.count_nonzero(np.isfinite(values))
                for term, truth in _tests(form, outline, values, functions):
                    if _LEAST_BARS <= (count := int(np.count_nonzero(truth))) <= most:
                        facts = number, start + at, term.comparison, term.number or 0.0, count / len(truth)
                        found.setdefault(as_bits(truth).tobytes(), Screened(term_text(term), *facts))
        if not (terms := list(found.values())):
            return None
        rows = np.frombuffer(b"".join(found), "<u8").reshape(len(terms), -1)
        together = self._prediction.combinations(rows, [term.kind for term in terms])
        return Vocabulary(terms, self._prediction.strengths(rows), together)

    def _computed(self, series: Sequence[Sequence[Series]]) -> list[Floats]:
        """[bar, series] for each market's span, from the series of each job."""
        tables = [each for one, own in zip(self._evaluators, series, strict=True) for each in one.compute_each(own)]
        return [table[span] for table, span in zip(tables, self._spans, strict=True)]

    def _sampled(self, series: Sequence[Sequence[Series]]) -> Floats:
        return self._thinned(self._computed(series))

    def _thinned(self, tables: Sequence[Floats]) -> Floats:
        """[series, sampled bar]. The sample drifts, so that it does not always fall on one hour or weekday."""
        whole = np.concatenate(tables)
        steps = np.arange(len(whole) // self._stride)
        return np.ascontiguousarray(whole[steps * self._stride + (steps // 97) % self._stride].T)

    def _later_moves(self) -> Floats:
        """[horizon, sampled bar]: from the next open to a later close, in units of the volatility."""
        tables = []
        for table in self._computed([[bars.open, bars.close, f.atr(bars, 14)] for bars in self._bars]):
            opens, closes, ranges = np.concatenate([table, np.full((max(HORIZONS), 3), np.nan)]).T
            count = len(table)
            moves = np.column_stack([closes[bars : count + bars] - opens[1 : count + 1] for bars in HORIZONS])
            tables.append(moves / np.where(ranges[:count] > 0, ranges[:count], np.nan)[:, None])
        return self._thinned(tables)


def _outline(block: Block, window: int, functions: Functions) -> Term:
    """A term that still lacks its comparison and number."""
    texts = filter(None, (block.left, block.right))
    left, *right = (parse_call(text.format(n=window, slow=4 * window), functions) for text in texts)
    return Term(left, right=right[0] if right else None, source=block.source)


def _measure(form: str, term: Term, bars: Bars, functions: Functions) -> Series:
    """One series from which all of a block's terms at that window can be read."""
    bars = source_bars(term, bars)
    if term.left.name not in FUNCTIONS:
        return _own_measure(term, bars, functions)
    left = series_of(term.left, bars, functions)
    if term.right is None:
        return left
    right = series_of(term.right, bars, functions)
    if form == CROSS:
        return f.cross_above(left, right) - f.cross_below(left, right)
    return left / right if form == MULTIPLE else left - right


def _own_measure(term: Term, bars: Bars, functions: Functions) -> Series:
    name = term.left.name
    try:
        measure = series_of(term.left, bars, functions)
    except Exception as error:
        raise InputError(f"The block {name} failed{describe_fault(error, file_of(functions[name].build))}") from error
    if type(measure) is not Series:
        raise InputError(f"The block {name} must return a series or a condition, not {measure!r:.60}.")
    return measure


def _tests(form: str, term: Term, values: Floats, functions: Functions) -> Iterator[tuple[Term, NDArray[np.bool_]]]:
    """Each term of that outline, and where it is true."""
    if form == TRUE:
        yield term, values > 0
    elif form in (ABOVE, CROSS):
        up, down = (">", "<") if form == ABOVE else ("cross_above", "cross_below")
        yield from ((term._replace(comparison=up), values > 0), (term._replace(comparison=down), values < 0))
    else:
        is_whole = form == LEVEL and unit_of(term.left, functions).is_whole
        for comparison, number in comparisons_for(values[np.isfinite(values)], is_whole=is_whole):
            yield term._replace(comparison=comparison, number=number), COMPARISONS[comparison](values, number)


def neighbours_of(terms: Sequence[Screened]) -> list[list[int]]:
    """For each term, those a small step away: with the next threshold, or the next window and about as often true."""
    rows: dict[tuple[int, str | None], dict[int, list[int]]] = {}
    for at, term in enumerate(terms):
        rows.setdefault(term.kind, {}).setdefault(term.series, []).append(at)
    near: list[list[int]] = [[] for _ in terms]
    for by_window in rows.values():
        for one, other in (pair for row in by_window.values() for pair in pairwise(row)):
            near[one].append(other)
            near[other].append(one)
        for shorter, longer in pairwise(by_window.values()):
            for row, others in ((shorter, longer), (longer, shorter)):
                for at in row:
                    near[at].append(min((abs(terms[other].share - terms[at].share), other) for other in others)[1])
    return near
