"""Lists a worker's vertices, edges and degrees as tables, and answers the driver's small questions about a graph."""

import os
from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

import pyarrow as pa

from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.hidden_columns import HEAD, ORDER, TAIL
from vertexflow.engine.partition.edges import Columns, EdgeList
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.weights import column_fault, widened
from vertexflow.engine.results import rows_of, slots_by_id, vertex_rows
from vertexflow.engine.worker import Worker
from vertexflow.io.typed import SOURCE_TYPE, TARGET_TYPE
from vertexflow.io.values import TEXT
from vertexflow.model.facts import TYPE


def vertex_table(worker: Worker, key: int) -> Columns:
    """Returns the ids and the columns of the worker's own vertices, in order of id."""
    partition: Partition = worker.held[key]
    return rows_of(partition, slots_by_id(partition))


def edge_rows(partition: Partition, edges: EdgeList) -> Columns:
    """Returns edges between slots as the user sees them: the ids of their sources and targets, and their columns."""
    ids, ranks = partition.ids, partition.layout.ranks
    sources, targets = ids.columns(ranks[edges.tails]), ids.columns(ranks[edges.heads])
    types = {SOURCE_TYPE: sources[TYPE], TARGET_TYPE: targets[TYPE]} if ids.have_named_types else {}
    return {"source": sources["id"], "target": targets["id"], **types, **widened(edges.columns)}


def edge_table(worker: Worker, key: int) -> Columns:
    """Returns the worker's edges, to be merged in order of their sources."""
    partition: Partition = worker.held[key]
    edges, _ = partition.own_edges()
    return {**edge_rows(partition, edges), ORDER: pa.array(partition.layout.ranks[edges.tails])}


def end_sides(worker: Worker, key: int) -> set[tuple[int, int]]:
    """Returns each pair of sides that one of the worker's edges goes from and to."""
    partition: Partition = worker.held[key]
    edges, _ = partition.own_edges()
    tails, heads = (partition.ids.sides_of(partition.layout.ranks[slots]) for slots in (edges.tails, edges.heads))
    return {(tail, head) for tail in (0, 1) for head in (0, 1) if ((tails == tail) & (heads == head)).any()}


def text_types(worker: Worker, key: int) -> list[str]:
    """Returns the types whose ids are text, of a graph that has types."""
    ids: Ids = worker.held[key].ids
    assert ids.types
    return [str(name) for name, side in zip(ids.types.names, ids.sides, strict=True) if side.type == TEXT]


def ranked_edges(worker: Worker, key: int, names: Sequence[str]) -> Columns:
    """Returns the worker's edges as the ranks of their two ends, followed by the columns `names`."""
    partition: Partition = worker.held[key]
    edges, _ = partition.own_edges()
    tails, heads = (pa.array(partition.layout.ranks[slots]) for slots in (edges.tails, edges.heads))
    return {TAIL: tails, HEAD: heads, **widened({name: edges.columns[name] for name in names}), ORDER: tails}


def weight_fault(worker: Worker, key: int, name: str) -> str | None:
    """Returns why the edge column `name` cannot serve as weights, or None if it can."""
    partition: Partition = worker.held[key]
    edges, _ = partition.own_edges()
    return column_fault(name, edges.columns[name], edges, partition.directory.id_at)


def degree_table(worker: Worker, key: int) -> Columns:
    """Returns the degree, the in-degree and the out-degree of each of the worker's own vertices."""
    partition: Partition = worker.held[key]
    slots, names = slots_by_id(partition), {"degree": "all", "in_degree": "in", "out_degree": "out"}
    degrees = {
        name: pa.array(partition.topology.degrees_along(along)[slots], pa.int64()) for name, along in names.items()
    }
    return vertex_rows(partition, slots, degrees)


def layout_row(worker: Worker, key: int) -> dict[str, int]:
    """Returns the worker's row in the table that shows how a graph is spread."""
    partition: Partition = worker.held[key]
    return {
        "pid": os.getpid(),
        "vertices": partition.rows,
        "edges": partition.count_own_edges(),
        "mirrors": partition.plans.cut_mirrors or len(partition.layout.mirrors),
        "bytes": partition.nbytes,
    }


def parse_id(worker: Worker, key: int, text: str) -> object:
    """Returns the graph's id that a text spells, be it a string, an integer, a UUID or bytes in hexadecimal.

    A type may stand before it, as in user:7. If the graph has none, it returns a guess, for the caller to report.
    """
    ids: Ids = worker.held[key].ids
    name, _, bare = text.partition(":")
    if ids.types and name in ids.types.names:
        spellings = [(name, spelling) for spelling in _spellings(bare)]
        return next((id for id in spellings if ids.rank_of(id) >= 0), spellings[0])
    bare_ids = _spellings(text)
    guess = next((id for id in bare_ids if isinstance(id, int)), text)
    return next((id for id in bare_ids if ids.rank_of(id) >= 0), guess)


def _spellings(text: str) -> list[object]:
    """Returns each id that a text could stand for, starting with the text itself."""
    candidates: list[object] = [text, int(text)] if text.removeprefix("-").isdecimal() else [text]
    for parse in UUID, bytes.fromhex:
        with suppress(ValueError):
            candidates.append(parse(text))
    return candidates
