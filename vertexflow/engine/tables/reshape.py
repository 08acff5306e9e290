"""Makes graphs of another shape: reversed, simple, filtered or contracted.

Each job reads the graph under `parent`, holds the new one under `key`, and returns its facts.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Mask, Ranks
from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.sharded import even_starts, sum_at_holders
from vertexflow.engine.directory.sorted_ids import IdShard, share_ids
from vertexflow.engine.loading.load import Contribution, assemble
from vertexflow.engine.loading.ranking import rank_values
from vertexflow.engine.partition.edges import Columns, Duplicates, EdgeList
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import Pickled, pickled, python_values
from vertexflow.engine.rowwise import RowFunction, RowwiseFunction
from vertexflow.engine.tables.derive import hold, rebuild
from vertexflow.engine.tables.triplets import triplet_batches
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.errors import InputError
from vertexflow.io.categories import decoded
from vertexflow.io.source import BINARY_IDS
from vertexflow.model.facts import Facts

_MISSING_NAME = "missing"  # of the group of vertices that have no value


def reverse(worker: Worker, key: int, parent: int) -> Job[Facts]:
    """Makes a graph with each edge turned round. An undirected graph stays as it is."""
    partition: Partition = worker.held[parent]
    if partition.topology.directed:
        edges, _ = partition.own_edges()
        partition = yield from rebuild(partition, EdgeList(edges.heads, edges.tails, edges.columns))
    return hold(worker, key, partition)


def simple(worker: Worker, key: int, parent: int, duplicates: Duplicates | None) -> Job[Facts]:
    """Makes an undirected graph without loops or parallel edges. Without `duplicates`, it has no edge columns."""
    partition: Partition = worker.held[parent]
    edges, _ = partition.own_edges()
    if duplicates is None:
        edges.columns = {}
    edges = edges.take(np.flatnonzero(edges.tails != edges.heads))
    return hold(worker, key, (yield from rebuild(partition, edges, directed=False, duplicates=duplicates or "min")))


def subgraph(
    worker: Worker,
    key: int,
    parent: int,
    vertices: RowFunction | Sequence[object] | None,
    edge_condition: RowFunction | None,
) -> Job[Facts]:
    """Makes a graph of the vertices that are listed or meet a condition, and of the edges that meet theirs."""
    partition: Partition = worker.held[parent]
    kept = None
    ranks = _own_ranks(partition)
    if callable(vertices):
        batches = [partition.columns | partition.ids.columns(ranks)] if len(ranks) else []
        kept = yield from _mask(worker, RowwiseFunction("vertices", vertices), batches)
    elif vertices is not None:
        kept = np.isin(ranks, partition.ids.require_all(vertices, "an id in vertices"))
    edges, _ = partition.own_edges()
    if edge_condition:
        triplets = (rows for _, rows in (yield from triplet_batches(partition, edges)))
        kept_edges = yield from _mask(worker, RowwiseFunction("edges", edge_condition), triplets)
        edges = edges.take(np.flatnonzero(kept_edges))
    return hold(worker, key, (yield from rebuild(partition, edges, kept)))


def _mask(worker: Worker, condition: RowwiseFunction, batches: Iterable[Columns]) -> Job[Mask]:
    """Returns whether each of the worker's rows meets the condition."""
    masks = [np.asarray(condition(rows)) for rows in batches]
    yield from condition.check(worker)
    return np.concatenate([np.zeros(0, bool), *masks])


def contract(worker: Worker, key: int, parent: int, by: str, duplicates: Duplicates) -> Job[Facts]:
    """Makes a graph with a vertex for each value of the vertex column `by`, and with each group's size as a column."""
    partition: Partition = worker.held[parent]
    ids, own = yield from _groups(partition, _values_of(partition, by), by)
    edges, _ = partition.own_edges()
    sizes = yield from sum_at_holders(worker, ids.starts, own, np.ones(len(own), np.int32))
    given = Contribution(
        ids=ids,
        edges=EdgeList(edges.tails, edges.heads.copy(), dict(edges.columns)),
        end_ranks=(yield from partition.layout.by_slot(own)),
        ranks=np.arange(*ids.starts[worker.index : worker.index + 2], dtype=np.int32),
        columns={"size": pa.array(sizes, pa.int64())},
    )
    directed = partition.topology.directed
    return hold(worker, key, (yield from assemble(worker, given, directed, partition.placement, duplicates)))


