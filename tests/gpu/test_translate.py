"""The translation from Python to CUDA C follows Python exactly, or refuses."""

import itertools

import numpy as np
import pytest

from features.arrays import Floats
from features.gpu.codegen import with_prelude
from features.gpu.parity import same_bits
from features.gpu.runtime import start_gpu
from features.gpu.translate import TranslationError, Translator

LIMIT = -2


def _twice(x: float) -> float:
    return x + x


def _awkward(a: float, b: float, out: Floats) -> None:
    """Where the obvious C would differ."""
    out[0], out[1] = min(a, b), max(a, b)
    a, b = b, a
    out[2] = a - -_twice(b)
    out[3] = 7 / 2 - LIMIT
    stop, total = 3, 0
    for i in range(stop):
        stop -= 1
        i += 10
        total += i
    out[4] = total
    out[5] = (1 << 40) + int(-2.7) if 1 & 2 == 0 else 0
    out[6] = -np.inf if not a < b else np.nan


def test_awkward_python_keeps_its_meaning(card):
    translator, gpu = Translator(), start_gpu()
    translator.add(_awkward)
    kernel = "KERNEL run(double a, double b, double* out) { py_awkward(a, b, {out, 7}); }"
    for a, b in itertools.product([0.0, -0.0, 0.1, np.nan], repeat=2):
        expected, out = np.empty(7), gpu.empty((7,))
        _awkward(a, b, expected)
        gpu.launch(with_prelude(translator.source, kernel), "run", 1, a, b, out, block=1)
        assert same_bits(gpu.download(out), expected)


def _floor_division(a: int) -> int:
    return a // 2


def _remainder(a: int) -> int:
    return a % 2


def _power(a: float) -> float:
    return a**2.0


def _changes_type(a: float) -> float:
    total = 0
    total += a
    return total


def _mixes_signs(a: int) -> bool:
    return np.uint64(a) > a


def _counts_from_the_end(a: Floats) -> float:
    return a[-1]


def _slices(a: Floats) -> float:
    return a[1:]


def _chains(a: float) -> bool:
    return 0.0 < a < 1.0


def _or_of_numbers(a: int) -> int:
    return a or 2


def _calls_a_library(a: float) -> float:
    return np.log(a)


def _steps(a: int) -> None:
    for _ in range(0, a, 2):
        continue


def _mixed_branches(a: float) -> float:
    return a if a > 0.0 else 0


def _wrong_result(a: float) -> int:
    return a


@pytest.mark.parametrize(
    "function",
    [
        *(_floor_division, _remainder, _power, _changes_type, _mixes_signs, _counts_from_the_end, _slices, _chains),
        *(_or_of_numbers, _calls_a_library, _steps, _mixed_branches, _wrong_result),
    ],
)
def test_anything_doubtful_is_refused_with_its_line(function):
    with pytest.raises(TranslationError, match=r"Cannot translate `(?s:.*)` to CUDA C \(.*test_translate.py, line \d+"):
        Translator().add(function)
