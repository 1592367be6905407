"""Lists the cards from a short-lived process, so that CUDA does not start in this one."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from features.errors import DeviceError
from features.gpu import troubleshooting
from features.gpu.runtime import Card, Gpu, count_cards
from features.spawn import python_command

_TIMEOUT = 120  # seconds
_COUNT = "count"


def list_cards(wanted: Sequence[int] = ()) -> list[Card]:
    """The cards at these positions among the visible ones; by default all. Other cards are not touched."""
    return [Card(**card) for card in _ask(*map(str, wanted))]


def try_each_card() -> list[Card | DeviceError]:
    """Every visible card, or why it cannot be opened. One that crashes or hangs its process hides no other."""
    return [_try_card(index) for index in range(_ask(_COUNT))]


def _try_card(index: int) -> Card | DeviceError:
    try:
        return list_cards([index])[0]
    except DeviceError as error:
        return error


def _ask(*arguments: str) -> Any:
    if not troubleshooting.has_cupy():
        raise DeviceError(troubleshooting.why_no_cupy())
    command = [*python_command(__name__), *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT)
    except subprocess.TimeoutExpired as error:
        raise DeviceError(f"The NVIDIA driver gave no answer in {_TIMEOUT} s. See if `nvidia-smi` works.") from error
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()[-600:]
        raise DeviceError(f"Starting CUDA crashed with status {done.returncode}. See if `nvidia-smi` works. {said}")
    answer = json.loads(done.stdout.splitlines()[-1])
    if isinstance(answer, str):
        raise DeviceError(answer)
    return answer


def visible_name(card: Card) -> str:
    """The CUDA_VISIBLE_DEVICES that shows this card alone. The user's entry is kept: it may be a UUID or a MIG name."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return str(card.index) if visible is None else visible.split(",")[card.index].strip()


def _read_cards(wanted: list[int]) -> list[Card]:
    count = count_cards()
    if max(wanted, default=0) >= count:
        raise DeviceError(
            f"There is no GPU {max(wanted, default=0)}: CUDA sees {count}, numbered from 0. "
            "Run `evoback check-device` to list them."
        )
    return [_read_card(index) for index in wanted or range(count)]


def _read_card(index: int) -> Card:
    try:
        return Gpu(index).card
    except DeviceError as error:
        raise DeviceError(f"GPU {index} cannot be opened. {error}") from error


def main() -> None:
    try:
        if sys.argv[1:] == [_COUNT]:
            print(count_cards())
        else:
            print(json.dumps([asdict(card) for card in _read_cards([int(arg) for arg in sys.argv[1:]])]))
    except DeviceError as error:
        print(json.dumps(str(error)))
