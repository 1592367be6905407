"""The part of a script that trades. It runs at each close. Rule numbers are those of docs/trading-rules.md."""

from collections.abc import Iterator

from backtest.pine import levels
from backtest.pine.side import GAIN, LOSS, PineSide, all_of, any_of, block

_LAST = "strategy.closedtrades - 1"


def order_lines(sides: list[PineSide], *, is_bracket: bool) -> list[str]:
    lines = []
    for side in sides:
        if leaving := list(_position(side)):
            lines += ["", f"// Leaving a {side.name}", *leaving]
    lines += ["", "// Entering", *_readiness(sides)]
    against = {side: _against(side, [] if is_bracket else sides) for side in sides}
    for side in sides:
        lines += _lapsing(side, against[side])
    for side in sides:
        signal = all_of("canEnter", side.entry, *(f"not {each}" for each in against[side]))
        lines += _entry(side, signal, is_bracket=is_bracket)
    return lines


def _against(side: PineSide, rivals: list[PineSide]) -> list[str]:
    """Rules 3 and 9: the signals that refuse its entry, and cancel its order."""
    signals = [each.entry for each in rivals if each is not side] + [str(side.exit)] * side.has_plain_exit
    return [each for each in dict.fromkeys(signals) if each != "false"]


def _position(side: PineSide) -> Iterator[str]:
    spec = side.spec
    if not (side.closes or side.is_managed):
        return
    yield f"{side.held} = strategy.position_size {side.beyond(GAIN)} 0"
    reasons = _reasons(side)
    management = levels.management(side) if side.is_managed else []
    if any(side.age in line for line in (*reasons.values(), *management)):
        yield f"{side.age} = bar_index - strategy.opentrades.entry_bar_index(0){' + 1' * (not spec.fills_at_close)}"
    if side.takes_turns:
        yield f'var string {side.order_id} = "{side.id}"'
    yield from levels.declarations(side) if side.is_managed else ()
    if side.closes:
        yield from _closing(side, reasons)
    if management:
        yield from block(all_of(side.held, side.closes and f"not {side.closes}"), management)
    if spec.add:
        yield from ["else", f"    strategy.cancel({side.name}AddId)"]


def _reasons(side: PineSide) -> dict[str, str]:
    """Rules 2, 23 and 26: what closes it, other than a level."""
    spec, reasons = side.spec, {}
    if spec.session:  # the other two stand in for a last bar that is missing
        reasons["session"] = any_of(side.session("last"), side.session("first"), f"not {side.session('active')}")
    if spec.exit:
        mean = "strategy.position_avg_price"
        gain = f"(close - {mean})" if side.is_long else f"({mean} - close)"
        hold, profit = spec.exit.min_hold, spec.exit.min_profit
        reasons["signal"] = all_of(
            side.exit,
            None if hold is None else f"{side.age} >= {side.bars(spec.exit, 'min_hold')}",
            None if profit is None else f"{gain} / math.abs({mean}) > {side.number(spec.exit, 'min_profit')}",
        )
    if spec.max_hold:
        reasons["time"] = f"{side.age} >= {side.bars(spec, 'max_hold')}"
    if spec.add:
        reasons["stray add"] = f"strategy.opentrades.entry_id(0) != {side.order_id}"
    return reasons


def _closing(side: PineSide, reasons: dict[str, str]) -> Iterator[str]:
    def close(reason: str) -> str:
        start = "strategy.close_all(" if side.spec.add else f"strategy.close({side.order_id}, "
        return f'{start}comment = "{reason}"{", immediately = true" * (reason == "session")})'

    yield f"{side.closes} = {all_of(side.held, any_of(*reasons.values()))}"
    if len(reasons) == 1:
        yield from block(str(side.closes), [close(*reasons)])
        return
    lines = []
    for at, (reason, condition) in enumerate(reasons.items()):
        head = "else" if at == len(reasons) - 1 else f"{'else ' * (at > 0)}if {_bare(condition)}"
        lines += [head, f"    {close(reason)}"]
    yield from block(str(side.closes), lines)


def _bare(condition: str) -> str:
    return condition[1:-1] if condition.startswith("(") else condition


