"""Copies a graph or a result to the driver's memory, and restores it from there on any number of workers.

Recovery starts from such a copy where it has one, instead of replaying a recipe. Rows are keyed by rank, so a copy does
not depend on the layout.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.arrays import Ranks
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.searching import factorized
from vertexflow.engine.directory.sorted_ids import ids_from_rows
from vertexflow.engine.hidden_columns import FIELD_PREFIX, GONE, HEAD, RANK, SORT_KEY_PREFIX, TAIL, without_hidden
from vertexflow.engine.loading.load import Contribution, assemble, send_columns_to_owners
from vertexflow.engine.partition.edges import Columns, EdgeList, concatenate, take
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.pickled import whole
from vertexflow.engine.results import ResultPart, StoredField, partition_of
from vertexflow.engine.worker import Job, Worker

_TABLE = "table "  # is put before the name of each table of a result

_IDS = "ids "  # is put before the number of each side

_Tables = dict[str, Columns]  # "vertices", perhaps "edges" and the ids, and the tables of a result


class CopiedPart(NamedTuple):
    """Holds one worker's part of a copy. It is pickled, so that the driver can keep it without Ray's object store."""

    header: bytes  # which only worker 0 fills
    rows: bytes


@dataclass
class _Header:
    """Says what every worker needs to know to restore its share."""

    vertex_columns: list[str]
    is_result: bool
    directed: bool
    weight_fault: str | None
    id_counts: list[int] = field(default_factory=list)  # by side, if the copy has edges of its own
    labels: Sequence[Hashable] | None = None
    no_rows: _Tables = field(default_factory=dict)  # gives the types to a worker that gets no part


def sharing_edges(worker: Worker, key: int, others: Sequence[int]) -> list[int]:
    """Returns those of the other keys that hold the very same edges as this one."""
    held = worker.held[key]
    if isinstance(held, ResultPart) and held.edge_fields:
        return []
    topology = partition_of(held).topology
    return [other for other in others if other in worker.held and partition_of(worker.held[other]).topology is topology]


def copy_part(worker: Worker, key: int, base: int | None, most_bytes: float) -> CopiedPart | None:
    """Returns the worker's part of a copy, or None if that is larger than its share of `most_bytes`.

    The copy leaves out the edges and the columns that it has in common with the graph `base`.
    """
    held = worker.held[key]
    partition = partition_of(held)
    inherited = {} if base is None else worker.held[base].columns
    columns = {name: column for name, column in partition.columns.items() if inherited.get(name) is not column}
    if _least_bytes(held, columns, with_edges=base is None) > most_bytes / worker.count:
        return None  # which spares the work of copying what is far too large

    tables = {"vertices": {RANK: pa.array(partition.layout.ranks[partition.own]), **columns}}
    header = _Header(
        vertex_columns=list(partition.columns),
        is_result=isinstance(held, ResultPart),
        directed=partition.topology.directed,
        weight_fault=partition.topology.weight_fault,
    )
    if isinstance(held, ResultPart):
        tables["vertices"] |= _field_columns(held)
        for name, table in held.tables.items():
            tables[_TABLE + name] = {column: whole(table[column]) for column in table.column_names}
    if base is None:
        tables["edges"] = _edge_columns(held)
        header.id_counts, header.labels = list(map(len, partition.ids.sides)), partition.ids.labels
        for number, side in enumerate(partition.ids.sides):
            positions = side.array.first + np.arange(len(side.array.own), dtype=np.int32)
            tables[f"{_IDS}{number}"] = {"position": pa.array(positions), "id": side.array.own}
    header.no_rows = {name: take(table, np.zeros(0, int)) for name, table in tables.items()}
    part = CopiedPart(classes.dumps(header) if worker.index == 0 else b"", classes.dumps(tables))
    return part if len(part.rows) <= most_bytes / worker.count else None


def _least_bytes(held: Partition | ResultPart, columns: Columns, with_edges: bool) -> int:
    """Returns a low guess at the size of a copy, with 4 bytes for a rank and 8 for a field's value."""
    partition = partition_of(held)
    size: int = 4 * partition.rows + sum(column.nbytes for column in columns.values())
    if isinstance(held, ResultPart):
        size += 8 * partition.rows * len(held.fields) + sum(table.nbytes for table in held.tables.values())
    if with_edges:
        size += 8 * partition.topology.out.count + sum(
            column.nbytes for column in partition.topology.out_columns.values()
        )
    return size


