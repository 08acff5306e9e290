"""A graph as tables, and the graphs derived from it."""

from typing import Any, Self

import pandas as pd

from vertexflow.engine import derive
from vertexflow.errors import InputError
from vertexflow.handle import Handle
from vertexflow.io import vertex_table
from vertexflow.tables import merged, to_frame


class Reshaping(Handle):
    def vertices(self) -> pd.DataFrame:
        """The vertex columns, indexed by id."""
        return to_frame(merged(self._gather(derive.vertex_table)), self._index)

    def edges(self) -> pd.DataFrame:
        """`source`, `target` and the edge columns. An undirected edge appears once, from its smaller id."""
        return to_frame(merged(self._gather(derive.edge_table)))

    def with_vertices(self, table: Any) -> Self:
        """The graph with the columns of a table or file, joined by id. Vertices that it lacks get nulls."""
        return self._derive(derive.with_vertices, vertex_table(table))

    def with_weight(self, column: str) -> Self:
        """The graph with that edge column as its `weight`."""
        if column == "weight":
            return self
        if column not in self.edge_columns:
            raise InputError(
                f"the graph has no edge column {column!r}; it has: {', '.join(self.edge_columns) or 'none'}"
            )
        return self._derive(derive.with_weight, column)
