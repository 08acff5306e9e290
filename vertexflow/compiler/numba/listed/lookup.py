"""Finds the entry for an operation in a program, or says why there is none."""

import functools
import operator
from collections.abc import Hashable
from typing import NamedTuple

from numba.core import types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import dispatch, is_undecided
from vertexflow.compiler.numba.listed import array_operations, container_operations, number_operations
from vertexflow.compiler.numba.listed.operands import KINDS
from vertexflow.compiler.numba.listed.table import Call, Operand, Operation
from vertexflow.compiler.numba.native_types import OPAQUE, TEXT, MethodType, describe
from vertexflow.compiler.numba.rules import Attribute, Method, Rule, Type, failing, identity, taking

OPERATIONS = [*number_operations.OPERATIONS, *container_operations.OPERATIONS, *array_operations.OPERATIONS]
_ENTRIES: dict[Hashable, list[Operation]] = {}  # in the order of the list, as the first that matches is taken
for _operation in OPERATIONS:
    _ENTRIES.setdefault(_operation.function, []).append(_operation)
_NAMES: dict[Hashable, str] = {  # what a refusal calls these operations
    iter: "a loop",
    operator.getitem: "indexing",
    operator.setitem: "storing an item",
    operator.contains: "`in`",
}
_SIGNS: dict[Hashable, str] = {operator.is_: "is", operator.is_not: "is not", operator.eq: "==", operator.ne: "!="}


class NotListed(Uncompilable):
    """No entry takes these operands."""


class _Binding(NamedTuple):
    """An operand of an entry, and the position of the value that a call passes for it."""

    position: int
    operand: Operand


def is_listed(function: object) -> bool:
    """Tells whether a function, a `Method` or an `Attribute` has an entry for any operands."""
    return isinstance(function, Hashable) and function in _ENTRIES


def rule_for(compilation: Compilation, function: Hashable, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
    """Returns the rule of a listed operation. Its code takes the values of `given`, and then those of `keywords`.

    If no entry takes an operand that can have several types, the operation is looked up for each of them.
    """
    passed = (*given, *keywords.values())
    for operation in _ENTRIES.get(function, ()):
        bound = _bind(operation.operands, len(given), list(keywords))
        if bound is not None and all(KINDS[operand.kind].accepts(passed[position]) for position, operand in bound):
            return _make(compilation, operation, bound, passed)
    for position, typ in enumerate(passed):
        if is_undecided(typ):
            decided = functools.partial(_rule_once_decided, compilation, function, list(keywords), position)
            return dispatch(passed, position, decided, compilation.unify)
    raise NotListed(_reason(function, given, keywords))


def attribute(compilation: Compilation, owner: Type, name: str) -> Rule:
    """Returns the rule that reads an attribute of an array or a container, or that binds one of its methods."""
    if is_listed(Attribute(name)):
        return rule_for(compilation, Attribute(name), (owner,), {})
    if name == "__setitem__" or is_listed(Method(name)):
        return identity(owner)._replace(result=MethodType(name, owner))
    raise NotListed(f"the attribute {name!r} does not compile on {describe(owner)}")


def _bind(operands: tuple[Operand, ...], positional: int, keywords: list[str]) -> list[_Binding] | None:
    """Pairs each of an entry's operands with its position in the call. Returns None if the call has another form."""
    bound: list[_Binding] = []
    for operand in operands:
        names = [operand.keyword] if operand.keyword else KINDS[operand.kind].keywords
        if not operand.keyword and len(bound) < positional:
            stop = positional if operand.repeats else len(bound) + 1
            bound += [_Binding(position, operand) for position in range(len(bound), stop)]
        elif named := [keywords.index(name) for name in names if name in keywords]:
            bound.append(_Binding(positional + named[0], operand))
        else:
            return None
    return bound if len(bound) == positional + len(keywords) else None


def _make(compilation: Compilation, operation: Operation, bound: list[_Binding], passed: tuple[Type, ...]) -> Rule:
    """Returns an entry's rule, behind code that puts the operands in its order and converts them as their kinds say."""
    conversions = [KINDS[operand.kind].conversion(passed[position]) for position, operand in bound]
    positions = [binding.position for binding in bound]
    call = Call(
        compilation, operation.function, tuple(passed[at] for at in positions), tuple(each.operand for each in bound)
    )
    return taking(positions, call.prepared(conversions, operation.make))


def _rule_once_decided(
    compilation: Compilation, function: Hashable, names: list[str], position: int, passed: tuple[Type, ...]
) -> Rule:
    """Returns the rule for one of the types that the operand at `position` can have. The last operands have `names`."""
    count = len(passed) - len(names)
    try:
        return compilation.required(function, passed[:count], dict(zip(names, passed[count:], strict=True)))
    except NotListed:
        if passed[position] != types.none or any(entry.python_accepts_none for entry in _ENTRIES.get(function, ())):
            raise
        return failing(types.none, TypeError, "None is used where a value is needed")


def _reason(function: Hashable, given: tuple[Type, ...], keywords: dict[str, Type]) -> str:
    """Words the refusal of an operation that no entry takes."""
    if OPAQUE in given and function in number_operations.COMPARISONS:
        return "an id that is no integer is compared with a value: make that a vf.Id parameter"
    if TEXT in given and function in number_operations.COMPARISONS:
        return "text compiles only with == and != against other text"
    if function in (iter, list, sum, enumerate, zip) and any(isinstance(typ, types.Set) for typ in given):
        return "the order of a set does not compile: use sorted()"
    name = function.name if isinstance(function, Method | Attribute) else getattr(function, "__name__", "this call")
    what = _NAMES.get(function) or f"`{_SIGNS.get(function, name)}`"
    operands = [*map(describe, given), *(f"{keyword}={describe(typ)}" for keyword, typ in keywords.items())]
    return f"{what} does not compile for ({', '.join(operands)})"
