"""The `check-device` command."""

import json
import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from backtest.diagnosis import benchmark, checks
from backtest.execution import modes
from backtest.simulation.parity import sample_job
from cli import app
from features.gpu import troubleshooting
from tests.execution.support import ROOT

UNUSED = ("bidask", "chardet", "deap", "distributed", "exchange_calendars", "moocore", "plotly", "streamlit")


def check_device(*options):
    return CliRunner().invoke(app, ["check-device", *options])


def test_with_an_exclusive_card_every_check_passes_and_the_gain_is_measured(card, monkeypatch):
    monkeypatch.setenv("STAND_IN_CARDS", "1")
    monkeypatch.setenv("STAND_IN_EXCLUSIVE", "1")
    monkeypatch.setattr(checks, "BENCHMARK_BARS", 1_501)
    monkeypatch.setattr(checks, "BENCHMARK_CANDIDATES", 12)
    monkeypatch.setattr(benchmark, "_MARKETS", 3)
    result = check_device("--json", "--benchmark", "--require-gpu")
    assert result.exit_code == 0, result.output
    found = json.loads(result.stdout)
    assert (found["device"], found["problem"]) == ("cuda", None)
    assert 0 < found["cards"][0]["free_bytes"] <= found["cards"][0]["total_bytes"]
    passed = [check["name"] for check in found["checks"] if check["passed"]]
    workers = [f"worker on GPU {card['index']}" for card in found["cards"]]
    assert passed == [*workers, "computation", "features", "trade loop", "hybrid", "benchmark"]
    assert [each["workload"] for each in found["timings"][::3]] == ["seller_exhaustion", "discovery", "portfolio"]
    cpu, hybrid, workers = found["timings"][-3:]
    assert ["CPU" in cpu["engine"], hybrid["engine"][:6], workers["engine"][:11]] == [True, "hybrid", "GPU workers"]
    assert hybrid["gain"] == pytest.approx(hybrid["candidate_bars_per_second"] / cpu["candidate_bars_per_second"])


def test_a_card_that_computes_wrongly_fails_with_status_3(stand_in):
    stand_in.set(fault="sqrt", cards=1)
    result = check_device("--benchmark")
    assert result.exit_code == 3
    assert "GPU 0 (Stand-in 0): compute capability 7.5, 0.2 of 0.2 GiB free" in result.stdout
    assert "FAILED features: These differ from the CPU's: zscore, std, sqrt, correlation." in result.stdout
    assert "benchmark" not in result.stdout


def test_a_busy_card_hides_no_other_and_one_reserved_for_a_single_process_passes(stand_in):
    stand_in.set(cards=2, busy=1, exclusive=1)
    result = check_device()
    assert result.exit_code == 3
    outcomes = [line.partition(":")[0] for line in result.stdout.splitlines() if line.startswith(("ok ", "FAILED"))]
    assert outcomes[:2] == ["ok     worker on GPU 0", "FAILED worker on GPU 1"]
    assert [each[:2] for each in outcomes[2:]] == ["ok"] * 4
    assert "GPU 1 cannot be opened. The card is busy" in result.stderr
    assert result.stderr.endswith("--gpus 0\n")


def test_a_mode_with_other_results_gets_no_timing(stand_in, monkeypatch):
    tally = modes.Hybrid.tally
    monkeypatch.setattr(modes.Hybrid, "tally", lambda *args: tally(*args) * (1 + 2**-52))
    monkeypatch.setattr(benchmark, "_MODES", {mode: benchmark._MODES[mode] for mode in ("cpu", "hybrid")})
    with pytest.raises(benchmark.DeviceError, match="differ from the CPU's in this mode: hybrid"):
        benchmark.time_modes([benchmark.workload_of("sample", sample_job(301), 5)])


@pytest.mark.parametrize(("driver", "extra"), [(None, "cuda12"), (12_080, "cuda12"), (13_000, "cuda13")])
def test_without_cupy_it_names_the_extra_that_suits_the_driver(monkeypatch, driver, extra):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setattr(troubleshooting, "driver_version", lambda: driver)
    plain, insisting = check_device(), check_device("--require-gpu", "--json")
    assert (plain.exit_code, insisting.exit_code) == (0, 3)
    assert f"poetry install --extras {extra}" in plain.stdout
    assert json.loads(insisting.stdout)["device"] == "cpu"
    assert "CuPy is not installed" in insisting.stderr


@pytest.mark.parametrize("command", ["backtest", "optimize"])
def test_insisting_on_cuda_without_a_driver_exits_with_status_3(stand_in, monkeypatch, command):
    stand_in.set(fault="driver")
    monkeypatch.setattr(troubleshooting, "driver_version", lambda: None)
    result = CliRunner().invoke(app, [command, "--device", "cuda"])
    assert result.exit_code == 3
    assert "No NVIDIA driver is installed. Install one" in result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="runs a shell script")
def test_the_script_runs_it_from_anywhere_without_the_libraries_of_other_commands(tmp_path):
    for name in ("cupy", *UNUSED):
        (tmp_path / f"{name}.py").write_text("raise ImportError('not here')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([ROOT / "VERIFY_GPU.sh", "--json"], cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["device"] == "cpu"


def test_the_gpu_tests_and_the_benchmark_import_none_of_those_either():
    script = (
        "import sys, pytest, benchmarks.gpu\n"
        "assert pytest.main(['-m', 'gpu', '--collect-only', '-q', '-p', 'no:cacheprovider']) == 0\n"
        f"assert not (found := sys.modules.keys() & {{*{UNUSED}, 'backtesting', 'ccxt', 'playwright', 'talib'}}), found"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
