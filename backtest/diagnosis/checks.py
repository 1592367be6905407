"""What is installed, which cards there are, and whether each way of using them gives the CPU's numbers."""

import platform
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np

import features as f
from backtest.diagnosis.benchmark import ModeSpeed, standard_workloads, time_modes
from backtest.errors import DeviceError, WorkerError
from backtest.execution.engine import Engine, dispatcher_of
from backtest.simulation.parity import SAMPLE_CANDIDATES, portfolios_agree, sample_job, trades_agree
from backtest.simulation.simulator import Simulator
from features.gpu import runtime, troubleshooting
from features.gpu.cards import try_each_card
from features.gpu.evaluator import GpuEvaluator
from features.gpu.parity import find_differences, same_bits

BENCHMARK_BARS, BENCHMARK_CANDIDATES = 1_000_000, 1_024
_BARS = 10_007  # no multiple of any block


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    detail: str


@dataclass
class Diagnosis:
    system: str
    driver: str | None
    """The newest CUDA that the NVIDIA driver supports."""
    cupy: str | None = None
    cuda_runtime: str | None = None
    install: str | None = None
    """The command that installs CuPy, where it is missing and could run."""
    cards: list[runtime.Card] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    timings: list[ModeSpeed] = field(default_factory=list)
    problem: str | None = None
    """Why no GPU can be used, and the remedy. None if all is well."""

    def as_dict(self) -> dict[str, Any]:
        return {"device": "cpu" if self.problem else "cuda", **asdict(self)}


def diagnose(*, benchmark: bool = False) -> Diagnosis:
    """A missing or faulty GPU is a finding, not an error. The checks start CUDA in this process."""
    driver = troubleshooting.driver_version()
    system = f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"
    found = Diagnosis(system, troubleshooting.version_text(driver) if driver else None)
    if troubleshooting.can_have_cuda() and not troubleshooting.has_cupy():
        found.install = troubleshooting.install_command()
    try:
        found.cupy, found.cuda_runtime = runtime.versions()
        listed = try_each_card()
    except DeviceError as error:
        found.problem = str(error)
        return found
    found.cards = [each for each in listed if isinstance(each, runtime.Card)]
    if not found.cards:
        found.problem = " ".join(dict.fromkeys(map(str, listed))) or "CUDA finds no card."
        return found
    # The workers go first, the benchmark's too: once this process has opened an exclusive card, it refuses them.
    found.checks = [_check_worker(index, each) for index, each in enumerate(listed)]
    sound = [str(index) for index, check in enumerate(found.checks) if check.passed]
    timed = [_run("benchmark", lambda: _benchmark(found.timings))] if benchmark and len(sound) == len(listed) else []
    found.checks += [*(_run(name, check) for name, check in _IN_THIS_PROCESS.items()), *timed]
    found.problem = next((f"The check '{c.name}' failed. {c.detail}" for c in found.checks if not c.passed), None)
    if 0 < len(sound) < len(listed):
        found.problem = f"{found.problem} To use only the cards that work: --gpus {','.join(sound)}"
    return found


def _check_worker(index: int, card: runtime.Card | DeviceError) -> Check:
    """A process for each card, since some faults spoil CUDA for a whole process. A worker checks every kernel."""
    name = f"worker on GPU {index}"
    if isinstance(card, DeviceError):
        return Check(name, False, str(card))
    return _run(name, partial(_mode, gpus=[index], workers_per_gpu=1))


def _run(name: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, True, check())
    except (DeviceError, WorkerError) as error:
        return Check(name, False, str(error))


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise DeviceError(f"{fault}. Use --device cpu, and report this with the output of `check-device --json`.")


def _computation() -> str:
    """Against an answer that is known without any kernel."""
    gpu, numbers = runtime.start_gpu(), np.arange(float(_BARS))
    with closing(GpuEvaluator(gpu, {"close": numbers})) as evaluator:
        averages = evaluator.compute([f.sma(f.Bars(["close"], None).close, 101)])[:, 0]
    _require(same_bits(averages, np.where(numbers < 100, np.nan, numbers - 50)), "A moving average came out wrong")
    return f"a moving average of {_BARS:,} numbers is right on {gpu.card}"


def _features() -> str:
    differences = find_differences(runtime.start_gpu(), _BARS)
    _require(not differences, f"These differ from the CPU's: {', '.join(differences)}")
    return "every operator and the signals have the CPU's bits"


def _trade_loop() -> str:
    _require(trades_agree(runtime.start_gpu(), _BARS), "The trades differ from the CPU's")
    _require(portfolios_agree(runtime.start_gpu(), _BARS), "A portfolio's trades differ from the CPU's")
    return "trades, equity and tallies have the CPU's bits"


def _mode(**options: Any) -> str:
    job = sample_job(_BARS)
    with Engine(device="cuda", **options) as engine:
        tallies = dispatcher_of(engine).tally(job, SAMPLE_CANDIDATES)
        _require(same_bits(tallies, Simulator(job).tally(SAMPLE_CANDIDATES)), "The results differ from the CPU's")
        return f"the CPU's bits ({engine})"


def _benchmark(timings: list[ModeSpeed]) -> str:
    timings += time_modes(standard_workloads(BENCHMARK_BARS, BENCHMARK_CANDIDATES))
    return f"{BENCHMARK_BARS:,} synthetic bars, {BENCHMARK_CANDIDATES:,} candidates at a time"


_IN_THIS_PROCESS: dict[str, Callable[[], str]] = {
    "computation": _computation,
    "features": _features,
    "trade loop": _trade_loop,
    "hybrid": lambda: _mode(workers=2),
}
