"""A strategy's own text with new defaults, and with its conditions written out. Discoveries and exports share it."""

import ast
import textwrap
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from backtest.discovery.methods import LINE, ConditionWriter, Names
from backtest.errors import InputError
from backtest.strategy.base import Params, Strategy, parameters_of
from backtest.strategy.code import StrategyCode, code_of
from backtest.strategy.conditions.terms import number_text, quoted
from backtest.strategy.loading import DISCOVERY_TEMPLATE
from backtest.strategy.parameters import Choice, Condition, Float, Int, Midway, Parameter, Range, Window
from backtest.strategy.rules import Add, Exit, Level, Rules, Side, Target, Trail
from features.durations import parse_duration

_LEVELS = {"stop_atr": "stop", "target_atr": "target", "trail_atr": "trail"}
_EXPORTS = {
    each.__name__
    for each in (Add, Choice, Condition, Exit, Float, Int, Level, Rules, Side, Strategy, Target, Trail, Window)
}


class _Edit(NamedTuple):
    """Replaces the bytes from `start` to `end` of the text in UTF-8, in which Python's parser counts."""

    start: int
    end: int
    text: str


def discovered_code(template: type[Strategy], params: Params, trained_until: datetime | None = None) -> StrategyCode:
    """The first of its files is the strategy, and any others are the modules that the template imports."""
    code = code_of(template)
    parameters: dict[str, Parameter[Any]] = parameters_of(template)
    if (code.origin, code.name) == ("builtin", DISCOVERY_TEMPLATE):
        code = replace(code, files={"discovered.py": _only_what_is_used(params)})
        parameters = {name: parameters[name] for name in ("entry", "exit") if f" {name} = Condition()" in code.text}
    classes = {code.class_name, *(each.__name__ for each in template.__mro__)}
    try:
        text = code.text if code.origin != "python" else textwrap.dedent(code.text)
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").rstrip() + "\n"
        text = _with_imports(_filled_in(text, classes, parameters, params, Names(set(dir(template)))))
        text = _dated(text, code.class_name, trained_until) if trained_until else text
    except (SyntaxError, UnicodeError) as error:
        raise InputError(f"The text of {template.__name__} cannot be read as Python in UTF-8: {error}.") from error
    return replace(code, origin="file", path=None, files=code.files | {next(iter(code.files)): text})


def _only_what_is_used(params: Mapping[str, Any]) -> str:
    """The built-in template, as it would have been written for these choices alone."""
    levels = {name: role for name, role in _LEVELS.items() if params[name] is not None}
    numbers = [
        f"{name} = Float({params[name] / 2:g}, {params[name] * 2:g}, default={params[name]:g})" for name in levels
    ]
    has_exit, hold = params["exit"] != "false", params["hold"]
    exits = [f'"{role}": Level.distance(self.{name} * atr)' for name, role in levels.items()]
    sides = {"long": "", "short": ".mirrored"} if params["side"] == "both" else {params["side"]: ""}
    orders = [
        f"{side} = Side(self.entry{how}(bars), {f'exit=self.exit{how}(bars), ' * has_exit}"
        f"{'**exits' if exits else 'max_hold=self.hold'})"
        for side, how in sides.items()
    ]
    rules = [
        *(
            ["atr = f.atr(bars, 14)", "exits = {", *(f"    {each}," for each in (*exits, '"max_hold": self.hold')), "}"]
            if exits
            else []
        ),
        *orders,
        f"return Rules({', '.join(f'{side}={side}' for side in sides)})",
    ]
    body = [
        *_docstring(params),
        "",
        "entry = Condition()",
        *(["exit = Condition()"] if has_exit else []),
        *numbers,
        f"hold = Window({max(hold // 2, 1)}, {2 * hold}, default={hold})",
        "",
        "def rules(self, bars):",
        *(f"    {line}" for line in rules),
    ]
    return "class Discovered(Strategy):\n" + textwrap.indent("\n".join(body), "    ") + "\n"


def _docstring(params: Mapping[str, Any]) -> list[str]:
    action = "Sell short" if params["side"] == "short" else "Buy"
    mirror = ", sell short in the opposite case, and do neither if both hold" * (params["side"] == "both")
    text = f"{action} when {params['entry']}{mirror}."
    return textwrap.wrap(
        '"""' + text.replace("\\", "\\\\").replace('""', '"\\"') + '"""', LINE - 4, break_long_words=False
    )


