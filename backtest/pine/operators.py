"""The operators of series in Pine, where a condition is never missing and is no number."""

from typing import Any

from backtest.pine.expressions import (
    ANYWHERE,
    AT_FIRST,
    NEVER,
    Expression,
    Truth,
    call,
    choice,
    earlier,
    infix,
    literal,
    on_chart,
    untrue,
)

Value = Expression | Truth

_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*"}
_COMPARISONS = {"less": ("<", ">"), "less_equal": ("<=", ">="), "equal": ("==", "==")}  # as it is, and swapped
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!="}
NA, ZERO, ONE = literal(float("nan")), literal(0), literal(1)


def certain(holds: Expression) -> Truth:
    return Truth(holds, untrue(holds))


def truth(x: Value) -> Truth:
    """A plain number stands for true or false."""
    return x if isinstance(x, Truth) else Truth(literal(x.form in ("1", "true")), literal(x.form in ("0", "false")))


def number(x: Value) -> Expression:
    if isinstance(x, Truth):
        return where(x, ONE, ZERO)
    return literal(int(x.form == "true")) if x.kind == "bool" else x


def binary(op: str, x: Value, other: Value, swap: bool) -> Value:
    """As the methods of a Series have them."""
    if op in _COMPARISONS:
        return compared(number(x), _COMPARISONS[op][swap], number(other))
    a, b = (other, x) if swap else (x, other)
    if op in ("and", "or"):
        return joined(truth(a), op, truth(b))
    a, b = number(a), number(b)
    return divided(a, b) if op == "divide" else infix(a, _ARITHMETIC[op], b)


def divided(a: Expression, b: Expression) -> Expression:
    """It is missing where the divisor is zero."""
    if b.form.lstrip("-")[0].isdigit() and b is not ZERO:
        return infix(a, "/", b)
    return call("divide", a, b, hint="ratio", missing=ANYWHERE if b.is_series else max(a.missing, AT_FIRST))


def compared(a: Expression, sign: str, b: Expression) -> Truth:
    if NA in (a, b):  # Pine does not compile a comparison with the word
        return Truth(literal(False), literal(False))
    return Truth(infix(a, sign, b), infix(a, _OPPOSITES[sign], b))


def joined(a: Truth, word: str, b: Truth) -> Truth:
    """One side alone can decide it, so it may be missing again after it has had a value."""
    missing = ANYWHERE if a.holds.missing or b.holds.missing else NEVER
    other = "or" if word == "and" else "and"
    return Truth(infix(a.holds, word, b.holds, missing=missing), infix(a.fails, other, b.fails, missing=missing))


def where(condition: Truth, a: Expression, b: Expression) -> Expression:
    if condition.holds.missing == NEVER or b is NA:
        return choice(condition.holds, a, b, **_missing(a, b))
    return choice(condition.holds, a, choice(condition.fails, b, NA), **_missing(a, b, condition.holds))


def _missing(*parts: Expression) -> dict[str, Any]:
    is_patchy = any(each.missing for each in parts[:2])
    return {"missing": ANYWHERE if is_patchy else max(each.missing for each in parts)}


def either(condition: Value, a: Value, b: Value, is_condition: bool) -> Value:
    if not is_condition:
        return where(truth(condition), number(a), number(b))
    yes, no = truth(condition)
    parts = zip(truth(a), truth(b), strict=True)
    return Truth(*(infix(infix(yes, "and", x), "or", infix(no, "and", y), missing=ANYWHERE) for x, y in parts))


def shifted(x: Value, bars: Expression) -> Value:
    return Truth(*(earlier(each, bars) for each in x)) if isinstance(x, Truth) else earlier(x, bars)


def crossed(a: Expression, sign: str, b: Expression) -> Truth:
    if a.is_series and b.is_series and a.source != b.source:  # the bar before is then the chart's
        a, b = on_chart(a), on_chart(b)
    before = compared(earlier(a, ONE), _OPPOSITES[sign], earlier(b, ONE))
    spelled = joined(compared(a, sign, b), "and", before)
    if ANYWHERE in (a.missing, b.missing):  # Pine's own cross looks back over a gap
        return spelled
    name, hint = ("ta.crossover", "crosses above") if sign == ">" else ("ta.crossunder", "crosses below")
    return spelled._replace(holds=call(name, a, b, kind="bool", has_state=True, hint=hint, missing=ANYWHERE))


def if_known(condition: Truth, x: Expression) -> Expression:
    """For what remembers a condition, and so has no value before that was first true in any case."""
    if condition.holds.missing != ANYWHERE:
        return x
    return choice(infix(condition.holds, "or", condition.fails), x, NA)
