"""The rules that make a container where a program writes `[a, b]`, `{}`, `set()` or `defaultdict(list)`."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

from numba.core import types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.blocks import FIRST_CAPACITY, EntryBlock, ListBlock
from vertexflow.compiler.numba.body import Display, Nested
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed.operands import is_item
from vertexflow.compiler.numba.native_types import INT, Routine, describe
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    converting,
    feeding,
    keep,
    null_rule,
    returning,
)
from vertexflow.compiler.numba.value_types import TableType, Unknown

CONTAINER_CLASSES = (list, set, frozenset, dict, Counter)  # which make an empty one when called without arguments
_ZEROS: dict[object, object] = {int: 0, float: 0.0, bool: False, str: ""}


def empty_rule(typ: Type) -> Rule:
    """Makes a rule that ignores its operands, and returns a new container without items."""
    block = EntryBlock if isinstance(typ, TableType) else ListBlock
    return Rule(
        typ, lambda c, builder, values: block.empty(c, builder, getattr(typ, "thawed", typ)).value, is_fresh=True
    )


def rule_for(compilation: Compilation, display: Display, given: tuple[Type, ...]) -> Rule:
    """Returns the rule for a list of these items, for a `defaultdict` with this factory, or for an empty container."""
    if display.cls is list and given:
        return _list_of(compilation, given)
    if display.cls is not defaultdict:
        return empty_rule(_empty_type(compilation, display.cls, display.site))
    factory = factory_of(given[0])
    is_container = factory in CONTAINER_CLASSES
    values = _empty_type(compilation, factory, display) if is_container else _made_by(compilation, factory).result
    keys = compilation.items.known(Unknown(display.site))
    return empty_rule(TableType(defaultdict, keys, compilation.items.held(values), factory))


def factory_of(typ: Type) -> Any:
    """Returns the function that a `defaultdict` is given."""
    if not isinstance(typ, Routine) or typ.bound not in (None, types.Tuple(())):
        raise Uncompilable("a defaultdict's factory compiles only if it uses no local variable: use setdefault()")
    return typ.function


def _empty_type(compilation: Compilation, cls: type, site: Hashable) -> Type:
    """Returns the type of a container that is made empty at `site`, with what is known so far of its items."""
    items, values = Unknown(site), Unknown((site, "values"))
    if cls is list:
        return compilation.items.known(types.List(items))
    if cls in (set, frozenset):
        return compilation.items.known(TableType(cls, items))
    return compilation.items.known(TableType(cls, items, compilation.items.held(INT) if cls is Counter else values))


def _made_by(compilation: Compilation, factory: object) -> Rule:
    """Makes a rule that calls a factory which is no class of containers."""
    if factory in _ZEROS:
        return compilation.constant(_ZEROS[factory])
    captured = [null_rule(types.Tuple(()))] if isinstance(factory, Nested) else []
    return feeding(captured, compilation.required(factory, tuple(each.result for each in captured)))


def default_rule(compilation: Compilation, table: TableType) -> Rule:
    """Makes a rule that returns what a `defaultdict` gives a missing key."""
    if table.factory in CONTAINER_CLASSES:
        return empty_rule(table.values)
    made = _made_by(compilation, table.factory)
    if compilation.unify(table.values, made.result) != table.values:
        raise Uncompilable(f"a {describe(table)} has a factory of {describe(made.result)}: keep it to one type")
    return returning(table.values, made)


def _list_of(compilation: Compilation, given: tuple[Type, ...]) -> Rule:
    item = compilation.unify(*given)
    if item is None:
        raise Uncompilable("this list holds values of different types: keep it to one, or make it a tuple")
    if not is_item(item):
        raise Uncompilable("a list of functions or iterators does not compile: choose between them with `if`")
    compilation.items.require_known(*given)
    typ = types.List(compilation.items.held(item))

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        block = ListBlock.empty(context, builder, typ, max(len(values), FIRST_CAPACITY))
        for value in values:
            block.adopt(keep(context, builder, typ.dtype, value))
        return block.value

    return converting(given, [typ.dtype] * len(given), Rule(typ, code, is_fresh=True))
