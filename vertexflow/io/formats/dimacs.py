"""Reads DIMACS files: a line `p` with the counts, lines `a` or `e` for the edges, and lines `n` for the vertices."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.conversion import to_array
from vertexflow.io.formats.counted import CountedReader, number_lines
from vertexflow.io.inputs.text import decode_text, segments
from vertexflow.io.memory.rows import TableRows, numbered_vertices
from vertexflow.io.paths import File, FileRows
from vertexflow.io.source import EdgeOptions, RowSource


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


def dimacs_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads the `a` or `e` lines of one file as edges, and the `n` lines as a vertex column."""
    (file,) = files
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
        edge_rows=FileRows([CountedReader(number_lines(file, names, match.end(), "cn"), int(match[3]))]),
        vertex_rows=vertices,
    )


def _lines_starting(file: File, letters: bytes) -> Iterator[list[str]]:
    """Yields the words of each line whose first word is one of the letters."""
    for offset, segment in segments(file, 0, file.size):
        if any(letter in segment for letter in letters):  # which is much faster than the search
            for line in re.finditer(rb"(?<![^\r\n])[ \t]*[%b][ \t][^\r\n]*" % letters, segment):
                yield decode_text(line[0], file, offset + line.start()).split()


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
