"""Words for what `signal --json` prints."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ui.labels import price_text, zoned_time_text
from ui.sections.parameters import ParamWords

Facts = Mapping[str, Any]
_Lines = Iterator[tuple[str, str | None]]
_Rows = Iterator[tuple[str, str]]

_DUE = {
    "signal": "its exit has signalled",
    "time": "its time is up",
    "session": "its session has ended",
    "rebalance": "the portfolio is rebalanced",
}
_ORDER_TYPES = {"limit": "limit", "trigger": "stop"}
_BREAK_EVEN = "a touch moves the stop to the entry price"


def signal_lines(summary: Facts, words: ParamWords, *, is_late: bool) -> _Lines:
    """Each line with its style. `is_late` says that the open after the last bar has passed."""
    bar = summary["last_bar"]
    yield summary["strategy"] + f", from run {summary['run']}" * bool(summary["run"]), "bold"
    yield f"Parameters: {words.line(summary['params'])}", None
    if "refit_due" in summary:
        trained, due = (zoned_time_text(summary[name]) for name in ("trained_to", "refit_due"))
        yield f"Trained on bars up to {trained}; the next refit is due at {due}", None
    facts = [f"close {_price(bar['close'])}"] if "close" in bar else []
    worth = ", ".join(facts + ([f"equity {summary['equity']:,.2f}"] if "equity" in summary else []))
    yield f"Last bar: {zoned_time_text(bar['time'])} ({summary['timeframe']}), {worth}\n", None
    yield from (_basket_lines if "markets" in summary else _market_lines)(summary, is_late=is_late)


def _basket_lines(summary: Facts, *, is_late: bool) -> _Lines:
    for name, market in summary["markets"].items():
        yield f"{name}, close {_price(market['last_bar']['close'])}", "bold"
        yield from ((f"  {line}", None) for line, _ in _market_lines(market, is_late=is_late, in_basket=True))
    if not any(market["position"] for market in summary["markets"].values()):
        yield "Positions: none", "bold"
    if summary["without_place"]:
        yield f"\nSignalled, but without a free place: {', '.join(summary['without_place'])}", None
    if summary["rebalance"]:
        yield "\nRebalance at the next open. The quantities assume that it equals the last close.", "bold"
        yield from _rows((f"{each['market']} ", _rebalancing(each)) for each in summary["rebalance"])
    elif not any(market["orders"] for market in summary["markets"].values()):
        yield f"\nEntries: none{' until the unfinished bar has closed' * is_late}", "bold"


def _rebalancing(trade: Facts) -> str:
    quantity = trade["quantity"]
    order = f"{'buy' if quantity > 0 else 'sell'} {_units(abs(quantity))}" if quantity else "no order"
    return f"{order}, for a weight of {trade['weight']:.1%}"


def _market_lines(summary: Facts, *, is_late: bool, in_basket: bool = False) -> _Lines:
    """In a basket, what a market does not have is not mentioned."""
    position, orders = summary["position"], summary["orders"]
    for fill in summary["at_close"]:
        done = f"{'bought' if fill['quantity'] > 0 else 'sold'} {_units(abs(fill['quantity']))}"
        yield f"At the last close: {done} at {_price(fill['price'])} ({fill['reason']})", "bold"
    if position:
        entry = f"{zoned_time_text(position['entry_time'])} at {_price(position['entry_price'])}"
        worth = f"worth {position['size']:.1%} of equity ({_units(position['quantity'])})"
        yield f"Position: {position['side']} since {entry}, {worth}", "bold"
        yield from _rows(() if position["exit"] else _holding(position))
    elif not in_basket:
        yield "Position: none", "bold"
    if position and position["exit"] and (is_late or position["exit"] != "rebalance"):  # or it would be ordered twice
        side = position["side"]
        what = (
            f"the {side} was to close at an open that has passed" if is_late else f"close the {side} at the next open"
        )
        yield f"Exit: {what}, since {_DUE[position['exit']]}", "bold"
    for order in orders:
        yield f"Entry: {_headline(order)}", "bold"
        yield from _rows(_entering(order))
    if len(orders) > 1:
        yield "The first of these two to fill cancels the other.", "bold"
    if orders or in_basket:
        return
    if is_late:
        yield "Entry: none until the unfinished bar has closed", "bold"
    else:
        wait = f", and a cooldown allows none for {_bars(summary['cooldown'])}" if summary["cooldown"] else ""
        yield f"Entry: none{wait}", "bold"


def _rows(rows: Iterable[tuple[str, str]]) -> Iterator[tuple[str, None]]:
    return ((f"  {label:<12}{text}", None) for label, text in rows)


def _holding(position: Facts) -> _Rows:
    for role in ("stop", "trail"):
        if position[role] is not None:
            yield role.capitalize(), _price(position[role])
    if position["trail_after"] is not None:
        yield "Trail", f"starts once the price has touched {_price(position['trail_after'])}"
    yield from _standing_targets(position)
    if position["break_even"] is not None:
        yield "Break-even", f"{_price(position['break_even'])}; {_BREAK_EVEN}"
    if (add := position["add"]) and add["price"] is not None and add["quantity"] > 0:
        what = f"{_verb(position)} {_units(add['quantity'])} with a {_ORDER_TYPES[add['type']]} order"
        yield "Add", f"{what} at {_price(add['price'])}; {_count(add['times_left'], 'add')} left"
    if position["ruin"] is not None and position["ruin"] > 0:  # a long that has borrowed nothing is ruined below zero
        yield "Ruin", f"{_price(position['ruin'])}; no equity is left there"
    if position["bars_left"] is not None:
        yield "Time", f"close at the open after {_bars(position['bars_left'])}"
    if position["session_end"]:
        yield "Session", f"close by {zoned_time_text(position['session_end'], in_full=True)}"


def _standing_targets(position: Facts) -> _Rows:
    left = position["quantity"]
    for target in position["targets"]:
        is_needed = target["quantity"] > 0 or left > 1e-9 * position["quantity"] or not position["quantity"]
        left -= 0 if target["bars_until_live"] else target["quantity"]
        if target["price"] is not None and is_needed:  # not if the nearer ones close it all
            is_part, wait = target["quantity"] < position["quantity"], target["bars_until_live"]
            part = f" for {_units(target['quantity'])}" if is_part else ""
            part += ", since its share is less than a lot" * (is_part and not target["quantity"])
            yield "Target", _price(target["price"]) + part + (f"; place it only after {_bars(wait)}" if wait else "")


def _verb(facts: Facts) -> str:
    return "buy" if facts["side"] == "long" else "sell short"


def _headline(order: Facts) -> str:
    if order["type"] != "market":
        how = f"with a {_ORDER_TYPES[order['type']]} order at {_price(order['price'])}"
        return f"{_verb(order)} {how}, good for {_bars(order['bars_left'])}"
    limits = {word: order[f"open_{word}"] for word in ("above", "below")}
    bounds = [f"{word} {_price(price)}" for word, price in limits.items() if price is not None]
    return f"{_verb(order)} at the next open" + (f", if that is {' and '.join(bounds)}" if bounds else "")


def _entering(order: Facts) -> _Rows:
    gain, loss = ("above", "below") if order["side"] == "long" else ("below", "above")
    if order["type"] != "market":
        yield "Signalled", f"{zoned_time_text(order['signal_time'])}; it replaces any earlier order"
    yield "Size", _size(order)
    if order["stop"]:
        yield "Stop", _level(order["stop"], f"{loss} the open")
    if order["trail"]:
        yield "Trail", _trail(order, gain, loss)
    for target in order["targets"]:
        part = f" for {target['share'] * 100:.4g}% of the position" if target["share"] < 1 else ""
        wait = f"; place it only {_bars(target['after'])} after the entry" if target["after"] else ""
        yield "Target", _level(target, f"{gain} the open") + part + wait
    if order["break_even"]:
        yield "Break-even", f"{_level(order['break_even'], f'{gain} the open')}; {_BREAK_EVEN}"
    if add := order["add"]:
        where = _level(add, f"{loss if add['against'] else gain} the last fill")
        amount = "as much again" if add["scale"] == 1 else f"{add['scale']:g} times its quantity"
        yield "Add", f"{where}, {amount}, up to {_count(add['times'], 'time')}"
    if order["max_hold"]:
        yield "Time", f"close at the open {_bars(order['max_hold'])} after the entry's"
    if order["session_end"]:
        end = zoned_time_text(order["session_end"], in_full=True)
        yield "Session", f"cancel the order, or close the position, by {end}"


def _size(order: Facts) -> str:
    size, most, risk = order["size"], order["max_size"], order["risk"]
    units = "" if order["quantity"] is None else _units(order["quantity"])
    if most is None:
        return units
    if order["type"] != "market":
        return f"{size:.1%} of equity ({units})" + (f", risking up to {risk:.2%}" if risk else "")
    rule = f"what loses {risk:.2%} of equity at the stop, up to {most:.1%}" if risk else f"{most:.1%} of equity"
    return rule if size is None else f"{rule} ({size:.1%}, or {units}, at the last close)"


def _trail(order: Facts, gain: str, loss: str) -> str:
    trail, after = order["trail"], order["trail_after"]
    if trail["kind"] != "price":
        text = _level(trail, f"{loss} the best price since the entry")
    else:
        text = "follows its series" if after else f"{_level(trail, '')} at first, and then follows its series"
    return f"{text}, once the price has touched {_level(after, f'{gain} the open')}" if after else text


def _level(level: Facts, where: str) -> str:
    if level["value"] is None:  # infinitely far
        return "none"
    if level.get("price") is not None:
        return _price(level["price"])
    if level["kind"] == "risk":
        return f"{level['value']:.6g} times the stop's distance {where}"
    return (
        f"{level['value'] * 100:.6g}% {where}" if level["kind"] == "fraction" else f"{_price(level['value'])} {where}"
    )


def _price(price: float) -> str:
    return price_text(price, 8)


def _units(quantity: float) -> str:
    return _count(quantity, "unit")


def _bars(count: int) -> str:
    return _count(count, "bar")


def _count(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'s' * (count != 1)}"
