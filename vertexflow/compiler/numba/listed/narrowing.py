"""Gives a value a narrower type where the program has shown that to be right, or has declared it.

After `isinstance(message, Visit)` or `case Visit()`, the variable holds only a `Visit`, and can be stored as one. And a
value that may be None can go into a field's `list[int]`, which raises if it is None, as a field of `int` does.
"""

import operator

from numba.core import ir, types
from numba.core.analysis import compute_cfg_from_blocks

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba import attributes, opcodes
from vertexflow.compiler.numba.body import Body, is_expression, is_temporary
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import alternatives_of
from vertexflow.compiler.numba.listed import records
from vertexflow.compiler.numba.listed.patterns import is_of_classes
from vertexflow.compiler.numba.rules import Rule, Type, failing, identity, preparing, taking
from vertexflow.compiler.numba.value_types import FrozenList, TableType, Unknown, is_container, parts_of

_STORING_METHODS = ("append", "add", "insert", "setdefault")


# These stand in the IR.


def narrowed(value: object, classes: type, is_instance: bool) -> object:
    """Returns a value that is known to be an instance of these classes, or not to be one."""


def declared_item(container: object, item: object, part: int) -> object:
    """Returns an item that goes into a declared container. `part` is 0 for a key or an index, and -1 for a value."""


def assign_new(owner: object, name: str, container: object) -> None:
    """Sets an attribute to a container that has just been made, so that a copy would do as well."""


def narrow_after_tests(body: Body) -> None:
    """Makes each branch after a test of a variable's class begin by narrowing that variable."""
    for block in list(body.ir.blocks.values()):
        branch = block.terminator
        if isinstance(branch, ir.Branch) and (found := _class_test(body, branch.cond)):
            test, holds = found
            if (variable := _source(body, test.args[0], seen=frozenset())) is not None:
                branch.truebr = _narrowing_block(body, variable, test.args[1], holds, branch.truebr)
                branch.falsebr = _narrowing_block(body, variable, test.args[1], not holds, branch.falsebr)
                _narrow_copies(body, variable, test.args[1], branch.truebr if holds else branch.falsebr)


def _class_test(body: Body, condition: ir.Var) -> tuple[ir.Expr, bool] | None:
    """Returns the call that a condition comes from, and whether the condition holds for an instance."""
    found = body.definition(condition) if is_temporary(condition) else None
    if is_expression(found, "binop") and found.fn in (operator.is_, operator.is_not):  # with None, after a pattern
        inner = _class_test(body, found.lhs)
        return (inner[0], found.fn is operator.is_not) if inner and len(inner[0].args) > 2 else None
    if not is_expression(found, "call") or not found.args:
        return None
    function = body.constant(found.func)
    if function is bool:
        return _class_test(body, found.args[0])
    if function is opcodes.matched_class or (function is isinstance and len(found.args) == 2):
        return found, True
    return None


def _source(body: Body, variable: ir.Var, seen: frozenset[str]) -> ir.Var | None:
    """Returns the named variable that a temporary is a copy of on every path, if there is one."""
    if not is_temporary(variable):
        return variable
    copied = [
        each for each in body.ir._definitions[variable.name] if not (isinstance(each, ir.Var) and each.name in seen)
    ]
    sources = {_source(body, each, seen | {variable.name}) if isinstance(each, ir.Var) else None for each in copied}
    return sources.pop() if len(sources) == 1 else None


def _narrowing(body: Body, variable: ir.Var, classes: ir.Var, is_instance: bool) -> list[ir.Stmt]:
    statements: list[ir.Stmt] = []
    arguments = [variable, classes, body.emit(statements, ir.Const(is_instance, classes.loc))]
    call = body.call(statements, narrowed, arguments, classes.loc)
    return [*statements, ir.Assign(call, variable, classes.loc)]


def _narrowing_block(body: Body, variable: ir.Var, classes: ir.Var, is_instance: bool, following: int) -> int:
    """Adds a block that narrows a variable and jumps to the block `following`, and returns its label."""
    label: int = max(body.ir.blocks) + 1
    block = body.ir.blocks[label] = ir.Block(body.scope, classes.loc)
    block.body = [*_narrowing(body, variable, classes, is_instance), ir.Jump(following, classes.loc)]
    return label


