"""Copies a graph or a result in portions, from which `arrivals` restores it on any number of workers.

A resize sends the portions to the new workers, and the driver keeps those of small things in case of a loss. A portion
has the same fraction of the rows of each of one worker's tables. Rows are keyed by rank, and so suit any layout. All
workers' portions in turn have the ids in order, and the rows of a result's tables in theirs.
"""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.budget.scratch import Spool
from vertexflow.engine.columns.column import Column
from vertexflow.engine.hidden_columns import FIELD_PREFIX, GONE, HEAD, RANK, SORT_KEY_PREFIX, TAIL, without_hidden
from vertexflow.engine.partition.edges import Columns, EdgeList
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import whole
from vertexflow.engine.results import ResultPart, StoredField, partition_of
from vertexflow.engine.tables.ranked_graphs import EdgeTraits, as_edges, tails_of_arcs
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.model.facts import VertexTypes

# Each portion costs a few calls through Ray. Under a budget, the several forms that it takes must fit the reserve.
PORTION_BYTES = 8 << 20
PORTION_BYTES_UNDER_BUDGET = 1 << 20
_SAMPLED_ROWS = 64  # of a field, from which its size is guessed

# These name the tables of a copy. The last two are put before the number of a side, and the name of a result's table.
VERTICES, FIELDS, EDGES, IDS, TABLE = "vertices", "fields", "edges", "ids ", "table "

Held: TypeAlias = Partition | ResultPart
Tables: TypeAlias = dict[str, Columns]


@dataclass(frozen=True, kw_only=True)
class Header:
    """Says what every worker needs to know to restore its share."""

    is_result: bool
    base: int | None  # the key of what has the same ids and edges, which the copy then lacks
    vertex_columns: dict[str, int | None]  # each with the key of what has the same column, unless the copy has it
    traits: EdgeTraits
    labels: Sequence[Hashable] | None
    types: VertexTypes | None
    no_rows: Tables  # gives the types to a worker that gets no portion


class Extent(NamedTuple):
    """Tells the driver about one worker's part of a copy."""

    header: bytes  # which only worker 0 fills
    size: int  # about its bytes. Portions are ranges up to this.
    has_budget: bool

    @property
    def portion_size(self) -> int:
        return PORTION_BYTES_UNDER_BUDGET if self.has_budget else PORTION_BYTES


class CopiedPart(NamedTuple):
    """Holds all of one worker's part of a copy. It is pickled, so the driver keeps it without Ray's object store."""

    extent: Extent
    portions: Spool[bytes]


def shares_edges(held: Held, other: Held) -> bool:
    """Tells whether both have the very same edges. A result's edge fields make its edges its own."""
    has_edge_fields = any(isinstance(each, ResultPart) and each.edge_fields for each in (held, other))
    return partition_of(held).topology is partition_of(other).topology and not has_edge_fields


