"""A side's stop, targets, trail and adds as Pine orders. Rule numbers are those of docs/trading-rules.md."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from backtest.pine.side import GAIN, LOSS, PineSide, all_of, block, extreme, is_aged
from backtest.strategy.specs import AddSpec, LevelSpec
from features.series import Series

_MEASURED = ("distance", "fraction")


class Placed(NamedTuple):
    role: str
    level: LevelSpec
    way: int
    is_checked: bool = True
    """It must lie its own way from the origin, and not only be there."""


def levels_of(side: PineSide) -> list[Placed]:
    """Those that are set when a position begins. The stop is first, since others may be measured by it."""
    spec, trail = side.spec, side.spec.trail
    given = [("stop", spec.stop, LOSS), ("trail", trail and not trail.after and trail.level, LOSS)]
    given += [("trailStart", trail and trail.after, GAIN), ("breakEven", spec.break_even, GAIN)]
    found = [Placed(role, level, way) for role, level, way in given if level]
    return found + [Placed(role, each.level, GAIN, not is_aged(each)) for role, each in side.targets()]


def prices_from(side: PineSide, origin: str, stop: str, *, is_late: bool = False) -> dict[str, str]:
    """By role. `stop` is the variable that the stop's price will be in."""
    risk = f"({origin} - {stop})" if side.is_long else f"({stop} - {origin})"
    return {
        role: side.price(level, side.value(level, role, is_late=is_late), way, origin, risk)
        for role, level, way, _ in levels_of(side)
    }


def checks(side: PineSide, origin: str, prices: Mapping[str, str]) -> Iterator[str]:
    """Rule 3. Each is false where a value is missing."""
    for role, level, way, is_checked in levels_of(side):
        is_series = isinstance(level.value, Series)
        if not is_checked:
            yield f"not na({side.value(level, role)})" * is_series
        elif level.kind == "price":
            yield f"{prices[role]} {side.beyond(way)} {origin}"
        elif is_series or not level.value > 0:
            yield f"{side.value(level, role)} > 0"
    if (add := side.spec.add) and (isinstance(add.level.value, Series) or not add.level.value > 0):
        yield f"{side.value(add.level, 'add')} > 0"


def exits_in_ticks(side: PineSide) -> list[str]:
    """For an entry at the next open. A distance is in ticks from the fill, and a fraction is of the signal's close."""
    stop, risk = side.spec.stop, ""
    if stop and stop.kind == "price":
        risk = f"math.abs(close - {side.price(stop, side.value(stop, 'stop'), LOSS, 'close')})"
    elif stop:
        risk = side.on_tick(side.distance(stop, side.value(stop, "stop"), "close"), "+")
    prices, distances = {}, {}
    for role, level, way, _ in levels_of(side):
        if level.kind == "price":
            prices[role] = side.price(level, side.value(level, role), way, "close")
        else:
            distances[role] = side.on_tick(side.distance(level, side.value(level, role), "close", risk), "+")
    return exit_orders(side, prices, distances)


def exit_orders(
    side: PineSide, prices: Mapping[str, str], distances: Mapping[str, str], *, is_open: bool = False
) -> list[str]:
    """One for each partial target, and one for the rest. Both mappings are by role."""

    def arguments(roles: list[str], way: int, price: str, ticks: str) -> Iterator[str]:
        if given := [prices[role] for role in roles if role in prices]:
            yield f"{price} = {side.nearest(way, given)}"
        if given := [distances[role] for role in roles if role in distances]:
            yield f"{ticks} = {extreme('math.min', given)} / syminfo.mintick"

    def order(name: str, targets: list[str], *more: str, entry: str = side.order_id) -> list[str]:
        levels = [*arguments(["stop", "trail"], LOSS, "stop", "loss"), *arguments(targets, GAIN, "limit", "profit")]
        return [f"strategy.exit({', '.join([name, entry, *more, *levels])})"] if levels else []

    whole = [role for role, each in side.targets() if each.share == 1 and (is_open or not is_aged(each))]
    lines = []
    for role, each in side.targets():
        if each.share < 1:
            lines += order(f'"{side.id} {role}"', [role, *whole], f"qty_percent = {side.percent(each)}")
    lines += order(f'"{side.id} exit"', whole)
    if is_open and side.spec.add and (of_add := order('addId + " exit"', whole, entry="addId")):
        lines += [
            "for n = 1 to strategy.opentrades",
            f'    addId = "{side.id} add " + str.tostring(n)',
            f"    {of_add[0]}",
        ]
    return lines


def _variable(side: PineSide, role: str) -> str:
    return side.name + role[0].upper() + role[1:]


def _remembered(side: PineSide) -> dict[str, LevelSpec]:
    """The levels that are measured anew while the position is open, by their value at the signal."""
    spec, found = side.spec, dict[str, LevelSpec | None]()
    if spec.add:
        found = {role: each.level for role, each in side.targets()} if spec.add.against else {"stop": spec.stop}
        found["add"] = spec.add.level
    found["trail"] = spec.trail.level if spec.trail else None
    return {role: level for role, level in found.items() if level and level.kind in _MEASURED}


def _memory(side: PineSide, role: str, level: LevelSpec) -> str:
    is_kept = isinstance(level.value, Series) and level.kind in _MEASURED
    return _variable(side, role) + level.kind.title() if is_kept else side.value(level, role)


