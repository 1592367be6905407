"""A condition as the methods that a person would write for it, with its numbers as parameters."""

import re
from collections.abc import Iterator

from backtest.strategy.conditions.functions import FUNCTIONS
from backtest.strategy.conditions.language import CONSTANTS, Language
from backtest.strategy.conditions.terms import Call, Term, centre_of, compared, number_text, quoted, unit_of

LINE = 120
_STATES = {"<": "is_low", "<=": "is_low", ">": "is_high", ">=": "is_high", "==": "matches", "!=": "differs"}
_STATES |= {"cross_above": "crosses_up", "cross_below": "crosses_down"}
_TIMEFRAMES = {"1h": "hourly", "1d": "daily", "1w": "weekly"}


class Names:
    """Hands out names that nothing else in a scope has."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = set(taken)

    def new(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            name = f"{wanted}_{(number := number + 1)}"
        self._taken.add(name)
        return name


class ConditionWriter:
    def __init__(self, language: Language, text: str, attributes: Names, prefix: str) -> None:
        self._language, self._text, self._attributes, self._prefix = language, text, attributes, prefix
        self.declarations: list[str] = []
        """Of the parameters, a line each."""
        self._numbers = [self._declare(term) for term in language.terms(text)]

    def method(self, name: str, *, in_mirror: bool = False) -> list[str]:
        """Its lines, not indented."""
        head = f"def {name}(self, bars):"
        if self._text in CONSTANTS:
            return [head, f"    return {CONSTANTS[self._text]}"]
        terms = self._language.terms(self._text, in_mirror=in_mirror)
        variables = Names({"self", "bars", "f", "abs", *self._language.functions})
        sources = {each: variables.new(_source_name(*each)) for each in dict.fromkeys(t.source for t in terms) if each}
        lines = [f"{variable} = bars.{method}({quoted(argument)})" for (method, argument), variable in sources.items()]
        parts = []
        for term, (windows, number) in zip(terms, self._numbers, strict=True):
            bars, names = sources[term.source] if term.source else "bars", iter(windows)
            left, right = (each and self._call(each, bars, names) for each in (term.left, term.right))
            if number and in_mirror and (centre := centre_of(term, self._language.functions)) is not None:
                number = _reflected(number, centre, is_factor=right is not None)
            parts.append(variables.new(_term_name(term, bars)))
            start = f"{parts[-1]} =" if len(terms) > 1 else "return"
            lines += _statement(start, compared(str(left), term.comparison, number, right, "f."))
        lines += _conjunction(parts) if len(terms) > 1 else []
        return [head, *(f"    {line}" for line in lines)]

    def _declare(self, term: Term) -> tuple[list[str], str | None]:
        """What stands for each of its windows in turn, and for its number."""
        windows = [
            str(bars)
            if name == "shift" or bars == 1
            else self._parameter(f"{name}_window", "Window", max(bars // 2, 1), 2 * bars, bars)
            for call in (term.left, term.right)
            if call
            for name, bars in _windows(call)
        ]
        if term.number is None:
            return windows, None
        unit, number = unit_of(term.left, self._language.functions), term.number
        name = f"{term.left.name}_{'factor' if term.right else 'level'}"
        if unit.is_whole and number.is_integer():
            return windows, self._parameter(name, "Int", max(number - 2, min(number, 0)), number + 2, number)
        if term.comparison in ("==", "!=") or number == 0:
            return windows, number_text(number)
        reach = abs(number - (unit.centre or 0.0) or number) / 2
        low, high = (float(f"{each:.12g}") for each in (number - reach, number + reach))
        return windows, self._parameter(name, "Float", min(low, number), max(high, number), number)

    def _parameter(self, wanted: str, kind: str, *numbers: float) -> str:
        name, (low, high, default) = self._attributes.new(self._prefix + wanted), map(number_text, numbers)
        self.declarations.append(f"{name} = {kind}({low}, {high}, default={default})")
        return f"self.{name}"

    def _call(self, call: Call, bars: str, windows: Iterator[str]) -> str:
        args = [
            self._call(x, bars, windows) if isinstance(x, Call) else quoted(x) if isinstance(x, str) else next(windows)
            for x in call.args
        ]
        return self._language.functions[call.name].python.format(*args, bars=bars)


def _windows(call: Call) -> Iterator[tuple[str, int]]:
    """In the order of the text, each with its function's name."""
    for each in call.args:
        if isinstance(each, Call):
            yield from _windows(each)
        elif isinstance(each, int):
            yield call.name, each


def _reflected(number: str, centre: float, *, is_factor: bool) -> str:
    if not centre:
        return number.removeprefix("-") if number.startswith("-") or number == "0" else f"-{number}"
    text = f"{number_text(2 * centre)} - {number}"
    return f"({text})" if is_factor else text


def _source_name(method: str, argument: str) -> str:
    word = re.sub(r"[^a-z0-9]+", "_", argument.lower()).strip("_")[:20]
    return (
        _TIMEFRAMES.get(argument, f"bars_{word}")
        if method == "resample"
        else f"{word}_bars"
        if word[:1].isalpha()
        else "other"
    )


def _term_name(term: Term, bars: str) -> str:
    subject = term.left.name if bars == "bars" else f"{bars.removesuffix('_bars')}_{term.left.name}"
    if term.comparison is None:
        return f"in_{subject}" if term.left.name in FUNCTIONS else f"is_{subject}"
    return f"{subject}_{_STATES[term.comparison]}"


def _statement(start: str, expression: str) -> list[str]:
    """Inside a method of a class, so 8 columns in."""
    line = f"{start} {expression}"
    return [line] if len(line) + 8 <= LINE else [f"{start} (", f"    {expression}", ")"]


def _conjunction(parts: list[str]) -> list[str]:
    if len(lines := _statement("return", " & ".join(parts))) == 1 or len(lines[1]) + 8 <= LINE:
        return lines
    return ["return (", f"    {parts[0]}", *(f"    & {each}" for each in parts[1:]), ")"]
