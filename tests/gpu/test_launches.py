"""How work is joined into launches, cut into slices, and compiled."""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np
import pytest

import features as f
from backtest import DeviceError, load_strategy
from backtest.diagnosis.benchmark import random_candidates
from backtest.simulation import gpu as gpu_simulators
from backtest.simulation.gpu import GpuSimulator
from backtest.simulation.parity import SAMPLE_CANDIDATES, contract_job, portfolios_agree, sample_job, trades_agree
from backtest.simulation.simulator import Simulator
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.gpu import backend, queue
from features.gpu.codegen import REGISTERS
from features.gpu.evaluator import GpuEvaluator
from features.gpu.parity import find_differences, same_bits, sample_columns
from features.gpu.runtime import start_gpu
from features.series import Bars
from tests.support.strategies import strategy_of


def launches(stand_in):
    return Counter(event["name"] for event in stand_in.events("launch"))


def assert_computes_as_the_cpu(columns, series, **options):
    with closing(GpuEvaluator(start_gpu(), columns, **options)) as evaluator:
        assert same_bits(evaluator.compute(series), Evaluator(CpuBackend(columns)).compute(series))


def test_all_averages_share_one_launch_and_those_wanted_at_few_bars_take_no_rows(stand_in):
    job = sample_job(3_001, load_strategy("seller_exhaustion"))
    simulator, candidates = GpuSimulator(job, start_gpu()), random_candidates(job, 40, seed=0)
    assert same_bits(simulator.tally(candidates), Simulator(job).tally(candidates))
    assert [launches(stand_in)[name] for name in ("smooth", "tables", "mark", "trade_all")] == [1, 1, 1, 1]
    assert simulator.features.bytes_on_card() < 100 * 8 * 3_001  # it has over 100 averages, and 45 rows of tables


def test_the_signals_of_many_calls_and_shapes_are_traded_in_one_launch(stand_in, monkeypatch):
    monkeypatch.setattr(backend, "MAX_CANDIDATES", 2)
    job = contract_job(401)  # some of its candidates have four queries, and some six
    assert same_bits(GpuSimulator(job, start_gpu()).tally(SAMPLE_CANDIDATES), Simulator(job).tally(SAMPLE_CANDIDATES))
    assert (launches(stand_in)["mark"], launches(stand_in)["trade_all"]) == (6, 1)


def test_a_shape_is_compiled_only_once_it_has_repaid_that_and_only_so_many_are(stand_in, monkeypatch):
    columns = sample_columns(300)
    bars, compiled = Bars(columns, None), []
    evaluator = GpuEvaluator(start_gpu(), columns, worth_fusing=900)
    monkeypatch.setattr(backend, "_MOST_SOURCES", 3)
    for series in [*[bars.close + bars.open] * 4, *[bars.close * bars.open] * 4]:
        assert same_bits(evaluator.compute([series]), Evaluator(CpuBackend(columns)).compute([series]))
        compiled.append(len(stand_in.events("compile")))
    assert compiled == [2, 2, 3, 3, 3, 3, 3, 3]  # the interpreter and the scans come first


def test_a_formula_that_is_too_wide_for_the_interpreter(card):
    columns = sample_columns(300)
    parts = [Bars(columns, None).close.shift(lag) for lag in range(1, REGISTERS + 9)]
    wide = reduce(add, parts) * reduce(add, parts[::-1])
    assert_computes_as_the_cpu(columns, [wide, f.ema(wide, 3)])


def test_rows_that_the_cache_gives_away_are_read_before_they_are_written_again(card):
    job = sample_job(501, load_strategy("ema_cross"))
    candidates = random_candidates(job, 60, seed=0)
    simulator = GpuSimulator(job, start_gpu(), allowance=120_000)  # six rows
    assert same_bits(simulator.tally(candidates), Simulator(job).tally(candidates))


def test_a_failure_leaves_no_unfilled_row_in_the_cache(card):
    columns = sample_columns(300)
    close = Bars(columns, None).close
    evaluator, average = GpuEvaluator(start_gpu(), columns), f.ema(close, 5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queue, "_lay_out", lambda works: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            evaluator.compute([average])
    assert same_bits(evaluator.compute([average]), Evaluator(CpuBackend(columns)).compute([average]))


@pytest.mark.parametrize("bars", [1, 37])
def test_trading_in_slices_under_a_watchdog_changes_no_bit(stand_in, monkeypatch, bars):
    stand_in.set(watchdog=1)
    monkeypatch.setattr(gpu_simulators, "_BARS_IN_A_SLICE", bars)
    count = 90 if bars == 1 else 601
    assert trades_agree(start_gpu(), count)
    assert portfolios_agree(start_gpu(), count // 2)
    assert launches(stand_in)["trade_all"] == 4 * 3 * -(-count // bars)
    assert launches(stand_in)["trade_all_portfolios"] > 30


def test_a_ruin_and_a_late_start_in_slices(stand_in, monkeypatch):
    stand_in.set(watchdog=1)
    monkeypatch.setattr(gpu_simulators, "_BARS_IN_A_SLICE", 16)
    columns = {name: np.linspace(10.0, 90.0, 200) for name in ("open", "high", "low", "close")}
    short = strategy_of(lambda kit, bars: kit.Rules(short=kit.Side(True)))
    for places in (None, 1):
        job = replace(sample_job(200, short).with_market(columns=columns, first=21), max_positions=places)
        tallies = GpuSimulator(job, start_gpu()).tally([{}])
        assert same_bits(tallies, Simulator(job).tally([{}]))
        assert tallies[0, 0] == 0.0


def test_features_in_slices_under_a_watchdog_change_no_bit(stand_in, monkeypatch):
    stand_in.set(watchdog=1)
    monkeypatch.setattr(queue, "_WALKED_IN_A_SLICE", 32)  # shorter than a window
    monkeypatch.setattr(queue, "_STEPS_IN_A_SLICE", 1)
    assert find_differences(start_gpu(), 601) == []
    assert min(launches(stand_in)[name] for name in queue._ORDER if name != "gather") >= 3
    assert len(stand_in.events("wait")) >= launches(stand_in).total() - launches(stand_in)["rank_lines"]


def test_a_launch_that_the_watchdog_ends_is_explained(stand_in):
    stand_in.set(fault="timeout")
    with pytest.raises(DeviceError, match=r"drives a display.*TdrDelay"):
        find_differences(start_gpu(), 100)
