"""Rows of arcs built on disk: edges are dealt out by window, and each window is then sorted on its own."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.budget import Budget, Shelf, window_cuts
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList, build_rows, deal, join, send_to_owners
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.io.categories import from_codes, is_ordered

SORTING_BYTES = 96  # for each arc of a window while it is sorted


class _ColumnShelf:
    """Numbers without nulls become one mapped array, which compiled code can read. Others stay in pieces."""

    def __init__(self, typ: pa.DataType) -> None:
        self._categories: pa.Array | None = None  # of an ordered column, of which only the codes go to disk
        typ = typ.index_type if is_ordered(typ) else typ
        self._type, self._shelf, self._sizes = typ, Shelf(), [0]
        self._raw: Shelf | None = Shelf() if pa.types.is_integer(typ) or pa.types.is_floating(typ) else None

    def append(self, values: pa.Array) -> None:
        if is_ordered(values.type):
            self._categories, values = values.dictionary, values.indices
        if self._raw and values.null_count:
            self._raw.file.seek(0)
            raw, self._raw = self._raw, None
            while piece := raw.file.read(2**20):
                self.append(pa.array(np.frombuffer(piece, self._type.to_pandas_dtype())))
        if self._raw:
            self._raw.append(values.to_numpy())
        else:
            piece = pa.record_batch({"": values}).serialize()
            self._shelf.append(piece)
            self._sizes.append(self._sizes[-1] + len(piece))

    def mapped(self, budget: Budget) -> pa.Array:
        if self._raw:
            return self._restored(pa.array(budget.map(self._raw.file, self._type.to_pandas_dtype())))
        content, schema = pa.py_buffer(budget.map(self._shelf.file, np.uint8)), pa.schema({"": self._type})
        pieces = (pa.ipc.read_record_batch(content[a:b], schema)[0] for a, b in itertools.pairwise(self._sizes))
        return pa.chunked_array([self._restored(piece) for piece in pieces])

    def _restored(self, stored: pa.Array) -> pa.Array:
        return stored if self._categories is None else from_codes(stored, self._categories)


def build_rows_on_disk(
    worker: Worker,
    budget: Budget,
    layout: Layout,
    batches: Iterator[EdgeList],
    degrees: NDArray[Any],
    both_ends: bool,
    duplicates: Duplicates,
    inspect: Callable[[Adjacency, Columns], None],
) -> Job[tuple[Adjacency, Columns]]:
    """As `send_to_owners` and then `build_rows`. There is at least one batch, and `degrees` bound the own rows'.

    `inspect` sees each window while it is in memory.
    """
    own, batch = layout.rows(worker.index), next(batches)
    nothing = batch.take(np.zeros(0, int))
    width = sum(column.nbytes for column in batch.columns.values()) // max(1, len(batch.tails))
    cuts = window_cuts(own.start, degrees, max(1024, 2 * budget.room // (SORTING_BYTES + 4 * width)))
    windows = Layout(np.concatenate([[0], cuts, [len(layout.ranks)]]), layout.ranks, layout.slots)
    shelf, places = Shelf(), [[] for _ in cuts[1:]]  # type: ignore[var-annotated]
    while any((yield from all_gather(worker, batch is not nothing))):
        edges = yield from send_to_owners(
            worker, layout, batch.take(np.zeros(0, int)) if batch is nothing else batch, both_ends
        )
        for window, rows in zip(places, deal(windows, edges, both_ends)[1:-1], strict=True):
            if len(rows):
                window.append(shelf.put(edges.take(rows)))
        batch = next(batches, nothing)

    def sorted_windows() -> Iterator[tuple[Adjacency, Columns]]:
        for rows, window in zip(itertools.starmap(range, itertools.pairwise(cuts.tolist())), places, strict=True):
            edges = join([nothing, *map(shelf.get, window)])
            arcs, columns = build_rows(worker, layout, edges, both_ends, duplicates, rows=rows)
            inspect(arcs, columns)
            yield arcs, columns

    budget.tidy()
    return shelve_rows(budget, own, len(layout.ranks), sorted_windows())


def shelve_rows(
    budget: Budget, own: range, size: int, windows: Iterable[tuple[Adjacency, Columns]]
) -> tuple[Adjacency, Columns]:
    """Joins the windows' rows, of which there is at least one, on disk."""
    offsets, neighbors, listed, count = Shelf(), Shelf(), Shelf(), 0
    shelves: dict[str, _ColumnShelf] = {}
    offsets.append(np.zeros(own.start + 1, np.int64))
    for arcs, columns in windows:
        offsets.append(count + np.cumsum(arcs.degrees(), dtype=np.int64))
        neighbors.append(arcs.neighbors)
        listed.append(arcs.arcs)
        count += len(arcs.neighbors)
        for name, column in columns.items():
            shelves[name] = shelves.get(name) or _ColumnShelf(column.type)
            shelves[name].append(column)
        budget.release()
    offsets.append(np.zeros(size - own.stop, np.int64))
    arrays = budget.map(offsets.file, np.int64), budget.map(neighbors.file, np.int32)
    return Adjacency(*arrays, own, budget.map(listed.file, np.int64)), {n: s.mapped(budget) for n, s in shelves.items()}


def regrouped(tables: Iterable[Sequence[pa.Array]], rows: int) -> Iterator[list[list[pa.Array]]]:
    """The pieces of each column, for about that many rows at a time. There is at least one table."""
    group: list[Sequence[pa.Array]] = []
    count = 0
    for table in tables:
        for start in range(0, max(1, len(table[0])), rows):
            if count + min(rows, len(table[0]) - start) > rows:
                yield list(map(list, zip(*group, strict=True)))
                group, count = [], 0
            group.append([column[start : start + rows] for column in table])
            count += len(group[-1][0])
    yield list(map(list, zip(*group, strict=True)))
