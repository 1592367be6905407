"""Holds work back until its result is needed, so that one launch serves all that is independent, of whatever shape."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field

import numpy as np

from features.arrays import Floats, Ints
from features.gpu.runtime import BLOCK, WARP, Gpu

# Of the work that is ready, the earliest kernel here goes first. A walk takes as long for one job as for a thousand, so
# it waits for all that can join it.
_ORDER = ("fill", "lookbacks", "across", "tables", "recurrences", "smooth", "mark", "gather")
_WALKS = ("smooth", "recurrences")  # they have a thread for each job
_WALKED_IN_A_SLICE, _STEPS_IN_A_SLICE = 2**19, 2**30  # each meant to take a small card a few tenths of a second


@dataclass(eq=False)
class Work:
    """Jobs that differ only in their rows and constants. jobs.cuh describes a job."""

    source: str
    kernel: str
    rows: Ints
    constants: Floats
    code: Ints
    size: int
    steps: int = 1
    """Roughly how many operations a thread takes."""
    after: set["Work"] = field(default_factory=set)
    """The waiting work that must be launched before it."""


class LaunchQueue:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.waiting: list[Work] = []
        self._writers: dict[int, list[Work]] = {}  # the latest, by the address of a row
        self._readers: defaultdict[int, list[Work]] = defaultdict(list)  # since then

    def add(self, works: list[Work], reads: Set[int], writes: Set[int] = frozenset()) -> None:
        """The cache may give a row away while work that reads it still waits, so a writer follows those readers too."""
        after = {each for row in reads | writes for each in self._writers.get(row, ())}
        after.update(*(self._readers.pop(row, ()) for row in writes))
        for each in works:
            each.after = set(after)
        self.waiting += works
        self._writers.update(dict.fromkeys(writes, works))
        for row in reads:
            self._readers[row] += works

    def before_reading(self, row: int) -> None:
        if row in self._writers:
            self.flush()

    def before_writing(self, row: int) -> None:
        if row in self._writers or row in self._readers:
            self.flush()

    def flush(self) -> None:
        """If this is interrupted, `waiting` stays as it was, and the queue is of no further use."""
        left = self.waiting
        while left:
            ready = [each for each in left if not each.after]
            leader = min(ready, key=lambda each: _ORDER.index(each.kernel))
            together = [each for each in ready if (each.kernel, each.source) == (leader.kernel, leader.source)]
            self._launch(together)
            launched = set(together)
            left = [each for each in left if each not in launched]
            for each in left:
                each.after -= launched
        self._writers.clear()
        self._readers.clear()
        self.waiting = []

    def _launch(self, works: list[Work]) -> None:
        gpu, source, kernel = self._gpu, works[0].source, works[0].kernel
        arrays = [gpu.upload(each) for each in _lay_out(works)]
        jobs, size = sum(len(each.rows) for each in works), max(each.size for each in works)
        if kernel in _WALKS:
            for first, stop in gpu.slices(0, size, _WALKED_IN_A_SLICE):
                gpu.launch(source, kernel, jobs, *arrays, jobs, first, stop, block=WARP)
            return
        block = 2 * WARP if kernel == "tables" else BLOCK  # small blocks spread few threads over the whole card
        blocks = _STEPS_IN_A_SLICE // (block * sum(len(each.rows) * each.steps for each in works))
        for first, stop in gpu.slices(0, size, block * max(1, blocks)):
            threads = jobs * block * -(-(stop - first) // block)
            gpu.launch(source, kernel, threads, *arrays, jobs, first, stop, block=block)


def _lay_out(works: list[Work]) -> tuple[Ints, Ints, Floats]:
    """The `heads`, `ints` and `floats` of `job_at`."""
    heads, ints_before, floats_before = [], 0, 0
    for each in works:
        steps = [each.rows.shape[1], 0, each.constants.shape[1], 0]
        firsts = [ints_before + len(each.code), ints_before, floats_before, each.size]
        heads.append(np.outer(np.arange(len(each.rows)), steps) + firsts)
        ints_before += len(each.code) + each.rows.size
        floats_before += each.constants.size
    ints = np.concatenate([part for each in works for part in (each.code, each.rows.ravel())])
    return np.concatenate(heads), ints, np.concatenate([each.constants.ravel() for each in works])
