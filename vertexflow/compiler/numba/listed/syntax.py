"""Spells a program's statements and displays out as calls, so that each of them goes through the list."""

import operator
from collections.abc import Callable, Mapping

from numba.core import ir, types

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.body import Body
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed import array_operations, container_library, container_operations
from vertexflow.compiler.numba.listed.item_types import ItemTypes, held
from vertexflow.compiler.numba.listed.large_ints import LargeInt, is_large
from vertexflow.compiler.numba.listed.operands import is_item
from vertexflow.compiler.numba.rules import Rule, Type, cast_rule, failing, identity


def unpack(items: object, count: int) -> object:
    """Stands in the IR before `a, b = items`, and makes a tuple of that many."""


def spell_out(body: Body, items: ItemTypes) -> None:
    """Rewrites stores as methods, which can widen their container's type, and dict and set displays as stores."""
    body.reindex()
    for block in body.ir.blocks.values():
        rewriter = _BlockRewriter(body, widens=bool(items.mixtures))
        for statement in block.body:
            rewriter.add(statement)
        block.body = rewriter.statements
    body.reindex()


class _BlockRewriter:
    """Builds the new statements of one block of the IR. If it `widens`, the items of list displays pass `held`."""

    def __init__(self, body: Body, widens: bool) -> None:
        self._body = body
        self._widens = widens
        self.statements: list[ir.Stmt] = []

    def add(self, statement: ir.Stmt) -> None:
        """Appends a statement, or those that spell it out."""
        loc, value = statement.loc, getattr(statement, "value", None)
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar) and is_large(statement.value.value):
            large = ir.Global("object", LargeInt(statement.value.value), loc)
            self.statements.append(ir.Assign(large, statement.target, loc))
        elif isinstance(statement, ir.SetItem):
            self._call_method(statement.target, "__setitem__", [statement.index, statement.value], loc)
        elif isinstance(statement, ir.DelItem):
            self._call(operator.delitem, [statement.target, statement.index], loc)
        elif isinstance(statement, ir.Assign) and isinstance(value, ir.Expr):
            statement.value = self._expression(statement.value, loc)
            self.statements.append(statement)
        else:
            self.statements.append(statement)

    def _expression(self, value: ir.Expr, loc: ir.Loc) -> ir.Expr | ir.Var:
        """Returns what is to be assigned in place of an expression, after appending the statements that this needs."""
        if value.op == "build_map" and value.items:
            return self._filled(dict, "__setitem__", [list(pair) for pair in value.items], loc)
        if value.op == "build_set" and value.items:
            return self._filled(set, "add", [[item] for item in value.items], loc)
        if value.op == "build_list" and self._widens:
            value.items = [self._call(held, [item], loc) for item in value.items]
        elif value.op == "exhaust_iter":
            value.value = self._call(unpack, [value.value, self._emit(ir.Const(value.count, loc))], loc)
        elif value.op == "call" and not (value.args or value.kws or value.vararg):
            callee = self._body.constant(value.func)
            for cls in (list, dict, set):
                if callee is cls:
                    return _empty(cls, loc)
        return value

    def _filled(self, cls: type, method: str, calls: list[list[ir.Var]], loc: ir.Loc) -> ir.Var:
        """Makes an empty container, and calls a method of it with each list of arguments."""
        container = self._emit(_empty(cls, loc))
        for arguments in calls:
            self._call_method(container, method, arguments, loc)
        return container

    def _call(self, function: Callable[..., object], arguments: list[ir.Var], loc: ir.Loc) -> ir.Var:
        return self._emit(self._body.call(self.statements, function, arguments, loc))

    def _call_method(self, owner: ir.Var, name: str, arguments: list[ir.Var], loc: ir.Loc) -> None:
        method = self._emit(ir.Expr.getattr(owner, name, loc))
        self._emit(ir.Expr.call(method, arguments, (), loc))

    def _emit(self, value: ir.Expr | ir.Const) -> ir.Var:
        return self._body.emit(self.statements, value)


def _empty(cls: type, loc: ir.Loc) -> ir.Expr:
    """Returns the display of an empty list, dict or set."""
    if cls is dict:
        return ir.Expr.build_map([], 0, None, None, loc)
    return (ir.Expr.build_set if cls is set else ir.Expr.build_list)([], loc)


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies the functions that stand in a program's IR, and those that the libraries leave to the compiler."""
    if function is held:
        return cast_rule(given[0], compilation.items.held(given[0]))
    if function is library.for_array:
        return identity(types.unliteral(given[0]))
    if function is unpack:
        return compilation.by_type(given, lambda decided: _unpack(compilation, *decided))
    rule = container_operations.primitive_for(compilation, function, given)
    return rule or array_operations.primitive_for(compilation, function, given)


def _unpack(compilation: Compilation, items: Type, count: Type) -> Rule:
    """Returns the rule that turns an iterable into a tuple of `count` items."""
    if isinstance(items, types.BaseTuple):
        return identity(items)
    if items == types.none:
        return failing(items, TypeError, "cannot unpack None")
    indexed = "items" if isinstance(items, types.List | types.Array) else "list(items)"
    members = "".join(f"found[{position}], " for position in range(count.literal_value))
    text = f"(lambda found: ({members}))(unpacked({indexed}, count))"
    return compilation.call(compilation.written("items, count", text, namespace=container_library), (items, count))


def check_types(body: Body, typemap: Mapping[str, Type], result: Type) -> None:
    """Refuses what inference accepts without asking us: lists of unrelated types, and iterators that could dangle."""
    for statement in body.statements():
        typ = typemap[statement.target.name] if isinstance(statement, ir.Assign) else None
        site = body.site(statement.loc)
        if isinstance(typ, types.LiteralList):
            raise Uncompilable("this list holds values of different types: keep it to one", site=site)
        if isinstance(typ, types.List) and not is_item(typ.dtype):
            raise Uncompilable("a list of functions or iterators does not compile", site=site)
        merges = isinstance(getattr(statement, "value", None), ir.Expr) and statement.value.op == "phi"
        # The names that start with `$` are Numba's temporaries, such as the iterator of a `for` loop.
        if merges and isinstance(typ, types.IteratorType) and not statement.target.name.startswith("$"):
            raise Uncompilable("a variable that is given several iterators does not compile", site=site)
    if _has_iterator(result):
        raise Uncompilable("a function that returns an iterator does not compile: return a list")


def _has_iterator(typ: Type) -> bool:
    if isinstance(typ, types.BaseTuple):
        return any(map(_has_iterator, typ))
    return isinstance(getattr(typ, "type", typ), types.IteratorType)
