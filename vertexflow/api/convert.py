"""Presents a graph as tables, as a NetworkX graph, or as a sparse matrix."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.api.handle import Handle, TableHandle
from vertexflow.api.tables import merge_parts
from vertexflow.engine.arrays import Indices, Ranks
from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.pickled import python_values
from vertexflow.engine.tables import listings, triplets
from vertexflow.errors import InputError
from vertexflow.io.metadata import Metadata, kind_metadata, typed_metadata
from vertexflow.model.facts import Facts

if TYPE_CHECKING:
    import networkx as nx
    from scipy import sparse


def vertex_table(graph: Handle) -> TableHandle:
    """Returns the table of the ids and the vertex columns."""
    return TableHandle(
        graph.resident, listings.vertex_table, index=graph.index, find_metadata=partial(_typed_metadata, graph)
    )


def edge_table(graph: Handle) -> TableHandle:
    """Returns the table of the edges' ends and columns."""
    return TableHandle(graph.resident, listings.edge_table, find_metadata=partial(_edge_metadata, graph))


def triplet_table(graph: Handle) -> TableHandle:
    """Returns the table of the edges with the vertex columns of both ends."""
    return TableHandle(graph.resident, triplets.triplet_table)


def degree_table(graph: Handle) -> TableHandle:
    """Returns the table of the ids and their degrees."""
    return TableHandle(graph.resident, listings.degree_table, index=graph.index)


def _typed_metadata(graph: Handle) -> Metadata | None:
    """Returns what a file of vertices or edges must record if the graph's types have names."""
    if not graph.facts.type_names:
        return None
    return typed_metadata(graph.facts.directed, graph.ask_first(listings.text_types))


def _edge_metadata(graph: Handle) -> Metadata | None:
    """Returns what a file of edges must record, so that it is read back as the same kind of graph."""
    if graph.facts.type_names:
        return _typed_metadata(graph)
    end_sides = set().union(*graph.gather(listings.end_sides)) if graph.facts.bipartite else None
    return kind_metadata(graph.facts.directed, end_sides)


def to_networkx(graph: Handle) -> "nx.Graph":
    """Returns the whole graph in NetworkX."""
    edges = _ranked_edges(graph, graph.facts.edge_columns)
    vertices = merge_parts(graph.gather(listings.vertex_table))
    return build_networkx(graph.facts, vertices, edges[0].to_numpy(), edges[1].to_numpy(), edges)


def build_networkx(
    facts: Facts, vertices: pa.Table, tails: Indices, heads: Indices, edge_columns: "pa.Table | Mapping[str, pa.Array]"
) -> "nx.Graph":
    """Builds a NetworkX graph whose edges join the rows `tails` of `vertices` to the rows `heads`.

    The edges must be sorted, as parallel ones are looked for only next to each other.
    """
    import networkx as nx

    nodes = python_values(vertices["id"])
    if facts.types:
        nodes = list(zip(vertices[facts.types.column].to_pylist(), nodes, strict=True))
    has_parallel_edges = ((tails[1:] == tails[:-1]) & (heads[1:] == heads[:-1])).any()
    if facts.directed:
        network = nx.MultiDiGraph() if has_parallel_edges else nx.DiGraph()
    else:
        network = nx.MultiGraph() if has_parallel_edges else nx.Graph()
    network.add_nodes_from(zip(nodes, _attributes(vertices, facts.vertex_columns, len(nodes)), strict=True))
    sources = [nodes[row] for row in tails.tolist()]
    targets = [nodes[row] for row in heads.tolist()]
    network.add_edges_from(
        zip(sources, targets, _attributes(edge_columns, facts.edge_columns, len(tails)), strict=True)
    )
    return network


def _attributes(
    columns: "pa.Table | Mapping[str, pa.Array]", names: Sequence[str], count: int
) -> list[dict[str, object]]:
    """Returns a dict for each of the `count` rows. It leaves missing values out, as NetworkX does."""
    rows: list[dict[str, object]] = [{} for _ in range(count)]
    for name in names:
        for row, value in zip(rows, user_values(columns[name]), strict=True):
            if value is not None:
                row[name] = value
    return rows


def to_scipy(graph: Handle, weight: str | None) -> "sparse.csr_array":
    """Returns the adjacency matrix, in which parallel edges add up."""
    from scipy import sparse

    if graph.is_unit_weight(weight):
        weight = None
    if weight is not None:
        graph.check_edge_column(weight)
        if fault := min(filter(None, graph.gather(listings.weight_fault, weight)), default=None):
            raise InputError(fault)
    edges = _ranked_edges(graph, [] if weight is None else [weight])
    tails, heads = edges[0].to_numpy(), edges[1].to_numpy()
    values = edges[2].to_numpy() if weight is not None and len(edges) else np.ones(len(edges), np.int64)
    values = values.astype(np.result_type(values, np.int64))  # sums of narrow numbers would wrap
    if not graph.facts.directed:  # each edge but a loop is also entered the other way round
        back = tails != heads
        tails, heads = np.r_[tails, heads[back]], np.r_[heads, tails[back]]
        values = np.r_[values, values[back]]
    size = graph.facts.num_vertices
    matrix = sparse.csr_array((values, (tails, heads)), shape=(size, size))
    if values.dtype.kind == "i" and _has_wrapped(matrix, tails, heads, values):
        raise InputError("parallel edges add up to a weight that does not fit 64 bits")
    return matrix


def _has_wrapped(matrix: "sparse.csr_array", tails: Ranks, heads: Ranks, values: NDArray[np.int64]) -> bool:
    """Tells whether the sum of some parallel edges overflowed when the matrix was built from them."""
    from scipy import sparse

    most_parallel = len(values) - matrix.nnz + 1
    if most_parallel == 1 or most_parallel * max(int(values.max()), -int(values.min())) < 2**63:
        return False
    # A sum that wrapped is off by a multiple of 2**64, far more than a sum of floats is by rounding.
    rough = sparse.csr_array((values.astype(float), (tails, heads)), shape=matrix.shape)
    return bool((abs(rough.data - matrix.data) > 2.0**63).any())


def _ranked_edges(graph: Handle, names: Sequence[str]) -> pa.Table:
    """Returns the sorted edges: the ranks of their sources, those of their targets, and then these columns."""
    return merge_parts(graph.gather(listings.ranked_edges, names))
