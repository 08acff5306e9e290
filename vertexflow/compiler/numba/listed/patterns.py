"""The rules for the patterns of `match`, for `isinstance`, and for unpacking with and without `*`."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence

from numba.core import types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba import opcodes
from vertexflow.compiler.numba.body import Nested
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed import container_library
from vertexflow.compiler.numba.listed.table import Call
from vertexflow.compiler.numba.native_types import MethodType, Routine, SequenceType
from vertexflow.compiler.numba.numba_rules import callee_of
from vertexflow.compiler.numba.rules import Method, Rule, Type, constant_rule, failing, identity, null_rule, taking
from vertexflow.compiler.numba.scalars import dtype_of, is_number, is_python_number
from vertexflow.compiler.numba.shaped_types import class_of
from vertexflow.compiler.numba.value_types import FrozenList
from vertexflow.model.annotations import signature_of

_MATCHING_THEMSELVES = (bool, int, float, str, list, tuple, set, frozenset, dict)  # as in `case int(x)`
# What a call does with `*items` where the items are not counted before the run. For a method, `function` is its owner.
_SPREAD = {
    min: "min(items)",
    max: "max(items)",
    itertools.chain: "[item for part in items for item in part]",
    Method("union"): "folded_union(function, items)",
    Method("intersection"): "folded_intersection(function, items)",
}


def unpack(items: object, count: int) -> object:
    """Stands in the IR before `a, b = items`, and makes a tuple of that many."""


def spread(function: object, *arguments: object, **keywords: object) -> object:
    """Stands in the IR for a call whose last positional argument has a `*`."""


def rule_for(
    compilation: Compilation, function: object, given: tuple[Type, ...], keywords: dict[str, Type]
) -> Rule | None:
    """Returns the rule for one of the functions that stand for this syntax, or None for any other."""
    if function is spread:
        return _spread(compilation, given, keywords)
    makers: dict[object, Callable[..., Rule]] = {
        unpack: _unpack,
        opcodes.starred: _starred,
        opcodes.is_sequence: lambda _, subject: constant_rule(
            issubclass(python_class(subject), Sequence) and python_class(subject) is not str
        ),
        opcodes.is_mapping: lambda _, subject: constant_rule(issubclass(python_class(subject), Mapping)),
        opcodes.matched_keys: _matched_keys,
        opcodes.matched_class: _matched_class,
    }
    make = next((make for known, make in makers.items() if known is function), None)
    return compilation.by_type(given, lambda decided: make(compilation, *decided)) if make else None


def python_class(typ: Type) -> type:
    """Returns the class that a value of this type has in the interpreter."""
    if is_number(typ) and not is_python_number(typ):
        return dtype_of(typ).type
    if isinstance(typ, SequenceType) and typ.cls.can_be_listed and not typ.cls.stands_in:
        return list
    cls = class_of(typ)
    if cls is None or hasattr(cls, "stands_in"):
        raise Uncompilable(
            "the class of an id, a vertex, an edge or a parameter is not known here: test a field instead"
        )
    return cls


def is_instance(call: Call) -> Rule:
    """Compiles `isinstance`, whose outcome the types tell."""
    return constant_rule(is_of_classes(*call.given))


def is_of_classes(typ: Type, classes: Type) -> bool:
    """Tells whether a value is an instance of a class, or of any in a tuple."""
    named = tuple(each.function for each in (classes if isinstance(classes, types.BaseTuple) else [classes]))
    return issubclass(python_class(typ), named)


def _matched_class(compilation: Compilation, subject: Type, pattern: Routine, names: Type, positional: Type) -> Rule:
    """Returns the rule for a class pattern, which gives a tuple of the members that it names, or None."""
    cls, count = pattern.function, positional.literal_value
    assert isinstance(cls, type)
    if not issubclass(python_class(subject), cls):
        return null_rule(types.none)
    attributes = [*getattr(cls, "__match_args__", ())[:count], *(name.literal_value for name in names)]
    members = [f"x.{name}" for name in attributes]
    if cls in _MATCHING_THEMSELVES and count == 1:
        members.insert(0, "x")
    if len(members) != count + len(names):
        raise Uncompilable(f"{cls.__name__}() accepts fewer positional patterns than {count}", mistake=True)
    return taking(
        [0], compilation.call(compilation.written("x", f"({''.join(f'{each}, ' for each in members)})"), (subject,))
    )


def _matched_keys(compilation: Compilation, subject: Type, keys: Type) -> Rule:
    """Returns the rule for a mapping pattern, which gives a tuple of the keys' values, or None if one is missing."""
    if subject == types.none:
        return null_rule(types.none)
    values = "".join(f"x[keys[{position}]], " for position in range(len(keys)))
    tests = " and ".join(f"keys[{position}] in x" for position in range(len(keys))) or "True"
    return compilation.call(compilation.written("x, keys", f"({values}) if {tests} else None"), (subject, keys))


