"""The one way to launch a kernel is strict, and so is the stand-in that the other tests trust."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from backtest import DeviceError
from features.gpu.codegen import with_prelude
from features.gpu.runtime import OutOfMemory, start_gpu

SOURCE = with_prelude("""
KERNEL scale(double* values, Int count, double by) { if (thread_number() < count) values[thread_number()] *= by; }
KERNEL poke(const Int* addresses) { row_at(addresses[0])[0] = 1.0; }
KERNEL vote(Int voters) { if (thread_number() < voters) __ballot_sync(0xffffffffu, true); }
""")


def test_a_launch_checks_every_argument(card):
    gpu = start_gpu()
    values = gpu.upload(np.arange(6.0).reshape(2, 3))
    wrong = [
        (values, 6),
        (np.ones(1), 1, 2.0),
        (gpu.upload(np.arange(6)), 6, 2.0),
        (values[:, :2], 4, 2.0),
        (values, 6.0, 2.0),
        (values, 6, 2),
        (values, values, 2.0),
    ]
    for args in wrong:
        with pytest.raises(TypeError, match="The kernel scale takes"):
            gpu.launch(SOURCE, "scale", 6, *args)
    gpu.launch(SOURCE, "scale", 6, values, 6, 2.0)
    assert gpu.download(values).tolist() == [[0, 2, 4], [6, 8, 10]]


def test_asking_for_more_than_the_card_has_is_our_own_error(card):
    gpu = start_gpu()
    with pytest.raises(OutOfMemory, match="use --device cpu"):
        gpu.empty((gpu.card.total_bytes // 4,))


def test_the_card_that_the_caller_selected_serves_every_thread(stand_in):
    import cupy

    cupy.cuda.Device(1).use()
    gpu = start_gpu()
    values = gpu.upload(np.ones(3))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(gpu.launch, SOURCE, "scale", 3, values, 3, 2.0).result()
    assert [event["card"] for event in stand_in.events("launch")] == [1]


def test_stand_in_memory_is_poisoned_and_stays_on_the_card(stand_in):
    gpu = start_gpu()
    values = gpu.empty((4,))
    assert gpu.download(values).min() > 1e200
    for mix in (np.asarray, pickle.dumps, lambda each: each + 1.0):
        with pytest.raises(TypeError):
            mix(values)


def test_stand_in_faults_on_what_a_card_would_not_forgive(stand_in):
    gpu, host = start_gpu(), np.zeros(2**16)
    with pytest.raises(DeviceError, match="IllegalAddress"):
        gpu.launch(SOURCE, "poke", 1, gpu.upload(np.array([host.ctypes.data])))
    with pytest.raises(DeviceError, match="IllegalInstruction"):
        gpu.launch(SOURCE, "vote", 64, 40)
    with pytest.raises(DeviceError, match="InvalidConfiguration"):
        gpu.launch(SOURCE, "vote", 0, 0)
    with pytest.raises(DeviceError, match="IllegalAddress"):
        gpu.launch(SOURCE, "scale", 5, gpu.upload(np.ones(4)), 5, 2.0)


def test_stand_in_refuses_a_child_forked_after_it_started(stand_in):
    import cupy

    def exit_code():
        child = multiprocessing.get_context("fork").Process(target=cupy.cuda.runtime.getDeviceCount)
        child.start()
        child.join()
        return child.exitcode

    assert (exit_code(), cupy.cuda.runtime.getDeviceCount(), exit_code()) == (0, 2, 1)


def test_a_fragment_is_not_free_and_a_lasting_array_leaves_none(stand_in):
    gpu = start_gpu()
    total = gpu.free_bytes()
    for allocate, tied_up in ((gpu.empty, 2**23), (gpu.lasting, 512)):
        gpu.empty((2**20,))  # and CuPy keeps its block
        small = allocate((1,))
        assert total - gpu.free_bytes() == tied_up
        del small
        assert gpu.free_bytes() == total
