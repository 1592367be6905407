"""Which device is used, and that the CPU is never used in silence."""

import platform
import sys

import pytest

import features as f
from backtest import DeviceError, Engine
from backtest.execution.engine import dispatcher_of
from features.gpu import codegen, runtime, troubleshooting
from tests.execution.support import CANDIDATES, assert_same_bits, backtest_with, needs_proc, on_cpu
from tests.gpu.support import made_up_clock
from tests.support.bars import random_bars
from tests.support.internals import job_of
from tests.support.processes import children


def average(device):
    return f.build_features(random_bars(0, 99), lambda bars: {"ema": f.ema(bars.close, 5)}, device=device)


def search(test, engine, generations=9):
    for _ in range(generations):
        assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))


def test_auto_uses_a_gpu_that_passes_the_parity_check_once_that_is_repaid(card, monkeypatch):
    test = backtest_with()
    made_up_clock(monkeypatch, lambda device, _: 10.0 if device == "cpu" else 1.0)
    with Engine(workers=2) as engine:
        assert "2 workers. The GPU is tried once" in str(engine)
        search(test, engine)
        assert str(engine).startswith("hybrid: features on GPU")
        assert test.run_many([], engine=engine).empty
        assert engine.device == "cuda"


def test_a_short_search_on_auto_does_not_even_import_cupy(stand_in, monkeypatch):
    made_up_clock(monkeypatch, lambda *_: 0.05)
    with Engine(workers=1) as engine:
        search(backtest_with(), engine)
        assert engine.device == "cpu"
    assert stand_in.events() == []


@pytest.mark.parametrize(("device", "launches"), [("auto", True), ("cuda", True), ("cpu", False)])
def test_build_features_runs_where_it_is_told(stand_in, device, launches):
    average("cuda")
    stand_in.forget()
    assert_same_bits(average(device), average("cpu"))
    assert bool(stand_in.events("launch")) == launches


def test_one_backtest_on_auto_does_not_even_import_cupy(stand_in):
    with Engine(workers=1) as engine:
        dispatcher_of(engine).record(job_of(backtest_with()), {"level": 9})
        assert engine.device == "cpu"
        assert str(engine) == "in process on the CPU, 1 worker. One backtest does not repay starting the GPU."
    assert stand_in.events() == []


@needs_proc
@pytest.mark.parametrize(
    ("settings", "driver", "message"),
    [
        ({"STAND_IN_FAULT": "driver"}, None, "No NVIDIA driver is installed. Install one"),
        ({"STAND_IN_FAULT": "driver"}, 12_040, "CUDA up to 12.4, too old .* --extras cuda12"),
        ({"STAND_IN_FAULT": "start"}, 13_000, r"could not start \(error 3\). See if `nvidia-smi` works"),
        ({"STAND_IN_BUSY": "0"}, 13_000, "The card is busy"),
        ({"STAND_IN_CARDS": "0"}, 13_000, "finds no card. See what `nvidia-smi` lists"),
        ({"CUDA_VISIBLE_DEVICES": "7"}, 13_000, "CUDA_VISIBLE_DEVICES is '7'. Unset it"),
        ({"STAND_IN_FAULT": "sqrt"}, 13_000, r"same numbers as the CPU \(zscore, std, sqrt, correlation\)"),
    ],
)
def test_without_a_usable_gpu_cuda_fails_and_auto_says_why(stand_in, monkeypatch, settings, driver, message):
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(troubleshooting, "driver_version", lambda: driver)
    before, test = children(), backtest_with()
    with pytest.raises(DeviceError, match=message):
        Engine(workers=2, device="cuda")
    assert children() <= before
    with pytest.raises(DeviceError, match=message):
        average("cuda")
    with pytest.warns(RuntimeWarning, match=message):
        assert_same_bits(average("auto"), average("cpu"))
    made_up_clock(monkeypatch, lambda *_: 10.0)
    with Engine(workers=2) as engine, pytest.warns(RuntimeWarning, match=message) as warned:
        search(test, engine)
    reason = str(warned[-1].message).removeprefix("Computing on the CPU. ")
    assert (engine.device, str(engine).partition("2 workers. ")[2]) == ("cpu", reason)


def test_a_fused_multiply_add_fails_the_parity_check(stand_in, monkeypatch):
    fused = "__builtin_fma(value - state, weight, state)"
    monkeypatch.setattr(
        "features.gpu.backend.scan_source",
        lambda: codegen.scan_source().replace("(value - state) * weight + state", fused),
    )
    with pytest.raises(DeviceError, match=r"same numbers as the CPU \(ema, supertrend\)"):
        average("cuda")


def test_a_cupy_that_cannot_be_imported_is_explained(stand_in, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy._kernels", None)
    with pytest.raises(DeviceError, match=r"cannot be imported .* Uninstall every CuPy package"):
        runtime.start_gpu()


def test_apple_silicon_uses_the_cpu_because_metal_has_no_float64(stand_in, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    assert "on the CPU, 1 worker. Apple's Metal has no float64" in str(Engine(workers=1))
    with pytest.raises(DeviceError, match="Metal has no float64"):
        Engine(device="cuda")


def test_auto_carries_on_on_the_cpu_when_the_gpu_fails_and_says_so(stand_in, monkeypatch):
    test = backtest_with()
    made_up_clock(monkeypatch, lambda device, _: 10.0 if device == "cpu" else 1.0)
    with Engine(workers=2) as engine:
        search(test, engine)
        assert engine.device == "cuda"
        runtime.start_gpu().release()
        stand_in.set(taken=2**28)
        with pytest.warns(RuntimeWarning, match="Computing on the CPU. The GPU has run out of memory"):
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), on_cpu(test))
        assert engine.device == "cpu"
        assert "run out of memory" in str(engine)


@pytest.mark.parametrize("faster", ["cpu", "cuda"])
def test_a_long_search_keeps_the_faster_device_and_its_results_never_change(stand_in, monkeypatch, faster):
    test = backtest_with(bars=301)
    expected, done = on_cpu(test), made_up_clock(monkeypatch, lambda device, _: 1.0 if device == faster else 1.2)
    with Engine(workers=2) as engine:
        for _ in range(16):
            assert_same_bits(test.run_many(CANDIDATES, engine=engine), expected)
        assert ({device for device, *_ in done}, sum(count for *_, count in done)) == ({"cpu", "cuda"}, 16 * 40)
        stand_in.forget()
        test.run_many(CANDIDATES, engine=engine)
        assert engine.device == faster
        assert bool(stand_in.events("launch")) == bool(runtime.start_gpu().used_bytes()) == (faster == "cuda")
        assert ("It was faster on this job" in str(engine)) == (faster == "cpu")
