"""Translates Numba helpers to CUDA C, so that their arithmetic is written once.

It takes a small part of Python, in which C and Numba agree bit for bit, and refuses the rest: a variable keeps one
type, signed and unsigned integers never mix, and an index counts from 0. Types are named as in `prelude.cuh`.
The function `_name` becomes `py_name`. A NamedTuple becomes a struct, and a `Struct` a pointer to one. C works out
operands in any order, so a call that changes a `Struct` must not share a statement with a use of what it changes.
"""

import ast
import builtins
import inspect
import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from types import FunctionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from features.arrays import Floats, Ints
from features.jit import Struct, bits_of, copy, count_bits, float_of, lowest_bit, unlikely

INT, WORD, FLOAT, BOOL, VOID = "Int", "Word", "double", "bool", "void"
_ANNOTATIONS: dict[object, str] = {int: INT, float: FLOAT, bool: BOOL, type(None): VOID, Floats: f"Vector<{FLOAT}>"}
_ANNOTATIONS |= {Ints: f"Vector<{INT}>", Annotated[Ints, 2]: f"Matrix<{INT}>"}
_ANNOTATIONS |= {Annotated[NDArray[np.uint64], 3]: f"Cube<{WORD}>"}
_ARRAYS = ("Vector", "Matrix", "Cube")  # by their dimensions
_CASTS = {int: INT, float: FLOAT, bool: BOOL, np.uint64: WORD}
_BUILT_IN: dict[object, tuple[str, list[str], str]] = {
    abs: ("fabs", [FLOAT], FLOAT),
    math.sqrt: ("sqrt", [FLOAT], FLOAT),
    np.floor: ("floor", [FLOAT], FLOAT),
    bits_of: ("bits_of", [FLOAT], INT),
    float_of: ("__longlong_as_double", [INT], FLOAT),
    count_bits: ("count_bits", [WORD], INT),
    lowest_bit: ("lowest_bit", [WORD], INT),
    unlikely: ("bool", [BOOL], BOOL),
}
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_BITWISE = {ast.BitAnd: "&", ast.BitOr: "|", ast.LShift: "<<", ast.RShift: ">>"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


class TranslationError(TypeError):
    """A helper uses Python that the GPU might not follow exactly."""


class _Value(NamedTuple):
    code: str
    type: str


class Translator:
    """Collects functions, each after everything that it uses.

    `readers` are functions of an array of words and a number, which give that one of the NamedTuples laid out there.
    """

    def __init__(self, readers: Mapping[object, type] | None = None) -> None:
        self.readers = readers or {}
        self._parts: list[str] = []
        self._results: dict[tuple[object, tuple[str, ...]], str] = {}
        self.structs: dict[str, dict[str, str]] = {}
        self.lengths: dict[tuple[str, str], int] = {}
        """Of the arrays that lie inside a Struct, by its type and their field."""

    @property
    def source(self) -> str:
        return "\n".join(self._parts)

    def add(self, function: Callable[..., Any], types: Sequence[str] | None = None) -> str:
        """Translates a function for arguments of these types, by default the annotated ones. Returns its type."""
        hints = get_type_hints(function)
        result = self.type_of(hints.pop("return"))
        if result.endswith("*"):  # it might be one that the function made, and that ends with it
            raise TranslationError(f"{function.__name__} returns a Struct. Let it fill one that it is given.")
        key = function, tuple(map(self.type_of, hints.values()) if types is None else types)
        if key not in self._results:
            self._parts.append(_Function(self, function, key[1], result).source())
            self._results[key] = result
        return result

    def type_of(self, annotation: Any) -> str:
        if annotation in _ANNOTATIONS:
            return _ANNOTATIONS[annotation]
        if get_origin(annotation) is Annotated:  # an array of a Struct
            return f"Vector<{self.type_of(get_args(annotation)[1]).removesuffix('*')}>"
        if not (_is_struct(annotation) or hasattr(annotation, "_fields")):
            raise TranslationError(f"The type {annotation} has no counterpart in CUDA C.")
        name: str = annotation.__name__
        kind = f"{name}*" if _is_struct(annotation) else name
        if kind not in self.structs:
            fields = self.structs[kind] = {key: self.type_of(hint) for key, hint in _fields(annotation).items()}
            members = " ".join(self._member(kind, key, _fields(annotation)[key]) for key in fields)
            self._parts.append(f"struct {name} {{ {members} }};\n")
        return kind

    def _member(self, owner: str, field: str, annotation: Any) -> str:
        if owner.endswith("*") and get_origin(annotation) is Annotated:
            _, item, self.lengths[owner, field] = get_args(annotation)
            return f"{item.__name__} {field}[{self.lengths[owner, field]}];"
        return f"{self.structs[owner][field].removesuffix('*')} {field};"

    def spell_out(self, name: str, record: type) -> dict[str, str]:
        """A NamedTuple for a kernel's template: `name_parameters` take its `launch_arguments`, and `name` rebuilds it.

        An array of a Struct is passed as words, with a row for each item.
        """
        parameters, fields = [], []
        for field, kind in self.structs[self.type_of(record)].items():
            item, variable = kind.removeprefix("Vector<").removesuffix(">"), f"{name}_{field}"
            if item == kind:
                parameters.append(f"{kind} {variable}")
                fields.append(variable)
            else:
                parameters += f"{item if item in (FLOAT, INT) else WORD}* {variable}", f"{INT} {variable}_length"
                fields.append(f"{{({item}*){variable}, {variable}_length}}")
        return {f"{name}_parameters": ", ".join(parameters), name: f"{{{', '.join(fields)}}}"}


def launch_arguments(record: tuple[Any, ...]) -> list[Any]:
    """For the parameters of `Translator.spell_out`, from a NamedTuple whose arrays are on the card."""
    arguments = []
    for hint, value in zip(_fields(type(record)).values(), record, strict=True):
        arguments += [hint(value)] if hint in (int, float) else [value, value.shape[0]]
    return arguments


@cache
def _fields(record: type) -> dict[str, Any]:
    return inspect.get_annotations(record)


def _is_struct(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Struct)


class _Function:
    def __init__(self, owner: Translator, function: Callable[..., Any], types: Sequence[str], result: str) -> None:
        self._owner, self._function, self._result = owner, function, result
        (tree,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        assert isinstance(tree, ast.FunctionDef)
        self._body = tree.body[1:] if ast.get_docstring(tree) else tree.body
        self._parameters = list(inspect.signature(function).parameters)
        self._types = dict(zip(self._parameters, types, strict=True))
        self._storage: list[str] = []  # declares each Struct that the function makes

    def source(self) -> str:
        body = self._block(self._body)
        declared = [f"{kind} v_{name}" for name, kind in self._types.items()]
        count = len(self._parameters)
        head = f"DEVICE {self._result} {_c_name(self._function)}({', '.join(declared[:count])}) {{"
        return "\n".join([head, *(f"    {each}{{}};" for each in declared[count:] + self._storage), *body, "}\n"])

    def _refuse(self, node: ast.AST, why: str = "this construct is not supported") -> TranslationError:
        line = self._function.__code__.co_firstlineno + getattr(node, "lineno", 1) - 1
        where = f"{self._function.__code__.co_filename}, line {line}"
        return TranslationError(f"Cannot translate `{ast.unparse(node):.80}` to CUDA C ({where}): {why}.")

    def _block(self, statements: list[ast.stmt]) -> list[str]:
        return [f"    {line}" for statement in statements for line in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[str]:
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=value):
                values = self._several(value, len(targets))  # all are read before any is written
                reads = [f"{each.type} t{i} = {each.code};" for i, each in enumerate(values)]
                writes = [self._assign(target, _Value(f"t{i}", values[i].type)) for i, target in enumerate(targets)]
                return [f"{{ {' '.join(reads + writes)} }}"]
            case ast.Assign(targets=[target], value=value):
                return [self._assign(target, self._value(value))]
            case ast.AugAssign(target=target, op=op, value=value):
                return [self._assign(target, self._binary(node, op, self._value(target), self._value(value)))]
            case ast.If(test=test, body=body, orelse=orelse):
                lines = [f"if ({self._test(test)}) {{", *self._block(body)]
                return [*lines, "} else {", *self._block(orelse), "}"] if orelse else [*lines, "}"]
            case ast.While(test=test, body=body, orelse=[]):
                return [f"while ({self._test(test)}) {{", *self._block(body), "}"]
            case ast.For(target=target, iter=ast.Call(func=ast.Name(id="range"), args=[_] | [_, _] as ends), orelse=[]):
                start, stop = ["0", *(self._typed(end, INT) for end in ends)][-2:]
                head = f"for (Int i = {start}, stop = {stop}; i < stop; ++i) {{"
                return [head, f"    {self._assign(target, _Value('i', INT))}", *self._block(node.body), "}"]
            case ast.Return(value=value):
                return [f"return {self._typed(value, self._result) if value else ''};"]
            case ast.Expr(value=ast.Call(func=callee)) if hasattr(self._global(callee), "is_cpu_short_cut"):
                return []
            case ast.Expr(value=ast.Call() as call):
                return [f"{self._typed(call, VOID)};"]
            case ast.Break() | ast.Continue():
                return [f"{ast.unparse(node)};"]
        raise self._refuse(node)

    def _assign(self, target: ast.expr, value: _Value) -> str:
        if isinstance(target, ast.Name):
            self._types.setdefault(target.id, value.type)
        elif value.type.endswith("*"):
            raise self._refuse(target, "a Struct is copied with `copy`")
        elif not (isinstance(target, ast.Subscript) or self._is_in_struct(target)):
            raise self._refuse(target)
        place = self._value(target)
        widens = isinstance(target, ast.Subscript) and (place.type, value.type) == (FLOAT, INT)
        if place.type != value.type and not widens:
            raise self._refuse(target, f"it holds {place.type}, but is given {value.type}")
        return f"{place.code} = {value.code};"

    def _is_in_struct(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Attribute) and self._value(node.value).type.endswith("*")

    def _several(self, node: ast.expr, count: int) -> list[_Value]:
        match node:
            case ast.Tuple(elts=items) if len(items) == count:
                return [self._value(item) for item in items]
            case ast.IfExp(body=body, orelse=orelse):
                pairs = zip(self._several(body, count), self._several(orelse, count), strict=True)
                return [self._choice(node, *pair) for pair in pairs]
        raise self._refuse(node)

    def _choice(self, node: ast.IfExp, if_true: _Value, if_false: _Value) -> _Value:
        if if_true.type != if_false.type:
            raise self._refuse(node, f"one branch is {if_true.type} and the other {if_false.type}")
        return _Value(f"({self._test(node.test)} ? {if_true.code} : {if_false.code})", if_true.type)

    def _test(self, node: ast.expr) -> str:
        return self._typed(node, BOOL, INT, WORD)

    def _typed(self, node: ast.expr, *allowed: str) -> str:
        value = self._value(node)
        if value.type not in allowed:
            raise self._refuse(node, f"it is {value.type}, not {' or '.join(allowed)}")
        return value.code

    def _value(self, node: ast.expr) -> _Value:
        match node:
            case ast.Constant(value=constant):
                return self._literal(node, constant)
            case ast.Name(id=name) if name in self._types:
                return _Value(f"v_{name}", self._types[name])
            case ast.Attribute(value=record, attr=field) if re.split(r"\W", ast.unparse(record))[0] in self._types:
                return self._field(node, self._value(record), field)
            case ast.Attribute(value=ast.Call() as record, attr=field):
                return self._field(node, self._value(record), field)
            case ast.Name() | ast.Attribute():
                return self._literal(node, self._global(node))
            case ast.Subscript(value=array, slice=index):
                return self._element(node, self._value(array), index.elts if isinstance(index, ast.Tuple) else [index])
            case ast.BinOp(left=left, op=op, right=right):
                return self._binary(node, op, self._value(left), self._value(right))
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _COMPARISONS:
                a, b = self._value(left), self._value(right)
                self._common_type(node, a, b)
                return _Value(f"({a.code} {_COMPARISONS[type(op)]} {b.code})", BOOL)
            case ast.BoolOp(op=op, values=values):
                joint = " && " if isinstance(op, ast.And) else " || "
                return _Value(f"({joint.join(self._typed(each, BOOL) for each in values)})", BOOL)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return _Value(f"(!{self._test(operand)})", BOOL)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return _Value(f"(-{self._typed(operand, INT, FLOAT)})", self._value(operand).type)
            case ast.IfExp(body=body, orelse=orelse):
                return self._choice(node, self._value(body), self._value(orelse))
            case ast.Call(func=callee, args=args, keywords=[]):
                return self._call(node, self._global(callee), [self._value(arg) for arg in args])
            case ast.Call(func=callee, args=[], keywords=keywords):
                record, given = self._global(callee), {each.arg: each.value for each in keywords}
                if set(given) == set(getattr(record, "_fields", ())):
                    return self._call(node, record, [self._value(given[field]) for field in record._fields])
        raise self._refuse(node)

    def _field(self, node: ast.expr, record: _Value, field: str) -> _Value:
        kind = self._owner.structs.get(record.type, {}).get(field)
        if kind is None:
            raise self._refuse(node, f"{record.type} has no such field")
        code = f"{record.code}{'->' if record.type.endswith('*') else '.'}{field}"
        if length := self._owner.lengths.get((record.type, field)):
            return _Value(f"({kind}{{{code}, {length}}})", kind)
        return _Value(f"(&{code})" if kind.endswith("*") else code, kind)

    def _global(self, node: ast.expr) -> Any:
        """The object that a name such as STOP or np.inf stands for."""
        first, *rest = ast.unparse(node).split(".")
        known = vars(builtins) | self._function.__globals__
        if first not in known or first in self._function.__code__.co_varnames:
            raise self._refuse(node, "it is neither a variable that has a value here, nor a global")
        return reduce(getattr, rest, known[first])

    def _literal(self, node: ast.expr, value: object) -> _Value:
        if type(value) is bool:
            return _Value(str(value).lower(), BOOL)
        if type(value) is int and abs(value) < 2**63:
            return _Value(f"({value}LL)" if value < 0 else f"{value}LL", INT)
        if type(value) is float:
            text = repr(value).replace("nan", "MISSING").replace("inf", "UNBOUNDED")
            return _Value(f"({text})" if text.startswith("-") else text, FLOAT)
        raise self._refuse(node, "it is not a number")

    def _element(self, node: ast.expr, array: _Value, indices: list[ast.expr]) -> _Value:
        kind, _, item = array.type.removesuffix(">").partition("<")
        codes = [self._typed(index, INT) for index in indices]
        if kind in _ARRAYS[1:] and len(indices) == 1 and not codes[0].startswith("(-"):
            return _Value(f"{array.code}({codes[0]})", f"{_ARRAYS[_ARRAYS.index(kind) - 1]}<{item}>")
        if {"Vector": 1, "Matrix": 2}.get(kind) != len(indices) or any(code.startswith("(-") for code in codes):
            raise self._refuse(node, "an array takes one index for each dimension, counted from 0")
        code = f"{array.code}({', '.join(codes)})"
        return _Value(f"(&{code})", f"{item}*") if f"{item}*" in self._owner.structs else _Value(code, item)

    def _common_type(self, node: ast.AST, a: _Value, b: _Value) -> str:
        types = {a.type, b.type}
        if not (types <= {INT, FLOAT} or types == {WORD}):
            raise self._refuse(node, f"it mixes {a.type} and {b.type}")
        return FLOAT if FLOAT in types else a.type

    def _binary(self, node: ast.AST, op: ast.operator, a: _Value, b: _Value) -> _Value:
        if type(op) in _ARITHMETIC:
            kind = self._common_type(node, a, b)
            if isinstance(op, ast.Div) and kind != FLOAT:
                return _Value(f"(double({a.code}) / double({b.code}))", FLOAT)
            return _Value(f"({a.code} {_ARITHMETIC[type(op)]} {b.code})", kind)
        allowed = (INT, WORD, BOOL) if isinstance(op, ast.BitAnd | ast.BitOr) else (INT, WORD)
        if type(op) in _BITWISE and a.type == b.type and a.type in allowed:
            return _Value(f"{a.type}({a.code} {_BITWISE[type(op)]} {b.code})", a.type)
        raise self._refuse(node, f"this operator is not supported for {a.type} and {b.type}")

    def _call(self, node: ast.expr, callee: Any, args: list[_Value]) -> _Value:
        codes, types = ", ".join(arg.code for arg in args), [arg.type for arg in args]
        if callee in _CASTS and types in ([INT], [WORD], [FLOAT], [BOOL]):
            return _Value(f"{_CASTS[callee]}({codes})", _CASTS[callee])
        if callee in _BUILT_IN and types == _BUILT_IN[callee][1]:
            return _Value(f"{_BUILT_IN[callee][0]}({codes})", _BUILT_IN[callee][2])
        if callee in (min, max) and types in ([INT, INT], [FLOAT, FLOAT]):
            return _Value(f"python_{callee.__name__}({codes})", types[0])
        if callee is len and len(args) == 1 and types[0].startswith(("Vector", "Matrix")):
            return _Value(f"{codes}.length", INT)
        if callee is copy and len(args) == 2 and types[0] == types[1] and types[0].endswith("*"):
            return _Value(f"*{args[0].code} = *{args[1].code}", VOID)
        if callee in self._owner.readers and types == [f"Vector<{INT}>", INT]:
            row = self._owner.type_of(self._owner.readers[callee])
            return _Value(f"(({row}*){args[0].code}.data)[{args[1].code}]", row)
        if _is_struct(callee) and not args:
            name = f"s{len(self._storage)}"
            self._storage.append(f"{callee.__name__} {name}")
            return _Value(f"zeroed(&{name})", self._owner.type_of(callee))
        if hasattr(callee, "_fields") and types == list(self._owner.structs[self._owner.type_of(callee)].values()):
            return _Value(f"{callee.__name__}{{{codes}}}", callee.__name__)
        if isinstance(callee, FunctionType):
            return _Value(f"{_c_name(callee)}({codes})", self._owner.add(callee, types))
        raise self._refuse(node, f"this call is not supported for ({', '.join(types)})")


def _c_name(function: Callable[..., Any]) -> str:
    return f"py_{function.__name__.lstrip('_')}"
