"""Replaces the members of an interpreted run's views by closures that go straight to the arrays and the lists."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from vertexflow.engine.columns.by_kind import Numbers
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.copies import sealer, sealer_for_one
from vertexflow.engine.columns.exact import Copy, quick_check
from vertexflow.engine.directory.layout import NO_SLOT
from vertexflow.engine.messages.channels import OUT
from vertexflow.engine.messages.interpreted import InterpretedOutbox
from vertexflow.engine.messages.mailbox import AWAKE
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.draws import draw
from vertexflow.engine.run.fields import member
from vertexflow.engine.run.graph_frame import GraphFrame
from vertexflow.engine.run.lanes import VertexLane
from vertexflow.engine.run.outputs import Aggregator, KeyedAggregator
from vertexflow.engine.run.views import EdgeView, NeighborView, PregelEdgeView, PregelVertexView
from vertexflow.model.combiners import ELEMENTWISE
from vertexflow.model.identity import TextId
from vertexflow.model.kinds import Anything, is_native

_MOST_KEPT_EDGES = 2**21  # of a worker, for their views to be kept between supersteps. Each takes about 130 bytes.
_MOST_KEPT_NEIGHBORS = 200  # whose set is made in the time of one or two searches among them
_PLAIN_IDS = (int, str, TextId)  # which are equal only if they name the same vertex

Getter = Callable[[Any], object]


def pin_constants(context: RunContext) -> None:
    """Makes plain class attributes of what holds for a whole superstep, which are read far faster than properties."""
    clock, outputs = context.clock, context.outputs
    pinned: dict[str, Any] = {name: getattr(clock, name) for name in ("superstep", "num_vertices", "num_edges")}
    pinned |= {name: frame[0] for name, frame in context.parameters.frames().items() if isinstance(frame, Column)}
    pinned |= {name: total.lanes[0] for name, total in outputs.totals.items()}
    pinned |= {name: keyed.lanes[0] for name, keyed in outputs.keyed.items()}
    for name, value in pinned.items():
        setattr(context.views.program, name, staticmethod(value) if hasattr(type(value), "__get__") else value)


def bind_fields(context: RunContext, partition: Partition) -> None:
    """Gives the classes of vertices their degrees, ids and fields, and the aggregators their `add`."""
    topology = partition.topology
    degrees = {"degree": topology.degrees, "in_degree": topology.in_degrees, "out_degree": topology.out_degrees}
    for view in context.views.made:
        if issubclass(view, NeighborView):
            properties = {name: property(_getter(array.data)) for name, array in degrees.items()}
            properties["id"] = property(_getter(_ids_by_slot(context, partition)))
            for name, column in context.fields.columns.items():
                properties[name] = _field(column, is_writable=getattr(view, name).fset is not None)
            _replace(view, properties)
    for total in context.outputs.totals.values():
        _bind_add(total.lanes[0])
    for keyed in context.outputs.keyed.values():
        _bind_keyed_add(keyed.lanes[0])


def _replace(view: type, properties: Mapping[str, property]) -> None:
    for name, replacement in properties.items():
        setattr(view, name, replacement)
        replacement.__set_name__(view, name)  # type: ignore[attr-defined]  # so that Python's errors name it


class _OpaqueIdsBySlot(dict[int, object]):
    def __init__(self, context: RunContext, partition: Partition) -> None:
        self._by_rank, self._ranks = context.codec.opaque_ids, partition.layout.ranks.data

    def __missing__(self, slot: int) -> object:
        id = self[slot] = self._by_rank[self._ranks[slot]]
        return id


def _ids_by_slot(context: RunContext, partition: Partition) -> Any:
    if partition.ids.opaque:
        return _OpaqueIdsBySlot(context, partition)
    return partition.directory.program_ids(partition.size).data


def _getter(items: Any) -> Getter:
    return lambda self: items[self._slot]


def _field(column: Column, is_writable: bool) -> property:
    column = column if is_writable else column.read_only()
    exact, check = column.exact_class if isinstance(column, Numbers) else None, quick_check(column)
    items: Any = column.by_row()

    def write_number(self: NeighborView, value: object) -> None:
        try:
            items[self._slot] = value if type(value) is exact else check(value)
        except ValueError:  # an int that is too large, for which `check` has the message
            check(value)
            raise

    def write(self: NeighborView, value: object) -> None:
        column[self._slot] = check(value)

    return property(_getter(items), (write_number if exact else write) if is_writable else None)


def _bind_add(aggregator: Aggregator) -> None:
    partial = aggregator.partial
    if not (isinstance(partial, Numbers) and partial.exact_class and aggregator.combine in ELEMENTWISE):
        return
    exact, combine = partial.exact_class, ELEMENTWISE[aggregator.combine].of_values
    cell: memoryview[Any] = partial.data.data
    used = aggregator.counter_view("used")

    def add(value: object) -> None:
        if type(value) is exact and used[0] and type(total := combine(cell[0], value)) is exact:
            try:
                cell[0] = total
                return
            except ValueError:  # an int that is too large, for which the general way has the message
                pass
        Aggregator.add(aggregator, value)

    aggregator.replace_method("add", add)


def _bind_keyed_add(aggregator: KeyedAggregator) -> None:
    append = aggregator.pairs.append
    check_key, check_value = quick_check(aggregator.current.keys), quick_check(aggregator.current.values)
    aggregator.replace_method("add", lambda key, value: append((check_key(key), check_value(value))))


def bind_random(vertex: type, lane: VertexLane) -> None:
    """Gives a class of vertices a `random` that calls the machine code of `draw` directly."""
    drawn, clock, ranks = lane.counter_view("last_drawer", "draws"), lane.clock, lane.graph.ranks
    entry = functools.cache(lambda: draw.entry_for(0, 0, 0, 0))

    def random(self: NeighborView) -> float:
        slot = self._slot
        drawn[0], drawn[1] = slot, (turn := drawn[1] + 1 if drawn[0] == slot else 1)
        return entry()(clock.seed, ranks[slot], clock.superstep, clock.phase << 32 | turn)

    vertex.random = random  # type: ignore[attr-defined]


def bind_edges(vertex: type, context: RunContext, partition: Partition, lane: VertexLane) -> None:
    """Gives a class of vertices its edges as tuples, and the class of those their ends, weights and fields."""
    edge, graph, ids = vars(vertex)["_edge"], lane.graph, _ids_by_slot(context, partition)
    keeps = partition.topology.out.count <= _MOST_KEPT_EDGES and not partition.memory.has_budget
    out = _edges(edge, lane, graph.out, keeps)
    into, both = (
        _edges(edge, lane, arcs, keeps) if partition.topology.directed else out for arcs in (graph.into, graph.both)
    )
    _replace(vertex, {"out_edges": property(out), "in_edges": property(into), "edges": property(both)})
    _replace(edge, {"neighbor": property(lambda self: ids[self._other])})
    fields = [field.name for field in context.schema.edge_fields]
    for name in fields:
        field = getattr(lane.edge_fields, member(name))
        _replace(edge, {name: property(_by_arc(field.out.by_row(), field.into.by_row()), getattr(edge, name).fset)})
    if graph.weighted and "weight" not in fields:
        _replace(edge, {"weight": property(_by_arc(graph.out_weights, graph.in_weights))})
    elif "weight" not in fields:
        edge.weight = EdgeView.weight if graph.weight_is_faulty else 1


def _by_arc(out: Any, into: Any) -> Getter:
    return lambda self: out[self._arc] if self._arc >= 0 else into[~self._arc]


def _edges(cls: type[EdgeView], lane: VertexLane, arcs: Adjacency, keeps: bool) -> Getter:
    offsets, neighbors, new = arcs.offsets, arcs.neighbors, object.__new__
    kept: dict[int, tuple[EdgeView, ...]] = {}

    def edges_of(vertex: NeighborView) -> tuple[EdgeView, ...]:
        slot = vertex._slot
        if (found := kept.get(slot)) is not None:
            return found
        first, stop, edges = offsets[slot], offsets[slot + 1], []
        numbers = (
            arcs.arcs[first:stop] if arcs.lists_arcs else range(~first, ~stop, -1) if arcs.flip else range(first, stop)
        )
        for other, arc in zip(neighbors[first:stop], numbers):  # noqa: B905 (which would take as long as two edges)
            edge = new(cls)  # without the cost of its `__init__`
            edge._lane, edge._other, edge._arc = lane, other, arc
            edges.append(edge)
        if not keeps:
            kept.clear()
        found = kept[slot] = tuple(edges)
        return found

    return edges_of


def bind_sending(vertex: type, context: RunContext, lane: VertexLane, outbox: InterpretedOutbox) -> None:
    """Gives a Pregel program's vertices and edges their ways to send, to halt and to look for an edge."""
    kind, check = context.schema.message, quick_check(outbox.values)
    # `watch` reads a vertex's messages again after `compute` has read them.
    seal = sealer(kind) if context.spec.watch else sealer_for_one(kind)
    prepare = check if is_native(kind) else seal if isinstance(kind, Anything) else lambda message: seal(check(message))
    senders, receivers, messages = outbox.sends.senders, outbox.sends.receivers, outbox.sends.messages
    at_work, status, slot_of = lane.counter_view("slot"), lane.inbox.status, _SlotsById(lane)

    def send_along(self: PregelEdgeView, message: object) -> None:
        messages.append(prepare(message))
        senders.append(at_work[0])
        receivers.append(self._other)

    def send(self: PregelVertexView, id: object, message: object) -> None:
        if type(id) in _PLAIN_IDS and (receiver := slot_of[id]) != NO_SLOT:
            messages.append(prepare(message))
            senders.append(self._slot)
            receivers.append(receiver)
        else:
            PregelVertexView.send(self, id, message)

    def vote_to_halt(self: PregelVertexView) -> None:
        status[self._slot] &= ~AWAKE

    vars(vertex)["_edge"].send = send_along
    methods = {"send": send, "vote_to_halt": vote_to_halt, "broadcast": _broadcast(outbox, check)}
    for name, method in {**methods, "has_edge": _has_edge(lane.graph, slot_of)}.items():
        setattr(vertex, name, method)


