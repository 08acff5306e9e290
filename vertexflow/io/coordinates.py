"""Matrix Market and DIMACS: a line of counts, then a line for each edge."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.columns import Roles
from vertexflow.io.delimited import Delimited
from vertexflow.io.dialect import Dialect
from vertexflow.io.paths import File, FileRows
from vertexflow.io.source import EdgeOptions, RowSource
from vertexflow.io.vertices import numbered_vertices


def matrix_market_source(file: File, options: EdgeOptions) -> RowSource:
    match = re.search(
        rb"(?i)%MatrixMarket\s+matrix\s+coordinate\s+(pattern|integer|real|double)\s+(general|symmetric)"
        rb"(?:\s*+%[^\r\n]*+)*+\s+(\d+)\s+(\d+)\s+(\d+)",
        file.head(),
    )
    if not match:
        raise InputError(
            f"{file.path} must start as a Matrix Market coordinate matrix: pattern, integer or real, "
            "and general or symmetric. Read any other with scipy.io.mmread, and pass it to from_edges"
        )
    rows, columns, entries = map(int, match.groups()[2:])
    symmetric = match[2].lower() == b"symmetric"
    if rows != columns and options.bipartite is False:
        raise InputError(f"{file.path} is not square, so its graph is bipartite")
    bipartite = bool(options.bipartite) or rows != columns
    directed = not symmetric if options.directed is None else options.directed
    names = ["source", "target"] + ["weight"] * (match[1].lower() != b"pattern")
    reader = _Counted(_reader(file, names, match.end(), "%"), entries, symmetric and (directed or bipartite))
    return RowSource(
        name=file.path,
        directed=directed,
        bipartite=bipartite,
        edge_rows=FileRows([reader]),
        vertex_rows=numbered_vertices([rows, columns] if bipartite else [rows], 1, file.path),
    )


def dimacs_source(file: File, options: EdgeOptions) -> RowSource:
    head = file.head()
    match = re.search(rb"(?<![^\r\n\xbf])p[ \t]+(sp|edges?|col)[ \t]+(\d+)[ \t]+(\d+)", head)
    if not match:
        raise InputError(f"{file.path} has no DIMACS line `p sp VERTICES EDGES` or `p edge VERTICES EDGES`")
    first = re.search(rb"[\r\n][ae][ \t][^\r\n]*", head[match.end() :])
    names = ["", "source", "target"] + ["weight"] * bool(first and len(first[0].split()) > 3)
    return RowSource(
        name=file.path,
        directed=match[1] == b"sp" if options.directed is None else options.directed,
        edge_rows=FileRows([_Counted(_reader(file, names, match.end(), "c"), int(match[3]), mirror=False)]),
        vertex_rows=numbered_vertices([int(match[2])], 1, file.path),
    )


def _reader(file: File, names: list[str], skip: int, comment: str) -> Delimited:
    roles = Roles({name: i for i, name in enumerate(names) if name}, 2)
    return Delimited(file, Dialect(names, " ", skip, comment), roles, {"weight": pa.int64()})


@dataclass(frozen=True)
class _Counted:
    """Reads the whole file in one place, to tell whether it was cut short."""

    lines: Delimited
    expected: int
    mirror: bool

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
            if self.mirror:
                others = table.filter(pc.not_equal(table["source"], table["target"]))
                yield others.rename_columns({"source": "target", "target": "source"})
        if found != self.expected:
            raise InputError(f"{self.file.path} announces {self.expected:,} edges, but holds {found:,}")
