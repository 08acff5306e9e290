"""Finds the entry for an operation in a program, or says why there is none."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Hashable
from typing import NamedTuple

from numba.core import types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import alternatives_of, dispatch, is_undecided
from vertexflow.compiler.numba.listed import (
    array_operations,
    container_operations,
    enums,
    function_operations,
    iterator_operations,
    math_operations,
    number_operations,
    records,
    refusals,
    stand_ins,
    table_operations,
    text_operations,
    time_operations,
    wide_operations,
)
from vertexflow.compiler.numba.listed.item_types import UNKNOWN_ITEMS
from vertexflow.compiler.numba.listed.operands import KINDS
from vertexflow.compiler.numba.listed.table import Call, Operand, Operation
from vertexflow.compiler.numba.native_types import MethodType
from vertexflow.compiler.numba.rules import Attribute, Method, Rule, Type, failing, identity, preparing, taking
from vertexflow.compiler.numba.value_types import EnumType, RecordType, Unknown, is_container, parts_of, with_parts

_FAMILIES = (
    number_operations, wide_operations, math_operations, text_operations, time_operations, table_operations,
    container_operations, iterator_operations, function_operations, array_operations,
)  # fmt: skip
OPERATIONS = [operation for family in _FAMILIES for operation in family.OPERATIONS]
_ENTRIES: dict[Hashable, list[Operation]] = {}  # in the order of the list, as the first that matches is taken
for _operation in OPERATIONS:
    _ENTRIES.setdefault(_operation.function, []).append(_operation)
_WHOLE = ("item", "key", "value", "single")  # the kinds of operand whose items an operation does not look at


class NotListed(Uncompilable):
    """No entry takes these operands."""


class _Binding(NamedTuple):
    """An operand of an entry, and the position of the value that a call passes for it."""

    position: int
    operand: Operand


def is_listed(function: object) -> bool:
    """Tells whether a function, a `Method` or an `Attribute` has an entry for any operands."""
    with contextlib.suppress(TypeError):  # of a constant that has no hash
        return function in _ENTRIES or function is dataclasses.replace
    return False


def rule_for(compilation: Compilation, function: Hashable, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
    """Returns the rule of a listed operation. Its code takes the values of `given`, and then those of `keywords`.

    If no entry takes an operand that can have several types, the operation is looked up for each of them. Failing that,
    it is looked up for what can stand in for an operand.
    """
    passed, names = (*given, *keywords.values()), list(keywords)
    stand_ins.refuse_change_of_constant(function, given)
    if rule := records.rule_for(compilation, function, given, keywords):
        return rule
    if rule := enums.rule_for(compilation, function, passed):
        return rule
    for operation in _ENTRIES.get(function, ()):
        bound = _bind(operation, len(given), names)
        if bound is not None and all(KINDS[operand.kind].accepts(passed[position]) for position, operand in bound):
            if not operation.takes_empty:
                looked_into = [passed[position] for position, operand in bound if operand.kind not in _WHOLE]
                _require_items(compilation, looked_into)
            return _make(compilation, operation, bound, passed)
    for position, typ in enumerate(passed):
        if is_undecided(typ):
            decided = functools.partial(_rule_once_decided, compilation, function, names, position)
            return dispatch(passed, position, decided, compilation.unify)
    for position in range(len(passed)):
        for conversion in stand_ins.conversions(compilation, function, passed, position):
            with contextlib.suppress(NotListed):
                conversions = [conversion if at == position else None for at in range(len(passed))]
                replaced = (*passed[:position], conversion.result, *passed[position + 1 :])
                return preparing(conversions, _required(compilation, function, names, replaced))
    raise NotListed(refusals.reason(function, given, keywords))


def _require_items(compilation: Compilation, operands: list[Type]) -> None:
    """Puts off an operation on a container whose items have no type yet. It takes those of a like operand, if any."""
    containers = [getattr(typ, "table", typ) for typ in operands if is_container(getattr(typ, "table", typ))]
    empty = [typ for typ in containers if any(isinstance(part, Unknown) for part in parts_of(typ))]
    for typ, other in itertools.product(empty, containers):
        if len(parts_of(typ)) == len(parts_of(other)):
            compilation.unify(typ, with_parts(typ, parts_of(other)))
    if empty:
        raise Uncompilable(UNKNOWN_ITEMS)


def _required(compilation: Compilation, function: Hashable, names: list[str], passed: tuple[Type, ...]) -> Rule:
    """Returns the rule for operands of which the last have these `names`."""
    count = len(passed) - len(names)
    return compilation.required(function, passed[:count], dict(zip(names, passed[count:], strict=True)))


def attribute(compilation: Compilation, owner: Type, name: str) -> Rule:
    """Returns the rule that reads an attribute of a program's value, or that binds one of its methods."""
    if records.has_method(owner, name):
        return identity(owner)._replace(result=MethodType(name, owner))
    if is_listed(Attribute(name)) or any(isinstance(typ, RecordType | EnumType) for typ in alternatives_of(owner)):
        try:
            return rule_for(compilation, Attribute(name), (owner,), {})
        except NotListed:
            if not is_listed(Method(name)):
                raise
    if name in ("__setitem__", "_replace") or is_listed(Method(name)):
        return identity(owner)._replace(result=MethodType(name, owner))
    raise NotListed(refusals.reason(Attribute(name), (owner,), {}))


def _bind(operation: Operation, positional: int, keywords: list[str]) -> list[_Binding] | None:
    """Pairs each of an entry's operands with its position in the call. Returns None if the call has another form."""
    bound: list[_Binding] = []
    operands = operation.operands
    if operation.any_keywords and keywords:
        named = [Operand(operands[-1].kind, keyword) for keyword in keywords]
        operands = (*(operand for operand in operands if not operand.keyword), *named)
    for operand in operands:
        names = [operand.keyword] if operand.keyword else KINDS[operand.kind].keywords
        if not operand.keyword and len(bound) < positional:
            stop = positional if operand.repeats else len(bound) + 1
            bound += [_Binding(position, operand) for position in range(len(bound), stop)]
        elif found := [keywords.index(name) for name in names if name in keywords]:
            bound.append(_Binding(positional + found[0], operand))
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
    try:
        return _required(compilation, function, names, passed)
    except NotListed:
        if passed[position] != types.none or any(entry.python_accepts_none for entry in _ENTRIES.get(function, ())):
            raise
        return failing(types.none, TypeError, "None is used where a value is needed")
