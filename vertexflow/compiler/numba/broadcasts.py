"""Finds loops that send one value along all out-edges, alone or with each edge's weight, and offers it whole.

A broadcast costs the sender nothing per edge, and lets the engine pull and buffer. The loop stays, for
when the engine declines.
"""

import inspect
import operator
from typing import Any

from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks, compute_live_map, compute_use_defs

from vertexflow.compiler.fingerprint import is_core
from vertexflow.compiler.numba.native_types import ViewType
from vertexflow.compiler.numba.rewrites import Body

_WEIGHINGS = {operator.add: "plus", operator.mul: "times"}


def offer(edge: Any, value: Any, weighing: str) -> Any:
    """Stands in the IR for `edge._offer_<weighing>(value)`: true if the edge's view has one, and takes it."""


def offer_broadcasts(body: Body) -> None:
    blocks = body.ir.blocks
    for label, head in list(blocks.items()):
        branch, steps = head.terminator, list(head.find_exprs("iternext"))
        if not steps or not isinstance(branch, ir.Branch):
            continue
        iterator = body.definition(steps[0].value, "getiter")
        edges = iterator and body.definition(iterator.value, "getattr")
        inner = blocks[branch.truebr]
        if not (edges and edges.attr == "out_edges" and getattr(inner.terminator, "target", None) == label):
            continue
        if isinstance(body.known.get(edges.value.name), ViewType) and (found := _lone_send(body, inner)):
            varying, edge, value, weighing = found
            uses = compute_use_defs(blocks)
            live = compute_live_map(compute_cfg_from_blocks(blocks), blocks, uses.usemap, uses.defmap)
            if uses.defmap[branch.truebr].isdisjoint(live[branch.falsebr] | live[label]):
                added: list[Any] = []
                name = body.emit(added, ir.Const(weighing, edge.loc))
                taken = body.emit(added, body.call(added, offer, [edge, value, name], edge.loc))
                first, *middle, last, jump = inner.body
                later = [statement for statement in middle if statement.target.name in varying]
                sooner = [statement for statement in middle if statement.target.name not in varying]
                inner.body[:] = [first, *sooner, *added, *later, last, jump]
                body.branch_out(branch.truebr, 1 + len(sooner) + len(added), taken, [ir.Jump(branch.falsebr, edge.loc)])


def _lone_send(body: Body, block: Any) -> tuple[Any, Any, Any, str] | None:
    """If a loop's block only does `edge.send(...)` of such a value: what varies, the edge, the value, and how."""
    if len(block.body) < 4 or len(list(block.find_insts(ir.Assign))) < len(block.body) - 1:
        return None
    first, *middle, last, _ = block.body
    edge, call = first.target, last.value
    if not (isinstance(first.value, ir.Var) and isinstance(call, ir.Expr) and call.op == "call"):
        return None
    varying: dict[str, Any] = {edge.name: None, first.value.name: None}  # what differs from edge to edge
    for statement in middle:
        value = statement.value
        operands = [value] if isinstance(value, ir.Var) else getattr(value, "list_vars", list)()
        if isinstance(value, ir.Expr) and value.op == "getattr" and value.value.name == edge.name:
            varying[statement.target.name] = value.attr
        elif any(operand.name in varying for operand in operands):
            varying[statement.target.name] = value
        elif not _is_steady(body, value):
            return None
    if varying.get(call.func.name) != "send" or len(call.args) != 1 or call.kws:
        return None
    (message,) = call.args
    if message.name not in varying:
        return (varying, edge, message, "same") if len(varying) == 3 else None
    sum_or_product = varying[message.name]
    if len(varying) == 5 and isinstance(sum_or_product, ir.Expr) and sum_or_product.op == "binop":
        for value, weight in ((sum_or_product.lhs, sum_or_product.rhs), (sum_or_product.rhs, sum_or_product.lhs)):
            if varying.get(weight.name) == "weight" and value.name not in varying and sum_or_product.fn in _WEIGHINGS:
                return varying, edge, value, _WEIGHINGS[sum_or_product.fn]
    return None


def _is_steady(body: Body, value: Any) -> bool:
    """Whether it has no effect, and so gives the same each time round."""
    if not isinstance(value, ir.Expr):
        return True
    if value.op == "getattr" and isinstance(owner := body.known.get(value.value.name), ViewType):
        found = inspect.getattr_static(owner.cls, value.attr, None)
        return not isinstance(found, property) or is_core(found.fget.__module__)
    return value.op in ("binop", "unary", "build_tuple")
