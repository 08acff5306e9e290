"""An entry of the list: how an operation is spelt, and what makes its code."""

import ast
import builtins
import heapq
import math
import operator
import string
import types
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vertexflow.compiler import library
from vertexflow.compiler.numba.rules import Rule, Type

if TYPE_CHECKING:
    from vertexflow.compiler.numba.unit import Unit

NAMESPACE = {**vars(builtins), "np": np, "math": math, "heapq": heapq}  # what a spelling can call
_OPERATORS: dict[type, str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.MatMult: "matmul"},
    **{ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Not: "not_"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.Is: "is_", ast.IsNot: "is_not"},
}


class Method(NamedTuple):
    """Stands for a method where a function is expected. The owner is the first operand."""

    name: str


@dataclass(frozen=True)
class Attribute:
    """Stands for the reading of an attribute, such as `array.shape`."""

    name: str


class Operand(NamedTuple):
    kind: str  # a key of `operands.KINDS`
    keyword: str | None = None  # if it can be given only by keyword
    repeats: bool = False  # as `*kind`, which takes one operand or more


@dataclass(frozen=True)
class Call:
    """An operation in a program, with its operands in the order of the entry that it matched."""

    unit: "Unit"
    function: Any
    given: tuple[Type, ...]
    operands: tuple[Operand, ...]

    @property
    def positional(self) -> tuple[Type, ...]:
        return tuple(typ for typ, operand in zip(self.given, self.operands, strict=True) if not operand.keyword)

    @property
    def keywords(self) -> dict[str, Type]:
        return {operand.keyword: typ for typ, operand in zip(self.given, self.operands, strict=True) if operand.keyword}

    def python(self, function: Callable[..., Any], first: object = None) -> Rule:
        """Compiles a function of ours for these operands. It gets the constant `first` before them, if there is one."""
        return self.unit.call(function, self.positional, self.keywords, first=first)

    def written(self, expression: str, namespace: types.ModuleType = library) -> Rule:
        """Compiles an expression of a module's names, in which the operands are `a`, `b`, `c` and so on."""
        names = ", ".join(string.ascii_lowercase[: len(self.given)])
        return self.unit.call(self.unit.written(names, expression, namespace=namespace), self.given)


Maker = Callable[[Call], Rule]


class Operation(NamedTuple):
    spelling: str
    function: Hashable  # the function or operator, or a Method or an Attribute
    operands: tuple[Operand, ...]
    make: Maker


def listed(make: Maker, *spellings: str | Iterable[str]) -> list[Operation]:
    """Returns the entries for operations whose code `make` supplies."""
    texts = [text for group in spellings for text in ([group] if isinstance(group, str) else group)]
    return [Operation(text, *_parse(text), make) for text in texts]


def each(spelling: str, words: str) -> list[str]:
    """Spells an operation once for each word, which takes the place of `{}`."""
    return [spelling.format(word) for word in words.split()]


def by(function: Callable[..., Any]) -> Maker:
    """Has a function that is written in the Python that compiles do an operation."""
    return lambda call: call.python(function)


def written(expression: str, namespace: types.ModuleType = library) -> Maker:
    """Has an expression of the operands `a`, `b` and `c`, and of a module's names, do an operation."""
    return lambda call: call.written(expression, namespace)


def same_as(function: Hashable) -> Maker:
    """Compiles an operation as another listed one, such as `array.sum()` as `np.sum(array)`."""
    return lambda call: call.unit.required(function, call.positional, call.keywords)


def again(call: Call) -> Rule:
    """Compiles an operation as it is listed for the operands that its own were converted to."""
    return call.unit.required(call.function, call.positional, call.keywords)


def _parse(spelling: str) -> tuple[Hashable, tuple[Operand, ...]]:
    (statement,) = ast.parse(spelling).body
    function: Hashable
    operands: list[Any]
    match statement.value if isinstance(statement, ast.Expr) else statement:
        case ast.Assign([ast.Subscript(owner, index)], value):
            function, operands = operator.setitem, [owner, index, value]
        case ast.Delete([ast.Subscript(owner, index)]):
            function, operands = operator.delitem, [owner, index]
        case ast.Subscript(owner, index):
            function, operands = operator.getitem, [owner, index]
        case ast.AugAssign(target, sign, value):
            function, operands = getattr(operator, f"i{_OPERATORS[type(sign)].rstrip('_')}"), [target, value]
        case ast.Compare(item, [ast.In()], [container]):
            function, operands = operator.contains, [container, item]
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
            function, operands = getattr(operator, _OPERATORS[type(sign)]), [left, right]
        case ast.UnaryOp(sign, operand):
            function, operands = getattr(operator, _OPERATORS[type(sign)]), [operand]
        case ast.Attribute(owner, name):
            function, operands = Attribute(name), [owner]
        case ast.Call(ast.Attribute(ast.Name(kind) as owner, name), arguments, keywords) if not _is_module(kind):
            function, operands = Method(name), [owner, *arguments, *keywords]
        case ast.Call(callee, arguments, keywords):
            function, operands = eval(ast.unparse(callee), NAMESPACE), [*arguments, *keywords]
        case _:
            raise ValueError(f"{spelling!r} is not one operation")
    return function, tuple(map(_operand, operands))


def _is_module(name: str) -> bool:
    return isinstance(NAMESPACE.get(name), types.ModuleType)


def _operand(node: ast.expr | ast.keyword) -> Operand:
    if isinstance(node, ast.keyword):
        return Operand(ast.unparse(node.value), keyword=node.arg)
    if isinstance(node, ast.Starred):
        return Operand(ast.unparse(node.value), repeats=True)
    return Operand(ast.unparse(node))
