"""The rules for dataclasses, and for their methods and those of enums, which follow from the class and not a list."""

import dataclasses
import inspect
import operator
import typing
from collections.abc import Hashable
from types import FunctionType
from typing import Any

from numba.core import types

from vertexflow.compiler.advice import name_of
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.attributes import class_attribute
from vertexflow.compiler.numba.blocks import box_address, new_record, record_members
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import alternatives_of
from vertexflow.compiler.numba.listed.displays import empty_rule
from vertexflow.compiler.numba.native_types import BOOL, UNKNOWN_NAME, describe
from vertexflow.compiler.numba.operations import COMPARISONS, out_of_place
from vertexflow.compiler.numba.rules import (
    Attribute,
    Builder,
    Context,
    Method,
    Rule,
    Type,
    Value,
    constant_rule,
    converting,
    failing,
    identity,
    keep,
    null_rule,
    returning,
    taking,
    then,
)
from vertexflow.compiler.numba.shaped_types import type_of_shape
from vertexflow.compiler.numba.value_types import EnumType, RecordType, is_container, nested_types
from vertexflow.compiler.origins import is_platform, is_platform_class
from vertexflow.model.annotations import signature_of
from vertexflow.model.shapes import compared_names, is_frozen, is_generated, is_record_class, shape_of

_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
_WITH_SPECIAL_METHODS = (len, bool, abs, int, float, str, repr, round)


def _users_method(typ: Type, name: str) -> FunctionType | None:
    """Returns the function of this name that the user has written in the class of a record or an enum, if any."""
    if not isinstance(typ, RecordType | EnumType) or name in getattr(typ, "names", ()):
        return None
    found = inspect.getattr_static(typ.cls, name, None)
    is_users = isinstance(found, FunctionType) and not is_generated(found) and not is_platform(found.__globals__)
    return found if is_users else None


def has_method(owner: Type, name: str) -> bool:
    """Tells whether a value can be a record or an enum's member with such a method."""
    return any(_users_method(typ, name) for typ in alternatives_of(owner))


def rule_for(
    compilation: Compilation, function: Hashable, given: tuple[Type, ...], keywords: dict[str, Type]
) -> Rule | None:
    """Returns the rule for an operation that makes a record or has one as an operand, or None for any other."""
    if isinstance(function, type) and not (is_platform_class(function) or hasattr(function, "__members__")):
        return _construction(compilation, function, given, keywords)
    if (
        function in (dataclasses.replace, Method("_replace"))
        and len(given) == 1
        and hasattr(given[0], "fields" if isinstance(function, Method) else "names")
    ):
        return _replacement(compilation, given[0], keywords)
    if not any(isinstance(typ, RecordType | EnumType) for typ in given):
        return None
    owner = given[0]
    if isinstance(function, Method) and (method := _users_method(owner, function.name)):
        return compilation.call(method, given, keywords)
    if isinstance(function, Method | Attribute):
        return _attribute(compilation, owner, function) if isinstance(owner, RecordType) else None
    if not keywords and (rule := _special_method(compilation, function, given)):
        return rule
    if function is bool and isinstance(owner, RecordType):
        if hasattr(owner.cls, "__len__"):
            return compilation.call(compilation.written("x", "len(x) > 0"), given)
        return constant_rule(True)
    if len(given) == 2 and all(isinstance(typ, RecordType) for typ in given):
        return _comparison(compilation, function, *given)
    return None


def _attribute(compilation: Compilation, owner: RecordType, wanted: Method | Attribute) -> Rule | None:
    name = wanted.name
    if not hasattr(owner.cls, name) and name not in owner.names:
        if hasattr(owner.cls, "__post_init__"):  # which may have added it
            raise Uncompilable(f"{name!r} is no field of {owner.spelling}: declare it there")
        return failing(types.none, AttributeError, f"{owner.spelling!r} object has no attribute {name!r}")
    if isinstance(wanted, Method):
        return None
    if name not in owner.names:
        return class_attribute(compilation, owner, owner.cls, name)
    position = owner.names.index(name)
    typ = owner.parts[position]
    return Rule(typ, lambda c, b, values: keep(c, b, typ, record_members(c, b, owner, values[0])[position]))


