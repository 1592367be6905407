"""What is launched, what crosses to and from the card, and what happens when its memory runs out."""

from collections import Counter

import pytest

import features as f
from backtest import Backtest, DeviceError, Engine
from backtest.diagnosis.benchmark import random_candidates
from backtest.simulation import gpu as gpu_simulators
from backtest.simulation.parity import sample_job
from backtest.simulation.simulator import Simulator
from features.gpu.parity import same_bits
from features.gpu.runtime import Gpu, OutOfMemory, start_gpu
from tests.execution.support import assert_same_bits, on_cpu
from tests.support.bars import random_bars
from tests.support.internals import job_of

JOB = sample_job(2_501)
CANDIDATES = random_candidates(JOB, 60, seed=0)
MIB = 2**20
both_simulators = pytest.mark.parametrize("kind", [gpu_simulators.HybridSimulator, gpu_simulators.GpuSimulator])


def launches(stand_in):
    return Counter(event["name"] for event in stand_in.events("launch"))


@both_simulators
def test_launches_do_not_grow_with_the_candidates(stand_in, kind):
    counts = []
    for size in (6, 60):
        stand_in.forget()
        kind(JOB, start_gpu()).tally(CANDIDATES[:size])
        counts.append(launches(stand_in))
    assert counts[0] == counts[1]
    assert counts[0]["mark"] == 1


def test_bars_stay_on_the_card_and_only_signals_leave_it(stand_in):
    test = Backtest("seller_exhaustion", random_bars(0, 20_011, price=900.0))
    row_bytes = 8 * 20_011
    with Engine(workers=1, device="cuda") as engine:
        test.run_many(random_candidates(job_of(test), 8, seed=0), engine=engine)
        stand_in.forget()
        test.run_many(random_candidates(job_of(test), 8, seed=1), engine=engine)
        for direction in ("upload", "download"):
            assert 0 < sum(event["bytes"] for event in stand_in.events(direction)) < row_bytes / 4
    assert start_gpu().used_bytes() == 0
    assert start_gpu().card.total_bytes == Gpu(0).card.free_bytes


def test_signals_leave_in_chunks_bounded_by_bytes(card, monkeypatch):
    monkeypatch.setattr(gpu_simulators, "CHUNK_BYTES", 200_000)
    simulator = gpu_simulators.HybridSimulator(JOB, start_gpu())
    chunks = [gpu_simulators.unpack(chunk) for chunk in simulator.chunks(CANDIDATES)]
    assert 5 < len(chunks) < len(CANDIDATES)
    assert max(chunk.selection.bits.nbytes + chunk.selection.values.nbytes for chunk in chunks) <= 200_000
    assert same_bits(simulator.tally(CANDIDATES), Simulator(JOB).tally(CANDIDATES))


@pytest.mark.parametrize("limit", ["STAND_IN_MEMORY", "CUPY_GPU_MEMORY_LIMIT", "allowance"])
def test_batches_are_sized_from_the_free_memory(stand_in, monkeypatch, limit):
    monkeypatch.setenv(
        "STAND_IN_TAKEN" if limit == "allowance" else limit, str(254 * MIB if limit == "allowance" else 2 * MIB)
    )
    simulator = gpu_simulators.GpuSimulator(JOB, start_gpu(), 2 * MIB if limit == "allowance" else None)
    assert same_bits(simulator.tally(CANDIDATES), Simulator(JOB).tally(CANDIDATES))
    assert launches(stand_in)["gather"] > 5
    assert stand_in.events("out of memory") == []


@both_simulators
@pytest.mark.parametrize("left", [300_000, MIB, 3 * MIB])
def test_running_out_halves_the_batch_with_the_same_results(stand_in, kind, left):
    stand_in.set(taken=256 * MIB - left)
    simulator = kind(JOB, start_gpu())
    assert same_bits(simulator.tally(CANDIDATES), Simulator(JOB).tally(CANDIDATES))
    assert stand_in.events("out of memory")
    stand_in.forget()
    simulator.tally(CANDIDATES)
    assert stand_in.events("out of memory") == []  # the smaller size is kept


@both_simulators
def test_running_out_at_any_allocation_loses_and_repeats_nothing(card, monkeypatch, kind):
    job, candidates = sample_job(301), CANDIDATES[:9]
    expected, empty, calls = Simulator(job).tally(candidates), Gpu.empty, Counter()

    def failing_once(self, *args):
        calls["made"] += 1
        if calls["made"] == calls["failing"]:
            raise OutOfMemory(1_000)
        return empty(self, *args)

    def attempt(failing):
        calls["made"], calls["failing"] = 0, failing
        answered = list(kind(job, start_gpu(), allowance=300_000)._tallies(candidates))
        assert sorted(member for members, _ in answered for member in members) == list(range(9))
        assert all(same_bits(rows, expected[members]) for members, rows in answered)
        return len(answered)

    monkeypatch.setattr(Gpu, "empty", failing_once)
    assert attempt(0) > 1
    for failing in range(1, calls["made"] + 1):
        attempt(failing)


def test_too_little_for_one_candidate_is_a_clear_error_and_the_engine_recovers(stand_in):
    test, candidates = Backtest("ema_cross", random_bars(0, 9_001)), [{"fast": fast} for fast in range(5, 11)]
    with Engine(workers=1, device="cuda") as engine:
        for left in (1_000, 450_000):  # not even the bars; the bars and one row
            stand_in.set(taken=256 * MIB - left)
            with pytest.raises(DeviceError, match="run out of memory"):
                test.run_many(candidates, engine=engine)
        stand_in.set(taken=0)
        stand_in.forget()
        assert_same_bits(test.run_many(candidates, engine=engine), on_cpu(test, candidates))
        assert launches(stand_in)["mark"] == 1


def test_features_that_do_not_fit_together_are_computed_in_halves(stand_in):
    stand_in.set(memory=2 * MIB)
    frame = random_bars(0, 20_011)

    def define(bars):
        return {str(window): f.ema(bars.close, window) for window in range(2, 10)}

    assert_same_bits(*(f.build_features(frame, define, device=device) for device in ("cuda", "cpu")))
    assert stand_in.events("out of memory")
    assert start_gpu().used_bytes() == 0
