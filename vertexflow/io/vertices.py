"""Reads a list of vertices, from a table or from files. It is what `vertices=` and `Graph.with_vertices` take."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.conversion import is_dataframe, to_array, to_table
from vertexflow.io.formats.detection import detect, with_encoding
from vertexflow.io.formats.registry import TableFormat
from vertexflow.io.formats.tabular import TableRequest
from vertexflow.io.inputs.search import find_parts
from vertexflow.io.memory.datasets import DatasetBlocks, DatasetRows
from vertexflow.io.memory.rows import TableRows, checked_vertices
from vertexflow.io.paths import File, FileRows, Reader, is_path
from vertexflow.io.roles.choice import default_names, vertex_roles
from vertexflow.io.roles.names import spelling
from vertexflow.io.source import EdgeOptions, RowSet, RowSource

T = TypeVar("T")


def with_vertices(source: RowSource, options: EdgeOptions) -> RowSource:
    """Returns the source with those of `vertices=` in place of its own vertices, or as it is if none are given."""
    if options.vertices is None:
        return source
    return replace(source, vertex_rows=vertex_rows(options.vertices, source.bipartite, given=options))


def vertex_rows(
    data: object, bipartite: bool, header_hint: bool | None = None, given: EdgeOptions | None = None
) -> RowSet:
    """Reads vertices from a path, a Ray Dataset, a table or a column of ids.

    `header_hint` decides for a file that leaves its header in doubt. `given` are the options for the edges, whose
    encoding, comment marks and decimal mark hold for the vertices too.
    """
    rows: RowSet
    if is_path(data) or isinstance(data, File):
        readers = _file_readers(data, header_hint, given or EdgeOptions())
        rows, names = FileRows(readers), readers[0].empty().column_names
    elif isinstance(data, DatasetBlocks):
        roles = vertex_roles(data.names or ["id"], "vertices")
        rows, names = DatasetRows(data, roles), list(roles.positions)
    else:
        table = checked_vertices(_table(data))
        rows, names = TableRows(table), table.column_names
    if bipartite and "side" not in names:
        raise InputError("The vertices of a bipartite graph need a column `side`: 0 for sources, 1 for targets")
    return rows


def _file_readers(path: object, header_hint: bool | None, given: EdgeOptions) -> Sequence[Reader]:
    """Returns a reader for each file of vertices. Unlike that of edges, their format can't be given."""
    files: Sequence[File] = [path] if isinstance(path, File) else with_encoding(find_parts(path), given.encoding)
    header = False if files[0].suffix == ".v" else None  # LDBC Graphalytics has none
    options = EdgeOptions(header=header, comment=given.comment, decimal=given.decimal)
    format = detect(files, None)
    if not isinstance(format, TableFormat):
        raise InputError(f"{files[0].path} is {format.name}, but a list of vertices must be a table")
    return format.readers(TableRequest(files, options, vertices=True, header_hint=header_hint))


def with_id_index(data: T) -> T:
    """Renames to `id` a DataFrame's index that has a name, as `groupby` leaves, unless a column holds the ids.

    Anything other than a DataFrame comes back as it is.
    """
    if isinstance(data, pd.DataFrame) and data.index.name is not None:
        has_id_column = any(spelling(str(name)) == "id" for name in data.columns)
        data = data if has_id_column else data.rename_axis("id")
    return data


def with_id_column(data: object) -> object:
    """Turns a pandas index that holds the ids into the column `id`. Anything else comes back as it is."""
    data = with_id_index(data)
    if isinstance(data, pd.Series) and "id" in data.index.names:
        data = data.to_frame(data.name or "value")
    if isinstance(data, pd.DataFrame) and "id" in data.index.names:
        return data.reset_index(drop="id" in data.columns)
    return data


def _table(data: object) -> pa.Table:
    """Converts a table, rows or bare ids to a table whose columns have names."""
    data = with_id_column(data)
    if isinstance(data, Iterable) and not (is_dataframe(data) or isinstance(data, Mapping | pa.RecordBatchReader)):
        if isinstance(data, pa.Array | pa.ChunkedArray) or len(getattr(data, "shape", ())) == 1:
            has_records = getattr(getattr(data, "dtype", None), "names", None)
            if not has_records:
                return pa.table({"id": to_array(data, "id")})
        elif not isinstance(data, np.ndarray):
            data = data if isinstance(data, tuple) else list(data)
            if not data or (np.ndim(data[0]) == 0 and not isinstance(data[0], Mapping)):
                return pa.table({"id": to_array(data, "id")})
    table, named = to_table(data)
    return table if named else table.rename_columns(default_names(table.num_columns, None, "vertices", ["id"]))
