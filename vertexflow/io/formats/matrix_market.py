"""Reads Matrix Market files, in the coordinate layout and as dense arrays."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.formats.counted import CountedReader, mirrored, number_lines
from vertexflow.io.inputs.text import whole_file
from vertexflow.io.memory.rows import TableRows, numbered_vertices
from vertexflow.io.paths import File, FileRows
from vertexflow.io.source import EdgeOptions, RowSet, RowSource

_MATRIX_HEAD = re.compile(
    rb"(?i)%MatrixMarket\s+matrix\s+(coordinate|array)\s+(pattern|integer|real|double)"
    rb"\s+(general|symmetric|skew-symmetric)(?:\s*+%[^\r\n]*+)*+\s+(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?"
)
_MIRROR_SIGNS = {"general": 0, "symmetric": 1, "skew-symmetric": -1}  # an entry times this is its mirror image


def matrix_market_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads a matrix whose entries are edges from their row to their column. In an array, a zero is no edge."""
    (file,) = files
    match = _MATRIX_HEAD.search(file.head())
    if not match or (match[1].lower() == b"coordinate") != bool(match[6]):
        raise InputError(
            f"{file.path} must start as a Matrix Market matrix of the type pattern, integer or real, and then give "
            "its size. Complex numbers can't be weights"
        )
    layout, field, symmetry = (word.lower().decode() for word in match.groups()[:3])
    rows, columns = int(match[4]), int(match[5])
    if rows != columns and (options.bipartite is False or symmetry != "general"):
        raise InputError(f"{file.path} is not square, so its graph is bipartite and not symmetric")
    bipartite = bool(options.bipartite) or rows != columns
    directed = symmetry != "symmetric" if options.directed is None else options.directed
    vertices = numbered_vertices([rows, columns] if bipartite else [rows], 1, file.path)
    mirror = directed or bipartite or symmetry != "symmetric"
    edges: RowSet
    if layout == "array":
        edges = TableRows(_array_edges(file, match.end(), (rows, columns), field, symmetry, mirror))
    else:
        names = ["source", "target"] if field == "pattern" else ["source", "target", "weight"]
        lines = number_lines(file, names, match.end(), "%")
        edges = FileRows([CountedReader(lines, int(match[6]), _MIRROR_SIGNS[symmetry] if mirror else 0)])
    return RowSource(file.path, directed, bipartite, edge_rows=edges, vertex_rows=vertices)


def _array_edges(file: File, skip: int, shape: tuple[int, int], field: str, symmetry: str, mirror: bool) -> pa.Table:
    """Reads a dense matrix on the driver. It is listed by columns, and only below the diagonal if it is symmetric."""
    words = re.sub(rb"%[^\r\n]*", b"", whole_file(file, "a Matrix Market array")[skip:]).split()
    (rows, columns), sign = shape, _MIRROR_SIGNS[symmetry]
    count = rows * (rows + sign) // 2 if sign else rows * columns
    if len(words) != count:
        raise InputError(f"{file.path} announces {count:,} entries, but holds {len(words):,}")
    try:
        weights = np.array(words, np.int64 if field == "integer" else np.float64)  # SciPy would read 1,5 as 1
    except (ValueError, OverflowError) as error:
        raise InputError(f"{file.path} is not a valid Matrix Market array: {error}") from None
    if sign:
        targets, sources = np.triu_indices(rows, 1 if sign < 0 else 0)  # a skew-symmetric matrix omits its diagonal
    else:
        targets, sources = np.divmod(np.arange(count), max(rows, 1))
    edges = pa.table({"source": sources + 1, "target": targets + 1, "weight": weights}).filter(weights != 0)
    return pa.concat_tables([edges, mirrored(edges, sign)]) if sign and mirror else edges
