"""The small files that commands read and write."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from backtest import InputError
from backtest.strategy import StrategyCode, as_bytes
from ui.terminal.streams import results

_NAMES_OF_STDOUT = ("/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")  # descriptor 1 itself leads to stderr by now


def read_params(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Parameters from a JSON object of names and values, or from the JSON that `backtest` or `optimize` printed; and
    whatever stood beside them there."""
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not JSON: {error}.") from error
    if not isinstance(content, dict):
        raise InputError(f'{path} must hold an object of names and values, such as {{"fast": 20}}.')
    if isinstance(content.get("folds"), list):
        raise InputError(f"{path} has a winner for each fold. `runs export ID FILE.json` writes the one to trade.")
    if isinstance(content.get("best"), dict):
        content = content["best"] | {name: content[name] for name in ("run", "verdict", "holdout") if name in content}
    return (dict(content["params"]), content) if isinstance(content.get("params"), dict) else (content, {})


def check_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """Fails before the work is done, if its result could not be written or would replace an input.

    It really tries, since permissions say nothing of a full disk, a read-only mount or a name that is too long.
    """
    with _writing(path) as (target, draft):
        if target.is_dir() or not target.parent.is_dir():
            raise InputError(f"Cannot write {path}: it must name a file in a folder that exists.")
        if target.exists() and any(each and os.path.exists(each) and target.samefile(each) for each in inputs):
            raise InputError(f"Writing {path} would replace one of this command's inputs. Choose another name.")
        if target.exists() and not target.is_fifo():  # closing a pipe would end its reader
            with target.open("ab", buffering=0) as stream:
                stream.write(b"")
        if draft != target:
            draft.write_bytes(b"\n")


def write_file(path: Path, write: Callable[[Path], object]) -> None:
    """Has `write` fill a draft, which then takes the file's place: a failure leaves an older file as it was."""
    with _writing(path) as (target, draft):
        write(draft)
        if draft != target:
            draft.replace(target)


def write_code(file: Path, code: StrategyCode) -> list[Path]:
    """A strategy's file and those that it imports. Somebody's code is never written over."""
    (_, text), *neighbours = code.placed_in(file.parent)
    if file in dict(neighbours):
        raise InputError(f"The strategy imports a file named {file.name}. Export to another name.")
    contents = {path: as_bytes(each) for path, each in [(file, text), *neighbours]}
    for path, wanted in contents.items():
        if path.exists() and not (path.is_file() and path.read_bytes() == wanted):
            raise InputError(f"{path} exists, and holds other code. Export to another name or an empty folder.")
    for path, content in contents.items():
        write_bytes(path, content)
    return list(contents)


def write_bytes(path: Path, content: bytes) -> None:
    def write(draft: Path) -> None:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)

    write_file(path, write)


@contextmanager
def _writing(path: Path) -> Iterator[tuple[Path, Path]]:
    """The file, and a draft beside it that does not outlast the block. A pipe or a device is its own draft."""
    try:
        target = Path(f"/dev/fd/{results().fileno()}") if path.as_posix() in _NAMES_OF_STDOUT else path
        if target.exists() and not target.is_file():
            yield target, target
            return
        target = Path(os.path.realpath(target))
        draft = target.with_name(f".{os.getpid()}.{target.name}")
        try:
            yield target, draft
        finally:
            if draft.exists():
                draft.unlink()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
