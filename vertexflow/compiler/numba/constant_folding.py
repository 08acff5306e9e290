"""Reads modules' attributes and frames' constants before inference, and drops the branches that they rule out.

A branch that is dropped need not compile, which is how one loop of the engine's serves every kind of program.
"""

from types import ModuleType

import numpy as np
from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.unsafe import eh

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.body import Body, global_value
from vertexflow.compiler.numba.native_types import Constant, FrameType, ViewType
from vertexflow.compiler.numba.rules import Type

_CALLED_EARLY = (bool, float, np.uint64, np.iinfo, np.finfo)  # when their one argument is a constant


def fold_constants(body: Body, arguments: tuple[Type, ...]) -> None:
    """Replaces the expressions whose values are known, and fills `body.known`."""
    body.reindex()
    for statement in body.statements():
        if not isinstance(statement, ir.Assign):
            continue
        found = _known_of(body, statement, arguments)
        if isinstance(found, Constant):
            _substitute(statement, found.value)
        if found is not None and body.is_assigned_once(statement.target):
            body.known[statement.target.name] = found
    _drop_dead_branches(body)


def _known_of(body: Body, statement: ir.Assign, arguments: tuple[Type, ...]) -> Constant | Type | None:
    """Returns the value that a statement assigns, or else its type, if either is known."""
    value = statement.value
    if isinstance(value, ir.Arg):
        return arguments[value.index]
    if isinstance(value, ir.Var):
        return body.known.get(value.name)
    if isinstance(value, ir.Global | ir.FreeVar | ir.Const):
        if value.value is eh.mark_try_block:
            raise Uncompilable("`try` does not compile: test first", site=body.site(statement.loc))
        return Constant(value.value)
    if not isinstance(value, ir.Expr):
        return None
    if value.op == "make_function" or body.is_replaced(value):
        return Constant(None)  # every use that compiles has been replaced
    if value.op == "call":
        return _known_of_call(body, value)
    return _known_of_attribute(body, value) if value.op == "getattr" else None


def _known_of_call(body: Body, call: ir.Expr) -> Constant | None:
    if len(call.args) != 1 or call.kws:
        return None
    function, argument = body.known.get(call.func.name), body.known.get(call.args[0].name)
    if not (isinstance(function, Constant) and isinstance(argument, Constant)):
        return None
    if not any(function.value is early for early in _CALLED_EARLY):
        return None
    try:
        return Constant(function.value(argument.value))
    except (TypeError, ValueError, OverflowError):
        return None


def _known_of_attribute(body: Body, expression: ir.Expr) -> Constant | Type | None:
    owner, name = body.known.get(expression.value.name), expression.attr
    if isinstance(owner, FrameType | ViewType):
        return owner.members.get(name)
    if not (isinstance(owner, Constant) and isinstance(owner.value, np.iinfo | np.finfo | ModuleType)):
        return None
    if isinstance(owner.value, ModuleType) and not hasattr(owner.value, name):
        reason = f"module {owner.value.__name__!r} has no attribute {name!r}"
        raise Uncompilable(reason, site=body.site(expression.loc))
    return Constant(getattr(owner.value, name))


def _substitute(statement: ir.Assign, value: object) -> None:
    """Makes a statement assign its known value directly."""
    if type(value) is tuple:
        statement.value = ir.Const(value, statement.loc, use_literal_type=False)
    elif isinstance(statement.value, ir.Expr):
        # A type's limits have no type in Numba. Their attributes are folded too, so any value can stand for them.
        is_limits = isinstance(value, np.iinfo | np.finfo)
        statement.value = global_value(np if is_limits else value, statement.value.loc)


def _drop_dead_branches(body: Body) -> None:
    blocks = body.ir.blocks
    for block in blocks.values():
        branch = block.terminator
        if isinstance(branch, ir.Branch) and isinstance(test := body.known.get(branch.cond.name), Constant):
            block.body[-1] = ir.Jump(branch.truebr if test.value else branch.falsebr, branch.loc)
    for label in compute_cfg_from_blocks(blocks).dead_nodes():
        del blocks[label]
