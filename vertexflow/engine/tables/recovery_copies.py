"""Copies a graph or a result to the driver's memory, and restores it from there on any number of workers.

Recovery starts from such a copy where it has one, instead of replaying a recipe. Rows are keyed by rank, so a copy does
not depend on the layout.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.hidden_columns import FIELD_PREFIX, GONE, HEAD, RANK, SORT_KEY_PREFIX, TAIL, without_hidden
from vertexflow.engine.loading.load import assemble, send_columns_to_owners
from vertexflow.engine.partition.edges import Columns, EdgeList, concatenate, take
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.pickled import whole
from vertexflow.engine.results import ResultPart, StoredField, partition_of
from vertexflow.engine.worker import Job, Worker, all_gather

_TABLE = "table "  # is put before the name of each table of a result

_Tables = dict[str, Columns]  # "vertices", perhaps "edges", and the tables of a result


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
    ids: Ids | None = None  # if the copy has edges of its own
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
        header.ids = Ids(partition.ids.sides, partition.ids.labels)
    header.no_rows = {name: take(table, np.zeros(0, int)) for name, table in tables.items()}
    part = CopiedPart(classes.dumps(header) if worker.index == 0 else b"", classes.dumps(tables))
    return part if len(part.rows) <= most_bytes / worker.count else None


def _least_bytes(held: Partition | ResultPart, columns: Columns, with_edges: bool) -> int:
    """Returns a low guess at the size of a copy, with 4 bytes for a rank and 8 for a field's value."""
    partition = partition_of(held)
    size: int = 4 * len(partition.rows) + sum(column.nbytes for column in columns.values())
    if isinstance(held, ResultPart):
        size += 8 * len(partition.rows) * len(held.fields) + sum(table.nbytes for table in held.tables.values())
    if with_edges:
        size += 8 * partition.topology.out.count + sum(
            column.nbytes for column in partition.topology.out_columns.values()
        )
    return size


def _field_columns(result: ResultPart) -> Columns:
    """Returns a result's vertex fields as hidden columns, with a sort key for each that holds opaque ids."""
    partition = result.partition
    own = partition.own
    columns = {} if result.gone is None else {GONE: pa.array(result.gone[own])}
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
    if header.ids:
        columns = tables.pop("edges")
        tails, heads = (columns.pop(end).to_numpy().copy() for end in (TAIL, HEAD))
        edges, placement = EdgeList(tails, heads, columns), replace(placement, derived=True)
        partition = yield from assemble(worker, header.ids, edges, ranks, vertices, header.directed, placement)
        vertices = partition.columns
        partition.topology.weight_fault = header.weight_fault
    else:
        assert base is not None
        partition = worker.held[base]
        vertices = partition.columns | (yield from send_columns_to_owners(worker, partition.layout, ranks, vertices))
    partition = replace(partition, columns={name: vertices[name] for name in header.vertex_columns})
    worker.held[key] = (yield from _restore_result(partition, vertices, tables)) if header.is_result else partition


def _restore_result(partition: Partition, vertices: Columns, tables: _Tables) -> Job[ResultPart]:
    gone = None
    if GONE in vertices:
        gone = np.concatenate((yield from all_gather(partition.worker, vertices[GONE].to_numpy(zero_copy_only=False))))
    return ResultPart(
        partition,
        _stored_fields(vertices, partition.rows.start),
        {name.removeprefix(_TABLE): pa.table(columns) for name, columns in tables.items()},
        _stored_fields(partition.topology.out_columns, 0),
        gone,
    )


def _stored_fields(columns: Columns, first_row: int) -> dict[str, StoredField]:
    """Returns the fields that are among these columns of a copy."""
    fields = {
        name.removeprefix(FIELD_PREFIX): values for name, values in columns.items() if name.startswith(FIELD_PREFIX)
    }
    return {
        name: StoredField(values, columns.get(SORT_KEY_PREFIX + name, values), first_row)
        for name, values in fields.items()
    }
