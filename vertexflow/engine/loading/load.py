"""Builds a graph in memory from the shares of an input that the workers read."""

import functools
import itertools
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.allocators import release_after
from vertexflow.engine.arrays import Indices, Integers, Ranks
from vertexflow.engine.budget.limited import within_budget
from vertexflow.engine.budget.sizes import check_fit
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.directory.sharded import joined, sum_at_holders
from vertexflow.engine.loading.collecting import IdCollector, Piece
from vertexflow.engine.loading.ranking import AdmitIds, agree_on_ids
from vertexflow.engine.partition.census import build_partition, tally
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList, rows_to_owners, take
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.partitioning import Sketch, assign_owners
from vertexflow.engine.partition.reductions import can_merge, is_merge, objects_can_merge, with_room_for_sums
from vertexflow.engine.partition.weights import narrowed, widened
from vertexflow.engine.pickled import holds_pickles, whole
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.errors import InputError
from vertexflow.io.categories import common_order, distinct_orders, is_ordered, recoded
from vertexflow.io.source import Listing, Share
from vertexflow.io.typed import marked_sides
from vertexflow.model.facts import SIDES, VertexTypes

_BUILDING_BYTES = 14  # of memory that building takes for each arc, beyond what reading it took


@dataclass(frozen=True)
class InputSpec:
    """Describes an input, and how to read it, to every worker."""

    name: str  # what error messages call the input
    directed: bool
    types: VertexTypes | None
    labels: Sequence[Hashable] | None  # the ids, if they are Python objects. The shares then hold indices into this.
    duplicates: Duplicates
    untyped: bool = False  # whether the ids are text, which counts as integers only if one 64-bit type holds all
    classes: Collection[type] = ()  # of the objects in the columns, which workers get by being sent this record
    source_side: int = 0

    def end_sides(self, edges: pa.Table) -> tuple[int, int]:
        """Returns the side that a table's sources are on, and the side that its targets are on."""
        if self.types == SIDES:
            return self.source_side, 1 - self.source_side
        return marked_sides(edges) if self.types else (0, 0)


@dataclass
class Contribution:
    """This is what one worker brings to a new graph: any of the edges, and the columns of any of the vertices."""

    ids: Ids
    edges: EdgeList  # whose ends are indices into `end_ranks`
    end_ranks: Ranks
    ranks: Ranks  # of the vertices that `columns` has a row for
    columns: Columns


class SeenPiece(NamedTuple):
    """This stands for one batch of ids, which are all on one side."""

    side: int
    piece: Piece


class SeenIds:
    """These are the ids that one worker has read. Their indices count on from one side to the next."""

    def __init__(self, spec: InputSpec) -> None:
        self._spec = spec
        self.sides = [IdCollector() for _ in range(len(spec.types.names) if spec.types else 1)]
        self.ranks: Ranks = np.zeros(0, np.int32)  # by index, once the workers have agreed
        self._firsts: list[int] = []  # each side's first index

    def add(self, side: int, values: pa.ChunkedArray) -> SeenPiece:
        """Notes some ids, and returns what to keep in their place."""
        return SeenPiece(side, self.sides[side].add(values))

    def add_ends(self, edges: pa.Table) -> tuple[SeenPiece, SeenPiece]:
        """Notes the sources and the targets of some edges, and returns what to keep in place of each."""
        first, second = self._spec.end_sides(edges)
        return self.add(first, edges["source"]), self.add(second, edges["target"])

    def agree(self, worker: Worker, admit: AdmitIds | None) -> Job[Ids]:
        """Returns the ids that any worker has read, and finds the `ranks` of this one's."""
        agreed = []
        for side in self.sides:
            agreed.append((yield from agree_on_ids(worker, side, self._spec.name, self._spec.untyped, admit)))
        ids = Ids([side.ids for side in agreed], self._spec.labels, self._spec.types)
        self._firsts = list(itertools.accumulate((len(side.positions) for side in agreed), initial=0))
        later = (side.positions + np.int32(first) for side, first in zip(agreed[1:], ids.firsts[1:], strict=False))
        self.ranks = joined([agreed[0].positions, *later])
        return ids

    def indices(self, seen: SeenPiece) -> Indices:
        """Returns the index of each id of a piece, once the workers have agreed."""
        indices = self.sides[seen.side].indices(seen.piece)
        return indices + np.int32(self._firsts[seen.side]) if seen.side else indices

    def joined_indices(self, pieces: list[SeenPiece]) -> Indices:
        """Returns the `indices` of the pieces end to end. It empties the list, which frees each when it is done."""
        stop = sum(len(seen.piece.numbers) for seen in pieces)
        indices = np.empty(stop, np.int32)
        while pieces:
            found = self.indices(pieces.pop())
            indices[stop - len(found) : stop] = found
            stop -= len(found)
        return indices


