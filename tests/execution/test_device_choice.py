"""How `auto` chooses between the GPU and the CPU, on made-up times."""

from dataclasses import replace

import pytest

from backtest import load_strategy
from backtest.execution.device_choice import DeviceChoice
from backtest.simulation.parity import sample_job

JOB = sample_job(1_000)


def run(choice, gpu, cpu, generations, size=500):
    """How many candidates each device gets. `gpu` and `cpu` give the seconds for one, from the number done so far."""
    done = {True: 0, False: 0}
    for _ in range(generations):
        on_gpu, most = choice.next_assignment()
        count = min(size, most or size)
        choice.report(count * (gpu if on_gpu else cpu)(done[on_gpu]), count)
        done[on_gpu] += count
    return done[True], done[False]


def test_a_short_search_stays_on_the_gpu_untimed():
    assert run(DeviceChoice(JOB, 2), lambda _: 1e-4, lambda _: 1e-6, 30) == (15_000, 0)


@pytest.mark.parametrize(("cpu", "gpu_wins"), [(0.9e-3, False), (1.1e-3, True)])
def test_a_long_search_times_both_and_keeps_the_faster(cpu, gpu_wins):
    choice = DeviceChoice(JOB, 2)
    assert min(run(choice, lambda _: 1e-3, lambda _: cpu, 20)) >= 1_500
    assert choice.next_assignment() == (gpu_wins, None)
    assert choice.why_cpu == (None if gpu_wins else "It was faster on this job: 900 µs a candidate, the GPU 1,000.")


def test_a_far_slower_cpu_gets_only_two_small_samples():
    assert run(DeviceChoice(JOB, 2), lambda _: 1e-3, lambda _: 0.1, 50)[1] == 64


def test_warming_up_counts_against_neither():
    choice = DeviceChoice(JOB, 2)
    run(choice, lambda done: 1e-3 if done else 9.0, lambda done: 2e-3 if done else 9.0, 20)
    assert choice.next_assignment().on_gpu
    choice = DeviceChoice(JOB, 2)
    run(choice, lambda done: 2e-3 if done else 9.0, lambda done: 1e-3 if done else 9.0, 20)
    assert not choice.next_assignment().on_gpu


def test_the_choice_holds_for_other_spans_but_not_for_other_work():
    choice = DeviceChoice(JOB, 2)
    assert choice.holds_for(sample_job(1_500))
    assert not choice.holds_for(sample_job(10_000))
    assert not choice.holds_for(replace(JOB, strategy=load_strategy("ema_cross")))
