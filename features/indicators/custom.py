"""A trader's own indicator: a function of arrays, which is refused if it looks ahead."""

import functools
import traceback
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from features.arrays import Floats
from features.durations import refuse_miscounted
from features.errors import InputError
from features.python_ops import PythonOp
from features.series import TIME, Bars, Series, together

_Pattern = tuple[tuple[str | None, object], ...]
"""For each argument its keyword, if any, and Series, int or float; or else its value, in a tuple of one."""

_ALWAYS_CHECKED = 4  # calls in each process; after those, only a candidate that runs alone, as a winner does
_SHORTEST = 256  # bars, so that a function need not cope with fewer than its own fixed windows
_CUTS = 12  # of each kind
_TOLERANCE = 1e-9  # NumPy may sum an array of another length in another order
_IS_CHECKING = ContextVar("is_checking", default=True)


def indicator(function: Callable[..., Any]) -> Callable[..., Series]:
    """Makes an indicator of a NumPy or Numba function, which gets an array for each series and returns one as long.

    Its value at a bar must depend only on that bar and earlier ones. That is checked on shortened data.
    """
    if not callable(function):
        raise InputError(f"Write @f.indicator above a function, without parentheses. It was given {function!r:.60}.")
    return functools.update_wrapper(_Indicator(function), function, updated=())


@contextmanager
def already_checked() -> Iterator[None]:
    """Skips the check, which costs dozens of calls, for arguments that have passed it on the real bars."""
    token = _IS_CHECKING.set(False)
    try:
        yield
    finally:
        _IS_CHECKING.reset(token)


class _Indicator:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._identity = function, uuid.uuid4().hex
        self._ops: dict[_Pattern, PythonOp] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return indicator, (self._function,)

    def __call__(self, *args: object, **keywords: object) -> Series:
        given = [*((None, arg) for arg in args), *keywords.items()]
        pattern = tuple((keyword, _kind(arg)) for keyword, arg in given)
        series = [arg for _, arg in given if type(arg) is Series]
        if not series:
            raise InputError("An indicator needs at least one series, such as bars.close.")
        if pattern not in self._ops:
            call = IndicatorCall(self._function, pattern)
            self._ops[pattern] = PythonOp(f"indicator {self._identity} {len(self._ops)}", call.run, check=call.check)
        timeline, inputs = together(*series)
        for _, arg in given:
            refuse_miscounted(arg, timeline.timeframe)
        numbers = [float(arg) for _, arg in given if isinstance(arg, Real) and not isinstance(arg, bool)]
        times = timeline.columns.get(TIME, timeline.position() * np.nan)
        return Series(self._ops[pattern], (times, *inputs, *numbers), timeline)


def _kind(arg: object) -> object:
    if type(arg) is Series:
        return Series
    if arg is None or isinstance(arg, str | bool | np.bool_):
        return (arg,)
    if isinstance(arg, Real):
        return int if isinstance(arg, Integral) else float
    found = "the bars themselves" if isinstance(arg, Bars) else f"{arg!r:.60}"
    raise InputError(f"An indicator takes series such as bars.close, numbers, text, True, False or None, not {found}.")


