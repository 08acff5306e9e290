"""Reads adjacency and incidence matrices that are laid out as a table, with labels for rows and columns."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.errors import InputError
from vertexflow.io.cells import is_number
from vertexflow.io.columns import plain
from vertexflow.io.conversion import to_array
from vertexflow.io.memory.rows import TableRows, checked_vertices
from vertexflow.io.roles.advice import Doubt, with_advice
from vertexflow.io.roles.names import names_both_ends, names_no_end
from vertexflow.io.source import EdgeOptions, RowSource
from vertexflow.io.values import EXACT_IN_A_FLOAT, TEXT

FIRST_ROWS = 50  # So many rows are looked at to tell a matrix from a list of edges.
_HIGHEST_RATING = 10  # a table of numbers up to this may hold ratings as well as ids
_FEWEST_ZEROS = 0.2  # the share of empty cells above which columns of numbers are no lists of ids


class Matrix(NamedTuple):
    """A dense matrix with its labels."""

    rows: list[str]
    columns: list[str]
    entries: NDArray[np.float64]


def dataframe_matrix_source(dataframe: pd.DataFrame, options: EdgeOptions) -> RowSource | None:
    """Reads a DataFrame as a matrix between its index and its columns, or returns None if it is none."""
    if (
        names_columns(options)
        or dataframe.index.nlevels > 1
        or not all(map(pd.api.types.is_numeric_dtype, dataframe.dtypes))
    ):
        return None
    index, columns = dataframe.index, dataframe.columns
    if pd.api.types.is_numeric_dtype(index) and set(index[: len(columns) + 1]) != set(columns):
        return None

    def parsed(part: pd.DataFrame) -> Matrix:
        return Matrix(list(map(str, part.index)), list(map(str, part.columns)), part.to_numpy(float, na_value=0))

    first, is_whole = parsed(dataframe.iloc[:FIRST_ROWS]), len(dataframe) <= FIRST_ROWS
    if not with_advice(lambda tried: is_matrix(first, is_whole, tried, "The table"), options, "from_edges", "edges"):
        return None
    matrix = parsed(dataframe)
    labels = pa.chunked_array([matrix.rows + matrix.columns], TEXT)
    with suppress(InputError):  # labels of two types stay text
        labels = plain(pa.chunked_array([to_array([*dataframe.index, *dataframe.columns], "id")]), "id")
    return entries_source(matrix, labels, options, "the table")


def names_columns(options: EdgeOptions) -> bool:
    """Tells whether the options speak of the columns of an edge list, so that the input is no matrix."""
    return any(given is not None for given in (options.source, options.target, options.weight, options.columns))


def is_zero_or_one(entries: NDArray[np.float64]) -> bool:
    """Tells whether all entries are 0 or 1."""
    return bool(np.isin(entries, (0, 1)).all())


def is_matrix(matrix: Matrix, is_whole: bool, options: EdgeOptions, origin: str) -> bool:
    """Tells a matrix from a list of edges with an index, by its first rows. `is_whole` says that it has no more."""
    rows, columns, entries = matrix
    if names_columns(options) or len(columns) < 2 or not rows or not all(rows + columns) or len(set(rows)) < len(rows):
        return False
    labels_match = set(rows) == set(columns) if is_whole else set(rows) <= set(columns)
    if labels_match:
        # pandas numbers the rows and the columns of a few edges in the same way.
        is_numbered = len(columns) <= 3 and columns == [str(position) for position in range(len(columns))]
        return not is_numbered or (len(columns) == 3 and is_zero_or_one(entries) and not entries.diagonal().any())
    if names_both_ends(columns) or "weight" in columns or any(map(names_no_end, columns)):
        return False
    if any(map(is_number, rows)):
        return len(columns) > 2 and len(rows) > 2 and is_zero_or_one(entries)
    if is_zero_or_one(entries) or (entries % 1).any(axis=0).all():  # no two columns can be ids
        return True
    if len(columns) > 2 and (entries == 0).mean() >= _FEWEST_ZEROS:
        return True
    may_be_ratings = len(columns) > 2 and bool((np.abs(entries) <= _HIGHEST_RATING).all())
    if may_be_ratings and not options.bipartite:
        raise Doubt(
            f"{origin}: can't tell whether the rows {rows[:3]} and the columns {columns[:3]} are those of a matrix.",
            {
                "If each cell is an edge": {"bipartite": True},
                "If each row is an edge": {"source": columns[0], "target": columns[1]},
            },
        )
    return may_be_ratings


def entries_source(matrix: Matrix, labels: pa.ChunkedArray, options: EdgeOptions, name: str) -> RowSource:
    """Makes an edge of each entry that is not zero. `labels` holds the ids of the rows, then those of the columns.

    The labels are also the vertices, unless `vertices=` is given, which is left to the caller.
    """
    height = len(matrix.rows)
    is_square = set(matrix.rows) == set(matrix.columns)
    bipartite = not is_square if options.bipartite is None else options.bipartite
    rows, columns = np.nonzero(np.nan_to_num(matrix.entries))
    weights = matrix.entries[rows, columns]
    if (np.abs(weights) < EXACT_IN_A_FLOAT).all() and not (weights % 1).any():
        weights = weights.astype(np.int64)
    edges = pa.table({"source": labels.take(rows), "target": labels.take(height + columns), "weight": weights})
    sides = (np.arange(len(labels)) >= height).astype(np.int64)
    listed = pa.table({"id": labels, "side": sides} if bipartite else {"id": labels.unique()})
    return RowSource(
        name=name,
        directed=options.directed is not False,
        bipartite=bipartite,
        edge_rows=TableRows(edges),
        vertex_rows=TableRows(checked_vertices(listed)) if options.vertices is None else None,
    )