class Original:
    """Cuts portions from a worker's part of a graph or a result.

    They leave out the edges and the columns of the `relatives`, which share its edges and are restored before it.
    """

    def __init__(self, held: Held, relatives: Mapping[int, Held]) -> None:
        self._partition = partition = partition_of(held)
        self._result = held if isinstance(held, ResultPart) else None
        self._base = next(iter(relatives), None)
        self._holders = {
            name: next((key for key, other in relatives.items() if partition_of(other).columns.get(name) is own), None)
            for name, own in partition.columns.items()
        }
        self._columns = {name: own for name, own in partition.columns.items() if self._holders[name] is None}
        self.size = max(1, self._guess_bytes())

    def _guess_bytes(self) -> int:
        partition, result, topology = self._partition, self._result, self._partition.topology
        arrays: list[pa.Array] = [partition.layout.ranks[partition.own], *self._columns.values()]
        size = 0
        if self._base is None:
            arrays += [topology.out.neighbors] * 2  # as the tails take as much
            arrays += [
                *without_hidden(topology.out_columns).values(),
                *(side.array.own for side in partition.ids.sides),
            ]
        if result:
            arrays += result.tables.values()
            size += sum(_field_bytes(values, partition.rows) for values in result.fields.values())
            size += sum(_field_bytes(values, topology.out.count) for values in result.edge_fields.values())
        return size + sum(int(array.nbytes) for array in arrays)

    def extent(self) -> Extent:
        """Returns the size of the worker's part, with the header on worker 0."""
        partition = self._partition
        header = classes.dumps(self._header()) if partition.worker.index == 0 else b""
        return Extent(header, self.size, has_budget=partition.placement.memory is not None)

    def _header(self) -> Header:
        topology, no_rows = self._partition.topology, self._tables(0, 0)
        edge_columns = [name for name in no_rows.get(EDGES, ()) if name not in (TAIL, HEAD)]
        return Header(
            is_result=self._result is not None,
            base=self._base,
            vertex_columns=self._holders,
            traits=EdgeTraits(topology.directed, topology.weight_fault, topology.finite_weights, edge_columns),
            labels=self._partition.ids.labels if self._base is None else None,
            types=self._partition.ids.types,
            no_rows=no_rows,
        )

    def portion(self, start: int, stop: int) -> bytes:
        """Returns the pickled tables for a range up to `size`."""
        content = classes.dumps(self._tables(start, stop))
        self._partition.memory.release()
        return content

    def copy(self) -> CopiedPart:
        """Returns all the portions, which are on disk under a budget."""
        extent = self.extent()
        portions = Spool[bytes](on_disk=extent.has_budget)
        for start, stop in itertools.pairwise([*range(0, self.size, extent.portion_size), self.size]):
            portions.append(self.portion(start, stop))
        return CopiedPart(extent, portions)

    def _tables(self, start: int, stop: int) -> Tables:
        """Returns the same fraction of each table's rows as `start` to `stop` is of `size`."""

        def rows(length: int) -> slice:
            return slice(length * start // self.size, length * stop // self.size)

        partition, result, own = self._partition, self._result, rows(self._partition.rows)
        tables = {VERTICES: {RANK: pa.array(partition.layout.ranks[own]), **_cut(self._columns, own)}}
        if self._base is None:
            tables[EDGES] = self._edges(rows(partition.topology.out.count))
            for number, side in enumerate(partition.ids.sides):
                tables[f"{IDS}{number}"] = _cut({"id": side.array.own}, rows(len(side.array.own)))
        if result:
            tables[FIELDS] = _fields(result, own)
            for name, table in result.tables.items():
                tables[TABLE + name] = _cut(dict(zip(table.column_names, table.columns, strict=True)), rows(len(table)))
        return tables

    def _edges(self, arcs: slice) -> Columns:
        """Returns the edges among some out-arcs as a table: the ranks of their ends, their columns, and any fields."""
        topology, ranks = self._partition.topology, self._partition.layout.ranks
        columns = _cut(without_hidden(topology.out_columns), arcs)
        for name, values in self._result.edge_fields.items() if self._result else ():
            columns[FIELD_PREFIX + name] = values.take(arcs, outside=True)
        tails = tails_of_arcs(topology.out.offsets, ranks, arcs.start, arcs.stop)
        edges = as_edges(EdgeList(tails, ranks[topology.out.neighbors[arcs]], columns), topology.directed)
        return {TAIL: pa.array(edges.tails), HEAD: pa.array(edges.heads), **edges.columns}


def _cut(columns: Columns, rows: slice) -> Columns:
    """Returns copies of some rows, since the pickle of a slice would take along all that it points into."""
    return {name: pa.concat_arrays([whole(column[rows])]) for name, column in columns.items()}


def _field_bytes(values: Column | StoredField, length: int) -> int:
    sample = values.take(slice(0, min(length, _SAMPLED_ROWS)))
    return int(sample.nbytes) * length // max(1, len(sample))


def _fields(result: ResultPart, rows: slice) -> Columns:
    """Returns some rows of a result's vertex fields as hidden columns, with a sort key for each that has opaque ids."""
    columns = {} if result.gone is None else {GONE: pa.array(result.gone[rows])}
    for name, values in result.fields.items():
        columns[FIELD_PREFIX + name] = values.take(rows, outside=True)
        if result.partition.ids.opaque and (ranks := values.take(rows)).type != columns[FIELD_PREFIX + name].type:
            columns[SORT_KEY_PREFIX + name] = ranks
    return columns


def hold_originals(worker: Worker, key: int, keys: Sequence[int]) -> Job[dict[int, Extent]]:
    """Holds an `Original` of each graph and result among `keys`, all under one `key`, and returns their extents.

    Each leaves out what it shares with those before it. They stay whole, even if they are freed meanwhile.
    """
    found = {each: held for each in keys if isinstance(held := worker.held.get(each), Partition | ResultPart)}
    everywhere = set(found).intersection(*(yield from all_gather(worker, list(found))))
    originals: dict[int, Original] = {}
    for each in sorted(everywhere):
        relatives = {other: found[other] for other in originals if shares_edges(found[each], found[other])}
        originals[each] = Original(found[each], relatives)
    worker.held[key] = originals
    return {each: original.extent() for each, original in originals.items()}


def cut_portion(worker: Worker, key: int, original: int, start: int, stop: int) -> bytes:
    """Returns a portion of one of the originals that the worker holds under `key`."""
    originals: dict[int, Original] = worker.held[key]
    return originals[original].portion(start, stop)
