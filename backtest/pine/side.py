"""One side's rules as pieces of Pine: its signals, the prices of its levels, and its quantity."""

from collections.abc import Callable
from typing import Any

from backtest.market.terms import Terms
from backtest.pine.expressions import Expression
from backtest.pine.inputs import formula_of, untraced
from backtest.pine.operators import number, truth
from backtest.pine.tracing import Trace
from backtest.strategy.specs import LevelSpec, SideSpec, TargetSpec
from features.series import Series

Namer = Callable[[Expression, str], str]
"""Gives an expression's variable, or its plain value. It is told the expression's role."""
GAIN, LOSS = 1, -1


class PineSide:
    def __init__(self, name: str, spec: SideSpec, trace: Trace, terms: Terms, timeframe: int, namer: Namer) -> None:
        self.name, self.id, self.spec, self.is_long = name, name.title(), spec, name == "long"
        self._trace, self._terms, self._timeframe, self._namer = trace, terms, timeframe, namer
        self.entry = self.condition(spec.entry, "entry")
        self.exit = self.condition(spec.exit.condition, "exit") if spec.exit else None
        self.has_plain_exit = bool(spec.exit and spec.exit.min_profit is None and not untraced(spec.exit.min_hold))
        self.waits = spec.limit or spec.trigger
        self.is_at_open = not (self.waits or spec.fills_at_close)
        """Its levels are measured from a price that is not known when the order is placed."""
        self.held = f"in{self.id}"
        self.closes = f"closes{self.id}" if spec.exit or spec.max_hold or spec.session or spec.add else None
        self.age = f"{name}Age"
        self.enters_again = bool(spec.max_hold or spec.add or (spec.exit and not self.has_plain_exit))
        """It can enter at the open at which it leaves."""
        self.takes_turns = bool(self.enters_again and (spec.stop or spec.targets or spec.trail))
        """Between two IDs, since the exit orders of a single one would go with the old position."""
        self.order_id = f"{name}Id" if self.takes_turns else f'"{self.id}"'

    def condition(self, operand: Any, role: str) -> str:
        return self._namer(truth(self._trace.on_chart(operand)).holds, f"{self.name} {role}")

    def number(self, spec: object, field: str, role: str = "") -> str:
        value = number(self._trace.on_chart(self._trace.argument(spec, field)))
        return self._namer(value, role or f"{self.name} {field}")

    def bars(self, spec: object, field: str) -> str:
        given = self._trace.argument(spec, field)
        return self._namer(self._trace.bars(given or 0, self._timeframe), f"{self.name} {field}")

    def session(self, part: str) -> str:
        assert self.spec.session
        return self._namer(getattr(self._trace.session(self.spec.session), part).holds, "")

    def sign(self, way: int) -> str:
        return "+" if (way == GAIN) == self.is_long else "-"

    def beyond(self, way: int) -> str:
        return ">" if self.sign(way) == "+" else "<"

    def nearest(self, way: int, prices: list[str]) -> str:
        """Of levels that lie that way."""
        return extreme("math.min" if self.sign(way) == "+" else "math.max", prices)

    def tightened(self, candidate: str) -> str:
        return f"{self.name}Stop := {'raised' if self.is_long else 'lowered'}({self.name}Stop, {candidate})"

    def value(self, level: LevelSpec, role: str, *, is_late: bool = False) -> str:
        """`is_late` reads it one bar after the signal."""
        value = self.number(level, "value", f"{role} {level.kind.replace('risk', 'multiple')}")
        return value + "[1]" * (is_late and isinstance(level.value, Series))

    def distance(self, level: LevelSpec, value: str, origin: str, risk: str = "") -> str:
        size = f"math.abs({origin})" if self.spec.quantity is not None else origin
        if level.kind == "risk":
            return risk if value == "1" else f"{value} * {risk}"
        return f"{value} * {size}" if level.kind == "fraction" else value

    def price(self, level: LevelSpec, value: str, way: int, origin: str, risk: str = "") -> str:
        price = (
            value if level.kind == "price" else f"{origin} {self.sign(way)} {self.distance(level, value, origin, risk)}"
        )
        return self.on_tick(price, self.sign(way))

    def on_tick(self, price: str, sign: str) -> str:
        return f"round{'Up' if sign == '+' else 'Down'}({price})" if self._terms.instrument.tick else price

    def mean_price(self) -> str:
        """With the slippage, which the script charges as commission."""
        costs, sign = self._terms.costs, self.sign(GAIN)
        spread = 0.0 if isinstance(costs.spread, str) else costs.spread
        moved = costs.slippage_ticks * (self._terms.instrument.tick or 0.0) + spread / 2
        share = f" * (1 {sign} {costs.slippage_bps / 10_000:.12g})" * bool(costs.slippage_bps)
        price = f"strategy.position_avg_price{share}" + f" {sign} {moved:.12g}" * bool(moved)
        return self.on_tick(price, sign) if share or moved else price

    def units(self, origin: str, stop: str) -> str:
        spec, equity = self.spec, "strategy.equity"
        if spec.quantity is not None:
            return self.limited([self.number(spec, "quantity")], equity)
        size = self.number(spec, "size")
        money = (
            equity if size == "1" else f"{f'math.min({size}, 1)' if isinstance(spec.size, Series) else size} * {equity}"
        )
        most = [f"unitsFor({money}, {self.number(spec, 'leverage')}, {origin})"]
        if spec.risk:
            most.append(f"unitsAtRisk({self.number(spec, 'risk')}, {origin}, {stop})")
        return self.limited(most, equity)

    def limited(self, most: list[str], equity: str, held: str = "") -> str:
        """The least of those, within the margin and in whole lots."""
        lot, margin = self._terms.instrument.lot, self._terms.instrument.margin
        units = extreme("math.min", most + ([f"{equity} / {margin:.12g}{held and f' - {held}'}"] if margin else []))
        if not lot or (units.isdigit() and int(units) % lot == 0):
            return units
        return f"math.floor({units} + 1e-9)" if lot == 1 else f"math.floor({units} / {lot:.12g} + 1e-9) * {lot:.12g}"

    def targets(self) -> list[tuple[str, TargetSpec]]:
        """Each with its role."""
        count = len(self.spec.targets)
        return [(f"target{at}" if count > 1 else "target", each) for at, each in enumerate(self.spec.targets, 1)]

    def percent(self, target: TargetSpec) -> str:
        share = self._trace.argument(target, "share")
        percent = round(100 * share, 10) if type(share) is float else 100 * share
        return self._namer(formula_of(percent), "target percent")

    @property
    def is_managed(self) -> bool:
        """Whether its exit orders change while the position is open."""
        spec = self.spec
        kinds = {each.kind for each in (spec.stop, *(each.level for each in spec.targets)) if each}
        is_stop_a_price = spec.stop and spec.stop.kind == "price"
        needs_open = self.is_at_open and ("fraction" in kinds or ("risk" in kinds and is_stop_a_price))
        return bool(needs_open or spec.trail or spec.break_even or spec.add or any(map(is_aged, spec.targets)))

    def refusals(self) -> list[str]:
        spec, parts = self.spec, [each for each in self.spec.targets if each.share < 1]
        found = {
            'max_hold with fill="close", since Pine then fills nothing at an open': spec.max_hold
            and spec.fills_at_close,
            "a target with a share together with add, since Pine shares out each entry": parts and spec.add,
            "a target with both share and after": any(map(is_aged, parts)),
            "targets whose shares sum to more than 1": sum(each.share for each in parts) > 1 + 1e-9,
        }
        return [what for what, is_there in found.items() if is_there]


def is_aged(target: TargetSpec) -> bool:
    return bool(untraced(target.after))


def extreme(function: str, values: list[str]) -> str:
    return values[0] if len(values) == 1 else f"{function}({', '.join(values)})"


def block(condition: str, lines: list[str]) -> list[str]:
    return [f"if {condition}", *(f"    {line}" for line in lines)] if condition and lines else lines


def all_of(*conditions: str | None) -> str:
    return " and ".join(filter(None, conditions))


def any_of(*conditions: str | None) -> str:
    """In parentheses, if there are several."""
    given = list(filter(None, conditions))
    return f"({' or '.join(given)})" if len(given) > 1 else "".join(given)
