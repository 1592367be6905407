"""Pine expressions as a graph, in which equal ones are the same object."""

import math
import re
import unicodedata
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

CHOICE, OR, AND, COMPARISON, SUM, PRODUCT, SIGN, ATOM, NAME = range(9)
"""How tightly an expression binds. A form asks for a rank as in "{0:5}", and gets parentheses around a lower one."""
_RANKS = {"or": OR, "and": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "%": PRODUCT}
_RESULTS = {"+": "total", "-": "difference", "*": "scaled", "/": "ratio"}

NEVER, AT_FIRST, ANYWHERE = range(3)
"""Where a series may be missing."""


class Source(NamedTuple):
    """Other bars than the chart's, as `request.security` takes them."""

    symbol: "Expression"
    timeframe: "Expression"
    label: str
    is_longer: bool


@dataclass(frozen=True, eq=False)
class Expression:
    form: str
    args: tuple["Expression", ...]
    rank: int = ATOM
    kind: str = "float"
    hint: str = ""
    """For the name of its variable."""
    note: str = ""
    """A comment above its variable."""
    has_state: bool = False
    """It must run on every bar, so it cannot stand where Pine may skip it: after `and`, `or` or `?`."""
    is_series: bool = False
    missing: int = NEVER
    source: Source | None = None
    refusals: tuple[str, ...] = ()
    """What it needs that has no Pine."""


class Truth(NamedTuple):
    """A condition. Pine's cannot be missing, so there is one for each answer, and both are false where it is."""

    holds: Expression
    fails: Expression


_UNCLOSED = "A longer bar counts from its close. Until then the one before it does, so nothing repaints."
_made: WeakValueDictionary[object, Expression] = WeakValueDictionary()


def expression(form: str, *args: Expression, **fields: Any) -> Expression:
    """What is not given follows from the arguments. Series of different bars meet on the chart's."""
    sources = {each.source for each in args if each.is_series}
    if len(sources) > 1:
        args, sources = tuple(map(on_chart, args)), set()
    derived: dict[str, Any] = {
        "is_series": any(each.is_series for each in args),
        "missing": max((each.missing for each in args), default=NEVER),
        "source": next(iter(sources), None),
        "refusals": tuple(dict.fromkeys(what for each in args for what in each.refusals)),
    }
    made = Expression(form, args, **derived | fields)
    return _made.setdefault(tuple(vars(made).values()), made)


def call(function: str, *args: Expression, **fields: Any) -> Expression:
    return expression(f"{function}({', '.join('{}' for _ in args)})", *args, **fields)


def infix(a: Expression, sign: str, b: Expression, **fields: Any) -> Expression:
    rank = _RANKS.get(sign, COMPARISON)
    kind = "bool" if rank <= COMPARISON else "int" if a.kind == b.kind == "int" and sign != "/" else "float"
    # An `and` inside an `or` gets parentheses for the reader's sake.
    left, right = (COMPARISON, COMPARISON) if rank == OR else (rank, rank + (rank != AND))
    left = OR if rank == OR == a.rank else left
    fields = {"hint": _RESULTS.get(sign, "")} | fields
    return expression(f"{{:{left}}} {sign} {{:{right}}}", a, b, rank=rank, kind=kind, **fields)


def choice(condition: Expression, a: Expression, b: Expression, **fields: Any) -> Expression:
    kind = "bool" if a.kind == "bool" else "float"
    return expression(f"{{:{OR}}} ? {{:{OR}}} : {{}}", condition, a, b, rank=CHOICE, kind=kind, **fields)


def negative(x: Expression) -> Expression:
    return expression(f"-{{:{ATOM}}}", x, rank=SIGN, kind=x.kind)


def untrue(x: Expression) -> Expression:
    return expression(f"not {{:{ATOM}}}", x, rank=SIGN, kind="bool")


def earlier(x: Expression, bars: Expression) -> Expression:
    if not (x.is_series or bars.refusals):
        return x
    return expression(f"{{:{NAME}}}[{{}}]", x, bars, kind=x.kind, missing=max(x.missing, AT_FIRST), hint="previous")


def refused(what: str) -> Expression:
    return expression("na", refusals=(what,))


def literal(value: float) -> Expression:
    if isinstance(value, bool):
        return expression(str(value).lower(), kind="bool")
    if not math.isfinite(value):
        return expression("na", missing=ANYWHERE) if math.isnan(value) else refused("an infinite number")
    is_whole = value % 1 == 0 and abs(value) < 1e15
    digits = str(int(value)) if is_whole else repr(float(value))
    return expression(digits, rank=SIGN if value < 0 else ATOM, kind="int" if is_whole else "float")


def text(value: str) -> Expression:
    return expression(quoted(value).replace("{", "{{").replace("}", "}}"), kind="string")


def builtin(name: str, source: Source | None = None, **fields: Any) -> Expression:
    return expression(name, **{"rank": NAME, "is_series": True, "source": source} | fields)


def on_chart(x: Expression) -> Expression:
    """A series of other bars as the chart sees it: each value once its bar has closed."""
    if (source := x.source) is None:
        return x

    def request(value: Expression, more: str, hint: str) -> Expression:
        form = f"request.security({{}}, {{}}, {{:{NAME if value is x else ATOM}}}{more})"
        fields = {"kind": x.kind, "hint": hint, "has_state": True, "missing": max(x.missing, AT_FIRST)}
        return expression(form, source.symbol, source.timeframe, value, source=None, **fields)

    if not source.is_longer:
        return request(x, "", f"{source.label} on chart")
    # By itself, the first would show a bar that is still forming on a live chart, and the second would come a bar late.
    latest = request(x, "", f"latest {source.label}")
    before = request(earlier(x, literal(1)), ", lookahead = barmerge.lookahead_on", f"previous {source.label}")
    fields = {"rank": COMPARISON, "kind": "bool", "is_series": True, "has_state": True, "note": _UNCLOSED}
    closes = expression("time_close >= time_close({})", source.timeframe, hint=f"closes {source.label}", **fields)
    return choice(closes, latest, before, hint=f"closed {source.label}", has_state=True)


def plain(value: str) -> str:
    """Somebody's text on one line, with nothing that is invisible."""
    return " ".join("".join(each if each.isprintable() else " " for each in value).split())


def quoted(value: str) -> str:
    return '"' + plain(value).replace("\\", "\\\\").replace('"', '\\"') + '"'


def identifier(words: str) -> str:
    """In ASCII and camel case."""
    parts = re.findall(r"[A-Za-z0-9]+", unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode())
    name = "".join(each[0].upper() + each[1:] for each in parts)[:60]
    return name[0].lower() + name[1:] if name[:1].isalpha() else f"value{name}"
