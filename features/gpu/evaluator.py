"""The evaluator on a card: sized from the free memory, and halved whenever that runs out."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats, Ints
from features.compiler.batches import Batch, Query
from features.compiler.evaluator import Evaluator
from features.compiler.grouping import Mixed, group
from features.gpu.backend import WORTH_FUSING, GpuBackend
from features.gpu.queue import LaunchQueue
from features.gpu.runtime import DeviceArray, Gpu, OutOfMemory
from features.gpu.selection import DeviceSelection
from features.panel import Panel, as_panel
from features.series import Operand

Held = list[tuple[NDArray[np.intp], DeviceSelection]]
"""Some candidates' positions and answers, several times over."""
_T = TypeVar("_T")
_SHARE = 0.8  # of the free memory; the rest is for compiled code, and for other programs


class GpuEvaluator:
    """`allowance` bounds its bytes on a card that several workers share."""

    def __init__(
        self,
        gpu: Gpu,
        bars: Panel | Mapping[str, Floats],
        allowance: int | None = None,
        *,
        worth_fusing: int = WORTH_FUSING,
    ) -> None:
        self.gpu, self._panel, self._allowance, self._worth_fusing = gpu, as_panel(bars), allowance, worth_fusing
        self._budget: int | None = None
        self._parts: tuple[GpuBackend, Evaluator[DeviceSelection]] | None = None

    def column(self, name: str) -> DeviceArray:
        """One that all the markets have, laid out as the panel says."""
        return self._open()[0].rows.column(name)

    def select(
        self,
        candidates: Iterable[Sequence[Query]],
        start: int | Ints,
        use: Callable[[NDArray[np.intp], DeviceSelection], _T],
    ) -> Iterator[_T]:
        """Yields what `use` makes of some candidates' positions and answers. It too may run out of memory."""
        return self.answer(group(candidates), start, lambda held: use(*held[0]))

    def answer(
        self, groups: Iterable[Batch | Mixed], start: int | Ints, use: Callable[[Held], _T], *, together: bool = False
    ) -> Iterator[_T]:
        """The same for groups of candidates. With `together`, `use` gets as many answers at once as the card holds."""
        groups = list(groups)
        while groups:
            done: list[int] = []
            try:
                yield from self._attempt(groups, start, use, together, done)
                return
            except OutOfMemory as error:
                if not self._halve(error):
                    raise
            groups = [left for each in groups if len((left := each.only(~np.isin(each.members, done))).members)]

    def compute(self, series: Sequence[Operand]) -> Floats:
        """Every value of each series, as [bar, series]. If they do not fit together, half are computed at a time."""
        try:
            (packed,) = self.select([[(1.0, *series)]], 0, lambda _, selection: selection.fetch())
            return packed.values.reshape(self._panel.lengths.sum(), len(series))
        except OutOfMemory:
            if len(series) < 2:
                raise
        return np.hstack([self.compute(series[: len(series) // 2]), self.compute(series[len(series) // 2 :])])

    def bytes_on_card(self) -> int:
        """Those of the bars and of the cache."""
        return self._parts[0].rows.bytes_held() if self._parts else 0

    def drop_cache(self) -> None:
        """Frees the computed series, and leaves the bars on the card."""
        if self._parts:
            backend = self._parts[0]
            self._parts = backend, Evaluator(backend)  # first, so that nothing holds an address of the old rows
            backend.queue = LaunchQueue(self.gpu)
            backend.rows.free_cache()
            self.gpu.release()

    def close(self) -> None:
        """Frees the card's memory. The next call puts the bars there again."""
        self._parts = self._budget = None
        self.gpu.release()

    def _attempt(
        self, groups: list[Batch | Mixed], start: int | Ints, use: Callable[[Held], _T], together: bool, done: list[int]
    ) -> Iterator[_T]:
        """A frame of its own, so that a failure leaves no reference to the card's memory behind."""
        if self._parts and self._parts[0].queue.waiting:  # the last call failed, and left rows that were never filled
            self.drop_cache()
        (backend, evaluator), held = self._open(), Held()
        room = backend.rows.answer_bytes // 2 if together else 0
        for answer in chain(chain.from_iterable(evaluator.answer(each, start) for each in groups), [None]):
            held += [answer] if answer else []
            if held and (not answer or sum(selection.nbytes for _, selection in held) >= room):
                backend.queue.flush()
                yield use(held)
                done += [member for members, _ in held for member in members.tolist()]
                held = Held()
            del answer  # before the next is made

    def _open(self) -> tuple[GpuBackend, Evaluator[DeviceSelection]]:
        if self._parts is None:
            free = self.gpu.free_bytes() if self._allowance is None else min(self.gpu.free_bytes(), self._allowance)
            room = max(0, int(_SHARE * free) - 8 * self._panel.size * len(self._panel.shared_columns))
            self._budget = room if self._budget is None else min(self._budget, room)
            backend = GpuBackend(self.gpu, self._panel, self._budget, self._worth_fusing)
            self._parts = backend, Evaluator(backend)
        return self._parts

    def _halve(self, error: OutOfMemory) -> bool:
        """Drops the cache, and leaves the next attempt half the memory that this one wanted, if less is possible."""
        wanted = self.gpu.used_bytes() + error.request
        had_least = self._parts is not None and self._parts[0].max_rows == 0  # one candidate at a time, and no cache
        self._parts = None
        traceback.clear_frames(error.__traceback__)  # their variables hold device arrays for as long as the error lives
        self._budget = min(self._budget, wanted) // 2 if self._budget and not had_least else None
        return self._budget is not None