def _field_columns(result: ResultPart) -> Columns:
    """Returns a result's vertex fields as hidden columns, with a sort key for each that holds opaque ids."""
    partition = result.partition
    own = partition.own
    columns = {} if result.gone is None else {GONE: pa.array(result.gone)}
    for name, values in result.fields.items():
        columns[FIELD_PREFIX + name] = values.take(own, outside=True)
        if partition.ids.opaque and (ranks := values.take(own)).type != columns[FIELD_PREFIX + name].type:
            columns[SORT_KEY_PREFIX + name] = ranks
    return columns


def _edge_columns(held: Partition | ResultPart) -> Columns:
    """Returns the worker's edges as a table: the ranks of their ends, their columns, and any fields."""
    partition = partition_of(held)
    edges, positions = partition.own_edges()
    columns = without_hidden(edges.columns)
    if isinstance(held, ResultPart):
        columns |= {
            FIELD_PREFIX + name: values.take(positions, outside=True) for name, values in held.edge_fields.items()
        }
    ranks = partition.layout.ranks
    return {TAIL: pa.array(ranks[edges.tails]), HEAD: pa.array(ranks[edges.heads]), **columns}


def restore(
    worker: Worker, parts: Sequence[bytes], key: int, pickled_header: bytes, base: int | None, placement: Placement
) -> Job[None]:
    """Rebuilds a copied graph or result, and holds it under `key`.

    Each part must go to just one of the workers, which must have the classes that it names.
    """
    header: _Header = classes.loads(pickled_header)
    opened: list[_Tables] = [classes.loads(part) for part in parts] or [header.no_rows]
    tables = {name: concatenate([part[name] for part in opened]) for name in header.no_rows}
    del opened
    vertices = tables.pop("vertices")
    ranks = vertices.pop(RANK).to_numpy()
    if header.id_counts:
        given = yield from _contribution(worker, header, tables, ranks, vertices)
        partition = yield from assemble(worker, given, header.directed, replace(placement, derived=True))
        vertices = partition.columns
        partition.topology.weight_fault = header.weight_fault
    else:
        assert base is not None
        partition = worker.held[base]
        vertices = partition.columns | (yield from send_columns_to_owners(partition.numbering, ranks, vertices))
    partition = replace(partition, columns={name: vertices[name] for name in header.vertex_columns})
    worker.held[key] = _restore_result(partition, vertices, tables) if header.is_result else partition


def _contribution(
    worker: Worker, header: _Header, tables: _Tables, ranks: Ranks, vertices: Columns
) -> Job[Contribution]:
    """Takes the ids and the edges out of the tables of a copy, and returns them with these vertices."""
    sides = []
    for number, count in enumerate(header.id_counts):
        rows = tables.pop(f"{_IDS}{number}")
        sides.append((yield from ids_from_rows(worker, count, rows["position"].to_numpy(), rows["id"])))
    columns = tables.pop("edges")
    end_ranks, ends = factorized(np.concatenate([columns.pop(end).to_numpy() for end in (TAIL, HEAD)]))
    tails, heads = np.split(ends, 2)
    return Contribution(Ids(sides, header.labels), EdgeList(tails, heads, columns), end_ranks, ranks, vertices)


def _restore_result(partition: Partition, vertices: Columns, tables: _Tables) -> ResultPart:
    gone = vertices[GONE].to_numpy(zero_copy_only=False) if GONE in vertices else None
    return ResultPart(
        partition,
        _stored_fields(vertices),
        {name.removeprefix(_TABLE): pa.table(columns) for name, columns in tables.items()},
        _stored_fields(partition.topology.out_columns),
        gone,
    )


def _stored_fields(columns: Columns) -> dict[str, StoredField]:
    """Returns the fields that are among these columns of a copy."""
    fields = {
        name.removeprefix(FIELD_PREFIX): values for name, values in columns.items() if name.startswith(FIELD_PREFIX)
    }
    return {name: StoredField(values, columns.get(SORT_KEY_PREFIX + name, values)) for name, values in fields.items()}
