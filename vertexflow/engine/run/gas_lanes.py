"""Has the lanes and the calls into the program that synchronous and asynchronous Gather-Apply-Scatter share."""

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.columns.by_kind import message_column, reuses_arrays, single_value
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.copies import function_of
from vertexflow.engine.messages.channels import channel_along
from vertexflow.engine.messages.context import MessageContext
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.mailbox import Combine
from vertexflow.engine.messages.tally import FirstRows, commonest
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.bytecode import EDGE, NEIGHBOR, is_pure
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.lanes import EdgeClass, VertexClass, VertexLane
from vertexflow.engine.run.views import ApplyVertexView, ChangingEdgeView, EdgeView, NeighborView, VertexView
from vertexflow.engine.run.watch import Row
from vertexflow.errors import ProgramError
from vertexflow.model.combiners import AnyOne
from vertexflow.model.kinds import BOOL

GATHERED = "a gathered value"  # what errors call one


class GasLane(VertexLane):
    GatherVertex: VertexClass
    GatherEdge: EdgeClass
    GatherNeighbor: VertexClass
    ApplyVertex: VertexClass
    ScatterVertex: VertexClass
    ScatterEdge: EdgeClass
    ScatterNeighbor: VertexClass

    gathers: bool
    gather_arcs: Adjacency
    gathers_one: bool  # whether the first edge's value is as good as all
    gathers_in_place: bool  # whether the values have arrays, which are combined in the total's own
    tallies: bool
    tallied: Column  # room for one vertex's values, if it does
    totals: Column  # by slot, of the gather
    has_combiner: bool
    combine: Combine
    identity: Column  # of one row
    offers: FoldLane  # for a gather that reads only the neighbour: the value that each would give

    scatters: bool
    scatter_arcs: Adjacency
    scatters_once: bool  # whether `scatter` gives the same answer for every edge of a vertex
    scatter_channel: int


@engine_code
def gather(lane: GasLane, slot: int) -> None:
    """Sets a vertex's total, by calling `gather` for each of its edges."""
    totals, first, stop = lane.totals, lane.gather_arcs.offsets[slot], lane.gather_arcs.offsets[slot + 1]
    if first == stop:
        totals[slot] = lane.identity[0]
    elif lane.tallies:
        for position in range(first, stop):
            lane.tallied[position - first] = _gather_edge(lane, slot, position)
        totals[slot] = commonest(FirstRows(lane.tallied, stop - first))
    elif lane.gathers_in_place:
        totals[slot] = _gather_edge(lane, slot, first)
        for position in range(first + 1, stop):
            totals.combine_into(slot, _gather_edge(lane, slot, position), lane.combine)
    else:
        total = lane.identity[0]
        for position in range(first, first + 1 if lane.gathers_one else stop):
            value = _gather_edge(lane, slot, position)
            total = value if position == first else totals.check(lane.combine(total, value))
        totals[slot] = total


@engine_code
def _gather_edge(lane: GasLane, slot: int, position: int) -> object:
    arcs = lane.gather_arcs
    other = arcs.neighbors[position]
    vertex, edge = lane.GatherVertex(lane, slot), lane.GatherEdge(lane, other, arcs.arc(position))
    return lane.totals.check(lane.Program(lane).gather(vertex, edge, lane.GatherNeighbor(lane, other)))


@engine_code
def apply(lane: GasLane, slot: int) -> int:
    """Calls `apply` for a vertex. Returns 1 if it asked to stay active, and else 0."""
    lane.stays_active = 0
    if lane.gathers:
        lane.Program(lane).apply(lane.ApplyVertex(lane, slot), lane.totals[slot])
    else:
        lane.Program(lane).apply(lane.ApplyVertex(lane, slot), lane.identity[0] if lane.has_combiner else None)
    lane.leave(slot)
    return lane.stays_active


