"""A graph as tables, and the graphs derived from it."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.engine import derive, reshape
from vertexflow.errors import InputError
from vertexflow.formulas import Expression, Formula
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
        _check_column(column, "edge", self.edge_columns)
        return self._derive(derive.with_weight, column)

    def reverse(self) -> Self:
        """The graph with every edge turned round."""
        return self._derive(reshape.reverse)

    def simple(self, duplicates: Literal["sum", "min", "max"] | None = None) -> Self:
        """The undirected graph without loops or repeats. It has edge columns only if `duplicates` merges them."""
        _check_choice("duplicates", duplicates, (None, "sum", "min", "max"))
        return self._derive(reshape.simple, duplicates)

    def subgraph(self, vertices: Expression | Iterable[Any] | None = None, edges: Expression | None = None) -> Self:
        """The vertices that meet a condition or are listed, and the edges among them that meet theirs.

        A condition is a function from some rows of `vertices()` or `triplets()` to a boolean for each, or an
        expression such as `"weight > 2"`.
        """
        chosen: Any = None
        if isinstance(vertices, Iterable) and not isinstance(vertices, str):
            chosen = _listed(vertices)
        elif vertices is not None:
            chosen = Formula("vertices", vertices, self._index).mask
        condition = None if edges is None else Formula("edges", edges).mask
        return self._derive(reshape.subgraph, self._cluster.ship(chosen), self._cluster.ship(condition))

    def contract(self, by: str, duplicates: Literal["keep", "sum", "min", "max"] = "sum") -> Self:
        """A vertex for each value of the vertex column `by`, with the number that it stands for as `size`.

        Edges within a group become loops. Summing edges that have no columns counts them, as `weight`.
        """
        _check_column(by, "vertex", self.vertex_columns)
        _check_choice("duplicates", duplicates, ("keep", "sum", "min", "max"))
        return self._derive(reshape.contract, by, duplicates)


def _listed(vertices: Iterable[Any]) -> Any:
    if isinstance(vertices, pd.DataFrame):
        vertices = vertices.index
    if isinstance(vertices, pd.Series) and pd.api.types.is_bool_dtype(vertices):
        vertices = vertices.index[vertices.fillna(False)]
    ids = vertices.to_pylist() if isinstance(vertices, pa.Array | pa.ChunkedArray) else list(vertices)
    kinds = set(map(type, ids))
    if kinds == {str} or (kinds in ({int}, {np.int64}, {np.int32}) and -(2**63) <= min(ids) <= max(ids) < 2**63):
        return pa.array(ids, pa.large_string() if kinds == {str} else pa.int64())  # found all at once
    return ids


def _check_column(name: str, kind: str, known: Sequence[str]) -> None:
    if not isinstance(name, str) or name not in known:
        raise InputError(f"the graph has no {kind} column {name!r}; it has: {', '.join(known) or 'none'}")


def _check_choice(option: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise InputError(f"{option} is one of {', '.join(map(repr, choices))}, not {value!r}")