def _indexed(items: Type) -> str:
    """Returns an expression for `items` as something that can be indexed."""
    return "items" if isinstance(items, types.List | FrozenList | types.Array) else "list(items)"


def _unpack(compilation: Compilation, items: Type, count: Type) -> Rule:
    """Returns the rule that turns an iterable into a tuple of `count` items."""
    if isinstance(items, types.BaseTuple):
        return identity(items)
    if items == types.none:
        return failing(items, TypeError, "cannot unpack None")
    members = "".join(f"found[{position}], " for position in range(count.literal_value))
    text = f"(lambda found: ({members}))(unpacked({_indexed(items)}, count))"
    return compilation.call(compilation.written("items, count", text, namespace=container_library), (items, count))


def _starred(compilation: Compilation, items: Type, before: Type, after: Type) -> Rule:
    """Returns the rule for `a, *rest, z = items`, with so many names `before` and `after` the starred one."""
    if items == types.none:
        return failing(items, TypeError, "cannot unpack None")
    first, last = before.literal_value, after.literal_value
    is_tuple = isinstance(items, types.BaseTuple) and len(items) > first + last
    rest = f"list(found[{first}:{-last or ''}])"
    members = [*(f"found[{at}]" for at in range(first)), rest, *(f"found[{at}]" for at in range(-last, 0))]
    source = "items" if is_tuple else f"at_least(list(items), {first + last})"
    text = f"(lambda found: ({', '.join(members)},))({source})"
    return taking([0], compilation.call(compilation.written("items", text, namespace=container_library), (items,)))


def _spread(compilation: Compilation, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
    """Returns the rule for `function(..., *items)`."""
    function, *leading, items = given
    callee, names = callee_of(function), [f"a{position}" for position in range(len(leading))]
    parameters, named = ", ".join(["function", *names, "items", *keywords]), [f"{name}={name}" for name in keywords]

    def call(text: str) -> Rule:
        return compilation.call(compilation.written(parameters, text, namespace=container_library), given, keywords)

    if isinstance(items, types.BaseTuple):
        return call(f"function({', '.join([*names, *(f'items[{at}]' for at in range(len(items))), *named])})")
    if callee in _SPREAD and not (leading or keywords):
        if isinstance(function, MethodType):  # whose value is its owner
            given = (function.this, *given[1:])
        rule = call(_SPREAD[callee])
        return compilation.then(rule, iter) if callee is itertools.chain else rule
    if callee is zip and not (leading or keywords):
        return compilation.then(call("transposed(list(items))"), iter)
    count = _required_arguments(function) - len(leading) - len(keywords)
    arguments = ", ".join([*names, *(f"found[{at}]" for at in range(count)), *named])
    return call(f"(lambda found: function({arguments}))(unpacked({_indexed(items)}, {count}))")


def _required_arguments(function: Type) -> int:
    """Returns how many arguments a function of the user's takes, and raises unless that is one number."""
    callee = callee_of(function)
    if isinstance(callee, Nested):
        return callee.code.co_argcount
    if callable(callee) and (
        hasattr(callee, "__code__") or hasattr(callee, "_fields") or dataclasses.is_dataclass(callee)
    ):
        parameters = signature_of(callee).parameters.values()
        if all(each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters):
            return len(parameters) - (getattr(function, "bound", None) is not None)
    raise Uncompilable("`*` does not compile in this call unless it is before a tuple: name each argument")