def state(side: PineSide, origin: str, *, is_late: bool = False) -> list[str]:
    """Sets the variables of a managed side as a position begins. One variable serves the stop and the trail."""
    spec, stop = side.spec, _variable(side, "stop")
    prices = prices_from(side, origin, stop, is_late=is_late)
    trail = prices.pop("trail", None)
    if not spec.stop and (spec.trail or spec.break_even):
        prices, trail = {"stop": trail or "na"} | prices, None
    lines = [f"{_variable(side, role)} := {price}" for role, price in prices.items()]
    for role, level in _remembered(side).items():
        if isinstance(level.value, Series):
            lines.append(f"{_memory(side, role, level)} := {side.value(level, role, is_late=is_late)}")
    return lines + ([side.tightened(trail)] if trail else [])


def declarations(side: PineSide) -> list[str]:
    prices = [f"var float {name} = na" for name in dict.fromkeys(line.split()[0] for line in state(side, "open"))]
    return prices + [f'var string {side.name}AddId = "{side.id} add 1"'] * bool(side.spec.add)


def management(side: PineSide) -> list[str]:
    """What a managed side does at each close at which it stays open."""
    spec, is_new = side.spec, "strategy.opentrades.entry_bar_index(0) == bar_index"
    lines = block(is_new, state(side, "open", is_late=True)) if side.is_at_open else []
    best, fill = "high" if side.is_long else "low", "strategy.opentrades.entry_price(0)"
    if spec.limit and (spec.break_even or spec.trail):  # rule 11
        lines += ["// The bar's extreme may have come before the limit was filled.", f"filledAt = {fill}"]
        lines.append(f"best = {is_new} and filledAt != open ? {side.nearest(LOSS, ['filledAt', 'close'])} : {best}")
        best = "best"
    lines += [*_adding(side), *_protecting(side, best)]
    prices = {"stop": _variable(side, "stop")} if spec.stop or spec.trail or spec.break_even else {}
    targets = {role: _variable(side, role) for role, _ in side.targets()}
    if aged := [(role, each) for role, each in side.targets() if is_aged(each)]:
        whole = [targets.pop(role) for role, each in side.targets() if each.share == 1 and not is_aged(each)]
        lines.append(f"float liveTarget = {side.nearest(GAIN, whole) if whole else 'na'}")
        for role, each in aged:
            nearer = f"liveTarget := {'lowered' if side.is_long else 'raised'}(liveTarget, {targets.pop(role)})"
            lines += block(f"{side.age} >= {side.bars(each, 'after')}", [nearer])
        targets[aged[0][0]] = "liveTarget"
    return lines + exit_orders(side, prices | targets, {}, is_open=True)


def _protecting(side: PineSide, best: str) -> Iterator[str]:
    """Rules 5, 14 and 28. A level that has been touched is set to na."""
    trail, start, even = side.spec.trail, _variable(side, "trailStart"), _variable(side, "breakEven")
    if trail:
        follow = side.tightened(side.price(trail.level, _memory(side, "trail", trail.level), LOSS, best))
        yield from block(f"{best} {side.beyond(GAIN)}= {start}", [f"{start} := na"]) if trail.after else ()
        yield from block(f"na({start})" if trail.after else "", [follow])
    if side.spec.break_even:
        yield from block(f"{best} {side.beyond(GAIN)}= {even}", [side.tightened(side.mean_price()), f"{even} := na"])


def _adding(side: PineSide) -> Iterator[str]:
    """Rule 29."""
    if not (add := side.spec.add):
        return
    yield "lastPrice = strategy.opentrades.entry_price(strategy.opentrades - 1)"
    moved = [f"meanPrice = {side.mean_price()}"] if add.against else []
    for role, level in _remembered(side).items():
        value = _memory(side, role, level)
        if role == "stop":
            moved.append(side.tightened(side.price(level, value, LOSS, "lastPrice")))
        elif role.startswith("target"):
            moved.append(f"{_variable(side, role)} := {side.price(level, value, GAIN, 'meanPrice')}")
    yield from block("strategy.opentrades > 1", moved) if len(moved) > add.against else ()
    yield from block(f"strategy.opentrades <= {side.number(add, 'times')}", list(_next_add(side, add)))


def _next_add(side: PineSide, add: AddSpec) -> Iterator[str]:
    """Each has an ID of its own, or the exit order of one that still waits could fill for those before it."""
    yield f'{side.name}AddId := "{side.id} add " + str.tostring(strategy.opentrades)'
    way, kind = (LOSS, "limit") if add.against else (GAIN, "stop")
    yield f"addPrice = {side.price(add.level, _memory(side, 'add', add.level), way, 'lastPrice')}"
    scale, held = side.number(add, "scale"), "math.abs(strategy.position_size)"
    wanted = f"{scale} * " * (scale != "1") + "math.abs(strategy.opentrades.size(strategy.opentrades - 1))"
    is_sized = side.spec.quantity is None
    units = side.limited([wanted, *["affordable"] * is_sized], "equityThere", held)
    if is_sized or "equityThere" in units:
        yield "equityThere = strategy.equity + strategy.position_size * (addPrice - close) * syminfo.pointvalue"
    if is_sized:
        leverage = side.number(side.spec, "leverage")
        yield f"tiedUp = {held} * addPrice * syminfo.pointvalue" + f" / {leverage}" * (leverage != "1")
        yield f"affordable = unitsFor(equityThere - tiedUp, {leverage}, addPrice)"
    yield f"units = {units}"
    order = f"strategy.order({side.name}AddId, strategy.{side.name}, units, {kind} = addPrice)"
    yield from block(all_of("units > 0", "addPrice > 0" * is_sized), [order])
