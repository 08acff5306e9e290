"""Loads a graph within a memory budget. The edges are read from disk a few times, and are never all in memory."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees, VertexNumbers
from vertexflow.engine.budget.blocks import BudgetedMemory
from vertexflow.engine.budget.budget import Budget
from vertexflow.engine.budget.rows import UnsortedRows, regrouped
from vertexflow.engine.budget.scratch import PickleFile
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.directory.sharded import sum_at_holders
from vertexflow.engine.directory.sorted_ids import text_bytes
from vertexflow.engine.loading.load import (
    InputSpec,
    SeenIds,
    SeenPiece,
    agree_on_columns,
    find_ids,
    joined_like,
    mergeable_columns,
    send_columns_to_owners,
)
from vertexflow.engine.partition.census import Census, tally
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList
from vertexflow.engine.partition.mirrors import MirrorSurvey
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.partitioning import Sketch, assign_owners, places_spans
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.partition.weights import narrowed
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.io.categories import is_ordered
from vertexflow.io.source import Share

# A load takes this much at its peak for each vertex that the worker reads, sorts or owns, whichever are most.
BYTES_PER_VERTEX = 56
# A mirror takes half of this. The rest makes up for the room that batches were given before the mirrors were known.
BYTES_PER_MIRROR = 56
_BYTES_PER_SEEN = 8  # for an id that was read, once only its number is left
_TEXT_COPIES = 3  # of the ids that are not integers, while they are sorted or sent
_COLUMN_COPIES = 2  # of the vertex columns that are not integers
_BYTES_PER_ROW = 200  # that an edge takes while its batch is ranked and sent
_LEAST_BATCH_ROWS = 1024  # however small the budget is
# Of `BYTES_PER_VERTEX`, this much is free for batches while the edges are ranked, and this much after the layout.
_SPARE_BYTES_WHILE_RANKING = 24
_SPARE_BYTES_AFTER_LAYOUT = 16


class _Needs:
    """Keeps count of the most that a load holds on one worker, and raises as soon as the budget is too small for it."""

    def __init__(self, worker: Worker, budget: Budget, name: str) -> None:
        self._worker, self._budget, self._what = worker, budget, f"loading {name}"
        self.vertices = self._text_bytes = self._column_bytes = 0
        self._laid_out_bytes = self._mirror_bytes = 0

    @property
    def _total(self) -> int:
        of_ids = BYTES_PER_VERTEX * self.vertices + _TEXT_COPIES * self._text_bytes
        return max(of_ids, self._laid_out_bytes + self._mirror_bytes) + _COLUMN_COPIES * self._column_bytes

    def note_ids(self, count: int, text_bytes: int = 0) -> int:
        """Checks on this worker alone that there is room for so many ids. Returns the bytes that are left."""
        self.vertices, self._text_bytes = max(self.vertices, count), max(self._text_bytes, text_bytes)
        return self._budget.require(self._total, self._what)

    def note_layout(self, own: int, seen: int) -> None:
        """Notes how many vertices the worker owns, and how many it has read. The mirrors come on top of those."""
        self._laid_out_bytes = BYTES_PER_VERTEX * own + _BYTES_PER_SEEN * max(0, seen - own)

    def note_mirrors(self, count: int) -> None:
        """Checks on this worker alone that there is room for so many mirrors. The ids are on disk by then."""
        self._mirror_bytes = BYTES_PER_MIRROR * count
        self._budget.require(self._total, self._what)

    def note_columns(self, columns: Columns) -> None:
        """Notes the size of the vertex columns that are not integers."""
        self._column_bytes = max(self._column_bytes, sum(map(text_bytes, columns.values())))

    def admit_ids(self, count: int, text_bytes: int = 0) -> Job[None]:
        """Does what `note_ids` does on all workers together, so that an error states the largest need."""
        self.vertices, self._text_bytes = max(self.vertices, count), max(self._text_bytes, text_bytes)
        self._budget.require(max((yield from all_gather(self._worker, self._total))), self._what)

    def admit_mirrors(self, count: int) -> Job[None]:
        """Does what `note_mirrors` does on all workers together."""
        self._mirror_bytes = BYTES_PER_MIRROR * count
        yield from self.admit_ids(0)


class _EdgesAsRead:
    """The first pass writes the edges to disk as they are read, and keeps only their distinct ids in memory."""

    def __init__(self, share: Share, seen: SeenIds, needs: _Needs) -> None:
        self._file = PickleFile[tuple[tuple[SeenPiece, SeenPiece], list[pa.Array]]]()
        self._offsets: list[int] = []
        self.samples: dict[str, list[pa.Array]] = {}  # of each type that a column comes in
        for table in share.edges():
            self._offsets.append(self._file.put((seen.add_ends(table), self._columns_of(table))))
            for side in seen.sides:
                side.compact()
            needs.note_ids(sum(map(len, seen.sides)), sum(side.text_bytes for side in seen.sides))

    def _columns_of(self, table: pa.Table) -> list[pa.Array]:
        columns = []
        for name in table.column_names[2:]:
            column = narrowed(whole(table[name])) if name == "weight" else whole(table[name])
            _note_type(self.samples.setdefault(name, []), column)
            # A slice is copied, as its pickle would take along all that it points into.
            columns.append(column.take(np.arange(len(column))) if column.offset else column)
        return columns

    def tables(self, seen: SeenIds) -> Iterator[list[pa.Array]]:
        """Reads back the columns of each table, after the indices in `seen` of its sources and of its targets."""
        for ends, columns in map(self._file.get, self._offsets):
            yield [*map(pa.array, map(seen.indices, ends)), *columns]


class _RankedEdges:
    """The second pass writes the edges again in even batches, and counts their ends, which are indices into `seen`."""

    def __init__(self, as_read: _EdgesAsRead, seen: SeenIds, types: Columns, batch_rows: int) -> None:
        self._file = PickleFile[EdgeList]()
        self._offsets: list[int] = []
        self.counts: Degrees = np.zeros(len(seen.ranks), np.int32)
        for sources, targets, *others in regrouped(as_read.tables(seen), batch_rows):
            columns = {name: joined_like(pieces, types[name]) for name, pieces in zip(types, others, strict=True)}
            tails, heads = (pa.concat_arrays(pieces).to_numpy() for pieces in (sources, targets))
            tally(tails, self.counts)
            tally(heads, self.counts)
            self._offsets.append(self._file.put(EdgeList(tails, heads, columns)))

    def between(self, numbers: VertexNumbers, duplicates: Duplicates, census: Census) -> Iterator[EdgeList]:
        """Reads back the batches with these numbers for the indices of their ends, and shows each to the census."""
        for edges in map(self._file.get, self._offsets):
            edges = EdgeList(numbers[edges.tails], numbers[edges.heads], mergeable_columns(edges, duplicates))
            census.see_edges(edges, list(edges.columns))
            yield edges


def load_within_budget(worker: Worker, share: Share, spec: InputSpec, placement: Placement) -> Job[Partition]:
    """Returns the worker's partition as `load` does, but with its arcs on disk.

    The layout is made after two passes over the edges. A third sends them to their owners, who sort them into rows.
    """
    assert placement.memory is not None
    budget = Budget(placement.memory)
    budget.require(0, "any graph")
    needs, seen = _Needs(worker, budget, spec.name), SeenIds(spec)
    as_read = _EdgesAsRead(share, seen, needs)
    types = yield from agree_on_columns(worker, as_read.samples, spec.name)
    budget.tidy()
    ids, ranks, vertex_columns = yield from find_ids(worker, share.vertices(), spec, seen, needs.admit_ids)
    shards = [side.shard.items for side in ids.sides]
    needs.note_columns(vertex_columns)
    placed = sum(map(len, shards)) if places_spans(placement.partitioner) else ids.count
    yield from needs.admit_ids(max(len(seen.ranks), placed), sum(map(text_bytes, shards)))
    del shards
    ids = yield from ids.resharded(ids.starts, budget.keep)
    budget.tidy()
    room = needs.note_ids(0) // 2 + _SPARE_BYTES_WHILE_RANKING * needs.vertices
    ranked = _RankedEdges(as_read, seen, types, max(_LEAST_BATCH_ROWS, room // _BYTES_PER_ROW))
    end_ranks = budget.keep(seen.ranks)
    del as_read, seen
    budget.tidy()
    degrees: Degrees = yield from sum_at_holders(worker, ids.starts, end_ranks, ranked.counts)
    del ranked.counts
    sketch = Sketch(ids.starts, degrees, None, ranks, vertex_columns)
    numbering = yield from assign_owners(worker, placement, sketch, budget.keep, needs.admit_ids)
    budget.tidy()
    degrees = yield from _degrees_of_own(numbering, sketch)
    del sketch
    if not np.array_equal(ids.starts, numbering.starts):
        budget.tidy()
        ids = yield from ids.resharded(numbering.starts, budget.keep)
    vertex_columns = yield from send_columns_to_owners(numbering, ranks, vertex_columns)
    needs.note_columns(vertex_columns)
    needs.note_layout(len(degrees), len(end_ranks))
    yield from needs.admit_ids(0, sum(text_bytes(side.shard.items) for side in ids.sides))
    budget.room = needs.note_ids(0) // 2 + _SPARE_BYTES_AFTER_LAYOUT * needs.vertices
    budget.tidy()
    census = Census(ids, numbering, spec.directed)
    batches = ranked.between(budget.keep(numbering.numbers.take(end_ranks)), spec.duplicates, census)
    unsorted = UnsortedRows(worker, budget, numbering.starts, degrees, both_ends=not spec.directed)
    del degrees
    layout, topology = yield from _build_topology(numbering, unsorted, batches, census, spec, needs)
    memory = BudgetedMemory(topology, budget)
    memory.take_bytes_read()  # which no run has read
    memory.tidy()
    partition = Partition.of(worker, replace(placement, derived=True), ids, numbering, layout, topology, memory)
    return replace(partition, columns=vertex_columns)


def _degrees_of_own(numbering: Numbering, sketch: Sketch) -> Job[Degrees]:
    """Returns the degrees of the worker's own vertices by slot, from the shards by rank."""
    worker, first = numbering.ranks.worker, int(sketch.starts[numbering.ranks.worker.index])
    numbers = numbering.numbers.take(np.arange(first, first + len(sketch.degrees), dtype=np.int32))
    return (yield from sum_at_holders(worker, numbering.starts, numbers, sketch.degrees))