def with_group_names(worker: Worker, key: int, parent: int, by: str) -> Job[Facts]:
    """Makes a graph whose only vertex column has a name for each value of `by`, missing ones too, that can be an id."""
    partition: Partition = worker.held[parent]
    names = _values_of(partition, by)
    is_whole = not any((yield from all_gather(worker, names.null_count)))
    if not (is_whole and (pa.types.is_integer(names.type) or names.type == pa.large_string())):
        names = pa.array(map(_group_name, user_values(names)), pa.large_string())
    return hold(worker, key, replace(partition, columns={by: names}))


def _group_name(value: object) -> str:
    """Returns a value as text. The real word for a missing one is put in quotes, so that the two groups stay apart."""
    if value is None:
        return _MISSING_NAME
    return repr(_MISSING_NAME) if str(value) == _MISSING_NAME else str(value)


def _values_of(partition: Partition, name: str) -> pa.Array:
    """Returns a vertex column, or the types of the worker's own vertices."""
    if name in partition.columns:
        return decoded(partition.columns[name])
    return decoded(partition.ids.columns(partition.layout.ranks[partition.own])[name])


def _groups(partition: Partition, values: pa.Array, name: str) -> Job[tuple[Ids, Ranks]]:
    """Returns the distinct values of a vertex column as ids, and the rank among them of each of the worker's rows."""
    worker, typ = partition.worker, values.type
    if values.null_count:
        vertex = partition.directory.id_at(values.is_null().index(True).as_py())
        raise InputError(f"the vertex {vertex!r} has no {name} to be contracted by")
    if isinstance(typ, Pickled | pa.JsonType):
        return (yield from _groups_of_objects(partition, user_values(values), name))
    if pa.types.is_struct(typ):  # such as the labels of a bipartite graph
        ranks = partition.ids.require_all(python_values(values), f"a value of {name!r}")
        return (yield from partition.ids.subset(worker, ranks))
    if pa.types.is_string(typ) or pa.types.is_large_string(typ):
        values = values.cast(pa.large_string())
    elif pa.types.is_boolean(typ):
        values = values.cast(pa.int64())
    elif partition.ids.count and not (pa.types.is_integer(typ) or typ in BINARY_IDS):
        raise InputError(f"the column {name!r} holds {typ}, and ids are integers, text, bytes or UUIDs")
    ids, positions = yield from rank_values(worker, values, f"the column {name!r}")
    return Ids([ids]), positions


def _groups_of_objects(partition: Partition, values: list[object], name: str) -> Job[tuple[Ids, Ranks]]:
    """Makes ids of Python objects. If all are ids of the graph, they keep their order and type."""
    try:
        own = list(dict.fromkeys(values))
    except TypeError as error:
        raise InputError(f"the values of the column {name!r} can't be ids: {error}") from None
    parts = yield from all_gather(partition.worker, pickled(own))
    labels: list[Any] = sorted({label for part in parts for label in python_values(part)}, key=repr)
    with suppress(TypeError):
        labels = sorted(labels)
    worker, known = partition.worker, partition.ids.caching()
    ranks = {label: known.rank_of(label) for label in labels}
    if all(rank >= 0 and type(known.original(rank)) is type(label) for label, rank in ranks.items()):
        labels.sort(key=ranks.__getitem__)
        ids, _ = yield from partition.ids.subset(worker, np.array([ranks[label] for label in labels], np.int32))
    else:
        indices = np.arange(*even_starts(len(labels), worker.count)[worker.index : worker.index + 2])
        ids = Ids([(yield from share_ids(worker, IdShard(pa.array(indices))))], labels)
    positions = {label: position for position, label in enumerate(labels)}
    return ids, np.array([positions[value] for value in values], np.int32)


def _own_ranks(partition: Partition) -> Ranks:
    return partition.layout.ranks[partition.own]
