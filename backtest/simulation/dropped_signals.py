"""Why entry signals made no trade, and which cause explains a result with few trades."""

from collections.abc import Mapping
from typing import NamedTuple


class Cause(NamedTuple):
    what: str
    """Follows "because"."""
    remedy: str


CAUSES = {
    "both_sides": Cause(
        "both sides signalled on the same bar", "Write the long and the short entry so that they exclude each other."
    ),
    "exit_signal": Cause(
        "the side's exit was true on the same bar", "Write the entry and the exit so that they exclude each other."
    ),
    "price": Cause(
        "the entry's price was zero or less", "Use bars whose prices are above zero, or give the side a `quantity`."
    ),
    "levels": Cause(
        "a level was missing, or not on its own side of the entry's price",
        "Check the stop, the target and the other levels, and that their indicators have warmed up.",
    ),
    "too_small": Cause(
        "the quantity was less than one lot, or nothing",
        "Use more cash, more leverage or risk, a smaller contract, or the side's `quantity`.",
    ),
}


def explain_few_trades(dropped: Mapping[str, int], trades: float, notes: Mapping[str, str]) -> list[str]:
    """The most frequent cause and its remedy; nothing unless it dropped more signals than there were trades."""
    name = max(dropped, key=dropped.__getitem__)
    if dropped[name] <= trades:
        return []
    signals = "1 entry signal was" if dropped[name] == 1 else f"{dropped[name]:,} entry signals were"
    remedy = f"{notes[name]} {CAUSES[name].remedy}" if name in notes else CAUSES[name].remedy
    return [f"{signals} dropped because {CAUSES[name].what}.", remedy]
