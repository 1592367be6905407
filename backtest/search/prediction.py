"""How well conditions predict the next bars, before costs. It only counts bits, so every machine gives the same."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats

Bits = NDArray[np.uint64]
Found = dict[tuple[int, ...], float]

HORIZONS = (1, 4, 16, 64)
_OUTER = 0.27  # the share of moves that count as up, and as down. It loses the least against using their sizes
_WIDTHS = (16, 4)  # how many conditions of one term, and of two, are tried with one more
_PARTNERS = 3


def as_bits(truth: NDArray[np.bool_]) -> Bits:
    return np.packbits(np.pad(truth, (0, -len(truth) % 64)), bitorder="little").view("<u8")


class Prediction:
    def __init__(self, moves: Floats, stride: int) -> None:
        """`moves` is [horizon, bar], for every `stride`-th bar."""
        self._bars, self._overlaps = moves.shape[1], np.maximum(np.array(HORIZONS) / stride, 1.0)
        self._sides = []
        for row in moves:
            known = row[np.isfinite(row)]
            low, high = np.quantile(known, (_OUTER, 1 - _OUTER), method="lower") if len(known) else (0.0, 0.0)
            self._sides.append((as_bits(row > high), as_bits(row < low)))

    def strengths(self, rows: Bits) -> Floats:
        """For each row, how far the moves after it are from the usual, in standard errors, at its best horizon."""
        counts = np.maximum(_count(rows), 1)
        runs = counts / np.maximum(_count(rows & ~(rows << np.uint64(1))), 1)  # within a run, later moves overlap
        best = np.zeros(len(rows))
        for (up, down), overlap in zip(self._sides, self._overlaps, strict=True):
            excess = _count(rows & up) - _count(rows & down) - counts * (_count(up) - _count(down)) / self._bars
            best = np.maximum(best, np.abs(excess) / np.sqrt(2 * _OUTER * counts * np.minimum(overlap, runs)))
        return best

    def combinations(self, rows: Bits, kinds: Sequence[object]) -> Found:
        """Pairs and triples of rows that predict more together, with their strengths. A beam search finds them."""
        beam: Found = {(at,): each for at, each in _best_of_kinds(self.strengths(rows), kinds, _WIDTHS[0])}
        found: Found = {}
        for width in _WIDTHS:
            wider: Found = {}
            for chosen in sorted(beam, key=lambda each: -beam[each])[:width]:
                together = self.strengths(rows & np.bitwise_and.reduce(rows[list(chosen)]))
                partners = _best_of_kinds(together, kinds, _PARTNERS)
                wider |= {tuple(sorted({*chosen, at})): each for at, each in partners if each > beam[chosen]}
            beam, found = wider, found | wider
        return found


def _count(bits: Bits) -> NDArray[np.int64]:
    counts: NDArray[np.int64] = np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)
    return counts


def _best_of_kinds(strengths: Floats, kinds: Sequence[object], count: int) -> list[tuple[int, float]]:
    """The strongest rows, with no two of one kind."""
    best: dict[object, tuple[int, float]] = {}
    for at in np.argsort(-strengths, kind="stable").tolist():
        if len(best) == count:
            break
        best.setdefault(kinds[at], (at, float(strengths[at])))
    return list(best.values())
