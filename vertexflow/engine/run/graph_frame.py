"""Holds the graph in the form in which a program's `vertex` and `edge` read it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.intrinsics import rank_of
from vertexflow.engine.arrays import Array, Degrees, Integers, Ranks, Slots
from vertexflow.engine.columns.by_kind import Numbers, column_of, make_column
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.directory.directory import SlotIndex
from vertexflow.engine.directory.layout import NO_SLOT
from vertexflow.engine.directory.searching import IntegerIndex
from vertexflow.engine.messages.channels import ALL, IN, OUT, channel_along
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import whole
from vertexflow.engine.run.faults import UnknownId
from vertexflow.engine.run.usage import Usage
from vertexflow.io.categories import is_ordered
from vertexflow.io.values import TEXT
from vertexflow.model.facts import TYPE
from vertexflow.model.kinds import INT, Ident, Kind, Text


def _id_column(codec: Codec, held: Integers) -> Column:
    """Returns a column of ids that has this array, without a copy."""
    column = make_column(Ident(), 0, codec, "an id")
    assert isinstance(column, Numbers)
    column.adopt(held)
    return column


def _types(partition: Partition, codec: Codec, usage: Usage) -> dict[str, Column | Integers | None]:
    """Returns the members of a frame that hold the types. An edge that has none reads as empty text."""
    ids, topology = partition.ids, partition.topology
    members: dict[str, Column | Integers | None] = dict.fromkeys(
        ["vertex_types", "edge_types", "out_types", "in_types"]
    )
    if not (ids.types and usage.reads_types):
        return members
    members["vertex_types"] = _constants(Text() if ids.have_named_types else INT, list(ids.types.names), codec)
    by_arc = [whole(topology.out_columns.get(TYPE, pa.nulls(topology.out.count, TEXT)))]
    if topology.into:
        by_arc.append(whole(topology.in_columns.get(TYPE, pa.nulls(topology.into.count, TEXT))))
    if is_ordered(by_arc[0].type):
        names, codes = by_arc[0].dictionary.cast(TEXT), [column.indices for column in by_arc]
    else:
        names = pa.concat_arrays(by_arc).drop_null().unique().cast(TEXT)
        codes = [pc.index_in(column.cast(TEXT), value_set=names) for column in by_arc]
    members["edge_types"] = _constants(Text(), [*names.to_pylist(), ""], codec)
    members["out_types"], members["in_types"] = (codes[end].fill_null(len(names)).to_numpy() for end in (0, -1))
    return members


def _constants(kind: Kind, values: list[object], codec: Codec) -> Column:
    column = column_of(kind, pa.array(values, pa.int64() if kind == INT else TEXT), codec, "a type")
    column.freeze()
    return column


class GraphFrame(Frame):
    no_ids: Column  # which has no rows, and checks an id
    ids: Column  # by slot, for each vertex that the program is given, if it may read their ids
    neighbor_ids: Column  # by slot, if it may read those at the ends of edges
    opaque: bool  # whether a program holds ids as ranks
    index: IntegerIndex  # of the ids that have a slot, as a program holds them, if it may name a vertex
    slots: Slots  # in the order of `index`
    lowest: int  # no vertex has an id below this, as a program holds it
    highest: int
    has_all: int  # 0 or 1: whether every vertex of the graph has a slot here
    ranks: Ranks  # by slot
    side_stops: Integers  # the rank after the last of each side
    vertex_types: Column  # by side, if the graph has types and the program may read them
    edge_types: Column  # by code, likewise
    out_types: Integers  # the code of each arc's
    in_types: Integers
    may_grow: bool  # whether the program may name a vertex that it is about to add

    degrees: Degrees
    out_degrees: Degrees
    in_degrees: Degrees
    out: Adjacency
    into: Adjacency  # if the program needs it
    both: Adjacency  # likewise
    in_channel: int
    all_channel: int
    skips_repeats: bool  # whether the program may broadcast to distinct neighbours

    weighted: bool
    weight_is_faulty: int  # 0 or 1: whether reading a missing weight is an error, rather than giving 1
    out_weights: Array  # by position, if `weighted`
    in_weights: Array

    def __init__(self, partition: Partition, codec: Codec, usage: Usage, reads_neighbors: bool) -> None:
        """`reads_neighbors` says whether the program is given its vertices' neighbours, as in GAS."""
        topology, opaque = partition.topology, partition.ids.opaque
        directory, count = partition.directory, partition.ids.count
        neighbor_ids = _id_column(codec, directory.program_ids(partition.size)) if usage.reads_neighbor_ids else None
        given = partition.size if reads_neighbors else partition.rows
        index: SlotIndex | None = directory.id_index if usage.names_vertices else None
        lowest, highest = 0, count - 1
        if count and not opaque:
            lowest, highest = partition.ids.sides[0].splitters[0], partition.ids.sides[0].last
        has_in_arcs = topology.into is not None or not topology.directed
        weighted = "weight" in topology.out_columns and not topology.weight_fault and topology.num_edges > 0
        in_columns = topology.in_columns if topology.into else topology.out_columns
        super().__init__(
            no_ids=_id_column(codec, np.zeros(0, np.int64)),
            ids=_id_column(codec, directory.program_ids(given)) if usage.reads_ids else None,
            neighbor_ids=neighbor_ids,
            opaque=opaque,
            index=index.keys if index else None,
            slots=index.slots if index else None,
            lowest=lowest,
            highest=highest,
            has_all=int(partition.size == count),
            ranks=partition.layout.ranks,
            side_stops=np.array(partition.ids.firsts[1:], np.int64),
            **_types(partition, codec, usage),
            may_grow=usage.adds_vertices,
            degrees=topology.degrees,
            out_degrees=topology.out_degrees,
            in_degrees=topology.in_degrees,
            out=topology.out,
            into=partition.adjacency("in") if has_in_arcs else None,
            both=partition.adjacency("all") if has_in_arcs and usage.walks_all_edges else None,
            in_channel=channel_along("in", topology.directed),
            all_channel=channel_along("all", topology.directed),
            skips_repeats=usage.skips_repeats,
            weighted=weighted,
            weight_is_faulty=int(bool(topology.weight_fault)),
            out_weights=topology.out_columns["weight"].to_numpy() if weighted else None,
            in_weights=in_columns["weight"].to_numpy() if weighted else None,
        )

    def degrees_by_channel(self) -> dict[int, Degrees]:
        """Returns how many edges each vertex has along each channel."""
        return {OUT: self.out_degrees, IN: self.in_degrees, ALL: self.degrees}

    @engine_code
    def side_of(self, slot: int) -> int:
        """Returns the index of a vertex's type."""
        side = 0
        while self.ranks[slot] >= self.side_stops[side]:
            side += 1
        return side

    @engine_code
    def as_number(self, id: object) -> int:
        """Returns the integer that stands for an id: its rank if it is opaque, and else itself."""
        if self.opaque:
            return rank_of(self.no_ids.check(id))
        number: int = self.no_ids.check(id)
        return number

    @engine_code
    def find(self, id: object) -> int:
        """Returns the slot of an id, or `NO_SLOT`."""
        index = self.index.find(self.as_number(id))
        return NO_SLOT if index < 0 else self.slots[index]

    @engine_code
    def require(self, id: object) -> int:
        """Returns what `find` does, but raises `UnknownId` if it can tell that no other worker has the id either."""
        slot = self.find(id)
        if slot == NO_SLOT and (self.has_all or not self.lowest <= self.as_number(id) <= self.highest):
            raise UnknownId(self.no_ids.check(id))
        return slot

    @engine_code
    def has_arc(self, slot: int, rank: int) -> bool:
        """Tells whether an own vertex has an out-arc to the vertex of this rank."""
        position = self.out.find(self.ranks, slot, rank)
        found: bool = position < self.out.offsets[slot + 1] and self.ranks[self.out.neighbors[position]] == rank
        return found
