"""The rules for enums and flags. These follow from the class, and not from a list."""

import enum
import functools
import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from numba.core import types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.attributes import class_attribute
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import is_undecided
from vertexflow.compiler.numba.native_types import BOOL, INT, Routine
from vertexflow.compiler.numba.operations import out_of_place
from vertexflow.compiler.numba.rules import Attribute, Rule, Type, constant_rule, feeding, identity, taking
from vertexflow.compiler.numba.value_types import EnumType
from vertexflow.compiler.origins import is_platform
from vertexflow.compiler.packing import is_held_by_value, word_of_member
from vertexflow.model.hashing import stable_hash

_SAMENESS: dict[Hashable, str] = {operator.eq: "==", operator.is_: "==", operator.ne: "!=", operator.is_not: "!="}
_OF_A_MEMBER: dict[Hashable, Callable[[Any], object]] = {bool: bool, str: str, repr: repr, hash: stable_hash}
_BITWISE: dict[Hashable, str] = {operator.or_: "or_", operator.and_: "and_", operator.xor: "xor"}  # as LLVM names them


def rule_for(compilation: Compilation, function: Any, given: tuple[Type, ...]) -> Rule | None:
    """Returns the rule for an operation that makes an enum's member or has one as an operand, or None for any other."""
    if any(map(is_undecided, given)) or not given:
        return None
    first = given[0]
    if isinstance(function, enum.EnumType) and len(given) == 1:
        return identity(first) if first == EnumType(function) else _of_value(compilation, function, first)
    if function is operator.getitem and isinstance(first, Routine) and isinstance(first.function, enum.EnumType):
        members: dict[str, enum.Enum] = dict(first.function.__members__)
        return taking(
            [1], _looked_up(compilation, first.function, list(members), list(members.values()), given[1], KeyError)
        )
    if not isinstance(first, EnumType):
        return None
    if issubclass(first.cls, enum.Flag) and (rule := _flag_rule(compilation, function, given)):
        return rule
    if function in _SAMENESS and isinstance(given[1], EnumType):
        if first == given[1]:
            return Rule(BOOL, lambda context, builder, values: builder.icmp_signed(_SAMENESS[function], *values))
        by_value = function in (operator.eq, operator.ne) and issubclass(first.cls, int | float | str)
        return None if by_value else constant_rule(_SAMENESS[function] == "!=")
    if isinstance(function, Attribute):
        return _attribute(compilation, first, function.name)
    if function is format and isinstance(given[-1], types.StringLiteral):
        return _by_member(compilation, first, lambda member: format(member, given[-1].literal_value))
    if function in _OF_A_MEMBER and len(given) == 1:
        return _by_member(compilation, first, _OF_A_MEMBER[function])
    return None


def _attribute(compilation: Compilation, typ: EnumType, name: str) -> Rule | None:
    if name in ("value", "_value_") and is_held_by_value(typ.cls):
        return identity(INT)
    if name in ("name", "value") or name in vars(next(iter(typ.cls.__members__.values()))):
        return _by_member(compilation, typ, operator.attrgetter(name))
    found = inspect.getattr_static(typ.cls, name, None)
    if isinstance(found, property) or name in vars(typ.cls):
        return class_attribute(compilation, typ, typ.cls, name)
    return None


def _by_member(compilation: Compilation, typ: EnumType, of_member: Callable[[Any], object]) -> Rule:
    """Makes a rule that looks a member up in a table of `of_member`'s results, which is made before the run."""
    if issubclass(typ.cls, enum.Flag):
        raise Uncompilable(f"the name of a {typ.spelling} does not compile: test its flags with `in`, or use its value")
    words, results = tuple(map(word_of_member, typ.cls)), tuple(map(of_member, typ.cls))
    inputs = [identity(INT), compilation.constant(words), compilation.constant(results)]
    position = "words.index(word)" if is_held_by_value(typ.cls) else "word"
    function = compilation.written("word, words, results", f"results[{position}]")
    return feeding(inputs, compilation.call(function, tuple(each.result for each in inputs)))


def _of_value(compilation: Compilation, cls: Any, given: Type) -> Rule:
    """Compiles `Enum(value)`."""
    if not is_platform(cls._missing_.__func__.__globals__):
        raise Uncompilable(f"{cls.__name__}(value) does not compile with `_missing_`: look the value up in a dict")
    if not issubclass(cls, enum.Flag):
        return _looked_up(compilation, cls, [member.value for member in cls], list(cls), given, ValueError)
    inputs = [identity(given), compilation.constant(_all_bits(cls))]
    return feeding(inputs, compilation.call(checked_flags, (given, INT)))._replace(result=EnumType(cls))


def checked_flags(value: int, known: int) -> int:
    if value & ~known:
        raise ValueError("the value has a bit that no flag has")
    return int(value)


def _looked_up(
    compilation: Compilation, cls: type, keys: Sequence[object], members: Sequence[enum.Enum], given: Type, error: type
) -> Rule:
    """Makes a rule that finds the member for a key, which is its name or its value."""
    inputs = [
        identity(given),
        compilation.constant(tuple(keys)),
        compilation.constant(tuple(map(word_of_member, members))),
    ]
    function = word_by_name if error is KeyError else word_by_value
    lookup = compilation.call(function, tuple(each.result for each in inputs))
    return feeding(inputs, lookup)._replace(result=EnumType(cls))


def word_by_name(name: str, names: tuple[str, ...], words: tuple[int, ...]) -> int:
    for position, known in enumerate(names):
        if known == name:
            return words[position]
    raise KeyError(name)


def word_by_value(value: object, values: tuple[object, ...], words: tuple[int, ...]) -> int:
    for position, known in enumerate(values):
        if known == value:
            return words[position]
    raise ValueError("no member of the enum has this value")


def _all_bits(cls: type[enum.Flag]) -> int:
    return functools.reduce(operator.or_, (member.value for member in cls.__members__.values()))


def _flag_rule(compilation: Compilation, function: Any, given: tuple[Type, ...]) -> Rule | None:
    """Returns the rule for an operation that only a `Flag` has, or None for any other."""
    typ = given[0]
    is_pair, operation = given == (typ, typ), _BITWISE.get(out_of_place(function))

    def on_words(expression: str, *constants: object) -> Rule:
        inputs = [*(identity(INT, position) for position in range(len(given))), *map(compilation.constant, constants)]
        names = ", ".join("abc"[: len(inputs)])
        return feeding(
            inputs, compilation.call(compilation.written(names, expression), tuple(each.result for each in inputs))
        )

    if is_pair and operation:
        return Rule(typ, lambda context, builder, values: getattr(builder, operation)(*values))
    if is_pair and function is operator.contains:
        return on_words("a & b == b")
    if function in (bool, len):
        return on_words("a != 0" if function is bool else "a.bit_count()")
    if function is operator.invert:
        full = (~typ.cls(0)).value
        if full >= 0 and all((~flag).value == full & ~flag.value for flag in typ.cls.__members__.values()):
            return on_words("b & ~a", full)._replace(result=typ)
    if function is list:
        values = tuple(flag.value for flag in typ.cls)
        return on_words("[flag for flag in b if a & flag]", values)._replace(result=types.List(typ))
    if function is iter:
        flags = compilation.required(list, given)
        return feeding([flags], compilation.required(iter, (flags.result,)))
    return None
