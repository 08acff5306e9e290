"""Reads modules' attributes and frames' constants before inference, and drops the branches that they rule out.

A branch that is dropped need not compile, which is how one loop of the engine's serves every kind of program.
"""

import operator
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, cast

import numpy as np
from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.body import Body, global_value
from vertexflow.compiler.numba.native_types import Constant, FrameType, ViewType
from vertexflow.compiler.numba.rules import Type
from vertexflow.compiler.numba.value_types import WIDE_BITS
from vertexflow.model.shapes import TIMES

_CALLED_EARLY = (bool, float, np.uint64, np.iinfo, np.finfo, *TIMES)  # when their arguments are constants
_FOLDED = (operator.add, operator.sub, operator.mul, operator.lshift, operator.pow)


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
        return arguments[value.index] if arguments else None
    if isinstance(value, ir.Var):
        return body.known.get(value.name)
    if isinstance(value, ir.Global | ir.FreeVar | ir.Const):
        return Constant(value.value)
    if not isinstance(value, ir.Expr):
        return None
    if value.op == "make_function" or body.is_replaced(value):
        return Constant(None)  # every use that compiles has been replaced
    if value.op == "call":
        return _known_of_call(body, value)
    if value.op == "binop":
        return _known_of_arithmetic(body, value)
    return _known_of_attribute(body, value) if value.op == "getattr" else None


def _constants(body: Body, variables: Iterable[ir.Var]) -> list[object] | None:
    """Returns the values of some variables, or None unless all are known."""
    found = [body.known.get(variable.name) for variable in variables]
    values = [each.value for each in found if isinstance(each, Constant)]
    return values if len(values) == len(found) else None


def _known_of_call(body: Body, call: ir.Expr) -> Constant | None:
    keywords = dict(call.kws)
    values = _constants(body, [call.func, *call.args, *keywords.values()])
    if not values or call.vararg or not any(values[0] is early for early in _CALLED_EARLY):
        return None
    function, count = cast(Callable[..., object], values[0]), 1 + len(call.args)
    try:
        return Constant(function(*values[1:count], **dict(zip(keywords, values[count:], strict=True))))
    except (TypeError, ValueError, OverflowError):
        return None


def _known_of_arithmetic(body: Body, expression: ir.Expr) -> Constant | None:
    """Folds an operator on two ints, so that a mask such as `(1 << BITS) - 1` is a constant."""
    values: Any = _constants(body, [expression.lhs, expression.rhs])
    if not values or set(map(type, values)) != {int} or expression.fn not in _FOLDED:
        return None
    is_growing = expression.fn in (operator.lshift, operator.pow)
    return None if is_growing and not 0 <= values[1] <= WIDE_BITS else Constant(expression.fn(*values))


def _known_of_attribute(body: Body, expression: ir.Expr) -> Constant | Type | None:
    owner, name = body.known.get(expression.value.name), expression.attr
    if isinstance(owner, FrameType | ViewType):
        return owner.members.get(name)
    if isinstance(owner, Constant) and isinstance(owner.value, type) and hasattr(owner.value, name):
        return Constant(getattr(owner.value, name))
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
