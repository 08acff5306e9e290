"""Graphs whose ids are Python objects: NetworkX graphs and hyperedges."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.blocks import Blocks
from vertexflow.io.columns import TEXT, edge_roles, plain
from vertexflow.io.frames import is_a, is_frame, to_array
from vertexflow.io.memory import TableRows
from vertexflow.io.source import EdgeOptions, RowSource, Source
from vertexflow.io.tables import table_source


def networkx_source(graph: Any, options: EdgeOptions | None = None) -> RowSource:
    """Of the options, `weight` and `directed` count."""
    if not is_a(graph, "networkx", "Graph"):
        raise InputError(f"Expected a NetworkX graph, not a {type(graph).__name__}")
    options = options or EdgeOptions()
    directed = graph.is_directed() if options.directed is None else options.directed
    nodes = list(graph)
    ids, labels = _ids(nodes)
    position = {node: i for i, node in enumerate(nodes)}
    edges = [(position[a], position[b], data) for a, b, data in graph.edges(data=True)]
    if directed and not graph.is_directed():
        edges += [(b, a, data) for a, b, data in edges if a != b]
    ends = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2)
    if not graph.is_directed() and not directed:
        ends.sort(axis=1)  # parallel edges that pointed opposite ways would pass for one edge listed twice
    first = {"source": ids.take(ends[:, 0]), "target": ids.take(ends[:, 1])}
    table = _with_attributes(first, [edge[2] for edge in edges])
    roles = edge_roles(table.column_names, EdgeOptions(source=0, target=1, weight=options.weight), "The graph")
    return RowSource(
        name="the NetworkX graph",
        directed=directed,
        labels=labels,
        edge_rows=TableRows(roles.apply(table, lambda row: f"The edge {tuple(nodes[i] for i in ends[row])}")),
        vertex_rows=TableRows(_with_attributes({"id": ids}, [graph.nodes[node] for node in nodes])),
    )


def hyperedge_source(data: Any) -> Source:
    """A mapping from hyperedges to members, a sequence of member lists, or a table of such pairs."""
    if is_frame(data) or isinstance(data, Blocks) or hasattr(data, "tocoo"):
        return table_source(data, EdgeOptions(directed=False, bipartite=True))
    if isinstance(data, str) or not isinstance(data, Iterable):
        raise InputError(f"Expected a mapping or a sequence of hyperedges, not {data!r:.80}")
    groups: dict[Hashable, list[Hashable]] = {}
    for name, group in data.items() if hasattr(data, "items") else enumerate(data):
        try:
            if isinstance(group, str | bytes):
                raise TypeError
            groups[name] = list(dict.fromkeys(group))
        except TypeError:
            raise InputError(f"The hyperedge {name!r} must be a collection of ids, not {group!r:.80}") from None
    names, members = list(groups), [member for group in groups.values() for member in group]
    if any(member is None for member in members):
        raise InputError("A member of a hyperedge is None")
    (sources, labels), (targets, member_labels) = _ids(names), _ids(members)
    # Only a list of vertices keeps an empty hyperedge, and such a list has one type of id.
    listed = not all(groups.values())
    if labels or member_labels or (listed and sources.type != targets.type):
        both, labels = _ids(names + members)
        sources, targets = both[: len(names)], both[len(names) :]
    owners = np.repeat(np.arange(len(names)), [len(group) for group in groups.values()])
    vertices = None
    if listed:
        ids = pa.concat_arrays([sources, targets.unique()])
        vertices = TableRows(pa.table({"id": ids, "side": (np.arange(len(ids)) >= len(names)).astype(np.int64)}))
    edges = TableRows(pa.table({"source": sources.take(owners), "target": targets}))
    return RowSource("the hyperedges", False, True, labels, edge_rows=edges, vertex_rows=vertices)


def _ids(values: Sequence[Any]) -> tuple[pa.Array, list[Hashable] | None]:
    """The ids themselves where Arrow can hold them, else their positions among the labels."""
    if all(isinstance(value, int | np.integer) and not isinstance(value, bool) for value in values):
        for kind in pa.int64(), pa.uint64():
            with suppress(OverflowError, pa.ArrowException):
                return pa.array([int(value) for value in values], kind), None
    elif all(isinstance(value, str) for value in values):
        return pa.array(values, TEXT), None
    labels = list(dict.fromkeys(values))
    with suppress(TypeError):
        labels = sorted(labels)
    position = {label: i for i, label in enumerate(labels)}
    return pa.array([position[value] for value in values], pa.int64()), labels


def _with_attributes(columns: dict[str, pa.Array], attributes: Sequence[Mapping[Any, Any]]) -> pa.Table:
    for key in dict.fromkeys(key for row in attributes for key in row):
        name, values = str(key), [row.get(key) for row in attributes]
        while name in columns:
            name += "_"
        try:
            columns[name] = plain(pa.chunked_array([to_array(values, name)]), name)
        except InputError:
            # An attribute of mixed or foreign objects is no reason to refuse the graph.
            columns[name] = pa.array([None if value is None else str(value) for value in values], TEXT)
    return pa.table(columns)