def _special_method(compilation: Compilation, function: Any, given: tuple[Type, ...]) -> Rule | None:
    """Returns the call of a method such as `__add__` that the user has written for an operator."""
    if getattr(function, "__module__", None) != "_operator" and function not in _WITH_SPECIAL_METHODS:
        return None
    name, plain = function.__name__.rstrip("_"), out_of_place(function).__name__.rstrip("_")
    for candidate in (name, plain):
        if method := _users_method(given[0], f"__{candidate}__"):
            return compilation.call(method, given)
    if len(given) != 2:
        return None
    if function is operator.ne and any(_users_method(typ, "__eq__") for typ in given):
        return compilation.call(compilation.written("a, b", "not a == b"), given)
    derived = getattr(getattr(given[0], "cls", None), f"__{name}__", None)
    if inspect.isfunction(derived) and derived.__module__ == "functools":
        written = derived.__code__.co_name[-2:]  # of a name such as `_gt_from_lt`
        return compilation.call(compilation.written("a, b", _from_total_ordering(name, written)), given)
    if not is_generated(derived) and (method := _users_method(given[1], f"__{_MIRRORED.get(plain, f'r{plain}')}__")):
        return taking([1, 0], compilation.call(method, given[::-1]))
    return None


def _from_total_ordering(wanted: str, written: str) -> str:
    """Returns the expression by which `functools.total_ordering` derives one comparison from another."""
    test = f"a {COMPARISONS[getattr(operator, written)]} b"
    test = test if wanted[0] == written[0] else f"not {test}"
    takes_equal = (written[1] == "e") == (wanted[0] == written[0])  # whether the test holds for equal values
    if takes_equal == (wanted[1] == "e"):
        return test
    return f"{test} and a != b" if takes_equal else f"{test} or a == b"


def _comparison(compilation: Compilation, function: Any, a: RecordType, b: RecordType) -> Rule | None:
    """Compiles the comparisons that `dataclass` has generated, and `is` for records that are held by reference."""
    if function in (operator.is_, operator.is_not) and a.is_boxed and a == b:
        sign = "==" if function is operator.is_ else "!="
        return Rule(
            BOOL, lambda c, builder, values: builder.icmp_unsigned(sign, *(builder.extract_value(v, 0) for v in values))
        )
    is_equality = function in (operator.eq, operator.ne)
    if function not in COMPARISONS:
        return None
    method = "__eq__" if is_equality else f"__{function.__name__}__"
    if not is_generated(getattr(a.cls, method)):
        return None
    if a.cls is not b.cls:
        return constant_rule(function is operator.ne) if is_equality else None
    owner = next(cls for cls in a.cls.__mro__ if method in vars(cls))
    left, right = ("".join(f"{side}.{name}, " for name in compared_names(owner)) for side in "ab")
    return compilation.call(compilation.written("a, b", f"({left}) {COMPARISONS[function]} ({right})"), (a, b))


