"""The translation from Python to CUDA C follows Python exactly, or refuses."""

import itertools
from string import Template
from typing import Annotated, NamedTuple

import numba
import numpy as np
import pytest

from features.arrays import Floats
from features.gpu.codegen import with_prelude
from features.gpu.parity import same_bits
from features.gpu.runtime import start_gpu
from features.gpu.translate import TranslationError, Translator, launch_arguments
from features.jit import Struct, copy, step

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


class Inner(Struct):
    flag: bool
    value: float


class Outer(Struct):
    count: int
    inner: Inner
    last: bool


class Pair(NamedTuple):
    first: float
    second: float


class Work(NamedTuple):
    scale: float
    records: Annotated[np.ndarray, Outer]
    rounds: int


@step
def _change(record: Outer, pair: Pair) -> None:
    record.count += 1
    record.inner.value += pair.first - pair.second
    record.last = not record.inner.flag


def _with_structs(work: Work) -> None:
    for i in range(work.rounds):
        own = Outer()  # zeros again in every round
        alias = own.inner
        alias.flag = i == 1
        _change(own, Pair(second=1.0, first=work.scale))
        copy(work.records[i], own)
        alias.value = -1.0  # too late for the copy
        _change(work.records[i], Pair(0.5, 0.0))


def test_structs_have_one_layout_and_meaning_on_both_devices(card):
    expected = [(2, (False, 2.5), True), (2, (True, 2.5), False), (0, (False, 0.0), False)]
    on_cpu = np.zeros(3, Outer.dtype)
    numba.njit(_with_structs)(Work(3.0, on_cpu, 2))
    assert on_cpu.tolist() == expected

    translator, gpu = Translator(), start_gpu()
    translator.add(_with_structs)
    kernel = Template("KERNEL run($work_parameters) { py_with_structs($work); }")
    source = with_prelude(translator.source, kernel.substitute(translator.spell_out("work", Work)))
    words = gpu.upload(np.zeros((3, Outer.dtype.itemsize // 8), np.uint64))
    gpu.launch(source, "run", 1, *launch_arguments(Work(3.0, words, 2)), block=1)
    assert gpu.download(words).view(Outer.dtype)[:, 0].tolist() == expected


def test_a_struct_cannot_outlive_its_function():
    def make() -> Inner:
        return Inner()

    with pytest.raises(TranslationError, match="returns a Struct"):
        Translator().add(make)


def _assigns_a_struct(a: Outer, b: Inner) -> None:
    a.inner = b


def _copies_another_class(a: Outer, b: Inner) -> None:
    copy(a, b)


def _changes_a_tuple(a: Pair) -> None:
    a.first = 1.0


def _changes_a_field_s_type(a: Outer) -> None:
    a.count = 0.5


def _reads_no_field(a: Inner) -> float:
    return a.price


def _leaves_out_a_field(a: float) -> Pair:
    return Pair(first=a)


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
        *(_or_of_numbers, _calls_a_library, _steps, _mixed_branches, _wrong_result, _assigns_a_struct),
        *(_copies_another_class, _changes_a_tuple, _changes_a_field_s_type, _reads_no_field, _leaves_out_a_field),
    ],
)
def test_anything_doubtful_is_refused_with_its_line(function):
    with pytest.raises(TranslationError, match=r"Cannot translate `(?s:.*)` to CUDA C \(.*test_translate.py, line \d+"):
        Translator().add(function)
