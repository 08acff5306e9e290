"""An entry of the list: how an operation is spelt, and what makes its code.

`listed(maker, *spellings)` returns an entry for each spelling. A spelling is one Python operation, in which each
operand is the name of a kind in `operands.KINDS`:

    "np.clip(numeric, numeric, none)"     a function of the builtins, or of a module in `NAMESPACE`
    "sorted(iterable, reverse=flag)"      an operand that is given by this keyword
    "zip(*iterable)"                      one operand or more
    "list.pop(integer)", "array.shape"    a method or an attribute, whose owner is the first operand
    "set | set", "dict[key] = item"       an operator, a store or a `del`
    "key in dict"                         a test, whose first operand is the container, as in `operator.contains`

An optional operand takes two spellings, one with it and one without. `each` spells several operations that are alike.

A maker is a function from a `Call`, which holds the types of the operands, to the `Rule` that emits the code. It raises
`Uncompilable` for types that it cannot serve. Most entries use one of these:

    by(own.rolled)           compiles a function of ours, which takes the same operands
    written("a[::-1]")       compiles an expression, in which the operands are `a`, `b`, `c` and so on
    same_as(np.sum)          compiles another listed operation
    by_numba()               takes Numba's code, where that does just what Python does
"""

import ast
import bisect
import builtins
import collections
import datetime
import functools
import heapq
import itertools
import math
import operator
import statistics
import string
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from vertexflow.compiler import library
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.rules import Attribute, Method, Rule, Type, preparing

_MODULES = (bisect, builtins, collections, datetime, functools, heapq, itertools, math, operator, statistics)
NAMESPACE = {**vars(builtins), "np": np, **{module.__name__: module for module in _MODULES}}  # what a spelling can call
_OPERATORS: dict[type, str] = {  # the name that each has in the module `operator`
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.MatMult: "matmul"},
    **{ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor"},
    **{ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Not: "not_"},
    **{ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"},
    **{ast.Is: "is_", ast.IsNot: "is_not"},
}


class Operand(NamedTuple):
    """One operand of a spelling."""

    kind: str  # a key of `operands.KINDS`
    keyword: str | None = None  # if it can be given only by keyword
    repeats: bool = False  # as `*kind`, which takes one operand or more


@dataclass(frozen=True)
class Call:
    """An operation in a program, with its operands in the order of the entry that it matched."""

    compilation: Compilation
    function: Any  # as in `Operation`; each maker knows what its own entries call
    given: tuple[Type, ...]  # the types of the operands, once their kinds have converted them
    operands: tuple[Operand, ...]

    @property
    def positional(self) -> tuple[Type, ...]:
        """Returns the types of the operands that the spelling gives without a keyword."""
        return tuple(typ for typ, operand in zip(self.given, self.operands, strict=True) if not operand.keyword)

    @property
    def keywords(self) -> dict[str, Type]:
        """Returns the types of the other operands, by their keywords."""
        return {operand.keyword: typ for typ, operand in zip(self.given, self.operands, strict=True) if operand.keyword}

    def with_types(self, *given: Type) -> "Call":
        """Returns the same call with operands of other types."""
        return replace(self, given=given)

    def prepared(self, conversions: Sequence[Rule | None], make: "Maker") -> Rule:
        """Converts each operand that has a conversion, and has `make` compile the call for the results."""
        given = [rule.result if rule else typ for rule, typ in zip(conversions, self.given, strict=True)]
        return preparing(conversions, make(self.with_types(*given)))

    def with_first_prepared(self, conversion: Rule, make: "Maker") -> Rule:
        """Does what `prepared` does, where only the first operand has a conversion."""
        return self.prepared([conversion, *(None for _ in self.given[1:])], make)

    def python(self, function: Callable[..., object], first: object = None) -> Rule:
        """Compiles a function of ours for these operands. It gets the constant `first` before them, if there is one."""
        return self.compilation.call(function, self.positional, self.keywords, first=first)

    def written(self, expression: str, namespace: types.ModuleType = library) -> Rule:
        """Compiles an expression of a module's names, in which the operands are `a`, `b`, `c` and so on."""
        names = ", ".join(string.ascii_lowercase[: len(self.given)])
        return self.compilation.call(self.compilation.written(names, expression, namespace=namespace), self.given)


Maker = Callable[[Call], Rule]


class Operation(NamedTuple):
    """An entry of the list."""

    spelling: str
    function: Hashable  # the function or operator, or a Method or an Attribute
    operands: tuple[Operand, ...]
    make: Maker
    python_accepts_none: bool = False
    takes_empty: bool = False
    any_keywords: bool = False


def listed(make: Maker, *spellings: str | Iterable[str], **options: bool) -> list[Operation]:
    """Returns the entries for operations whose code `make` supplies.

    If an operand turns out to be None and no entry takes that, compiled code raises a TypeError, as Python mostly
    would. Set `python_accepts_none` for a function such as `hash`, so that the program is interpreted instead.

    With `takes_empty`, the maker is also asked about a container whose items have no type yet. With `any_keywords`, the
    spelling's keywords are examples, for one or more of any name.
    """
    texts = [text for group in spellings for text in ([group] if isinstance(group, str) else group)]
    return [Operation(text, *_parse(text), make, **options) for text in texts]  # type: ignore[arg-type]


def each(spelling: str, words: str) -> list[str]:
    """Spells an operation once for each word, which takes the place of `{}`."""
    return [spelling.format(word) for word in words.split()]


def by(function: Callable[..., object]) -> Maker:
    """Returns a maker that compiles a function of ours, which takes the operands as the spelling gives them."""
    return lambda call: call.python(function)


def written(expression: str, namespace: types.ModuleType = library) -> Maker:
    """Returns a maker that compiles an expression of a module's names and of the operands `a`, `b`, `c` and so on."""
    return lambda call: call.written(expression, namespace)


def same_as(function: Hashable) -> Maker:
    """Returns a maker that compiles another listed operation, such as `np.sum(array)` for `array.sum()`."""
    return lambda call: call.compilation.required(function, call.positional, call.keywords)


def by_numba(*, lent: bool = False) -> Maker:
    """Returns a maker that takes Numba's own code. That may be `lent` its arrays if it keeps none of them."""
    return lambda call: call.compilation.numbas(call.function, call.given, lent=lent)


def fresh(make: Maker) -> Maker:
    """Returns a maker whose operation makes a new container, which may then be widened for the items that it gets."""
    return lambda call: make(call)._replace(is_fresh=True)


def again(call: Call) -> Rule:
    """Looks the operation up again, for the types to which the entry's kinds have converted its operands."""
    return call.compilation.required(call.function, call.positional, call.keywords)


def _parse(spelling: str) -> tuple[Hashable, tuple[Operand, ...]]:
    """Returns what a spelling calls, and its operands in the order in which that takes them."""
    (statement,) = ast.parse(spelling).body
    function: Hashable
    operands: list[ast.expr | ast.keyword]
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
