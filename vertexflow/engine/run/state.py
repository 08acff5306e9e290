"""A run's view of the graph, and the fields of its vertices and edges."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Namespace
from vertexflow.compiler.intrinsics import rank_of
from vertexflow.engine.columns.by_kind import make_column
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.columns.log import Log
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns, widened
from vertexflow.engine.partition.partition import Topology
from vertexflow.engine.pickled import whole
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.kinds import INT, Ident, Nullable, is_native, zero
from vertexflow.model.schema import Field
from vertexflow.model.state import ColumnDefault


class UnknownId(Exception):
    """Its argument is the id."""


class GraphFrame(Namespace[Any]):
    def __init__(self, topology: Topology, codec: Codec, all_edges: bool) -> None:
        ids: Any = make_column(Ident(), 0, codec, "an id")
        ids.adopt(topology.program_ids)
        has_in_arcs = topology.into is not None or not topology.directed
        weighted = "weight" in topology.out_columns and not topology.weight_fault and topology.num_edges > 0
        weights = [topology.out_columns, topology.in_columns if topology.into else topology.out_columns]
        out_weights, in_weights = (columns["weight"].to_numpy() if weighted else None for columns in weights)
        super().__init__(
            ids=ids,
            opaque=topology.ids.opaque,
            index=None if topology.ids.opaque else topology.ids.indexes[0],
            ranks=topology.layout.ranks,
            slots=topology.layout.slots,
            size=topology.size,
            split=topology.ids.split,
            degrees=topology.degrees,
            out_degrees=topology.out_degrees,
            in_degrees=topology.in_degrees,
            out=topology.out,
            into=topology.adjacency("in") if has_in_arcs else None,
            both=topology.adjacency("all") if has_in_arcs and all_edges else None,
            in_channel=2 if topology.directed else 1,
            all_channel=3 if topology.directed else 1,
            weighted=weighted,
            weight_is_faulty=int(bool(topology.weight_fault)),
            out_weights=out_weights,
            in_weights=in_weights,
        )

    @engine_code
    def rank_of(self, id: Any) -> Any:
        """-1 if there is no such vertex."""
        if self.opaque:
            rank = rank_of(self.ids.check(id))
            return rank if 0 <= rank < self.size else -1
        return self.index.find(self.ids.check(id))

    @engine_code
    def slot_of(self, id: Any) -> Any:
        rank = self.rank_of(id)
        if rank < 0:
            raise UnknownId(self.ids.check(id))
        return self.slots[rank]

    @engine_code
    def has_arc(self, slot: int, rank: int) -> Any:
        position = self.out.find(self.ranks, slot, rank)
        return position < self.out.offsets[slot + 1] and self.ranks[self.out.neighbors[position]] == rank


def default_of(field: Field, column: Column) -> Any:
    """Checked. Not for an id without a default, which has none that suits every vertex."""
    default = field.default.missing if isinstance(field.default, ColumnDefault) else field.default
    try:
        return column.check(zero(field.kind) if default is ... else default)
    except (TypeError, OverflowError) as error:
        raise ProgramError(f"the default is wrong: {error}") from None


def start_field(field: Field, column: Column, rows: slice, given: Columns, own_ids: NDArray[Any], what: str) -> None:
    """Fills a field from its default, or from the vertex or edge column that it names."""
    if isinstance(field.default, ColumnDefault):
        name = field.default.name or field.name
        if name not in given:
            known = ", ".join(repr(name) for name in given if not name.startswith("\0")) or "none"
            raise InputError(f"{column.label} reads the {what} column {name!r}, and the graph's are: {known}")
        values = given[name]
        present = np.flatnonzero(values.is_valid().to_numpy(zero_copy_only=False))
        if len(present) < len(values):
            if field.default.missing is ... and not isinstance(field.kind, Nullable):
                raise InputError(
                    f"the {what} column {name!r} has nulls: say what they stand for with vf.column(missing=...)"
                )
            _fill(field, column, rows)
        try:
            if len(present):
                column.put(present + rows.start, values.take(present), outside=True)
        except (TypeError, pa.ArrowException) as error:
            raise InputError(f"the {what} column {name!r} does not fit {column.label}: {error}") from None
    elif field.kind == Ident() and field.default is ...:
        column.put(rows, pa.array(own_ids))
    else:
        _fill(field, column, rows)


def _fill(field: Field, column: Column, rows: slice) -> None:
    default = default_of(field, column)
    if is_native(field.kind):
        column.fill(rows, default)
    else:
        for row in range(rows.start, rows.stop):
            column[row] = copy.deepcopy(default)


class EdgeField(Namespace[Any]):
    """One thread's view of a field of the edges. Each end has a copy, and `written` lists those to pass on."""

    out: Column
    into: Column
    written: Log

    @engine_code
    def read(self, arc: int) -> Any:
        return self.out[arc] if arc >= 0 else self.into[~arc]

    @engine_code
    def write(self, arc: int, value: Any) -> None:
        if arc >= 0:
            self.out[arc] = self.out.check(value)
        else:
            self.into[~arc] = self.into.check(value)
        self.written.append(arc)


def start_edge_field(field: Field, topology: Topology, codec: Codec, carried: bool) -> Sequence[EdgeField]:
    """A view for each thread. With `carried`, the values are in the columns that a mutation left."""

    def side(arcs: Adjacency | None, given: Columns) -> Column:
        size = len(arcs.neighbors) if arcs else 0
        column = make_column(field.kind, size, codec, f"the edge field {field.name}")
        if arcs and carried and field.name != REMOVED:
            column.put(slice(0, size), given[f"\0{field.name}"])
        elif arcs and field.name != REMOVED:  # which starts as untouched zeros
            if field.kind == Ident() and field.default is ...:
                raise ProgramError(f"the edge field {field.name} needs a default: make it vf.Id | None = None")
            start_field(
                field,
                column,
                slice(0, size),
                widened({name: whole(c) for name, c in given.items()}),
                np.zeros(0),
                "edge",
            )
        return column

    out, into = side(topology.out, topology.out_columns), side(topology.into, topology.in_columns)
    logs = [Log(make_column(INT, 0, codec, "")) for _ in range(topology.worker.threads)]
    return [EdgeField(out=out, into=into, written=log) for log in logs]


REMOVED = "\0removed"  # `edge.remove()` is a write to this field