def load(worker: Worker, share: Share, spec: InputSpec, placement: Placement) -> Job[Partition]:
    """Reads the worker's share, ranks the ids together with the other workers, and returns its partition."""
    given = yield from _read(worker, share, spec)
    release_after(len(given.edges.tails))
    return (yield from assemble(worker, given, spec.directed, placement, spec.duplicates))


def _read(worker: Worker, share: Share, spec: InputSpec) -> Job[Contribution]:
    """Reads the worker's share, and agrees with the other workers on the ids and on the columns' types."""
    seen = SeenIds(spec)
    ends: tuple[list[SeenPiece], list[SeenPiece]] = [], []
    pieces: dict[str, list[pa.Array]] = {}
    rows = 0
    arcs_per_edge = 1 if spec.directed else 2
    for table in share.edges():
        rows += len(table)
        check_fit(spec.name, rows * _BUILDING_BYTES * arcs_per_edge)
        for end, piece in zip(ends, seen.add_ends(table), strict=True):
            end.append(piece)
        for name in table.column_names[2:]:
            column = whole(table[name])
            pieces.setdefault(name, []).append(narrowed(column) if name == "weight" else column)
    del table
    columns = yield from agree_on_columns(worker, pieces, spec.name)
    release_after(rows)
    ids, ranks, vertex_columns = yield from find_ids(worker, share.vertices(), spec, seen)
    release_after(rows)
    tails, heads = worker.map(seen.joined_indices, ends)
    return Contribution(ids, EdgeList(tails, heads, columns), seen.ranks, ranks, vertex_columns)


def find_ids(
    worker: Worker, vertices: Listing, spec: InputSpec, seen: SeenIds, admit: AdmitIds | None = None
) -> Job[tuple[Ids, Ranks, Columns]]:
    """Returns the graph's ids, and the ranks and the columns of the vertices that this worker's share lists."""
    listed = _by_side(vertices, spec)
    pieces = [seen.add(side, table["id"]) for side, table in listed.items()]
    ids = yield from seen.agree(worker, admit)
    ranks = seen.ranks[seen.joined_indices(pieces)]
    if listed:
        yield from _check_listing(worker, ids, ranks, list(listed))
    described: dict[str, list[pa.Array]] = {}
    for table in listed.values():
        for name in table.drop_columns("id").column_names:
            described.setdefault(name, []).append(whole(table[name]).take(np.arange(len(table))))
    return ids, ranks, (yield from agree_on_columns(worker, described, spec.name))


def _by_side(vertices: Listing, spec: InputSpec) -> Mapping[int, pa.Table]:
    """Returns a table for each side whose vertices are listed."""
    if not isinstance(vertices, pa.Table):
        return vertices or {}
    if not spec.types:
        return {0: vertices}
    sides = vertices["side"].to_numpy()
    return {side: vertices.drop_columns("side").take(np.flatnonzero(sides == side)) for side in (0, 1)}


def _check_listing(worker: Worker, ids: Ids, ranks: Ranks, sides: Collection[int]) -> Job[None]:
    """Raises `InputError` unless the workers between them list each vertex of these sides exactly once."""
    if wrong := (yield from first_miscounted(worker, ids, ranks, required=sides)):
        id, count = wrong
        if count:
            raise InputError(f"the vertex {id!r} is listed more than once")
        raise InputError(f"an edge has the end {id!r}, which is not among the listed vertices")


def first_miscounted(
    worker: Worker, ids: Ids, ranks: Ranks, required: Collection[int] = ()
) -> Job[tuple[object, int] | None]:
    """Returns the least id that the workers' `ranks` repeat, or lack on a `required` side, and its count."""
    counts = yield from sum_at_holders(worker, ids.starts, ranks, np.ones(len(ranks), np.int32))
    first, is_wrong = int(ids.starts[worker.index]), counts > 1
    for side in required:
        rows = slice(max(0, ids.firsts[side] - first), max(0, ids.firsts[side + 1] - first))
        is_wrong[rows] |= counts[rows] == 0
    wrong = np.flatnonzero(is_wrong)
    own = (ids.original(first + int(wrong[0])), int(counts[wrong[0]])) if len(wrong) else None
    return next(filter(None, (yield from all_gather(worker, own))), None)


