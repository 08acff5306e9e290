"""Finds the arcs that an edge of a pattern may stand for, and reads their columns."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.arrays import Indices, Mask, Ranks, Slots
from vertexflow.engine.partition.adjacency import Adjacency, expand_ranges
from vertexflow.engine.partition.edges import Columns, concatenate, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.weights import widened
from vertexflow.engine.pickled import whole
from vertexflow.engine.queries.lookups import arcs_along
from vertexflow.errors import InputError
from vertexflow.io.categories import is_ordered
from vertexflow.io.values import TEXT
from vertexflow.model.facts import TYPE


def check_types(partition: Partition, names: Iterable[str]) -> None:
    """Refuses types of edges that the graph cannot have."""
    column = partition.topology.out_columns.get(TYPE)
    for name in names:
        if column is None or not (column.type == TEXT or is_ordered(column.type)):
            raise InputError(f"the pattern has an edge of the type {name}, but the edges have no text column {TYPE!r}")
        if is_ordered(column.type) and name not in (known := whole(column[:1]).dictionary.to_pylist()):
            raise InputError(f"the graph has no edges of the type {name!r}; it has: {', '.join(map(str, known))}")


def columns_of(partition: Partition, arcs: Adjacency) -> Columns:
    """Returns the columns by position in the out-arcs or the in-arcs."""
    return partition.topology.in_columns if arcs.flip else partition.topology.out_columns


def have_type(partition: Partition, arcs: Adjacency, positions: Indices, name: str) -> Mask:
    """Tells which of some arcs have this type."""
    if not len(positions):
        return np.zeros(0, np.bool_)
    types = whole(columns_of(partition, arcs)[TYPE].take(positions))
    matches = pc.equal(types.dictionary, name).take(types.indices) if is_ordered(types.type) else pc.equal(types, name)
    return np.asarray(matches.fill_null(False))


def arcs_between(
    partition: Partition, along: str, typ: str | None, slots: Slots, others: Ranks
) -> tuple[Indices, Indices]:
    """Lists the arcs from own vertices to others, pair by pair. Returns their pairs' indices and their numbers."""
    found, ranks = [], partition.layout.ranks
    for turn, arcs in enumerate(arcs_along(partition, along)):
        firsts, counts = arcs.runs_to(ranks, slots, others)
        if turn:  # a loop is among the out-arcs already
            counts[ranks[slots] == others] = 0
        pairs, positions = expand_ranges(firsts, counts)
        kept = slice(None) if typ is None else have_type(partition, arcs, positions, typ)
        found.append((pairs[kept], arcs.arcs_at(positions[kept])))
    if len(found) == 1:
        return found[0]
    pairs, numbers = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(pairs, kind="stable")
    return pairs[order], numbers[order]


def edge_values(partition: Partition, numbers: Indices, names: Iterable[str]) -> Columns:
    """Returns some columns of the arcs with these numbers, as users see them."""
    topology, is_in = partition.topology, numbers < 0

    def read(columns: Columns, positions: Indices) -> Columns:
        return {name: whole(columns[name].take(positions)) for name in names}

    if not is_in.any() or is_in.all():
        return widened(read(topology.in_columns, ~numbers) if is_in.any() else read(topology.out_columns, numbers))
    both = concatenate([read(topology.out_columns, numbers[~is_in]), read(topology.in_columns, ~numbers[is_in])])
    return widened(take(both, np.argsort(np.argsort(is_in, kind="stable"))))


def no_values(partition: Partition) -> dict[str, pa.Array]:
    """Returns all the edge columns, without rows."""
    return edge_values(partition, np.zeros(0, np.int64), list(partition.topology.out_columns))
