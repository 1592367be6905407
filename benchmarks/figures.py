"""What the benchmarks of speed share: timing, and a figure beside its target."""

import argparse
import time
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")


def timed(work: Callable[[], _Result]) -> tuple[float, _Result]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def seconds(work: Callable[[], object]) -> float:
    return timed(work)[0]


def judge(figure: str, target: str, met: bool) -> bool:
    print(f"  {figure} (target {target}): {'met' if met else 'MISSED'}", flush=True)
    return met


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be 1 or more, not {text}")
    return int(text)
