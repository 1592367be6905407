"""Several jobs that take turns on one card."""

import pytest

from backtest import Backtest, Engine
from features.gpu.runtime import start_gpu
from features.panel import LINE
from tests.execution.support import assert_same_bits, on_cpu
from tests.gpu.support import made_up_clock
from tests.support.bars import random_bars
from tests.support.internals import job_of

BARS, MEMORY = 2_003, 4 * 2**20
CANDIDATES = [{"fast": fast, "slow": 100 + fast} for fast in range(5, 35)]


def take_turns(tests, engine, rounds=1):
    for test in tests * rounds:
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test, CANDIDATES))


def markets(*lengths):
    return [Backtest("ema_cross", random_bars(seed, bars)) for seed, bars in enumerate(lengths)]


@pytest.mark.parametrize("options", [{"workers": 1}, {"workers": 2}, {"gpus": "0", "workers_per_gpu": 1}], ids=str)
def test_bars_stay_on_the_card_though_the_caches_do_not_all_fit(stand_in, options):
    stand_in.set(memory=MEMORY)
    tests = markets(*[BARS] * 6)
    with Engine(device="cuda", **options) as engine:
        stand_in.forget()
        take_turns(tests, engine, rounds=2)
    rows = [event for event in stand_in.events("upload") if 0 <= event["bytes"] // 8 - BARS < LINE]
    assert len(rows) == sum(len(job_of(test).columns) for test in tests)
    assert stand_in.events("out of memory") == []


def test_waiting_markets_hold_a_small_share_of_the_card_and_finished_ones_nothing(stand_in):
    stand_in.set(memory=MEMORY)
    tests = markets(*[BARS] * 9)  # their bars alone are more than that share
    with Engine(device="cuda", workers=1) as engine:
        take_turns(tests[:1], engine)
        alone = start_gpu().used_bytes()
        for test in tests * 2:
            take_turns([test], engine)
            assert start_gpu().used_bytes() <= alone + 0.16 * MEMORY
    with Engine(device="cuda", workers=1) as engine:
        for test in tests[:3]:
            take_turns([test], engine, rounds=2)
        assert start_gpu().used_bytes() <= alone


@pytest.mark.parametrize("faster", ["cpu", "cuda"])
def test_auto_chooses_a_device_on_markets_of_any_length(stand_in, monkeypatch, faster):
    tests, used = markets(200, 700, 1_001), []
    done = made_up_clock(monkeypatch, lambda device, job: job.bars * (0.04 if device == faster else 0.045))
    with Engine(workers=1) as engine:
        for _ in range(18):
            for test in tests:
                test.run_many(CANDIDATES[:16], engine=engine)
            used.append(set({job: device for device, job, _ in done}.values()))
        assert set.union(*used) == {"cpu", "cuda"}
        assert used[-2:] == [{faster}] * 2
        assert engine.device == faster
        assert bool(start_gpu().used_bytes()) == (faster == "cuda")
