"""Candidates of many shapes, which are answered from their terms."""

from operator import and_, or_

import numpy as np
import pytest

from features.compiler.evaluator import Evaluator
from features.cpu import backend
from features.cpu.backend import CpuBackend
from features.series import bars_of
from tests.support.mixed_shapes import assert_as_in_pandas, frames_and_panel, random_queries
from tests.support.panels import panel_of, ragged_basket


class CountingBackend(CpuBackend):
    terms = bit_rows = 0

    def mark(self, *args):
        self.terms += len(args[-1])
        super().mark(*args)

    def allocate_bits(self, rows):
        added = super().allocate_bits(rows)
        self.bit_rows += len(added)
        return added


def answers(evaluator, panel, seeds, start=0):
    return list(evaluator.select([random_queries(seed, bars_of(panel)) for seed in seeds], start))


@pytest.mark.parametrize("lengths", [[700], [130, 64, 301]])
def test_all_shapes_are_answered_in_one_call(lengths):
    frames, panel = frames_and_panel(lengths)
    evaluator = Evaluator(CpuBackend(panel))
    for starts in ([70, 0, 3], [0, 63, 200]):  # the same terms again, for another span
        found = answers(evaluator, panel, range(16), np.array(starts[: len(lengths)]))
        assert len(found) == 1
        assert_as_in_pandas(found, range(16), frames, starts)


def test_a_term_is_worked_out_once():
    _, panel = frames_and_panel([100])
    counting, bars = CountingBackend(panel), bars_of(panel)
    evaluator = Evaluator(counting)
    for _ in range(2):
        rules = [bars.close > 100.0]
        while len(rules) < 10:
            rules.append(rules[-1] & (bars.close > 100.0) & ((bars.open > 100.0) | (bars.close > 101.0)))
        assert len(list(evaluator.select([[(each,)] for each in rules]))) == 1
        assert counting.terms == 3


@pytest.mark.parametrize("rows", [0, 32])
def test_the_terms_that_are_kept_are_bounded(monkeypatch, rows):
    monkeypatch.setattr(backend, "BIT_ROWS", rows)
    monkeypatch.setattr(backend, "CACHE_ROWS", rows // 4)
    frames, panel = frames_and_panel([200])
    counting = CountingBackend(panel)
    evaluator = Evaluator(counting)
    for seeds in (range(20), range(10, 30)):
        assert_as_in_pandas(answers(evaluator, panel, seeds), seeds, frames, [0])
    assert counting.bit_rows <= 40 < counting.terms


def test_a_common_shape_keeps_its_own_program():
    frames, panel = frames_and_panel([200])
    seeds = [*[3] * 20, *range(10)]
    found = answers(Evaluator(CpuBackend(panel)), panel, seeds)
    assert sorted(len(members) for members, _ in found) == [9, 21]
    assert_as_in_pandas(found, seeds, frames, [0])


def test_a_condition_that_doubles_is_split_once():
    frames, panel = frames_and_panel([100])
    bars = bars_of(panel)
    rules = [bars.close > bars.open]
    while len(rules) < 80:
        rules.append(rules[-1] & rules[-1])
    ((_, found),) = Evaluator(CpuBackend(panel)).select([[(each,)] for each in rules])
    assert set(np.bitwise_count(found.bits).sum(axis=(1, 2))) == {(frames[0].close > frames[0].open).sum()}


def test_conditions_on_other_bars_are_split_as_they_are_computed():
    panel = panel_of(ragged_basket(2, 3))
    bars = bars_of(panel)
    others = bars.resample("1w"), bars.market("M01"), bars.market("M01").resample("1w"), bars
    terms = [each.close > each.close.shift(1) for each in others] + [each.close > each.open for each in others[:3]]
    joined = [join(a, b) for join in (and_, or_) for a in terms for b in (*terms, True, False)]
    rules = [*joined, *(each & terms[3] for each in joined), *(each | terms[0] for each in joined)]
    evaluator = Evaluator(CpuBackend(panel))
    ((_, whole),) = evaluator.select([[(each,) for each in rules]])
    for members, found in evaluator.select([[(each,)] for each in rules]):
        split = found.bits.reshape(len(members), 3, -1).swapaxes(0, 1)
        np.testing.assert_array_equal(split, whole.bits[:, members])
    assert evaluator.bit_rows >= len(terms)