def _narrow_copies(body: Body, variable: ir.Var, classes: ir.Var, matched: int) -> None:
    """Narrows the name after `as` in a pattern, which is assigned from a copy that was made before the test."""
    for label, dominators in compute_cfg_from_blocks(body.ir.blocks).dominators().items():
        block = body.ir.blocks[label]
        for position, statement in reversed(list(enumerate(block.body if matched in dominators else ()))):
            is_copy = isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Var)
            is_named = is_copy and is_temporary(statement.value) and not is_temporary(statement.target)
            if (
                is_named
                and statement.value.name.startswith("$phi")
                and _source(body, statement.value, frozenset()) == variable
            ):
                block.body[position + 1 : position + 1] = _narrowing(body, statement.target, classes, True)


def trust_declarations(body: Body, statement: ir.Stmt, before: list[ir.Stmt]) -> None:
    """Marks what a statement stores into an attribute's container, or into the attribute."""

    def marked(container: ir.Var, item: ir.Var, part: int) -> ir.Var:
        arguments = [container, item, body.emit(before, ir.Const(part, statement.loc))]
        return body.emit(before, body.call(before, declared_item, arguments, statement.loc))

    if isinstance(statement, ir.SetItem) and _is_attribute(body, statement.target):
        statement.index = marked(statement.target, statement.index, 0)
        statement.value = marked(statement.target, statement.value, -1)
    elif isinstance(statement, ir.SetAttr) and _is_new(body, statement.value):
        arguments = [statement.target, body.emit(before, ir.Const(statement.attr, statement.loc)), statement.value]
        call, loc = body.call(before, assign_new, arguments, statement.loc), statement.loc
        statement.__class__ = ir.Assign  # in place, as `edit` keeps each statement
        statement.__init__(call, body.scope.redefine("$vf", loc), loc)
    elif is_expression(call := getattr(statement, "value", None), "call") and call.args:
        method = body.definition(call.func, "getattr")
        if method and method.attr in _STORING_METHODS and _is_attribute(body, method.value):
            call.args = [*call.args[:-1], marked(method.value, call.args[-1], -1)]


def _is_attribute(body: Body, variable: ir.Var) -> bool:
    """Tells whether a variable holds an attribute, or an item of one."""
    found = body.definition(variable)
    return _is_attribute(body, found.value) if is_expression(found, "getitem") else is_expression(found, "getattr")


def _is_new(body: Body, variable: ir.Var) -> bool:
    """Tells whether an expression would make a new container, if it gives one."""
    found = body.definition(variable) if is_temporary(variable) else None
    if is_expression(found, "call"):
        return any(body.constant(found.func) is maker for maker in (list, set, dict, sorted))
    return any(is_expression(found, op) for op in ("build_list", "build_set", "build_map", "binop"))


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies the functions that stand in the IR."""
    if function is narrowed:
        return _narrowed(compilation, *given)
    if function is declared_item:
        container, item, part = given
        held = parts_of(container)[part.literal_value] if is_container(container) else types.none
        is_index = part.literal_value == 0 and not isinstance(container, TableType)
        takes_none = is_index or isinstance(held, types.Optional | types.NoneType | Unknown)
        if isinstance(item, types.Optional) and not takes_none:
            return taking([1], compilation.required(library.present, (item,)))
        return identity(item, 1)
    if function is assign_new:
        return taking([0, 2], _assignment(compilation, given[0], given[1].literal_value, given[2]))
    return None


def _narrowed(compilation: Compilation, value: Type, classes: Type, is_instance: Type) -> Rule:
    def is_possible(typ: Type) -> bool:
        return bool(is_of_classes(typ, classes) == is_instance.literal_value)

    if len(set(map(is_possible, alternatives_of(value)))) == 1:
        return identity(value)
    never = failing(value, TypeError, "a variable was changed between a pattern and its case")
    return compilation.by_type((value,), lambda decided: identity(decided[0]) if is_possible(decided[0]) else never)


def _assignment(compilation: Compilation, owner: Type, name: str, given: Type) -> Rule:
    """Returns the rule for `assign_new`. Items that may be None are copied if they cannot be stored as they are."""

    def assignment(typ: Type) -> Rule:
        rule = attributes.set_attribute(compilation, owner, name, typ)
        return rule or records.set_member(compilation, owner, name, typ)

    try:
        return assignment(given)
    except Uncompilable:
        if not (is_container(given) and any(isinstance(part, types.Optional) for part in parts_of(given))):
            raise
    constant = given.changed(is_constant=True) if isinstance(given, TableType) else FrozenList(list, *parts_of(given))
    return preparing([None, identity(constant)], assignment(constant))
