"""Words for what `signal --json` prints."""

from collections.abc import Iterator, Mapping
from typing import Any

from ui.labels import params_text, zoned_time_text

Facts = Mapping[str, Any]

_LEVELS = {"stop": "Stop", "trail": "Trail", "target": "Target", "break_even": "Break-even"}


def signal_lines(summary: Facts, *, is_late: bool) -> Iterator[tuple[str, str | None]]:
    """Each line with its style. `is_late` says that the open after the last bar has passed."""
    position, order, bar = summary["position"], summary["order"], summary["last_bar"]
    yield f"{summary['strategy']}, from run {summary['run']}", "bold"
    yield f"Parameters: {params_text(summary['params'])}", None
    yield f"Last bar: {zoned_time_text(bar['time'])} ({summary['timeframe']}), close {_price(bar['close'])}\n", None
    if position:
        entry = f"{zoned_time_text(position['entry_time'])} at {_price(position['entry_price'])}"
        yield f"Position: {position['side']} since {entry}, worth {position['size']:.1%} of equity", "bold"
        yield from _rows(() if position["exit"] else _holding(position))
    else:
        yield "Position: none", "bold"
    if position and position["exit"]:
        why = "its exit has fired" if position["exit"] == "signal" else "its time is up"
        side = position["side"]
        what = (
            f"the {side} was to close at an open that has passed" if is_late else f"close the {side} at the next open"
        )
        yield f"Exit: {what}, since {why}", "bold"
    if order:
        yield f"Entry: {_headline(order)}", "bold"
        yield from _rows(_entering(order))
    elif is_late:
        yield "Entry: none until the unfinished bar has closed", "bold"
    else:
        wait = f", and a cooldown allows none for {_bars(summary['cooldown'])}" if summary["cooldown"] else ""
        yield f"Entry: none{wait}", "bold"


def _rows(rows: Iterator[tuple[str, str]] | tuple[()]) -> Iterator[tuple[str, None]]:
    return ((f"  {label:<12}{text}", None) for label, text in rows)


def _holding(position: Facts) -> Iterator[tuple[str, str]]:
    for role, label in (_LEVELS | {"ruin": "Ruin"}).items():
        # A long that has borrowed nothing is ruined only below a price of zero.
        if position[role] is not None and (role != "ruin" or position[role] > 0):
            yield label, _price(position[role]) + _meaning(role)
    if position["bars_left"] is not None:
        yield "Time", f"close at the open after {_bars(position['bars_left'])}"


def _headline(order: Facts) -> str:
    verb = "buy" if order["side"] == "long" else "sell short"
    if order["type"] != "market":
        kind = "limit" if order["type"] == "limit" else "stop"
        return f"{verb} with a {kind} order at {_price(order['price'])}, good for {_bars(order['bars_left'])}"
    bounds = [f"{word} {_price(order[f'open_{word}'])}" for word in ("above", "below") if order[f"open_{word}"]]
    return f"{verb} at the next open" + (f", if that is {' and '.join(bounds)}" if bounds else "")


def _entering(order: Facts) -> Iterator[tuple[str, str]]:
    waits = order["type"] != "market"
    if waits:
        yield "Signalled", f"{zoned_time_text(order['signal_time'])}; it replaces any earlier order"
        yield (
            "Size",
            f"{order['size']:.1%} of equity" + (f", risking up to {order['risk']:.2%}" if order["risk"] else ""),
        )
    elif order["risk"]:
        guess = "" if order["size"] is None else f" ({order['size']:.1%} at the last close)"
        yield "Size", f"what loses {order['risk']:.2%} of equity at the stop, up to {order['max_size']:.1%}{guess}"
    else:
        yield "Size", f"{order['max_size']:.1%} of equity"
    for role, label in _LEVELS.items():
        if level := order[role]:
            is_above = (role in ("target", "break_even")) == (order["side"] == "long")
            origin = "the best price since the entry" if role == "trail" else "the open"
            yield label, _level(level, f"{'above' if is_above else 'below'} {origin}") + _meaning(role)
    if order["max_hold"]:
        yield "Time", f"close at the open {_bars(order['max_hold'])} after the entry's"


def _level(level: Facts, where: str) -> str:
    if level["value"] is None:  # infinitely far
        return "none"
    if level["price"] is not None:
        return _price(level["price"])
    if level["kind"] == "risk":
        return f"{level['value']:.6g} times the stop's distance {where}"
    return (
        f"{level['value'] * 100:.6g}% {where}" if level["kind"] == "fraction" else f"{_price(level['value'])} {where}"
    )


def _meaning(role: str) -> str:
    notes = {"break_even": "a touch moves the stop to the entry price", "ruin": "no equity is left there"}
    return f"; {notes[role]}" if role in notes else ""


def _price(price: float) -> str:
    return f"{price:.8g}"


def _bars(count: int) -> str:
    return f"{count:,} bar{'s' * (count != 1)}"
