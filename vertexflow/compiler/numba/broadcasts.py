"""Finds loops that send one value along all out-edges, alone or with each edge's weight, and tries a broadcast.

A broadcast costs the sender nothing per edge, and lets the engine pull and buffer. The loop stays, for when the engine
declines. So `for edge in vertex.out_edges: edge.send(x + edge.weight)` becomes:

    for edge in vertex.out_edges:
        if try_broadcast(edge, x, "plus"):
            break
        edge.send(x + edge.weight)
"""

import inspect
import operator
from typing import NamedTuple

from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks, compute_live_map, compute_use_defs

from vertexflow.compiler.numba.body import Body, is_expression, variables_in
from vertexflow.compiler.numba.native_types import ViewType
from vertexflow.compiler.origins import is_core

_WEIGHINGS = {operator.add: "plus", operator.mul: "times"}
# So many variables differ from edge to edge in a loop that only sends: the iterator's item, the edge and `edge.send`.
_VARYING_IN_PLAIN_SEND = 3
_VARYING_IN_WEIGHTED_SEND = 5  # those, `edge.weight`, and the sum or product


class _Send(NamedTuple):
    """This is the one thing that a loop over out-edges does."""

    edge: ir.Var
    value: ir.Var  # which is the same for all edges
    weighing: str  # "same", or how the edge's weight is applied to the value
    varying: frozenset[str]  # the variables that differ from edge to edge


def try_broadcast(edge: object, value: object, weighing: str) -> object:
    """Stands in the IR for `edge._broadcast_<weighing>(value)`, which is true if the engine takes it as a broadcast."""


def try_broadcasts(body: Body) -> None:
    """Adds a `try_broadcast` to each loop of a function that could be a broadcast."""
    for label, head in list(body.ir.blocks.items()):
        if _is_plain_loop_over_out_edges(body, label):
            branch = head.terminator
            send = _lone_send(body, body.ir.blocks[branch.truebr])
            if send and not _outlives_turn(body, label):
                _insert_attempt(body, branch, send)


def _is_plain_loop_over_out_edges(body: Body, label: int) -> bool:
    """Tells whether a block is the head of a loop over a view's `out_edges`, with only one block inside it."""
    head = body.ir.blocks[label]
    steps = list(head.find_exprs("iternext"))
    if not steps or not isinstance(head.terminator, ir.Branch):
        return False
    iterator = body.definition(steps[0].value, "getiter")
    edges = body.definition(iterator.value, "getattr") if iterator else None
    if not edges or edges.attr != "out_edges" or not isinstance(body.known.get(edges.value.name), ViewType):
        return False
    end = body.ir.blocks[head.terminator.truebr].terminator
    return isinstance(end, ir.Jump) and end.target == label


def _outlives_turn(body: Body, head: int) -> bool:
    """Tells whether a variable that a loop assigns is read in a later turn, or after the loop."""
    blocks = body.ir.blocks
    branch, uses = blocks[head].terminator, compute_use_defs(blocks)
    live = compute_live_map(compute_cfg_from_blocks(blocks), blocks, uses.usemap, uses.defmap)
    return not uses.defmap[branch.truebr].isdisjoint(live[branch.falsebr] | live[head])


def _insert_attempt(body: Body, branch: ir.Branch, send: _Send) -> None:
    """Puts the attempt after all that is the same for each edge, and leaves the loop if it succeeds."""
    loc, inner = send.edge.loc, body.ir.blocks[branch.truebr]
    attempt: list[ir.Stmt] = []
    weighing = body.emit(attempt, ir.Const(send.weighing, loc))
    taken = body.emit(attempt, body.call(attempt, try_broadcast, [send.edge, send.value, weighing], loc))
    first, *middle, last, jump = inner.body
    steady = [statement for statement in middle if statement.target.name not in send.varying]
    varying = [statement for statement in middle if statement.target.name in send.varying]
    inner.body[:] = [first, *steady, *attempt, *varying, last, jump]
    body.branch_out(branch.truebr, 1 + len(steady) + len(attempt), taken, [ir.Jump(branch.falsebr, loc)])


def _lone_send(body: Body, block: ir.Block) -> _Send | None:
    """Returns the send of a loop's block, if that does nothing else and the value suits a broadcast."""
    statements = block.body[:-1]  # without the jump back
    # It takes three assignments to name the edge, to read `edge.send` and to call that.
    if len(statements) < 3 or not all(isinstance(statement, ir.Assign) for statement in statements):
        return None
    first, *middle, last = statements
    edge, call = first.target, last.value
    if not (isinstance(first.value, ir.Var) and is_expression(call, "call")):
        return None
    varying = _varying_in(body, first, middle)
    if varying is None or varying.get(call.func.name) != "send" or len(call.args) != 1 or call.kws:
        return None
    (message,) = call.args
    if message.name not in varying:
        return _Send(edge, message, "same", frozenset(varying)) if len(varying) == _VARYING_IN_PLAIN_SEND else None
    weighed = varying[message.name]
    if len(varying) == _VARYING_IN_WEIGHTED_SEND and isinstance(weighed, ir.Expr) and weighed.op == "binop":
        for value, weight in ((weighed.lhs, weighed.rhs), (weighed.rhs, weighed.lhs)):
            if varying.get(weight.name) == "weight" and value.name not in varying and weighed.fn in _WEIGHINGS:
                return _Send(edge, value, _WEIGHINGS[weighed.fn], frozenset(varying))
    return None


def _varying_in(body: Body, first: ir.Assign, statements: list[ir.Assign]) -> dict[str, str | ir.Expr | None] | None:
    """Returns the variables that depend on the edge that `first` assigns, or None if another may have an effect.

    Each is mapped to the name of the edge's attribute that it holds, or else to its expression.
    """
    edge = first.target
    varying: dict[str, str | ir.Expr | None] = {edge.name: None, first.value.name: None}
    for statement in statements:
        value = statement.value
        if is_expression(value, "getattr") and value.value.name == edge.name:
            varying[statement.target.name] = value.attr
        elif any(operand.name in varying for operand in variables_in(value)):
            varying[statement.target.name] = value
        elif not _is_steady(body, value):
            return None
    return varying


def _is_steady(body: Body, value: ir.AbstractRHS) -> bool:
    """Tells whether an expression has no effect, and so gives the same in each turn."""
    if not isinstance(value, ir.Expr):
        return True
    if value.op == "getattr" and isinstance(owner := body.known.get(value.value.name), ViewType):
        found = inspect.getattr_static(owner.cls, value.attr, None)
        return not isinstance(found, property) or is_core(found.fget.__module__)
    return value.op in ("binop", "unary", "build_tuple")
