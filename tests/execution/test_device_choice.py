"""How `auto` chooses between the GPU and the CPU, on made-up times."""

from dataclasses import replace

import pytest

from backtest import load_strategy
from backtest.execution.device_choice import START_SECONDS, DeviceChoice
from backtest.simulation.parity import sample_job

JOB = sample_job(1_000)


def run(choice, gpu, cpu, generations, size=500):
    """Yields the seconds so far, and how many candidates each device has had, after each generation.

    `gpu` and `cpu` give the seconds for a batch, from its size and the number that the device has done.
    """
    done, seconds = {True: 0, False: 0}, 0.0
    for _ in range(generations):
        waiting = size
        while waiting:
            start = 0.0 if done[True] else START_SECONDS
            on_gpu, most = choice.next_assignment(waiting, start)
            count = min(waiting, most or waiting)
            taken = (gpu if on_gpu else cpu)(count, done[on_gpu])
            choice.credit -= start * on_gpu
            choice.report(on_gpu, taken, count, waiting)
            seconds, waiting, done[on_gpu] = seconds + taken + start * on_gpu, waiting - count, done[on_gpu] + count
        yield seconds, done[True], done[False]


def each(seconds, *, first=0.0, every=0.0):
    """For a candidate; and beside that, for the first batch and for every one."""
    return lambda count, done: seconds * count + every + first * (not done)


def test_a_short_search_never_starts_the_gpu():
    *_, (_, on_gpu, on_cpu) = run(DeviceChoice(JOB, 2), each(1e-6), each(1e-3), 60)
    assert (on_gpu, on_cpu) == (0, 30_000)


@pytest.mark.parametrize("size", [20, 500, 20_000])
@pytest.mark.parametrize("gpu", [each(1.01e-3), each(2e-3, first=0.5), each(1e-2), each(1e-4, every=0.6)])
def test_no_search_is_a_tenth_slower_than_on_the_cpu_wherever_it_ends(gpu, size):
    steps = list(run(DeviceChoice(JOB, 2), gpu, each(1e-3), 400_000 // size, size))
    assert steps[-1][1] > 0
    assert all(seconds <= 1.1e-3 * (on_gpu + on_cpu) for seconds, on_gpu, on_cpu in steps)


@pytest.mark.parametrize(("cpu", "gpu_wins"), [(0.9e-3, False), (1.1e-3, True)])
def test_a_long_search_times_both_and_keeps_the_faster(cpu, gpu_wins):
    choice = DeviceChoice(JOB, 2)
    *_, (_, on_gpu, on_cpu) = run(choice, each(1e-3), each(cpu), 400)
    assert (choice.gpu_leads, on_gpu > 3 * on_cpu) == (gpu_wins, gpu_wins)
    assert choice.why_cpu == (None if gpu_wins else "It was faster on this job: 900 µs a candidate, the GPU 1,000.")


def test_a_far_slower_cpu_gets_only_the_first_few_generations():
    *_, (_, _, on_cpu) = run(DeviceChoice(JOB, 2), each(1e-3), each(0.1), 100)
    assert on_cpu <= 8 * 500


def test_warming_up_counts_against_neither():
    for gpu, cpu in ((1e-3, 2e-3), (2e-3, 1e-3)):
        choice = DeviceChoice(JOB, 2)
        list(run(choice, each(gpu, first=2.0), each(cpu, first=2.0), 400))
        assert (choice.gpu_leads, choice.why_cpu is None) == (gpu < cpu, gpu < cpu)


def test_neither_leftovers_nor_small_calls_count_against_the_gpu():
    choice, gpu, cpu = DeviceChoice(JOB, 2), each(1e-4, every=0.3), each(3e-3)
    *_, (seconds, on_gpu, on_cpu) = run(choice, gpu, cpu, 200, 1_030)
    assert seconds < 0.3 * 3e-3 * (on_gpu + on_cpu)
    list(run(choice, gpu, cpu, 10, 20))
    assert choice.gpu_leads


def test_a_cpu_that_has_become_faster_is_noticed():
    choice = DeviceChoice(JOB, 2)
    list(run(choice, each(1e-3), each(2e-3), 100))
    assert choice.gpu_leads
    list(run(choice, each(1e-3), each(0.5e-3), 150))
    assert choice.why_cpu


def test_the_choice_holds_for_other_spans_but_not_for_other_work():
    choice = DeviceChoice(JOB, 2)
    assert choice.holds_for(sample_job(1_500))
    assert not choice.holds_for(sample_job(10_000))
    assert not choice.holds_for(replace(JOB, strategy=load_strategy("ema_cross")))
