"""The mode of `device="auto"` where CuPy is installed: hybrid if the GPU works, unless it proves slower."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter

import numpy as np

from backtest.errors import DeviceError
from backtest.execution.modes import Cpu, Hybrid, Mode
from backtest.execution.pool import Pool
from backtest.execution.race import Race
from backtest.simulation.job import Job
from backtest.simulation.simulator import Record
from backtest.strategy.base import Params
from features.backend import Floats
from features.devices import choose_gpu, give_up_gpu


def start_hybrid(pool: Pool | None, device: str) -> Hybrid | str:
    """The hybrid mode, or for "auto" the reason why there is none. The pool forks before CUDA starts."""
    if pool:
        pool.start()
    try:
        gpu = choose_gpu(device)
    except BaseException:
        if pool:
            pool.close()
        raise
    return gpu if isinstance(gpu, str) else Hybrid(pool, gpu)


class Automatic:
    """Starts CUDA for the first batch, or when it is asked what it will use; never for single backtests."""

    def __init__(self, pool: Pool | None) -> None:
        self._cpu = Cpu(pool, "One backtest does not repay starting the GPU.")
        self.workers = self._cpu.workers
        self._hybrid: Hybrid | None = None
        self._race: Race | None = None
        self._tried_gpu = self._recorded = False
        self._trying = threading.Lock()  # any thread may ask for the device, even while another runs a batch

    @property
    def device(self) -> str:
        return self._leader().device

    def describe(self) -> str:
        return self._leader().describe()

    def tally(self, job: Job, candidates: Sequence[Params]) -> Floats:
        self._try_gpu()
        parts: list[Floats] = []
        while not parts or candidates:
            parts.append(self._tally_some(job, candidates))
            candidates = candidates[len(parts[-1]) :]
        return np.concatenate(parts)

    def record(self, job: Job, params: Params) -> Record:
        self._recorded = True
        return self._cpu.record(job, params)

    def close(self) -> None:
        self._cpu.close()
        if self._hybrid:
            self._hybrid.free_card()

    def _leader(self) -> Mode:
        if not self._recorded:
            self._try_gpu()
        return self._cpu if self._hybrid is None or (self._race and self._race.why_cpu) else self._hybrid

    def _try_gpu(self) -> None:
        with self._trying:
            if self._tried_gpu:
                return
            started = start_hybrid(self._cpu.pool, "auto")
            self._tried_gpu = True
            if isinstance(started, str):
                self._cpu.reason = started
            else:
                self._hybrid = started

    def _tally_some(self, job: Job, candidates: Sequence[Params]) -> Floats:
        """The tallies of as many of the first candidates as the race's next leg takes."""
        hybrid = self._hybrid
        if hybrid is None or not candidates:
            return self._cpu.tally(job, candidates)
        if self._race is None or not self._race.holds_for(job):
            self._race = Race(job, self.workers)
        race = self._race
        on_gpu, most = race.next_leg()
        started = perf_counter()
        try:
            tallies = (hybrid if on_gpu else self._cpu).tally(job, candidates[:most])
        except DeviceError as error:
            if not on_gpu:
                raise
            self._cpu.reason, self._hybrid = give_up_gpu("auto", error), None
            with suppress(DeviceError):  # a card that has just failed may refuse even this
                hybrid.free_card()
            return self._cpu.tally(job, candidates)
        race.report(perf_counter() - started, len(tallies))
        if race.why_cpu:
            self._cpu.reason = race.why_cpu
            hybrid.free_card()
        return tallies