def agree_on_columns(worker: Worker, pieces: dict[str, list[pa.Array]], name: str) -> Job[Columns]:
    """Joins each column's pieces, in a type and with categories that hold every worker's. It empties `pieces`."""
    seen = yield from all_gather(worker, {key: _types_of(arrays) for key, arrays in pieces.items()})
    columns = {}
    for key in list(pieces):
        found = sorted(set().union(*(peer_types[key].types for peer_types in seen)), key=str)
        types = {typ for filled, typ in found if filled} or {found[0][1]}
        try:
            model = pa.nulls(0, _common_type(types))
            if is_ordered(model.type):
                orders = [order for peer_types in seen for order in peer_types[key].orders]
                model = recoded(model, common_order(orders, key))
            columns[key] = joined_like(pieces.pop(key), model)
        except pa.ArrowException:
            raise InputError(f"the column {key!r} of {name} mixes {' and '.join(sorted(map(str, types)))}") from None
    return columns


class _ColumnTypes(NamedTuple):
    """Tells the other workers what types one worker's pieces of a column have."""

    types: set[tuple[bool, pa.DataType]]  # each with whether a piece of that type has rows
    orders: list[pa.Array]  # the ordered categories of the pieces


def _types_of(pieces: Sequence[pa.Array]) -> _ColumnTypes:
    orders = distinct_orders(piece.dictionary for piece in pieces if is_ordered(piece.type))
    return _ColumnTypes({(len(piece) > 0, piece.type) for piece in pieces}, orders)


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    if len(types) > 1 and any(map(pa.types.is_floating, types)):
        types = types | {pa.float64()}
    return pa.unify_schemas([pa.schema({"x": typ}) for typ in types], promote_options="permissive")[0].type


def joined_like(pieces: Sequence[pa.Array], model: pa.Array) -> pa.Array:
    """Joins the pieces of a column in the type of `model`, and with its categories if it is ordered."""
    if is_ordered(model.type):
        converted = [recoded(piece, model.dictionary) for piece in pieces]
    else:
        converted = [piece.cast(model.type) for piece in pieces if len(piece)]
    return whole(pa.chunked_array(converted or [model[:0]]))


def assemble(
    worker: Worker, given: Contribution, directed: bool, placement: Placement, duplicates: Duplicates = "keep"
) -> Job[Partition]:
    """Lays a graph out over the workers, and returns this worker's partition. It overwrites and frees the edges."""
    edges = given.edges
    counts = np.zeros((2, len(given.end_ranks)), np.int32)
    worker.map(lambda pair: tally(*pair), [(edges.tails, counts[0]), (edges.heads, counts[1])])
    counts[0] += counts[1]
    degrees = yield from sum_at_holders(worker, given.ids.starts, given.end_ranks, counts[0])
    del counts
    ends = (given.end_ranks[edges.tails], given.end_ranks[edges.heads]) if placement.partitioner.needs_edges else None
    numbering = yield from assign_owners(
        worker, placement, Sketch(given.ids.starts, degrees, ends, given.ranks, given.columns)
    )
    del degrees, ends
    placement = replace(placement, derived=True)
    worker.map(functools.partial(_recode, numbering.numbers.take(given.end_ranks)), [edges.tails, edges.heads])
    given.end_ranks = given.end_ranks[:0].copy()
    release_after(len(edges.tails))
    given.ids = ids = yield from given.ids.resharded(numbering.starts)
    if is_merge(duplicates):
        for name in [name for name, column in edges.columns.items() if holds_pickles(column.type)]:
            if not (yield from objects_can_merge(worker, edges.columns[name], duplicates)):
                del edges.columns[name]
    edges.columns = mergeable_columns(edges, duplicates)
    partition = yield from build_partition(worker, ids, numbering, edges, directed, placement, duplicates)
    columns = yield from send_columns_to_owners(numbering, given.ranks, given.columns)
    return within_budget(replace(partition, columns=columns))


def mergeable_columns(edges: EdgeList, duplicates: Duplicates) -> Columns:
    """Returns the columns that `duplicates` can merge, with room for sums. A sum of edges without any counts them."""
    if not is_merge(duplicates):
        return edges.columns
    columns = {name: column for name, column in edges.columns.items() if can_merge(column.type, duplicates)}
    if duplicates != "sum":
        return columns
    columns = {name: with_room_for_sums(column) for name, column in widened(columns).items()}
    return columns or {"weight": pa.array(np.ones(len(edges.tails), np.int64))}


def send_columns_to_owners(numbering: Numbering, ranks: Ranks, columns: Columns) -> Job[Columns]:
    """Sends the rows of `ranks` to their owners, and returns the columns of the worker's own vertices by slot.

    A vertex that gets no row has nulls.
    """
    if not columns:
        return {}
    slots, columns = yield from rows_to_owners(numbering, numbering.numbers.take(ranks), columns)
    rows = np.full(len(numbering.ranks.own), -1)
    rows[slots] = np.arange(len(slots))
    return take(columns, pa.array(rows, mask=rows < 0))


@Kernel
@engine_code
def _recode(codes: Integers, values: Integers) -> None:
    """Replaces each value by its code, in the same array."""
    for i in range(len(values)):
        values[i] = codes[values[i]]
