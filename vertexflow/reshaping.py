"""A graph as tables, and the graphs derived from it."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.converting import Converting
from vertexflow.engine.tables import derive, joins, reshape, triplets
from vertexflow.errors import InputError
from vertexflow.exporting import Rows
from vertexflow.formulas import Expression, Formula
from vertexflow.io.vertices import vertex_rows, with_id_index
from vertexflow.options import check_choice
from vertexflow.runtime.cluster import Resident
from vertexflow.tables import readable


class Reshaping(Converting):
    def vertices(self) -> pd.DataFrame:
        """The vertex columns, indexed by id."""
        return self.vertex_rows.to_pandas()

    def edges(self) -> pd.DataFrame:
        """`source`, `target` and the edge columns. An undirected edge appears once, from its smaller id."""
        return self.edge_rows.to_pandas()

    def triplets(self) -> pd.DataFrame:
        """The rows of `edges()`, with each vertex column `x` of the two ends as `source_x` and `target_x`."""
        return Rows(self._resident, triplets.triplet_table).to_pandas()

    def degrees(self) -> pd.DataFrame:
        """`degree`, `in_degree` and `out_degree`, as programs see them, indexed by id."""
        return Rows(self._resident, derive.degree_table, index=self._index).to_pandas()

    def with_vertices(self, table: Any, unknown: Literal["error", "ignore"] = "error") -> Self:
        """The graph with the columns of a table or file, joined by id. Vertices that it lacks get nulls.

        `unknown` is what to do about a row whose id the graph does not have.
        """
        check_choice("unknown", unknown, ("error", "ignore"))
        cluster, parent, strict = self._cluster, self._resident, unknown == "error"
        if isinstance(table, pd.Series) and table.index.nlevels == 1 and not _numbers_rows(table.index):
            table = table.rename_axis("id")
        frame = _with_object_ids(table := with_id_index(table))
        if frame is not None:
            ids = frame["id"].tolist()
            if self.bipartite and "side" in frame:
                ids = list(zip(frame["side"].tolist(), ids, strict=True))
            ranks = parent.use(lambda: cluster.call(0, joins.find_objects, parent.key, cluster.ship(ids), strict))
            table = frame.assign(id=ranks)
        rows, ranked = vertex_rows(readable(table), bipartite=False), frame is not None
        parent_key = parent.key  # as the recipe must not keep the parent's arrays alive

        def build(key: int) -> Any:
            return cluster.run(joins.with_vertices, key, parent_key, ranked, strict, each=rows.deal(cluster.size))[0]

        return type(self)(cluster, Resident(cluster, build, parent), owns_cluster=False)

    def aggregate_messages(
        self,
        to_source: Expression | None = None,
        to_target: Expression | None = None,
        combine: Literal["sum", "min", "max", "mean"] = "sum",
        name: str = "message",
    ) -> Self:
        """The graph with a vertex column `name`: the messages that each vertex got from its edges, combined.

        Messages come from a function of some rows of `triplets()`, or an expression such as `"source_age * weight"`.
        A missing value is no message, and a vertex that gets none has a missing value.
        """
        check_choice("combine", combine, ("sum", "min", "max", "mean"))
        if to_source is None and to_target is None:
            raise InputError("aggregate_messages needs to_source, to_target or both")
        if not isinstance(name, str) or name in self._index:
            raise InputError(f"{name!r} cannot be the name of a vertex column")
        given = {"to_source": to_source, "to_target": to_target}
        senders = [None if how is None else Formula(option, how).values for option, how in given.items()]
        return self._derive(triplets.aggregate_messages, self._cluster.ship(senders), combine, name)

    def with_weight(self, column: str) -> Self:
        """The graph with that edge column as its `weight`."""
        if column == "weight":
            return self
        self._check_column(column, "edge")
        return self._derive(derive.with_weight, column)

    def reverse(self) -> Self:
        """The graph with every edge turned round."""
        return self._derive(reshape.reverse)

    def simple(self, duplicates: Literal["sum", "min", "max"] | None = None) -> Self:
        """The undirected graph without loops or repeats. It has edge columns only if `duplicates` merges them."""
        check_choice("duplicates", duplicates, (None, "sum", "min", "max"))
        return self._derive(reshape.simple, duplicates)

    def subgraph(self, vertices: Expression | Iterable[Any] | None = None, edges: Expression | None = None) -> Self:
        """The vertices that meet a condition or are listed, and the edges among them that meet theirs.

        A condition is a function from some rows of `vertices()` or `triplets()` to a boolean for each, or an
        expression such as `"weight > 2"`.
        """
        chosen: Any = None
        if isinstance(vertices, Iterable) and not isinstance(vertices, str):
            chosen = _listed(vertices, self._index)
        elif vertices is not None:
            chosen = Formula("vertices", vertices, self._index).mask
        condition = None if edges is None else Formula("edges", edges).mask
        return self._derive(reshape.subgraph, self._cluster.ship(chosen), self._cluster.ship(condition))

    def contract(self, by: str, duplicates: Literal["keep", "sum", "min", "max"] = "sum") -> Self:
        """A vertex for each value of the vertex column `by`, with the number that it stands for as `size`.

        Edges within a group become loops. Summing edges that have no columns counts them, as `weight`.
        """
        self._check_column(by, "vertex")
        check_choice("duplicates", duplicates, ("keep", "sum", "min", "max"))
        return self._derive(reshape.contract, by, duplicates)


def _numbers_rows(index: pd.Index) -> bool:
    return index.name is None and index.nlevels == 1 and index.equals(pd.RangeIndex(len(index)))


def _listed(vertices: Any, keys: Sequence[str]) -> Any:
    if isinstance(vertices, pd.DataFrame):
        if "id" in vertices.columns:
            vertices = vertices.set_index([key for key in keys if key in vertices.columns])
        if vertices.index.names == [None] and pd.api.types.is_integer_dtype(vertices.index):
            raise InputError("a table of vertices needs its ids in a column or an index named id")
        vertices = vertices.index
    if isinstance(vertices, pd.Series) and pd.api.types.is_bool_dtype(vertices):
        vertices = vertices.index[vertices.fillna(False)]
    ids = vertices.to_pylist() if isinstance(vertices, pa.Array | pa.ChunkedArray) else list(vertices)
    kinds = set(map(type, ids))
    if kinds == {str} or (kinds in ({int}, {np.int64}, {np.int32}) and -(2**63) <= min(ids) <= max(ids) < 2**63):
        return pa.array(ids, pa.large_string() if kinds == {str} else pa.int64())  # found all at once
    return ids


def _with_object_ids(table: Any) -> pd.DataFrame | None:
    """The table with a column `id`, if its ids are tuples or other objects that Arrow would refuse or change."""
    if isinstance(table, dict) and isinstance(table.get("id"), list):
        table = {**table, "id": pd.Series(table["id"], dtype=object)}
        ids = table["id"]
    elif isinstance(table, pd.DataFrame) and "id" in table.columns:
        ids = table["id"]
    elif isinstance(table, pd.DataFrame | pd.Series) and "id" in table.index.names:
        ids = table.index.get_level_values("id")
    else:
        return None
    if ids.dtype.kind not in "OM" or pd.api.types.infer_dtype(ids) in ("string", "integer", "empty", "categorical"):
        return None
    frame = table.to_frame(table.name or "value") if isinstance(table, pd.Series) else pd.DataFrame(table)
    return frame.reset_index(drop="id" in frame.columns)
