"""The graph as a program's `vertex` and `edge` read it."""

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.intrinsics import rank_of
from vertexflow.engine.arrays import Array, Degrees, Ranks, Slots
from vertexflow.engine.columns.by_kind import Numbers, make_column
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.directory.ids import NumberIndex
from vertexflow.engine.messages.channels import channel_along
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.faults import UnknownId
from vertexflow.model.kinds import Ident


class GraphFrame(Frame):
    ids: Column  # by slot
    opaque: bool  # whether a program holds ids as ranks
    index: NumberIndex  # which finds the rank of an integer id
    ranks: Ranks  # by slot
    slots: Slots  # by rank
    size: int
    split: int  # the first rank of side 1

    degrees: Degrees
    out_degrees: Degrees
    in_degrees: Degrees
    out: Adjacency
    into: Adjacency  # if the program needs it
    both: Adjacency  # likewise
    in_channel: int
    all_channel: int

    weighted: bool
    weight_is_faulty: int  # 0 or 1: whether reading a missing weight is an error, rather than giving 1
    out_weights: Array  # by position, if `weighted`
    in_weights: Array

    def __init__(self, partition: Partition, codec: Codec, walks_all_edges: bool) -> None:
        topology, opaque = partition.topology, partition.ids.opaque
        ids = make_column(Ident(), 0, codec, "an id")
        assert isinstance(ids, Numbers)
        ids.adopt(partition.directory.program_ids)
        has_in_arcs = topology.into is not None or not topology.directed
        weighted = "weight" in topology.out_columns and not topology.weight_fault and topology.num_edges > 0
        in_columns = topology.in_columns if topology.into else topology.out_columns
        super().__init__(
            ids=ids,
            opaque=opaque,
            index=None if opaque else partition.ids.indexes[0],
            ranks=partition.layout.ranks,
            slots=partition.layout.slots,
            size=partition.size,
            split=partition.ids.split,
            degrees=topology.degrees,
            out_degrees=topology.out_degrees,
            in_degrees=topology.in_degrees,
            out=topology.out,
            into=partition.adjacency("in") if has_in_arcs else None,
            both=partition.adjacency("all") if has_in_arcs and walks_all_edges else None,
            in_channel=channel_along("in", topology.directed),
            all_channel=channel_along("all", topology.directed),
            weighted=weighted,
            weight_is_faulty=int(bool(topology.weight_fault)),
            out_weights=topology.out_columns["weight"].to_numpy() if weighted else None,
            in_weights=in_columns["weight"].to_numpy() if weighted else None,
        )

    @engine_code
    def rank_of(self, id: object) -> int:
        """Returns the rank of an id as the program holds it, or -1 if there is no such vertex."""
        if self.opaque:
            rank = rank_of(self.ids.check(id))
            return rank if 0 <= rank < self.size else -1
        return self.index.find(self.ids.check(id))

    @engine_code
    def slot_of(self, id: object) -> int:
        """Returns the slot of an id, or raises `UnknownId`."""
        rank = self.rank_of(id)
        if rank < 0:
            raise UnknownId(self.ids.check(id))
        slot: int = self.slots[rank]
        return slot

    @engine_code
    def has_arc(self, slot: int, rank: int) -> bool:
        """Tells whether an own vertex has an out-arc to the vertex of this rank."""
        position = self.out.find(self.ranks, slot, rank)
        found: bool = position < self.out.offsets[slot + 1] and self.ranks[self.out.neighbors[position]] == rank
        return found
