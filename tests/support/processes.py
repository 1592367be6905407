"""Watching real processes."""

import time
from collections.abc import Callable
from typing import TypeVar

import psutil

PATIENCE = 120  # seconds, for a loaded machine that still has to compile. It only keeps a broken test from hanging

_Found = TypeVar("_Found")


def until(condition: Callable[[], _Found | None], what: str = "") -> _Found:
    deadline = time.monotonic() + PATIENCE
    pause = 0.002
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Gave up after {PATIENCE} s of waiting until {what or condition}")
        time.sleep(pause)
        pause = min(1.1 * pause, 0.05)
    return found


def children(parent: int | None = None) -> set[int]:
    """Zombies included."""
    return {child.pid for child in psutil.Process(parent).children()}


def is_running(pid: int) -> bool:
    """Linux calls a process a zombie once its first thread has ended, but its files and locks last until all have."""
    try:
        process = psutil.Process(pid)
        return bool(process.status() != psutil.STATUS_ZOMBIE or (psutil.LINUX and process.num_threads() > 1))
    except psutil.NoSuchProcess:
        return False