def _construction(compilation: Compilation, cls: Any, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
    if not is_record_class(cls):
        raise Uncompilable(f"the class {name_of(cls)} does not compile: make it a dataclass")
    fields, signature = dataclasses.fields(cls), signature_of(cls.__init__)
    parameters = set(list(signature.parameters)[1:])
    if not is_generated(cls.__init__) or parameters != {each.name for each in fields if each.init}:
        raise Uncompilable(
            f"{cls.__name__} has an `__init__` of its own or an InitVar: use `__post_init__` or a function"
        )
    operands = [identity(typ, position) for position, typ in enumerate((*given, *keywords.values()))]
    try:
        bound = signature.bind(
            None, *operands[: len(given)], **dict(zip(keywords, operands[len(given) :], strict=True))
        )
    except TypeError as error:
        raise Uncompilable(f"{cls.__name__}(): {error}", mistake=True) from None
    members = []
    for field in fields:
        declared = _declared_type(compilation, cls, field.name)
        rule = bound.arguments.get(field.name) or _default(compilation, cls, field, declared)
        members.append(returning(_member_type(compilation, cls, field.name, rule.result, declared), rule))
    typ = RecordType(cls, tuple(member.result for member in members), compilation.items.is_boxed(cls))
    made = Rule(typ, lambda c, b, values: new_record(c, b, typ, [member.code(c, b, values) for member in members]))
    if not hasattr(cls, "__post_init__"):
        return made
    return then(made, compilation.call(compilation.written("x", "(x.__post_init__(), x)[1]"), (typ,)))


def _declared_type(compilation: Compilation, cls: type, name: str) -> Type | None:
    try:
        shape = shape_of(typing.get_type_hints(cls)[name])
    except NameError:
        return None
    return type_of_shape(compilation, shape) if shape else None


def _default(compilation: Compilation, cls: type, field: dataclasses.Field[object], declared: Type | None) -> Rule:
    """Returns the rule that gives a member its value where the call does not."""
    factory: Any = field.default_factory
    if field.default is not dataclasses.MISSING:
        return compilation.constant(field.default)
    if declared and is_container(declared) and factory is getattr(declared, "cls", list):
        return empty_rule(declared)
    if factory is not dataclasses.MISSING:
        return taking([], compilation.required(factory, ()))
    if declared is None or any(is_container(part) or isinstance(part, RecordType) for part in nested_types(declared)):
        raise Uncompilable(f"{cls.__name__}.{field.name} starts without a value: give it a default")
    return null_rule(declared)  # until `__post_init__` sets it


def _member_type(compilation: Compilation, cls: type, name: str, given: Type, declared: Type | None) -> Type:
    """Returns the type that a new record holds a member as, which is the declared one if that changes no value."""
    if declared and UNKNOWN_NAME.search(str(given)):
        compilation.unify(declared, given)
        compilation.items.require_known(given)
    if declared and compilation.can_convert(given, declared):
        return declared
    if declared and compilation.items.is_boxed(cls):
        raise _mismatch(compilation, cls, name, given, declared)
    return compilation.items.held(given)


def _mismatch(compilation: Compilation, cls: type, name: str, given: Type, held: Type) -> Uncompilable:
    """Notes that two types have met in a member, for the next attempt, and returns the error to raise."""
    compilation.items.note(given, held)
    return Uncompilable(
        f"{cls.__name__}.{name} holds {describe(held)}, and is given {describe(given)}: keep it to one type"
    )


def _replacement(compilation: Compilation, record: Type, changes: dict[str, Type]) -> Rule:
    """Compiles `dataclasses.replace`, and the `_replace` of a named tuple."""
    cls = getattr(record, "instance_class", None) or record.cls
    names = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls) if field.init]
    arguments = ", ".join(
        f"{name}={name if name in changes else f'_old.{name}'}" for name in dict.fromkeys([*names, *changes])
    )
    function = compilation.written(", ".join(["_cls", "_old", *changes]), f"_cls({arguments})")
    return compilation.call(function, (record,), changes, first=cls)


def set_member(compilation: Compilation, owner: Type, name: str, given: Type) -> Rule:
    """Returns the rule for `owner.name = value`, where the owner is no vertex or edge."""

    def for_one(decided: tuple[Type, ...]) -> Rule:
        record = decided[0]
        if record == types.none and owner != record:
            return failing(types.none, AttributeError, f"None has no attribute {name!r}")
        found = inspect.getattr_static(getattr(record, "cls", object), name, None)
        if isinstance(record, RecordType) and isinstance(found, property) and found.fset:
            return compilation.call(found.fset, (record, given))
        if not isinstance(record, RecordType) or name not in record.names or is_frozen(record.cls):
            raise Uncompilable(
                f"{describe(record)}.{name} can't be set: make it a field of a dataclass that is not frozen"
            )
        if not record.is_boxed:
            compilation.items.box(record.cls)
            raise Uncompilable(f"a {record.spelling} is changed: use dataclasses.replace()")
        return _store(compilation, record, name, given)

    return compilation.by_type((owner,), for_one)


def _store(compilation: Compilation, record: RecordType, name: str, given: Type) -> Rule:
    position = record.names.index(name)
    held = record.parts[position]
    compilation.unify(held, given)
    compilation.items.require_known(record, given)
    if not compilation.can_convert(given, held):
        raise _mismatch(compilation, record.cls, name, given, held)

    def code(context: Context, builder: Builder, values: list[Value]) -> None:
        members = record_members(context, builder, record, values[0])
        old, members[position] = members[position], keep(context, builder, held, values[1])
        address = box_address(context, builder, record.unboxed, builder.extract_value(values[0], 0))
        context.pack_value(builder, record.unboxed, new_record(context, builder, record.unboxed, members), address)
        context.nrt.decref(builder, held, old)

    return converting((record, given), (record, held), Rule(types.none, code))
