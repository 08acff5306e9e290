"""Puts a trial before each loop over out-edges, which tells whether one broadcast would do all that the loop does.

A broadcast costs the sender nothing per edge, and lets the engine pull and buffer. The trial is a copy of the loop that
has no effect (`turns.py`), so it can give way to the loop itself at any point. For example:

    for edge in vertex.out_edges:            for edge in vertex.out_edges:  # the trial
        if edge.weight > 0:                      if not edge.weight > 0:
            edge.send(x + edge.weight)               <go to the loop>
                                                 if edge._is_last and edge._takes_plus:
                                                     edge._broadcast(x, True)
                                                     <go past the loop>

Where nothing but the message depends on the edge, the first edge stands for all.
"""

from collections.abc import Iterator
from typing import NamedTuple

from numba.core import ir
from numba.core.analysis import compute_cfg_from_blocks, compute_live_map, compute_use_defs

from vertexflow.compiler.numba.body import Body, variables_in
from vertexflow.compiler.numba.native_types import ViewType
from vertexflow.compiler.numba.turns import SAME, Ending, Send, Traced, TurnCopy


def holds_doubles(value: object) -> bool:
    """Stands in the IR for whether a value is a 64-bit float or an array of them, to which a fold can apply weights."""
    raise NotImplementedError


class _Loop(NamedTuple):
    """This is a loop over `vertex.out_edges`."""

    entry: int  # the label of the block before it
    head: int
    edges: ir.Var
    edge_class: type
    assigned: set[str]  # the variables that it assigns


def add_trials(body: Body) -> bool:
    """Gives a trial to each loop of a function that could be a broadcast. Returns whether there was any."""
    body.reindex()
    loops = list(_loops_over_out_edges(body))  # all are found first, as each trial adds blocks
    inserted = [_Trial(body, loop).insert() for loop in loops]
    return any(inserted)


def _loops_over_out_edges(body: Body) -> Iterator[_Loop]:
    """Yields each loop over out-edges whose edges can send, and whose variables are not read afterwards."""
    blocks = body.ir.blocks
    graph, uses = compute_cfg_from_blocks(blocks), compute_use_defs(blocks)
    for head, loop in graph.loops().items():
        step = next(blocks[head].find_exprs("iternext"), None)
        iterator = body.definition(step.value, "getiter") if step else None
        edges = body.definition(iterator.value, "getattr") if iterator else None
        vertex = body.known.get(edges.value.name) if edges and edges.attr == "out_edges" else None
        edge_class = getattr(vertex.cls, "_edge", None) if isinstance(vertex, ViewType) else None
        if not (iterator and edge_class and hasattr(edge_class, "_broadcast")):
            continue
        [entry], assigned = loop.entries, set().union(*(uses.defmap[label] for label in loop.body))
        live = compute_live_map(graph, blocks, uses.usemap, uses.defmap)[blocks[head].terminator.falsebr]
        if assigned.isdisjoint(live) and isinstance(blocks[entry].terminator, ir.Jump):
            yield _Loop(entry, head, iterator.value, edge_class, assigned)


class _Trial:
    """This builds the trial of one loop."""

    def __init__(self, body: Body, loop: _Loop) -> None:
        self._body, self._loop, self._loc = body, loop, body.ir.blocks[loop.head].loc
        self._copy = TurnCopy(body, loop.head, loop.assigned, first=max(body.ir.blocks) + 1)
        self._head, self._way_to_loop = self._copy.new_block(self._loc), self._copy.new_block(self._loc)
        self._copy.blocks[self._way_to_loop].append(ir.Jump(loop.head, self._loc))

    def insert(self) -> bool:
        """Adds the trial to the function, and returns True, unless no path through the loop suits a broadcast."""
        body, loop, copy, loc = self._body, self._loop, self._copy, self._loc
        start: list[ir.Stmt] = []
        edge = self._begin(body.emit(start, ir.Expr.getiter(loop.edges, loc)))
        if not any(ending.send for ending in copy.endings):
            return False
        taken: list[tuple[Ending, Send]] = []  # Edges that take different ones of these paths still send the same.
        for ending in copy.endings:
            if ending.send and all(ending.send.is_like(send) or ending.excludes(other) for other, send in taken):
                taken.append((ending, ending.send))
                self._end_with_broadcast(ending, ending.send, edge)
            else:
                ending.block.append(ir.Jump(self._way_to_loop, loc))
        self._drop_unused_weighings()
        body.ir.blocks[loop.entry].body[-1:] = [*start, ir.Jump(self._head, loc)]
        body.ir.blocks.update(copy.blocks)
        return True

    def _begin(self, iterator: ir.Var) -> ir.Var:
        """Fills the trial's head, and copies the turn after it. Returns the variable that holds the edge."""
        body, head, loc = self._body, self._copy.blocks[self._head].body, self._loc
        step = body.emit(head, ir.Expr.iternext(iterator, loc))
        edge, goes_on = body.emit(head, ir.Expr.pair_first(step, loc)), body.emit(head, ir.Expr.pair_second(step, loc))
        original = body.ir.blocks[self._loop.head]
        [item] = original.find_exprs("pair_first")
        names = [each.target for each in original.find_insts(ir.Assign) if body.definition(each.target) is item]
        values = {name.name: Traced(edge, view=self._loop.edge_class) for name in names}
        head.append(ir.Branch(goes_on, self._copy.trace(original.terminator.truebr, values), self._way_to_loop, loc))
        return edge

    def _end_with_broadcast(self, ending: Ending, send: Send, edge: ir.Var) -> None:
        body, loc, statements, value = self._body, self._loc, ending.block.body, send.value.variable
        if send.weighing != SAME:
            test = body.emit(statements, body.call(statements, holds_doubles, [value], loc))
            statements = self._go_on_if(statements, test, otherwise=self._way_to_loop)
        if ending.sees_edge:
            test = body.emit(statements, ir.Expr.getattr(edge, "_is_last", loc))
            statements = self._go_on_if(statements, test, otherwise=self._head)
        test = body.emit(statements, ir.Expr.getattr(edge, f"_takes_{send.weighing}", loc))
        statements = self._go_on_if(statements, test, otherwise=self._way_to_loop)
        method = body.emit(statements, ir.Expr.getattr(edge, "_broadcast", send.loc))
        is_weighed = body.emit(statements, ir.Const(send.weighing != SAME, send.loc))
        body.emit(statements, ir.Expr.call(method, [value, is_weighed], (), send.loc))
        statements.append(ir.Jump(body.ir.blocks[self._loop.head].terminator.falsebr, loc))

    def _go_on_if(self, statements: list[ir.Stmt], test: ir.Var, otherwise: int) -> list[ir.Stmt]:
        """Ends a block with a branch, and returns the statements of a new one for when the test holds."""
        label = self._copy.new_block(self._loc)
        statements.append(ir.Branch(test, label, otherwise, self._loc))
        following: list[ir.Stmt] = self._copy.blocks[label].body
        return following

    def _drop_unused_weighings(self) -> None:
        """Leaves out each sum or product that was only sent, as for an array it would take time."""
        blocks = self._copy.blocks.values()
        parts = (each.value if isinstance(each, ir.Assign) else each for block in blocks for each in block.body)
        read = {variable.name for part in parts for variable in variables_in(part)}
        unused = {id(statement) for statement in self._copy.weighings if statement.target.name not in read}
        for block in blocks:
            block.body = [statement for statement in block.body if id(statement) not in unused]
