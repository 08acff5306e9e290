"""Leaves None out of the type of a display's item that was tested, as in `[vertex.boss] if vertex.boss else []`."""

import operator

from numba.core import ir, types
from numba.core.analysis import compute_cfg_from_blocks

from vertexflow.compiler import library
from vertexflow.compiler.numba.body import Body, is_expression, is_temporary
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.rules import Rule, Type, identity

_DISPLAYS = ("build_list", "build_set", "build_map", "build_tuple")
_READS = ("getattr", *_DISPLAYS)  # the expressions that are taken to change nothing

Path = tuple[str, ...]  # a variable's name, and then any attributes


def known_present(value: object) -> object:
    """Stands in the IR around a value that is known not to be None."""


def mark_tested_items(body: Body) -> None:
    """Marks the items of displays that come first in a branch which is not taken for None."""
    flow = compute_cfg_from_blocks(body.ir.blocks)
    for block in body.ir.blocks.values():
        branch = block.terminator
        if isinstance(branch, ir.Branch) and (found := _test(body, branch.cond)):
            path, holds_if_present = found
            label = branch.truebr if holds_if_present else branch.falsebr
            if len(list(flow.predecessors(label))) == 1:
                _mark(body, body.ir.blocks[label], path)


def _path(body: Body, variable: ir.Var) -> Path | None:
    """Returns the path of what a variable holds, or None unless that is a named variable or an attribute of one."""
    if not is_temporary(variable):
        return (variable.name,)
    found = body.definition(variable)
    owner = _path(body, found.value) if is_expression(found, "getattr") else None
    return (*owner, found.attr) if owner and found else None


def _test(body: Body, condition: ir.Var) -> tuple[Path, bool] | None:
    """Returns what a condition tests, and whether that is present where it holds or where it does not."""
    found = body.definition(condition) if is_temporary(condition) else None
    if is_expression(found, "call") and body.constant(found.func) is bool and len(found.args) == 1:
        return _test(body, found.args[0])
    if is_expression(found, "binop") and found.fn in (operator.is_, operator.is_not):
        other, path = body.definition(found.rhs), _path(body, found.lhs)
        is_none = isinstance(other, ir.Const) and other.value is None
        return (path, found.fn is operator.is_not) if path and is_none else None
    return (path, True) if (path := _path(body, condition)) else None


def _mark(body: Body, block: ir.Block, path: Path) -> None:
    """Marks the items of displays that are read from `path`, up to the first statement that could change it."""
    statements: list[ir.Stmt] = []

    def marked(item: ir.Var) -> ir.Var:
        if _path(body, item) != path:
            return item
        return body.emit(statements, body.call(statements, known_present, [item], item.loc))

    for position, statement in enumerate(block.body):
        value = getattr(statement, "value", None)
        if not isinstance(statement, ir.Assign) or (isinstance(value, ir.Expr) and value.op not in _READS):
            block.body[:position] = statements
            return
        if is_expression(value, "build_map"):
            value.items = [(marked(key), marked(item)) for key, item in value.items]
        elif isinstance(value, ir.Expr) and value.op in _DISPLAYS:
            value.items = list(map(marked, value.items))
        statements.append(statement)
        if statement.target.name == path[0]:
            block.body[: position + 1] = statements
            return


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies the function that stands in the IR."""
    if function is not known_present:
        return None
    return compilation.required(library.present, given) if isinstance(given[0], types.Optional) else identity(given[0])