class IndicatorCall:
    """The function with one pattern of arguments. Its methods take the bars' times, the arrays, and the numbers."""

    def __init__(self, function: Callable[..., Any], pattern: _Pattern) -> None:
        self._function, self._pattern = function, pattern
        self._name = f"The indicator {getattr(function, '__name__', type(function).__name__)}"
        self._arrays = sum(kind is Series for _, kind in pattern)
        self._checks = 0

    def run(self, times: Floats, *inputs: Any) -> Floats:
        arrays, numbers = iter(inputs[: self._arrays]), iter(inputs[self._arrays :])

        def argument(kind: Any) -> object:
            if kind is Series:
                return next(arrays).copy()  # the function may write to it
            return kind[0] if isinstance(kind, tuple) else kind(next(numbers))

        given = [(keyword, argument(kind)) for keyword, kind in self._pattern]
        try:
            result = self._function(*(x for key, x in given if key is None), **{key: x for key, x in given if key})
        except (Exception, SystemExit) as error:
            raise InputError(f"{self.describe(len(times), inputs)} failed{_where(error)}") from error
        values = np.asarray(None if isinstance(result, tuple) else result)
        if values.shape != times.shape or values.dtype.kind not in "biuf":
            found = f"{values.dtype} of shape {values.shape}" if values.ndim else f"a {type(result).__name__}"
            raise InputError(
                f"{self.describe(len(times), inputs)} returned {found}. It must return one array with a number for "
                "each bar, NaN where it has no value yet."
            )
        return values.astype(np.float64)

    def check(self, values: Floats, times: Floats, *inputs: Any, alone: bool) -> None:
        if not _IS_CHECKING.get():
            return
        self._checks += 1
        if self._checks > _ALWAYS_CHECKED and not alone:
            return
        arrays, numbers = inputs[: self._arrays], inputs[self._arrays :]
        lengths = _lengths(values, arrays, numbers)
        for length in lengths:
            shortened = self.run(times[:length], *(each[:length] for each in arrays), *numbers)
            self._compare(values[:length], shortened, times, f"the bars end at bar {length - 1:,}")
        # The warm-up is too short to be run alone, so the newest bars, reversed, replace what follows a bar in it.
        length = min(lengths, default=len(values))
        in_gaps = {cut for each in arrays for cut in _gap_cuts(each[:length]) if cut < length - 1}
        for kept in sorted({*_doubling(length - 1), *in_gaps}):
            order = np.r_[:kept, len(values) - 1 - np.arange(length - kept)]
            changed = self.run(times[:length], *(each[order] for each in arrays), *numbers)
            self._compare(values[:kept], changed[:kept], times, f"those after bar {kept - 1:,} are changed")

    def _compare(self, whole: Floats, part: Floats, times: Floats, when: str) -> None:
        sizes = np.abs(whole[np.isfinite(whole)])
        noise = _TOLERANCE * np.median(sizes) if len(sizes) else 0.0
        wrong = np.flatnonzero(~np.isclose(part, whole, rtol=_TOLERANCE, atol=noise, equal_nan=True))
        if len(wrong):
            bar = int(wrong[0])
            moment = "" if np.isnan(times[bar]) else f" ({pd.Timestamp(int(times[bar]), unit='us')} UTC)"
            raise InputError(
                f"{self._name} looks into the future: its value at bar {bar:,}{moment} is {whole[bar]:.12g} on all "
                f"the bars, but {part[bar]:.12g} when {when}. A value may depend only on its own bar and earlier "
                "ones: no centred window, negative shift, backward fill, interpolation, random number or statistic "
                "of the whole array."
            )

    def describe(self, bars: int, inputs: Sequence[Any]) -> str:
        numbers = "".join(f", {number:g}" for number in inputs[self._arrays :])
        return f"{self._name}, given {bars:,} bars{numbers},"


def _lengths(values: Floats, arrays: Sequence[Floats], numbers: Sequence[float]) -> list[int]:
    """Where to cut. A rare mark, such as a peak that later bars confirm, shows only if the data ends right at it."""
    count = len(values)
    with np.errstate(all="ignore"):
        steps = np.nan_to_num(np.abs(np.diff(values)))
    changes = np.flatnonzero((steps > 0) | (np.isnan(values[1:]) != np.isnan(values[:-1]))) + 2
    windows = [int(number) + 1 for number in numbers if 0 < number < count - 1]
    warm_up = max(_SHORTEST, *changes[:1].tolist(), 0)
    least = max(min(warm_up, count // 2), *windows, int(np.argmax(~np.isnan(values))) + 1)
    largest = np.argsort(steps)[-2:] + 2
    spread = least + np.arange(_CUTS) ** 2
    lengths = {*changes[changes >= least][:_CUTS].tolist(), *largest.tolist(), *spread.tolist(), count // 2, count - 1}
    for each in arrays:
        lengths.update(least - 1 + cut for find in (_gap_cuts, _outlier_cuts) for cut in find(each[least - 1 : -1]))
    return sorted(length for length in lengths if least <= length < count)


def _gap_cuts(values: Floats) -> list[int]:
    """Lengths that end in a gap, which may be filled from what follows: the first gaps, the longest and the last."""
    starts, stops = np.flatnonzero(np.diff(~np.isfinite(values), prepend=False, append=False)).reshape(-1, 2).T
    chosen = [*range(len(starts))[:2], int(np.argmax(stops - starts)), -1] if len(starts) else []
    return [*(starts[chosen] + 1).tolist(), *stops[chosen].tolist()]


def _outlier_cuts(values: Floats) -> list[int]:
    """Lengths that end at a value which cleaning may replace: the highest, the lowest, a jump, a zero and a repeat."""
    known = np.flatnonzero(np.isfinite(values))
    if len(known) < 2:
        return []
    values = values[known]
    jumps = np.abs(np.diff(values, prepend=np.nan))
    rows = [values.argmax(), values.argmin(), np.nanargmax(jumps), (values == 0).argmax(), (jumps == 0).argmax()]
    return [int(known[row]) + 1 for row in rows]


def _doubling(stop: int) -> Iterator[int]:
    return (2**power for power in range(stop.bit_length()) if 2**power < stop)


def _where(error: BaseException) -> str:
    """The end of a sentence: the last line of the function's own file that the error passed through, and the error."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename and "numba" not in frame.filename]
    line = f" at {own[-1].filename}, line {own[-1].lineno}:\n    {own[-1].line}\n" if own else ": "
    return f"{line}{type(error).__name__}: {error}"
