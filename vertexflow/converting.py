"""A graph as other libraries and files hold it."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.pickled import python_values
from vertexflow.engine.tables import derive
from vertexflow.errors import InputError
from vertexflow.exporting import Rows
from vertexflow.handle import Handle
from vertexflow.io.metadata import Metadata, kind_metadata
from vertexflow.tables import merged


class Converting(Handle):
    @property
    def vertex_rows(self) -> Rows:
        """The rows of `vertices()`, still on the workers."""
        return Rows(self._resident, derive.vertex_table, index=self._index)

    @property
    def edge_rows(self) -> Rows:
        """The rows of `edges()`, still on the workers."""
        return Rows(self._resident, derive.edge_table, metadata=self._edge_metadata)

    def _edge_metadata(self) -> Metadata | None:
        end_sides = set().union(*self._gather(derive.end_sides)) if self.bipartite else None
        return kind_metadata(self.directed, end_sides)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the edges, as `Result.write` does its rows."""
        self.edge_rows.write(path)

    def to_networkx(self) -> Any:
        """With the columns as attributes. It is a multigraph only if there are parallel edges."""
        edges = self._ranked_edges(self.edge_columns)
        return self._networkx(
            merged(self._gather(derive.vertex_table)), edges[0].to_numpy(), edges[1].to_numpy(), edges
        )

    def _networkx(self, vertices: pa.Table, tails: NDArray[Any], heads: NDArray[Any], columns: Any) -> Any:
        """For edges in order, between rows of `vertices`."""
        import networkx as nx

        nodes = python_values(vertices["id"])
        if self.bipartite:
            nodes = list(zip(vertices["side"].to_pylist(), nodes, strict=True))
        parallel = bool(((tails[1:] == tails[:-1]) & (heads[1:] == heads[:-1])).any())
        graph = [[nx.Graph, nx.MultiGraph], [nx.DiGraph, nx.MultiDiGraph]][self.directed][parallel]()
        graph.add_nodes_from(zip(nodes, _attributes(vertices, self.vertex_columns, len(nodes)), strict=True))
        ends = ([nodes[row] for row in rows.tolist()] for rows in (tails, heads))
        graph.add_edges_from(zip(*ends, _attributes(columns, self.edge_columns, len(tails)), strict=True))
        return graph

    def to_scipy(self, weight: str | None = "weight") -> Any:
        """The adjacency matrix as a `csr_array`, in the order of `vertices()`. Parallel edges add up.

        An edge counts 1 where `weight` is None, or the graph has no edge columns.
        """
        from scipy import sparse

        names = [] if weight is None or (weight == "weight" and not self.edge_columns) else [weight]
        for name in names:
            self._check_column(name, "edge")
            if fault := min(filter(None, self._gather(derive.weight_fault, name)), default=None):
                raise InputError(fault)
        edges = self._ranked_edges(names)
        tails, heads = edges[0].to_numpy(), edges[1].to_numpy()
        values = edges[2].to_numpy() if names and len(edges) else np.ones(len(edges), np.int64)
        values = values.astype(np.result_type(values, np.int64))  # sums of narrow numbers would wrap
        if not self.directed:
            back = tails != heads
            tails, heads, values = np.r_[tails, heads[back]], np.r_[heads, tails[back]], np.r_[values, values[back]]
        matrix = sparse.csr_array((values, (tails, heads)), shape=(self.num_vertices,) * 2)
        if values.dtype.kind == "i" and matrix.nnz < len(values):
            rough = sparse.csr_array((values.astype(float), (tails, heads)), shape=matrix.shape)
            if (abs(rough.data - matrix.data) > 2.0**63).any():
                raise InputError("parallel edges add up to a weight that does not fit 64 bits")
        return matrix

    def _check_column(self, name: str, kind: str) -> None:
        known = self.edge_columns if kind == "edge" else self.vertex_columns
        if not isinstance(name, str) or name not in known:
            raise InputError(f"the graph has no {kind} column {name!r}; it has: {', '.join(known) or 'none'}")

    def _ranked_edges(self, names: Sequence[str]) -> pa.Table:
        return merged(self._gather(derive.ranked_edges, names))


def _attributes(table: Any, names: Sequence[str], count: int) -> list[dict[str, Any]]:
    """A dict per row, without its nulls, as NetworkX has it."""
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for name in names:
        for row, value in zip(rows, user_values(table[name]), strict=True):
            if value is not None:
                row[name] = value
    return rows
