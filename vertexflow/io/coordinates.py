"""Matrix Market and DIMACS: a line of counts, and then the entries or the edges that it announces."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.columns import Roles
from vertexflow.io.delimited import Delimited
from vertexflow.io.dialect import Dialect
from vertexflow.io.documents import whole_file
from vertexflow.io.frames import to_array
from vertexflow.io.memory import TableRows
from vertexflow.io.paths import File, FileRows
from vertexflow.io.source import EdgeOptions, RowSet, RowSource
from vertexflow.io.text import blocks, decode
from vertexflow.io.vertices import numbered_vertices

_MATRIX_HEAD = re.compile(
    rb"(?i)%MatrixMarket\s+matrix\s+(coordinate|array)\s+(pattern|integer|real|double)"
    rb"\s+(general|symmetric|skew-symmetric)(?:\s*+%[^\r\n]*+)*+\s+(\d+)[ \t]+(\d+)(?:[ \t]+(\d+))?"
)
_MIRROR_SIGNS = {"general": 0, "symmetric": 1, "skew-symmetric": -1}  # an entry times this is its mirror image


def matrix_market_source(file: File, options: EdgeOptions) -> RowSource:
    """Reads a matrix whose entries are edges from their row to their column. In an array, a zero is no edge."""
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
        lines = _reader(file, ["source", "target"] + ["weight"] * (field != "pattern"), match.end(), "%")
        edges = FileRows([_Counted(lines, int(match[6]), _MIRROR_SIGNS[symmetry] if mirror else 0)])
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
    targets, sources = np.triu_indices(rows, sign < 0) if sign else np.divmod(np.arange(count), max(rows, 1))
    edges = pa.table({"source": sources + 1, "target": targets + 1, "weight": weights}).filter(weights != 0)
    return pa.concat_tables([edges, _mirrored(edges, sign)]) if sign and mirror else edges


def _mirrored(edges: pa.Table, sign: int) -> pa.Table:
    """Returns the edges that are no loops, turned round, and with their weights negated if `sign` is negative."""
    others = edges.filter(pc.not_equal(edges["source"], edges["target"]))
    if sign < 0 and "weight" in edges.column_names:
        others = others.set_column(2, "weight", pc.negate_checked(others["weight"]))
    return others.rename_columns({"source": "target", "target": "source"}).select(edges.column_names)


class _Problem(NamedTuple):
    """What the lines of a DIMACS file hold, which depends on the problem that it poses."""

    directed: bool
    edge_columns: tuple[str, ...]  # the numbers after the two ends of an edge
    vertex_column: str  # what an `n` line says of its vertex
    default: int | bool | None  # of a vertex without such a line


_COLORING = _Problem(False, ("weight",), "weight", 1)
_PROBLEMS = {
    "sp": _Problem(True, ("weight",), "is_source", False),
    "asn": _Problem(True, ("weight",), "is_source", False),
    "max": _Problem(True, ("weight",), "terminal", None),
    "min": _Problem(True, ("lower", "capacity", "weight"), "supply", 0),
    **dict.fromkeys(("edge", "edges", "col"), _COLORING),
}


def dimacs_source(file: File, options: EdgeOptions) -> RowSource:
    """Reads the `a` or `e` lines as edges, and the `n` lines as a vertex column."""
    head = file.head()
    match = re.search(rb"(?<![^\r\n\xbf])p[ \t]+([a-z]+)[ \t]+(\d+)[ \t]+(\d+)", head)
    if not match or match[1].decode() not in _PROBLEMS:
        raise InputError(f"{file.path} has no DIMACS line `p KIND VERTICES EDGES` of a kind in {', '.join(_PROBLEMS)}")
    problem, count = _PROBLEMS[match[1].decode()], int(match[2])
    vertices = numbered_vertices([count], 1, file.path)
    if described := _described_vertices(file, count):
        values = to_array([described.get(id, problem.default) for id in range(1, count + 1)], problem.vertex_column)
        vertices = TableRows(pa.table({"id": np.arange(1, count + 1), problem.vertex_column: values}))
    first = next(_lines_starting(file, b"ae"), [])
    names = ["", "source", "target", *(problem.edge_columns if len(first) > 3 else ())]
    return RowSource(
        name=file.path,
        directed=problem.directed if options.directed is None else options.directed,
        edge_rows=FileRows([_Counted(_reader(file, names, match.end(), "cn"), int(match[3]))]),
        vertex_rows=vertices,
    )


def _lines_starting(file: File, letters: bytes) -> Iterator[list[str]]:
    """Yields the words of each line whose first word is one of the letters."""
    for offset, block in blocks(file, 0, file.size):
        if any(letter in block for letter in letters):  # which is much faster than the search
            for line in re.finditer(rb"(?<![^\r\n])[ \t]*[%b][ \t][^\r\n]*" % letters, block):
                yield decode(line[0], file, offset + line.start()).split()


def _described_vertices(file: File, count: int) -> dict[int, object]:
    """Returns the value that each `n` line gives its vertex. A line without a value marks the vertex as true."""
    described: dict[int, object] = {}
    for words in _lines_starting(file, b"n"):
        try:
            id, (value,) = int(words[1]), words[2:] or ["true"]
            if id in described or not 1 <= id <= count:
                raise ValueError
            described[id] = value if value in ("s", "t") else json.loads(value.removeprefix("+"))
        except (ValueError, IndexError):
            line = " ".join(words)
            raise InputError(f"{file.path}: {line!r:.80} must describe one of {count:,} vertices, once") from None
    return described


def _reader(file: File, names: list[str], skip: int, comment: str) -> Delimited:
    roles = Roles({name: i for i, name in enumerate(names) if name}, 2)
    return Delimited(
        file, Dialect(names, " ", skip, comment), roles, dict.fromkeys(names[names.index("target") + 1 :], pa.int64())
    )


@dataclass(frozen=True)
class _Counted:
    """Reads the whole file in one place, to tell whether it was cut short."""

    lines: Delimited
    expected: int
    mirror_sign: int = 0  # unless it is 0, each edge also goes back, with its weight times this

    @property
    def file(self) -> File:
        return self.lines.file

    def empty(self) -> pa.Table:
        return self.lines.empty()

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        if not start <= self.file.size // 2 < stop:
            return
        found = 0
        for table in self.lines.read(0, self.file.size):
            if not table["source"].type == table["target"].type == pa.int64():
                raise InputError(f"{self.file.path}: vertices must be numbered 1, 2, 3 and so on")
            found += len(table)
            yield table
            if self.mirror_sign:
                yield _mirrored(table, self.mirror_sign)
        if found != self.expected:
            raise InputError(f"{self.file.path} announces {self.expected:,} edges, but holds {found:,}")