class _SlotsById(dict[object, int]):
    def __init__(self, lane: VertexLane) -> None:
        self._find = lane.graph.find

    def __missing__(self, id: object) -> int:
        slot = self[id] = self._find(id)
        return slot


def _has_edge(graph: GraphFrame, slot_of: _SlotsById) -> Callable[[PregelVertexView, object], bool]:
    """Returns a `has_edge` that keeps the set of the last vertex's neighbours, unless they are many."""
    offsets, neighbors = graph.out.offsets, graph.out.neighbors
    kept: dict[int, set[int]] = {}

    def has_edge(self: PregelVertexView, id: object) -> bool:
        slot = self._slot
        if slot not in kept and offsets[slot + 1] - offsets[slot] <= _MOST_KEPT_NEIGHBORS:
            kept.clear()
            kept[slot] = set(neighbors[offsets[slot] : offsets[slot + 1]])
        if slot in kept and type(id) in _PLAIN_IDS:
            return slot_of[id] in kept[slot]
        return PregelVertexView.has_edge(self, id)

    return has_edge


def _broadcast(outbox: InterpretedOutbox, check: Copy) -> Callable[..., None]:
    """Returns a `broadcast` that only stores a vertex's first message along its out-edges."""
    general, channels, logged = PregelVertexView.broadcast, outbox.channels, outbox.logged.senders
    if outbox.logs_broadcasts:
        return general
    is_exact = isinstance(outbox.values, Numbers) and outbox.values.exact_class
    values: Any = outbox.values.data.data if is_exact else outbox.values

    def broadcast(self: PregelVertexView, message: object, along: str = "out", *, distinct: bool = False) -> None:
        slot = self._slot
        if along != "out" or distinct or channels[slot] or (logged and logged[-1] == slot):
            general(self, message, along, distinct=distinct)
        else:
            values[slot], channels[slot] = check(message), OUT

    return broadcast
