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
    "price": Cause("the entry's price was zero or less", "Use bars whose prices are above zero."),
    "levels": Cause(
        "a level was missing, or not on its own side of the entry's price",
        "Check the stop, the target and the other levels, and that their indicators have warmed up.",
    ),
}


def explain_few_trades(dropped: Mapping[str, int], trades: float) -> list[str]:
    """The most frequent cause and its remedy; nothing unless it dropped more signals than there were trades."""
    name = max(dropped, key=dropped.__getitem__)
    if dropped[name] <= trades:
        return []
    signals = "1 entry signal was" if dropped[name] == 1 else f"{dropped[name]:,} entry signals were"
    return [f"{signals} dropped because {CAUSES[name].what}.", CAUSES[name].remedy]