@engine_code
def scatter_edge(lane: GasLane, slot: int, position: int) -> bool:
    """Calls `scatter` for an edge of a vertex, and returns whether it wakes the neighbour."""
    arcs = lane.scatter_arcs
    other = arcs.neighbors[position]
    vertex, edge = lane.ScatterVertex(lane, slot), lane.ScatterEdge(lane, other, arcs.arc(position))
    return bool(lane.Program(lane).scatter(vertex, edge, lane.ScatterNeighbor(lane, other)))


class GasState:
    """This holds what a GAS run keeps through mutations, and makes the members of its lanes."""

    def __init__(self, context: RunContext) -> None:
        self._context, schema, views = context, context.schema, context.views
        gather_edge, apply_edge = views.edge(EdgeView, "gather"), views.edge(EdgeView, "apply")
        self._classes = {
            "GatherVertex": views.vertex(VertexView, "gather", gather_edge),
            "GatherEdge": gather_edge,
            "GatherNeighbor": views.vertex(NeighborView, "gather"),
            "ApplyVertex": views.vertex(ApplyVertexView, "apply", apply_edge),
            "ScatterVertex": views.vertex(VertexView, "scatter", apply_edge),
            "ScatterEdge": views.edge(ChangingEdgeView, "scatter"),
            "ScatterNeighbor": views.vertex(NeighborView, "scatter"),
        }
        self._identity = single_value(schema.message, context.codec, "the combiner's identity")
        if schema.combiner:
            try:
                self._identity[0] = self._identity.check(schema.combiner.identity_for(schema.message))
            except (TypeError, OverflowError) as error:
                raise ProgramError(str(error)) from None
        self._gathers_one = context.compiled and schema.combiner is AnyOne and is_pure(schema, "gather")
        can_scatter_once = context.compiled and schema.scatter_edges is not None
        self.scatters_once = can_scatter_once and is_pure(schema, "scatter", EDGE, NEIGHBOR)

    def fit(self, partition: Partition) -> None:
        """Makes the columns of a superstep's totals and offers for a partition, before its lanes are made."""
        self._totals, self._offers = self._column(partition.size), self._column(partition.size)

    def _column(self, size: int) -> Column:
        schema = self._context.schema
        return message_column(schema.message, size, self._context.codec, GATHERED, schema.combiner)

    def wake_ups(self, is_async: bool = False) -> MessageContext:
        """Describes the messages by which `scatter` wakes neighbours, whose values are never read."""
        context = self._context
        return MessageContext(
            kind=BOOL,
            combiner=AnyOne,
            sends=is_async or (context.schema.scatter_edges is not None and not self.scatters_once),
            on_one_thread=is_async,
            broadcasts=self.scatters_once,
            retires=context.usage.retires,
            fold=context.spec.fold,
            codec=context.codec,
            links=context.links,
            loops=context.loops,
        )

    def lane_members(self, partition: Partition) -> dict[str, object]:
        """Returns the members that a `GasLane` adds, for one thread."""
        schema = self._context.schema
        gather_edges, scatter_edges = schema.gather_edges, schema.scatter_edges
        combine = schema.combiner and function_of(schema.combiner, schema.message, self._context.compiled)
        return {
            **self._classes,
            "gathers": gather_edges is not None,
            "gather_arcs": partition.adjacency(gather_edges) if gather_edges else None,
            "gathers_one": self._gathers_one,
            "gathers_in_place": reuses_arrays(schema.message, schema.combiner) and not self._gathers_one,
            "tallies": schema.tallies,
            "tallied": self._column(partition.topology.highest_degree) if schema.tallies else None,
            "totals": self._totals,
            "has_combiner": schema.combiner is not None,
            "combine": combine,
            "identity": self._identity,
            "offers": FoldLane(self._offers, schema.combiner),
            "scatters": scatter_edges is not None,
            "scatter_arcs": partition.adjacency(scatter_edges) if scatter_edges else None,
            "scatters_once": self.scatters_once,
            "scatter_channel": channel_along(scatter_edges or "out", partition.topology.directed),
        }

    def given_to(self, slot: int) -> Row:
        """Returns the total that a vertex was last given, for `watch`."""
        return {"total": self._totals.outside(slot) if self._context.schema.gather_edges else None}
