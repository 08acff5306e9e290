"""Spells a program's statements and displays out as calls, so that each of them goes through the list."""

import operator
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from numba.core import ir, types

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.listed import array_operations, container_library, container_operations
from vertexflow.compiler.numba.listed.item_types import ItemTypes, held
from vertexflow.compiler.numba.listed.large_ints import LargeInt, is_large
from vertexflow.compiler.numba.listed.operands import is_item
from vertexflow.compiler.numba.rewrites import Body
from vertexflow.compiler.numba.rules import Rule, Type, cast_rule, failing, identity

if TYPE_CHECKING:
    from vertexflow.compiler.numba.unit import Unit


def unpack(items: object, count: int) -> object:
    """Stands in the IR before `a, b = items`, and makes a tuple of that many."""


def spell_out(body: Body, items: ItemTypes) -> None:
    """Rewrites stores as methods, which can widen their container's type, and dict and set displays as stores."""
    body.reindex()
    for block in body.ir.blocks.values():
        statements: list[Any] = []
        for statement in block.body:
            _spell_out(body, statement, statements, widens=bool(items.mixtures))
        block.body = statements
    body.reindex()


def _spell_out(body: Body, statement: Any, statements: list[Any], widens: bool) -> None:
    loc, value = statement.loc, getattr(statement, "value", None)

    def call(function: Any, *arguments: Any) -> Any:
        return body.emit(statements, body.call(statements, function, list(arguments), loc))

    def call_method(owner: Any, name: str, *arguments: Any) -> None:
        method = body.emit(statements, ir.Expr.getattr(owner, name, loc))
        body.emit(statements, ir.Expr.call(method, list(arguments), (), loc))

    if isinstance(value, ir.Const | ir.Global | ir.FreeVar) and is_large(value.value):
        statements.append(ir.Assign(ir.Global("object", LargeInt(value.value), loc), statement.target, loc))
    elif isinstance(statement, ir.SetItem):
        call_method(statement.target, "__setitem__", statement.index, statement.value)
    elif isinstance(statement, ir.DelItem):
        call(operator.delitem, statement.target, statement.index)
    elif not (isinstance(statement, ir.Assign) and isinstance(value, ir.Expr)):
        statements.append(statement)
    elif value.op in ("build_map", "build_set") and value.items:
        container = body.emit(statements, _empty(dict if value.op == "build_map" else set, loc))
        for item in value.items:
            call_method(container, *(("__setitem__", *item) if value.op == "build_map" else ("add", item)))
        statements.append(ir.Assign(container, statement.target, loc))
    else:
        if value.op == "build_list" and widens:
            value.items = [call(held, item) for item in value.items]
        elif value.op == "exhaust_iter":
            value.value = call(unpack, value.value, body.emit(statements, ir.Const(value.count, loc)))
        elif value.op == "call" and not (value.args or value.kws or value.vararg):
            callee = body.constant(value.func)
            statement.value = _empty(callee, loc) if any(callee is cls for cls in (list, dict, set)) else value
        statements.append(statement)


def _empty(cls: type, loc: Any) -> Any:
    if cls is dict:
        return ir.Expr.build_map([], 0, None, None, loc)
    return (ir.Expr.build_set if cls is set else ir.Expr.build_list)([], loc)


def primitive_for(unit: "Unit", function: Any, given: tuple[Type, ...]) -> Rule | None:
    """Supplies the functions that stand in a program's IR, and those that the libraries leave to the compiler."""
    if function is held:
        return cast_rule(given[0], unit.items.held(given[0]))
    if function is library.for_array:
        return identity(types.unliteral(given[0]))
    if function is unpack:
        return unit.by_type(given, lambda decided: _unpack(unit, *decided))
    return container_operations.primitive_for(unit, function, given) or array_operations.primitive_for(
        unit, function, given
    )


def _unpack(unit: "Unit", items: Type, count: Type) -> Rule:
    if isinstance(items, types.BaseTuple):
        return identity(items)
    if items == types.none:
        return failing(items, TypeError, "cannot unpack None")
    indexed = "items" if isinstance(items, types.List | types.Array) else "list(items)"
    members = "".join(f"found[{position}], " for position in range(count.literal_value))
    text = f"(lambda found: ({members}))(unpacked({indexed}, count))"
    return unit.call(unit.written("items, count", text, namespace=container_library), (items, count))


def check_types(body: Body, typemap: Mapping[str, Type], result: Type) -> None:
    """Refuses what inference accepts without asking us: lists of unrelated types, and iterators that could dangle."""
    for statement in body.statements():
        typ = typemap[statement.target.name] if isinstance(statement, ir.Assign) else None
        site = body.site(statement.loc)
        if isinstance(typ, types.LiteralList):
            raise Uncompilable("this list holds values of different types: keep it to one", site=site)
        merges = isinstance(getattr(statement, "value", None), ir.Expr) and statement.value.op == "phi"
        if isinstance(typ, types.List) and not is_item(typ.dtype):
            raise Uncompilable("a list of functions or iterators does not compile", site=site)
        if merges and isinstance(typ, types.IteratorType) and not statement.target.name.startswith("$"):
            raise Uncompilable("a variable that is given several iterators does not compile", site=site)
    if _has_iterator(result):
        raise Uncompilable("a function that returns an iterator does not compile: return a list")


def _has_iterator(typ: Type) -> bool:
    if isinstance(typ, types.BaseTuple):
        return any(map(_has_iterator, typ))
    return isinstance(getattr(typ, "type", typ), types.IteratorType)
