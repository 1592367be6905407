"""Gives each GPU worker a card, and its share of that card's memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from backtest.errors import DeviceError, InputError, whole_number
from features.gpu.cards import list_cards, visible_name
from features.gpu.runtime import Card

GpuList = str | Sequence[int | str]

CONTEXT_BYTES = 512 * 2**20  # set aside for what CUDA itself takes in each process


@dataclass(frozen=True)
class GpuAllocation:
    card: Card
    visible: str
    """The worker's CUDA_VISIBLE_DEVICES."""
    allowance: int
    """The bytes of the card that it may use."""


def allocate_gpus(gpus: GpuList, workers: int | None, workers_per_gpu: int | None) -> list[GpuAllocation]:
    """Neighbours are on different cards, so that a small batch is spread over all of them."""
    cards = list_cards(_positions(gpus))
    if workers is not None:
        if workers != len(cards) * (workers_per_gpu or workers // len(cards)):
            raise InputError(
                f"{workers} workers do not suit {len(cards)} GPUs. With gpus, set only the workers for each GPU."
            )
        workers_per_gpu = workers // len(cards)
    count = workers_per_gpu or 1  # more take turns on the card, each with a share of its memory and a cache of its own
    return [_share(card, count) for card in cards] * count


def _share(card: Card, count: int) -> GpuAllocation:
    allowance = (card.free_bytes - (count - 1) * CONTEXT_BYTES) // count  # listing the cards took one context already
    if allowance <= 0:
        raise DeviceError(
            f"{card} has {card.free_bytes / 2**20:,.0f} MiB free, too little for {count} workers. "
            "Use fewer workers for each GPU, or end other programs that use it."
        )
    return GpuAllocation(card, visible_name(card), allowance)


def _positions(gpus: GpuList) -> list[int]:
    """The cards' positions among the visible ones; none for all of them."""
    if isinstance(gpus, str) and gpus.strip().lower() == "all":
        return []
    entries = gpus.split(",") if isinstance(gpus, str) else gpus
    if not isinstance(entries, Sequence) or not entries:
        raise InputError(f"gpus must be 'all', or numbers of cards such as '0,1' or [0, 1], not {gpus!r}.")
    numbers = [int(each) if isinstance(each, str) and each.strip().isdecimal() else each for each in entries]
    positions = [whole_number(each, "Each of gpus, unless it is 'all',", least=0) for each in numbers]
    if len(set(positions)) < len(positions):
        raise InputError(f"gpus names a card twice: {gpus!r}. To share one, set the workers for each GPU.")
    return positions