def _readiness(sides: list[PineSide]) -> Iterator[str]:
    """Rules 2, 15 and 24."""
    ready = [any_of("strategy.position_size == 0", *(side.closes for side in sides))]
    if cooling := [side for side in sides if side.spec.cooldown]:
        yield "var int readyAt = 0"
        yield "tradeEnded = strategy.closedtrades > strategy.closedtrades[1] and strategy.position_size == 0"
        ready.append("bar_index >= readyAt")
    for side in cooling:
        is_own = f"strategy.closedtrades.size({_LAST}) {side.beyond(GAIN)} 0" if len(sides) > 1 else None
        at_level = all_of("tradeEnded", side.closes and f"not {side.closes}[1]", is_own)
        ended = f"{side.closes} or ({at_level})" if side.closes else at_level
        yield from block(ended, [f"readyAt := bar_index + {side.bars(side.spec, 'cooldown')}"])
    if counting := [side for side in sides if side.spec.max_entries]:
        bar = "bar_index - 1" if sides[0].spec.fills_at_close else "bar_index"
        yield "var int entries = 0"
        yield f"lastEntry = strategy.closedtrades.entry_bar_index({_LAST})"
        yield "enteredAt = strategy.opentrades > 0 ? strategy.opentrades.entry_bar_index(0) : lastEntry"
        yield f"entries := {counting[0].session('first')} ? 0 : enteredAt == {bar} ? entries + 1 : entries"
    yield f"canEnter = {_bare(ready[0]) if len(ready) == 1 else all_of(*ready)}"


def _lapsing(side: PineSide, against: list[str]) -> list[str]:
    """Rule 9."""
    if not side.waits:
        return []
    cancel = f"strategy.cancel({side.order_id})"
    if side.spec.expires is None:
        return [cancel]
    ends = [f"bar_index >= {side.name}Expiry", side.entry, *against]
    ends += [side.session("last"), f"not {side.session('active')}"] if side.spec.session else []
    return [f"var int {side.name}Expiry = 0", *block(_bare(any_of(*ends)), [cancel])]


def _entry(side: PineSide, signal: str, *, is_bracket: bool) -> list[str]:
    spec, origin, lines = side.spec, "price" if side.waits else "close", []
    if spec.max_entries:
        signal = all_of(signal, f"entries < {side.number(spec, 'max_entries')}")
    if level := side.waits:
        role, way = ("limit", LOSS) if spec.limit else ("trigger", GAIN)
        lines.append(f"price = {side.price(level, side.value(level, role), way, 'close')}")
    prices = levels.prices_from(side, origin, "stopLevel")
    if not side.is_at_open:
        lines += [f"{role}Level = {price}" for role, price in prices.items() if role not in ("trailStart", "breakEven")]
        prices |= {role: f"{role}Level" for role in prices if role not in ("trailStart", "breakEven")}
    stops = [prices[role] for role in ("stop", "trail") if role in prices]
    lines.append(f"units = {side.units(origin, side.nearest(LOSS, stops) if stops else '')}")
    has_price = None if not side.waits else ("price > 0" if spec.quantity is None else "not na(price)")
    is_counted = lines[-1].removeprefix("units = ").isdigit()
    checks = dict.fromkeys([None if is_counted else "units > 0", has_price, *levels.checks(side, origin, prices)])
    return block(signal, [*lines, *block(all_of(*checks), _placing(side, prices, is_bracket=is_bracket))])


def _placing(side: PineSide, prices: dict[str, str], *, is_bracket: bool) -> list[str]:
    spec, start = side.spec, f"{side.order_id}, strategy.{side.name}, units"
    lines = [
        "// Under the ID of a position that is closing, the new one would lose its exit orders.",
        f'{side.order_id} := {side.held} and {side.order_id} == "{side.id}" ? "{side.id} again" : "{side.id}"',
    ] * side.takes_turns
    if side.waits:
        group = ', oca_name = "Bracket", oca_type = strategy.oca.cancel' * is_bracket
        start += f", {'limit' if spec.limit else 'stop'} = price{group}"
    # strategy.entry would size a waiting order to reverse a position that is about to close.
    lines.append(f"strategy.{'order' if side.waits else 'entry'}({start})")
    if side.is_at_open:
        return lines + levels.exits_in_ticks(side)
    if spec.expires is not None:
        lines.append(f"{side.name}Expiry := bar_index + {side.bars(spec, 'expires')}")
    lines += levels.exit_orders(side, prices, {})
    return lines + (levels.state(side, "price" if side.waits else "close") if side.is_managed else [])
