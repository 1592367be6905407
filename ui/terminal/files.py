"""The small files that commands read and write."""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from backtest import InputError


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
        raise InputError(f"{path} has a winner for each fold. `runs export ID FILE.json` writes the last one's.")
    if isinstance(content.get("best"), dict):
        content = content["best"]
    return (dict(content["params"]), content) if isinstance(content.get("params"), dict) else (content, {})


def check_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """Fails before the work is done, if its result could not be written or would replace an input."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: it must name a file in a folder that exists.")
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"Writing {path} would replace one of this command's inputs. Choose another name.")


def write_file(path: Path, write: Callable[[Path], object]) -> None:
    """Has `write` fill a draft, which then takes the file's place: a failure leaves an older file as it was."""
    is_special = path.exists() and not path.is_file()  # such as a pipe, which must not be replaced
    target = path if is_special else path.resolve()
    draft = target if is_special else target.with_name(f".{os.getpid()}.{target.name}")
    try:
        write(draft)
        if not is_special:
            draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if not is_special and draft.exists():
            draft.unlink()