def _filled_in(
    text: str, classes: set[str], parameters: Mapping[str, Parameter[Any]], params: Params, attributes: Names
) -> str:
    """Declares those parameters anew, wherever one of those classes does."""
    tree, offsets = ast.parse(text), _line_starts(text)

    def edit(node: ast.stmt | ast.expr, new: str) -> _Edit:
        assert node.end_lineno and node.end_col_offset is not None  # noqa: PT018
        return _Edit(offsets[node.lineno] + node.col_offset, offsets[node.end_lineno] + node.end_col_offset, new)

    owners = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef) and node.name in classes]
    declared = {
        name: (owner, node) for owner in owners for node in owner.body if (name := _assigned(node)) in parameters
    }
    edits, methods = [], dict[ast.ClassDef, list[str]]()
    for name, (owner, node) in declared.items():
        indent, parameter = " " * node.col_offset, parameters[name]
        if not isinstance(parameter, Condition):
            edits.append(edit(node, f"{name} = {_declaration(parameter, params[name])}"))
            continue
        writer = ConditionWriter(parameter.language, str(params[name]), attributes, f"{name}_" * (name != "entry"))
        lines = ["", *writer.method(name)]
        if mirrors := [each for each in ast.walk(tree) if _is_mirror_of(each, name)]:
            mirror = attributes.new(f"mirrored_{name}")
            lines += ["", *writer.method(mirror, in_mirror=True)]
            edits += [edit(each, f"self.{mirror}") for each in mirrors if isinstance(each, ast.expr)]
        methods.setdefault(owner, []).extend(indent + line if line else "" for line in lines)
        assert node.end_lineno
        whole = _Edit(offsets[node.lineno], offsets[node.end_lineno + 1], "")
        edits.append(edit(node, f"\n{indent}".join(writer.declarations)) if writer.declarations else whole)
    if inherited := [name for name in parameters if name not in declared]:  # from another file, or by no plain line
        if not owners:
            raise InputError("Python kept no source for the strategy's class. Put it in a file of its own.")
        indent = " " * owners[-1].body[0].col_offset
        lines = [f"{indent}{name} = {_declaration(parameters[name], params[name])}" for name in inherited]
        methods.setdefault(owners[-1], []).extend(["", *lines])
    for owner, lines in methods.items():
        assert owner.end_lineno
        edits.append(_Edit(offsets[owner.end_lineno + 1], offsets[owner.end_lineno + 1], "\n".join(lines) + "\n"))
    return _edited(text, edits)


def _dated(text: str, class_name: str, time: datetime) -> str:
    """With `trained_until` as the first line of that class, or in the place of the one that it has."""
    offsets = _line_starts(text)
    *_, owner = (
        each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.ClassDef) and each.name == class_name
    )
    first = owner.body[min(ast.get_docstring(owner) is not None, len(owner.body) - 1)]
    line = f'{" " * first.col_offset}trained_until = "{time.isoformat()}"  # only later bars can test these rules\n'
    if old := next((each for each in owner.body if _assigned(each) == "trained_until"), None):
        return _edited(text, [_Edit(offsets[old.lineno], offsets[(old.end_lineno or 0) + 1], line)])
    start = offsets[min(each.lineno for each in (first, *getattr(first, "decorator_list", ())))]
    return _edited(text, [_Edit(start, start, f"{line}\n")])


def _assigned(node: ast.stmt) -> str:
    target = (
        node.targets[0] if isinstance(node, ast.Assign) else node.target if isinstance(node, ast.AnnAssign) else None
    )
    return target.id if isinstance(target, ast.Name) else ""


def _is_mirror_of(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Attribute) and ast.unparse(node) == f"self.{name}.mirrored"


def _declaration(parameter: Parameter[Any], value: Any) -> str:
    """With that default, and a range that holds it."""
    if isinstance(parameter, Choice):
        *options, default = (_literal(each, is_option=True) for each in (*parameter.options, value))
        return f"Choice([{', '.join(options)}], default={default})"
    if isinstance(parameter, Condition):
        return f"Condition(max_terms={parameter.max_terms}, default={value!r})"
    assert isinstance(parameter, Range)
    low, high = parameter.low, parameter.high
    if len({isinstance(each, str) for each in (low, high, value)}) == 1:  # bars and durations do not compare
        order = sorted((low, value, high), key=lambda each: parse_duration(each) if isinstance(each, str) else each)
        low, high = order[0], order[-1]
    is_stepped = parameter.step not in (None, 1) or (parameter.step == 1 and isinstance(low, float))
    more = f", step={_literal(parameter.step)}" * is_stepped + ", log=True" * (parameter.log and low > 0)
    kind = "Window" if isinstance(parameter, Window) else "Float" if isinstance(low, float) else "Int"
    default = f", default={_literal(value)}" * (not isinstance(value, Midway))  # that one depends on the calendar
    return f"{kind}({_literal(low)}, {_literal(high)}{default}{more})"


def _literal(value: Any, *, is_option: bool = False) -> str:
    if isinstance(value, str):
        return quoted(value)
    return number_text(value) if isinstance(value, float) and not is_option else repr(value)


def _with_imports(text: str) -> str:
    """It imports from `backtest` just what it now uses, and `features` if it needs that."""
    tree, offsets = ast.parse(text), _line_starts(text)
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    ours = [node for node in imports if isinstance(node, ast.ImportFrom) and node.module == "backtest"]
    bound = {each.asname or each.name for node in imports if node not in ours for each in node.names}
    bound |= {node.name for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    names = {ast.unparse(each) for node in ours for each in node.names if (each.asname or each.name) in used}
    names |= (used & _EXPORTS) - bound
    lines = "import features as f\n" * (
        "f" in used - bound
    ) + f"from backtest import {', '.join(sorted(names))}\n" * bool(names)
    places = [_Edit(offsets[node.lineno], offsets[(node.end_lineno or 0) + 1], "") for node in ours]
    if not places:
        at = offsets[(imports[-1].end_lineno or 0) + 1] if imports else 0
        places, lines = [_Edit(at, at, "")], lines + "\n\n" * (not imports)
    return _edited(text, [places[0]._replace(text=lines), *places[1:]])


def _line_starts(text: str) -> list[int]:
    """By the line's number, and one beyond the last."""
    starts = [0, 0]
    for line in text.encode().splitlines(keepends=True):
        starts.append(starts[-1] + len(line))
    return starts


def _edited(text: str, edits: list[_Edit]) -> str:
    content = text.encode()
    for start, end, new in sorted(edits, reverse=True):
        content = content[:start] + new.encode() + content[end:]
    return content.decode()
