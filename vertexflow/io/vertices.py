"""Lists of vertices, from a table, a file or a count."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.blocks import BlockRows, Blocks
from vertexflow.io.columns import default_names, vertex_roles
from vertexflow.io.formats import detect
from vertexflow.io.frames import is_a, is_frame, to_array, to_table
from vertexflow.io.inputs import find_inputs
from vertexflow.io.memory import TableRows
from vertexflow.io.names import spelling
from vertexflow.io.paths import File, FileRows, is_path
from vertexflow.io.source import EdgeOptions, RowSet
from vertexflow.io.tabular import tabular_readers

MOST_VERTICES = 2**31 - 2


def vertex_rows(
    data: Any, bipartite: bool, header_hint: bool | None = None, given: EdgeOptions | None = None
) -> RowSet:
    """`header_hint` decides for a file that leaves its header in doubt. `given` are the options for the edges."""
    rows: RowSet
    if is_path(data) or isinstance(data, File):
        files: Sequence[File] = (
            [data] if isinstance(data, File) else find_inputs(data, given.encoding if given else None)
        )
        options = EdgeOptions(header=False if files[0].suffix == ".v" else None)
        options = replace(options, comment=given.comment, decimal=given.decimal) if given else options
        readers = tabular_readers(files, detect(files, None), options, vertices=True, header_hint=header_hint)
        rows, names = FileRows(readers), readers[0].empty().column_names
    elif isinstance(data, Blocks):
        roles = vertex_roles(data.names or ["id"], "vertices")
        rows, names = BlockRows(data, roles), list(roles.positions)
    else:
        table = _table(data)
        table = vertex_roles(table.column_names, "vertices").apply(table, lambda row: f"vertices, row {row}")
        rows, names = TableRows(table), table.column_names
    if bipartite and "side" not in names:
        raise InputError("The vertices of a bipartite graph need a column `side`: 0 for sources, 1 for targets")
    return rows


def with_id_index(data: Any) -> Any:
    """A pandas index with a name, as `groupby` leaves, holds the ids unless a column does."""
    frame = is_a(data, "pandas", "DataFrame")
    if frame and data.index.name is not None and "id" not in (spelling(str(name)) for name in data.columns):
        return data.rename_axis("id")
    return data


def _table(data: Any) -> pa.Table:
    data = with_id_index(data)
    if is_a(data, "pandas", "Series") and "id" in data.index.names:
        data = data.to_frame(data.name or "value")
    if is_a(data, "pandas", "DataFrame") and "id" in data.index.names:
        data = data.reset_index(drop="id" in data.columns)
    if isinstance(data, Iterable) and not (is_frame(data) or isinstance(data, Mapping | pa.RecordBatchReader)):
        if isinstance(data, pa.Array | pa.ChunkedArray) or len(getattr(data, "shape", ())) == 1:
            if not getattr(getattr(data, "dtype", None), "names", None):
                return pa.table({"id": to_array(data, "id")})
        elif not isinstance(data, np.ndarray):
            data = data if isinstance(data, tuple) else list(data)
            if not data or (np.ndim(data[0]) == 0 and not isinstance(data[0], Mapping)):
                return pa.table({"id": to_array(data, "id")})
    table, named = to_table(data)
    return table if named else table.rename_columns(default_names(table.num_columns, None, "vertices", ["id"]))


def numbered_vertices(counts: Sequence[int], first: int, origin: str) -> RowSet:
    """Ids that count up from `first`. Two counts are the sides of a bipartite graph."""
    if sum(counts) > MOST_VERTICES:
        raise InputError(f"{origin} has {sum(counts):,} vertices, and the limit is {MOST_VERTICES:,}")
    return _Numbered([range(first, first + count) for count in counts])


@dataclass(frozen=True)
class _Numbered:
    sides: list[range]

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        return [
            _Numbered([ids[len(ids) * i // count : len(ids) * (i + 1) // count] for ids in self.sides])
            for i in range(count)
        ]

    def __iter__(self) -> Iterator[pa.Table]:
        for side, ids in enumerate(self.sides):
            table = pa.table({"id": np.arange(ids.start, ids.stop)})
            yield table.append_column("side", [np.full(len(ids), side)]) if len(self.sides) > 1 else table
