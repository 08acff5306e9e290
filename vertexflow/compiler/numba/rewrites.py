"""Changes a function's untyped IR so that everyday Python compiles, and means what it means in Python."""

import operator

import numpy as np
from numba.core import ir
from numba.core.analysis import compute_use_defs

from vertexflow.compiler import library
from vertexflow.compiler.failures import Interpolated
from vertexflow.compiler.numba import closures
from vertexflow.compiler.numba.body import Body, is_expression, is_temporary, variables_in
from vertexflow.compiler.numba.broadcasts import add_trials
from vertexflow.compiler.numba.constant_folding import fold_constants
from vertexflow.compiler.numba.rules import Type


def check_assigned(assigned: bool, message: str) -> None:
    """Stands in the IR before a read of a variable that may have no value."""


def for_message(value: object) -> object:
    """Stands in the IR around a value in the f-string of a `raise`, and turns it into text unless Python can."""


def rewrite(body: Body, arguments: tuple[Type, ...], is_users: bool, with_trials: bool) -> None:
    """Makes the changes that every dialect needs. Only in a function of the user's are unset variables checked."""
    if body.nested:
        closures.take_captured(body)
    closures.bind_closures(body)
    fold_constants(body, arguments)
    if with_trials and add_trials(body):
        body.has_trials = True
        fold_constants(body, arguments)
    body.edit(_defer_raised_text)
    body.edit(_spell_out_array)
    if body.nested and body.nested.reduction:
        closures.reduce_yields(body, body.nested.reduction)
    if is_users:
        _check_assignments(body)
    body.reindex()


def _defer_raised_text(body: Body, statement: ir.Stmt, before: list[ir.Stmt]) -> None:
    """Leaves the f-string of a `raise` to Python, which alone formats numbers as Python does."""
    if not (isinstance(statement, ir.Raise) and statement.exception):
        return
    call = body.definition(statement.exception, "call")
    if not call or len(call.args) != 1:
        return
    joins: list[ir.Expr] = []
    pieces = _pieces_of_text(body, call.args[0], joins)
    if not any(join.op == "call" for join in joins):  # no value is formatted
        return
    cls = body.definition(call.func).value
    for other in body.statements():
        if isinstance(other, ir.Assign) and any(other.value is made for made in (call, *joins)):
            other.value = ir.Const(None, other.loc)
    arguments = [cls]
    for piece in pieces:
        found = body.definition(piece)
        is_constant = isinstance(found, ir.Const)
        arguments.append(
            found.value if is_constant else body.emit(before, body.call(before, for_message, [piece], piece.loc))
        )
    statement.__class__ = ir.DynamicRaise  # in place, as `edit` keeps each statement
    statement.__init__(Interpolated, tuple(arguments), statement.loc)


def _pieces_of_text(body: Body, text: ir.Var, joins: list[ir.Expr]) -> list[ir.Var]:
    """Returns the pieces of an f-string, and adds to `joins` the sums and calls of `str` that Numba made of it."""
    made = body.definition(text) if is_temporary(text) else None
    if isinstance(made, ir.Expr) and made.op == "binop" and made.fn is operator.add:
        joins.append(made)
        return _pieces_of_text(body, made.lhs, joins) + _pieces_of_text(body, made.rhs, joins)
    if isinstance(made, ir.Expr) and made.op == "call" and body.constant(made.func) is str:
        joins.append(made)
        return [made.args[0]]
    return [text]


def _spell_out_array(body: Body, statement: ir.Stmt, before: list[ir.Stmt]) -> None:
    """Gives `np.array([...])` tuples for its lists, which may mix ints and floats and need no memory of their own."""
    call = getattr(statement, "value", None)
    if not (isinstance(call, ir.Expr) and call.op == "call" and call.args and body.constant(call.func) is np.array):
        return
    made = body.definition(call.args[0], "build_list")
    if made and not _has_method_called(body, made):
        call.args[0] = _as_tuples(body, call.args[0], before)


def _has_method_called(body: Body, made: ir.Expr) -> bool:
    """Tells whether a list is used through a method, such as `append`, and so may hold more than it was made with."""
    assignments = (statement for statement in body.statements() if isinstance(statement, ir.Assign))
    return any(
        is_expression(statement.value, "getattr") and body.definition(statement.value.value) is made
        for statement in assignments
    )


def _as_tuples(body: Body, variable: ir.Var, before: list[ir.Stmt]) -> ir.Var:
    made = body.definition(variable, "build_list") if is_temporary(variable) else None
    if not made or not made.items:
        return body.emit(before, body.call(before, library.for_array, [variable], variable.loc))
    items = [_as_tuples(body, item, before) for item in made.items]
    made.op, made.items = "build_tuple", []  # the list is no longer used, and need not have a type
    return body.emit(before, ir.Expr.build_tuple(items, variable.loc))


def _check_assignments(body: Body) -> None:
    """Gives a flag to each variable that some path reads before it is assigned, and checks that at each read."""
    loc = body.ir.loc
    flags = {name: body.scope.redefine("$assigned", loc) for name in _live_at_entry(body) if not name.startswith("$")}
    if not flags:
        return

    def guard(body: Body, statement: ir.Stmt, before: list[ir.Stmt]) -> None:
        assigns = isinstance(statement, ir.Assign)
        source = statement.value if assigns else statement
        # Python 3.12 saves and restores a comprehension's variable, assigned or not.
        is_saved = isinstance(source, ir.Var) and is_temporary(statement.target)
        for variable in variables_in(source):
            if variable.name in flags and not is_saved:
                text = f"the variable {variable.unversioned_name!r} has no value here"
                arguments = [flags[variable.name], body.emit(before, ir.Const(text, statement.loc))]
                body.emit(before, body.call(before, check_assigned, arguments, statement.loc))
        if assigns and statement.target.name in flags:
            before.append(ir.Assign(ir.Const(True, loc), flags[statement.target.name], loc))

    body.edit(guard)
    for flag in flags.values():
        body.prepend(ir.Assign(ir.Const(False, loc), flag, loc))


def _live_at_entry(body: Body) -> set[str]:
    """Returns the variables that some path reads before it assigns them. Numba's own analysis leaves just those out."""
    blocks = body.ir.blocks
    uses = compute_use_defs(blocks)
    live = {label: set(names) for label, names in uses.usemap.items()}
    while True:
        size = sum(map(len, live.values()))
        for label in sorted(blocks, reverse=True):
            for successor in blocks[label].terminator.get_targets():
                live[label] |= live[successor] - uses.defmap[label]
        if size == sum(map(len, live.values())):
            return live[min(blocks)]
