"""Joins a table to a graph's vertices. Each worker reads a share of it, and sends the rows to their owners."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.graph.census import sum_over_workers
from vertexflow.engine.graph.ids import Ids
from vertexflow.engine.graph.partition import Partition
from vertexflow.engine.loading.load import agree_on_columns, place_columns
from vertexflow.engine.pickled import python_values, whole
from vertexflow.engine.tables.derive import hold
from vertexflow.engine.worker import Job, Worker
from vertexflow.errors import InputError
from vertexflow.io.columns import TEXT, ids_from_text
from vertexflow.io.source import join_vertices
from vertexflow.model.facts import Facts

_ROLE = "an id in the table"


def find_objects(worker: Worker, key: int, objects: Sequence[Any], strict: bool) -> NDArray[Any]:
    """The ranks of ids that no Arrow column can carry."""
    ids = worker.held[key].topology.ids
    return np.array([ids.require(value, _ROLE) if strict else ids.rank_of(value) for value in objects], np.int32)


def with_vertices(
    worker: Worker, share: Iterable[pa.Table], key: int, parent: int, ranked: bool, strict: bool
) -> Job[Facts]:
    """If `ranked`, the table has ranks for ids. Unless `strict`, rows of other vertices are dropped."""
    partition: Partition = worker.held[parent]
    ids, table = partition.topology.ids, join_vertices(share)
    keys = ["side", "id"] if ids.bipartite and "side" in table.column_names else ["id"]
    ranks = table["id"].to_numpy().astype(np.int32) if ranked else _find(ids, table, keys)
    for row in np.flatnonzero(strict & (ranks < 0))[:1].tolist():
        stranger = tuple(python_values(table[name][row : row + 1])[0] for name in keys)
        ids.require(stranger if len(keys) == 2 else stranger[0], _ROLE)
    rows = np.flatnonzero(ranks >= 0)
    counts = yield from sum_over_workers(worker, np.bincount(ranks[rows], minlength=ids.count).astype(np.int32))
    for rank in np.flatnonzero(counts > 1)[:1].tolist():
        raise InputError(f"the vertex {ids.original(rank)!r} is listed more than once")
    pieces = {name: [whole(table[name]).take(rows)] for name in table.column_names if name not in keys}
    columns = yield from agree_on_columns(worker, pieces, "the table")
    if not columns:
        raise InputError("the table has only ids, and no column to add. For a Series, name its index id")
    columns = yield from place_columns(worker, partition.topology.layout, ranks[rows], columns)
    return hold(worker, key, replace(partition, columns=partition.columns | columns))


def _find(ids: Ids, table: pa.Table, keys: list[str]) -> NDArray[Any]:
    # One column of a file, or one worker's share of it, may look like integers where the graph has text.
    values = table["id"]
    if len(keys) == 1:
        return ids.encode(values.cast(TEXT) if all(side.type == TEXT for side in ids.sides) else values)
    ranks = np.full(len(table), -1, np.int32)
    for side, known in enumerate(ids.sides):
        rows = np.flatnonzero(table["side"].to_numpy() == side)
        own = values.take(rows)
        if known.type == TEXT:
            own = own.cast(TEXT)
        elif own.type == TEXT and ids.labels is None:
            own = ids_from_text(own)
        ranks[rows] = ids.encode_on(side, whole(own))
    return ranks
