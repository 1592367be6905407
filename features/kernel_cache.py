"""Keeps compiled kernels on disk. Numba's own cache runs whatever its files hold, so a damaged one ends in a crash."""

import hashlib
import pickle
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

_DIGEST_SIZE = hashlib.sha256().digest_size


def cache_for(function: Callable[..., Any]) -> Any:
    try:
        return _KernelCache(function)
    except RuntimeError:  # Numba found no folder that it may write to
        _warn_once("No writable folder for compiled code, so every run compiles afresh. Set NUMBA_CACHE_DIR to one.")
        return NullCache()


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = _CheckedFiles(stem, self._impl.locator.get_source_stamp())

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            _warn_once(
                f"Cannot keep compiled code in {self.cache_path} ({error.strerror}), so every run compiles afresh. "
                "Put that right, or set NUMBA_CACHE_DIR to another folder."
            )


class _CheckedFiles:
    """A file for each signature and processor, which starts with a digest of its content and of what it is for.

    So a file that is damaged, outdated or half written counts as absent, and writers need no lock.
    """

    def __init__(self, stem: Path, source_stamp: object) -> None:
        self._stem, self._source_stamp = stem, source_stamp

    def load(self, key: object) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        digest, content = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        return pickle.loads(content) if digest == self._digest(key, content) else None

    def save(self, key: object, compiled: Any) -> None:
        content = dumps(compiled)
        self._path(key).write_bytes(self._digest(key, content) + content)

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:8]}.nbc")

    def _digest(self, key: object, content: bytes) -> bytes:
        return hashlib.sha256(repr((numba.__version__, self._source_stamp, key)).encode() + content).digest()


@cache  # compiling resets Python's own record of what it has warned of
def _warn_once(message: str) -> None:
    warnings.warn(message, stacklevel=1)