def _build_topology(
    numbering: Numbering,
    unsorted: UnsortedRows,
    batches: Iterator[EdgeList],
    census: Census,
    spec: InputSpec,
    needs: _Needs,
) -> Job[tuple[Layout, Topology]]:
    """Sends the batches to their owners, finds the mirrors among their ends, and sorts the arcs into rows."""
    worker, survey = numbering.ranks.worker, MirrorSurvey(numbering, spec.directed)

    def inspect(tails: VertexNumbers, heads: VertexNumbers) -> None:
        survey.see(tails, heads)
        needs.note_mirrors(survey.count)

    yield from unsorted.fill(batches, inspect)
    layout = yield from survey.layout(needs.admit_mirrors)
    out, columns = unsorted.sorted(layout, spec.duplicates, functools.partial(census.see_rows, layout))
    return layout, (yield from census.topology(worker, layout, out, columns, order_by=list(columns)))


def _note_type(samples: list[pa.Array], column: pa.Array) -> None:
    """Adds the column's first row to `samples`, unless one there has the same type and the same categories."""
    first = column.take(np.arange(min(1, len(column))))
    alike = (sample for sample in samples if (sample.type, len(sample)) == (first.type, len(first)))
    if not any(not is_ordered(first.type) or sample.dictionary.equals(first.dictionary) for sample in alike):
        samples.append(first)
