"""Spells a program's statements and displays out as calls, so that each of them goes through the list."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from numba.core import ir, types

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.body import Body, Display, global_value, is_expression
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed import (
    array_operations,
    displays,
    iterator_operations,
    narrowing,
    patterns,
    presence,
    table_operations,
    text_operations,
    time_operations,
    wide_operations,
)
from vertexflow.compiler.numba.native_types import Constant
from vertexflow.compiler.numba.operations import out_of_place
from vertexflow.compiler.numba.rules import Rule, Type, identity
from vertexflow.compiler.numba.value_types import nested_types
from vertexflow.compiler.numba.wide_ints import LargeInt, is_large

_MASKING = (operator.and_, operator.iand, operator.mod, operator.imod)
_LEAST_MASK = 2**31 - 1  # below which a mask or a modulus is not taken for that of a hash
_GROWING = {operator.add, operator.sub, operator.mul, operator.lshift}
_KEEPING_BITS = {operator.or_, operator.xor}  # which may stand between such an operator and the mask


def spell_out(body: Body, instance: Hashable) -> None:
    """Rewrites stores as methods, which can widen their container's type, and displays as calls and stores.

    `instance` tells this function, with these types of arguments, from all others.
    """
    presence.mark_tested_items(body)
    body.reindex()
    body.edit(narrowing.trust_declarations)
    body.reindex()
    narrowing.narrow_after_tests(body)
    body.reindex()
    sites = ((instance, number) for number in itertools.count())
    for block in body.ir.blocks.values():
        rewriter = _BlockRewriter(body, sites.__next__)
        for statement in block.body:
            rewriter.add(statement)
        block.body = rewriter.statements
    body.reindex()


def _with_large_ints_marked(value: object) -> object:
    if type(value) is tuple and any(is_large(item) or type(item) is tuple for item in value):
        return tuple(map(_with_large_ints_marked, value))
    return LargeInt(value) if isinstance(value, int) and is_large(value) else value


class _BlockRewriter:
    """Builds the new statements of one block of the IR."""

    def __init__(self, body: Body, next_site: Callable[[], Hashable]) -> None:
        self._body, self._next_site = body, next_site
        self.statements: list[ir.Stmt] = []

    def add(self, statement: ir.Stmt) -> None:
        """Appends a statement, or those that spell it out."""
        loc, value = statement.loc, getattr(statement, "value", None)
        if isinstance(statement, ir.SetItem):
            self._call_method(statement.target, "__setitem__", [statement.index, statement.value], loc)
        elif isinstance(statement, ir.DelItem):
            self._call(operator.delitem, [statement.target, statement.index], loc)
        else:
            if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
                statement.value = self._constant(value)
            elif isinstance(statement, ir.Assign) and isinstance(value, ir.Expr):
                statement.value = self._expression(statement, loc)
            self.statements.append(statement)

    def _constant(self, source: ir.Const | ir.Global | ir.FreeVar) -> ir.AbstractRHS:
        marked = _with_large_ints_marked(source.value)
        is_plain = type(marked) in (bool, int, float, str, type(None)) or not isinstance(source, ir.Const)
        return source if marked is source.value and is_plain else global_value(marked, source.loc)

    def _expression(self, statement: ir.Assign, loc: ir.Loc) -> ir.AbstractRHS:
        """Returns what is to be assigned in place of an expression, after appending the statements that this needs."""
        value = statement.value
        if value.op == "build_set" and statement.target.name.startswith("$const"):
            return global_value(frozenset(map(self._value_of, value.items)), loc)
        if value.op == "build_map":
            return self._filled(dict, "__setitem__", [list(pair) for pair in value.items], loc)
        if value.op == "build_set":
            return self._filled(set, "add", [[item] for item in value.items], loc)
        if value.op == "build_list":
            return self._display(list, value.items, loc)
        if value.op == "exhaust_iter":
            value.value = self._call(patterns.unpack, [value.value, self._emit(ir.Const(value.count, loc))], loc)
        elif value.op in ("binop", "inplace_binop") and value.fn in _MASKING:
            self._widen_before_mask(value)
        elif value.op == "call" and value.vararg:
            spread = self._emit(global_value(patterns.spread, loc))
            return ir.Expr.call(spread, [value.func, *value.args, value.vararg], value.kws, loc)
        elif value.op == "call" and not value.kws:
            callee = self._body.constant(value.func)
            is_empty = not value.args and any(callee is cls for cls in displays.CONTAINER_CLASSES)
            if is_empty or (callee is defaultdict and len(value.args) == 1):
                return self._display(callee, value.args, loc)
        return value

    def _value_of(self, variable: ir.Var) -> object:
        source = self._body.definition(variable)
        return source.value.value if isinstance(getattr(source, "value", None), LargeInt) else source.value

    def _widen_before_mask(self, masking: ir.Expr) -> None:
        """Lets the products and sums that a large mask or modulus is applied to leave 64 bits."""
        for masked, mask in ((masking.lhs, masking.rhs), (masking.rhs, masking.lhs)):
            known = self._body.known.get(mask.name)
            if isinstance(known, Constant) and type(known.value) is int and known.value >= _LEAST_MASK:
                self._widen(masked, len(self.statements))

    def _widen(self, variable: ir.Var, stop: int) -> None:
        """Widens the operators that have computed a variable, among the statements before a position."""
        found = (at for at in reversed(range(stop)) if getattr(self.statements[at], "target", None) == variable)
        position = next(found, None)
        statement = None if position is None else self.statements[position]
        if position is None or not isinstance(statement, ir.Assign):
            return
        value = statement.value
        if isinstance(value, ir.Var):
            self._widen(value, position)
        elif is_expression(value, "binop") or is_expression(value, "inplace_binop"):
            function = out_of_place(value.fn)
            if function in _GROWING:
                added: list[ir.Stmt] = []
                widened = self._body.emit(
                    added, self._body.call(added, wide_operations.widened, [value.lhs], value.loc)
                )
                self.statements[position:position] = added
                operands, value.lhs = [value.lhs, value.rhs], widened
            else:
                operands = [value.lhs, value.rhs] if function in _KEEPING_BITS else []
            for operand in operands:
                if operand.is_temp:
                    self._widen(operand, len(self.statements))

    def _display(self, cls: type, items: list[ir.Var], loc: ir.Loc) -> ir.Expr:
        return self._body.call(self.statements, Display(cls, self._next_site()), list(items), loc)

    def _filled(self, cls: type, method: str, calls: list[list[ir.Var]], loc: ir.Loc) -> ir.Var:
        """Makes an empty container, and calls a method of it with each list of arguments."""
        container = self._emit(self._display(cls, [], loc))
        for arguments in calls:
            self._call_method(container, method, arguments, loc)
        return container

    def _call(self, function: Callable[..., object], arguments: list[ir.Var], loc: ir.Loc) -> ir.Var:
        return self._emit(self._body.call(self.statements, function, arguments, loc))

    def _call_method(self, owner: ir.Var, name: str, arguments: list[ir.Var], loc: ir.Loc) -> None:
        method = self._emit(ir.Expr.getattr(owner, name, loc))
        self._emit(ir.Expr.call(method, arguments, (), loc))

    def _emit(self, value: ir.AbstractRHS) -> ir.Var:
        return self._body.emit(self.statements, value)


def primitive_for(
    compilation: Compilation, function: object, given: tuple[Type, ...], keywords: dict[str, Type]
) -> Rule | None:
    """Supplies the functions that stand in a program's IR, and those that the libraries leave to the compiler."""
    if isinstance(function, Display):
        return displays.rule_for(compilation, function, given)
    if function is library.for_array:
        return identity(types.unliteral(given[0]))
    families = (
        narrowing,
        presence,
        table_operations,
        text_operations,
        time_operations,
        wide_operations,
        iterator_operations,
        array_operations,
    )
    rules = (family.primitive_for(compilation, function, given) for family in families)
    return patterns.rule_for(compilation, function, given, keywords) or next(filter(None, rules), None)


def check_types(body: Body, typemap: Mapping[str, Type], result: Type) -> None:
    """Refuses what inference accepts without asking us: iterators that could dangle."""
    for statement in body.statements():
        typ = typemap[statement.target.name] if isinstance(statement, ir.Assign) else None
        merges = is_expression(getattr(statement, "value", None), "phi")
        # The names that start with `$` are Numba's temporaries, such as the iterator of a `for` loop.
        if merges and isinstance(typ, types.IteratorType) and not statement.target.name.startswith("$"):
            reason = "a variable that is given several iterators does not compile: make each a list"
            raise Uncompilable(reason, site=body.site(statement.loc))
    if any(isinstance(part, types.IteratorType) for part in nested_types(result)):
        raise Uncompilable("a function that returns an iterator does not compile: return a list")
