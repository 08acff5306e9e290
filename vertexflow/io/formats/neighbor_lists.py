"""Reads the formats with a line for each vertex and its neighbours: METIS, adjacency lists and Giraph's JSON."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.errors import InputError
from vertexflow.io.columns import empty_table, first_true, ids_from_text
from vertexflow.io.conversion import to_array
from vertexflow.io.inputs.text import decode_text, segments
from vertexflow.io.paths import File, FileRows
from vertexflow.io.roles.mapping import Roles
from vertexflow.io.source import EdgeOptions, RowSource, join_vertices
from vertexflow.io.values import TEXT

# Yields the edges and the vertices of each segment of a file.
_Parser = Callable[[File], Iterator[tuple[pa.Table, pa.Table]]]


def adjlist_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads adjacency lists, which are directed unless the options say otherwise."""
    return RowSource(
        name=files[0].path,
        directed=options.directed is not False,
        untyped=True,
        edge_rows=FileRows([_Edges(file, _adjlist, ["source", "target"]) for file in files]),
        vertex_rows=FileRows([_Vertices(files, _adjlist, ["id"])]),
    )


def giraph_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads Giraph's JSON, which gives each vertex a value and each edge a weight."""
    return RowSource(
        name=files[0].path,
        directed=options.directed is not False,
        edge_rows=FileRows([_Edges(file, _giraph, ["source", "target", "weight"]) for file in files]),
        vertex_rows=FileRows([_Vertices(files, _giraph, ["id", "value"])]),
    )


def metis_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads one METIS file, which lists each edge from both of its ends."""
    (file,) = files
    counts = _metis_counts(file)
    parse = partial(_metis, counts)
    edge_names = ["source", "target", "weight"] if counts.weighted else ["source", "target"]
    return RowSource(
        name=file.path,
        directed=bool(options.directed),
        edge_rows=FileRows([_Edges(file, parse, edge_names)]),
        vertex_rows=FileRows([_Vertices(files, parse, ["id", *counts.columns], complete=True)]),
    )


@dataclass(frozen=True)
class _Edges:
    """A `Reader` of the edges of one file, which goes whole to one worker."""

    file: File
    parse: _Parser
    names: list[str]

    def empty(self) -> pa.Table:
        return empty_table(self.names)

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        if self.file.has_middle_in(start, stop):
            yield from (edges for edges, _ in self.parse(self.file))


@dataclass(frozen=True)
class _Vertices:
    """A `Reader` of the vertices of all the files.

    One worker lists them all, since a neighbour need not have a line of its own in any file.
    """

    files: Sequence[File]
    parse: _Parser
    names: list[str]
    complete: bool = False  # whether every vertex has a line

    @property
    def file(self) -> File:
        return self.files[0]

    def empty(self) -> pa.Table:
        return empty_table(self.names)

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        if start > 0:
            return
        listed, named = [self.empty()], []
        for file in self.files:
            for edges, vertices in self.parse(file):
                listed.append(vertices)
                if not self.complete:
                    named.append(pa.table({"id": edges["target"].unique()}))
        table = join_vertices(listed + named)
        yield table.take(pc.index_in(table["id"].unique(), table["id"].combine_chunks()))


def _lines(file: File, comment: str) -> Iterator[tuple[NDArray[np.int64], pa.Array]]:
    """Yields for each segment the numbers of the lines that are not comments, and those lines, trimmed."""
    first = 1
    for offset, segment in segments(file, 0, file.size):
        text = decode_text(segment, file, offset).replace("\r\n", "\n").replace("\r", "\n")
        lines = pc.ascii_trim_whitespace(pa.array(text.split("\n")[:-1], TEXT))
        kept = np.flatnonzero(pc.invert(pc.starts_with(lines, comment)))
        yield first + kept, lines.take(kept)
        first += len(lines)


def _words(lines: pa.Array) -> tuple[pa.Array, NDArray[np.int64], NDArray[np.int64]]:
    """Returns the words of all the lines, the line of each word, and its position in that line."""
    lists = pc.ascii_split_whitespace(lines)
    words, line = lists.flatten(), np.asarray(pc.list_parent_indices(lists))
    position = np.arange(len(words)) - np.asarray(lists.offsets)[line]
    real = np.flatnonzero(pc.binary_length(words))
    return words.take(real), line[real], position[real]


def _adjlist(file: File) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Parses lines that hold a vertex and then its neighbours."""
    for _, lines in _lines(file, "#"):
        # Also written as `1: 2, 3  # a note`.
        words, _, position = _words(
            pc.ascii_trim_whitespace(pc.replace_substring_regex(lines, r":(\s|$)|,|\s#(\s.*)?$", " "))
        )
        ids, others = ids_from_text(pa.chunked_array([words])), np.flatnonzero(position)
        edges = pa.table({"source": ids.take(others - position[others]), "target": ids.take(others)})
        yield edges, pa.table({"id": ids.filter(position == 0)})


def _giraph(file: File) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Parses lines of the form `[id, value, [[id, weight], ...]]`."""
    for numbers, lines in _lines(file, "#"):
        vertices, edges = [], []
        for number, line in zip(numbers, lines.to_pylist(), strict=True):
            try:
                if line:
                    vertex, value, links = json.loads(line)
                    vertices.append((vertex, value))
                    edges += [(vertex, target, weight) for target, weight in links]
            except (ValueError, TypeError, RecursionError):
                raise InputError(f"{file.path}, line {number}: expected [id, value, [[id, weight], ...]]") from None
        yield _table(edges, ["source", "target", "weight"], file), _table(vertices, ["id", "value"], file)


def _table(rows: Sequence[tuple[object, ...]], names: list[str], file: File) -> pa.Table:
    """Builds the loader's table from rows of ids that end in one value."""
    table = pa.table(
        {name: to_array([row[i] for row in rows], f"{name} of {file.path}") for i, name in enumerate(names)}
    )
    return Roles({name: i for i, name in enumerate(names)}, len(names) - 1).apply(table, lambda row: file.path)


@dataclass(frozen=True)
class _MetisCounts:
    """What the first line of a METIS file announces."""

    vertices: int
    edges: int
    columns: list[str]  # the numbers that come before a vertex's neighbours
    weighted: bool


def _metis_counts(file: File) -> _MetisCounts:
    """Parses the line `vertices edges [flags [number of vertex weights]]` at the top of a METIS file."""
    head = file.head().decode("utf-8-sig", "replace")
    match = re.match(
        r"(?:\s*+%[^\r\n]*+)*+\s*(\d+)[ \t]+(\d+)(?:[ \t]+([01]{1,3})(?:[ \t]+(\d{1,3}))?)?[ \t]*(?![^\r\n])", head
    )
    if not match:
        raise InputError(f'{file.path} has no METIS line of counts. For an edge list pass format="delimited"')
    sizes, weights, weighted = (digit == "1" for digit in (match[3] or "").zfill(3))
    columns = ["size"] if sizes else []
    if weights:
        count = int(match[4] or 1)
        columns += ["weight"] if count == 1 else [f"weight{i + 1}" for i in range(count)]
    return _MetisCounts(int(match[1]), int(match[2]), columns, weighted)


def _metis(counts: _MetisCounts, file: File) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Parses the lines of a METIS file, of which the nth lists the neighbours of vertex n, and checks the counts."""
    seen = arcs = loops = 0
    started = False  # whether the line of counts has been passed
    lead = len(counts.columns)  # the words before a line's first neighbour
    step = 2 if counts.weighted else 1  # the words for each neighbour
    for numbers, lines in _lines(file, "%"):
        if not started:
            skip = first_true(pc.not_equal(lines, "")) + 1
            numbers, lines = numbers[skip:], lines[skip:]
            started = True
        words, line, position = _words(lines)
        rows = min(len(lines), counts.vertices - seen)
        lengths = np.bincount(line, minlength=len(lines))
        wrong = (lengths < lead) | ((lengths - lead) % step != 0)
        wrong[rows:] = lengths[rows:] > 0
        is_target = (position >= lead) & ((position - lead) % step == 0)
        valid = pc.if_else(
            is_target,
            pc.match_substring_regex(words, r"^\d{1,18}$"),
            pc.match_substring_regex(words, r"^\d{1,18}(\.\d*)?$"),
        )
        wrong[line[~np.asarray(valid, bool)]] = True
        if wrong.any():
            raise InputError(
                f"{file.path}, line {numbers[wrong.argmax()]} does not fit the METIS line of counts. "
                'For an edge list pass format="delimited"'
            )
        at = np.flatnonzero(is_target)
        edges = pa.table({"source": seen + 1 + line[at], "target": words.take(at).cast(pa.int64())})
        if counts.weighted:
            edges = edges.append_column("weight", _numbers(words.take(at + 1)))
        columns = {name: _numbers(words.filter(position == i)) for i, name in enumerate(counts.columns)}
        yield edges, pa.table({"id": np.arange(seen + 1, seen + rows + 1), **columns})
        seen, arcs = seen + rows, arcs + len(edges)
        loops += int(np.count_nonzero(pc.equal(edges["source"], edges["target"])))
    if seen != counts.vertices or 2 * counts.edges not in (arcs, arcs + loops):
        raise InputError(
            f"{file.path} announces {counts.vertices:,} vertices and {counts.edges:,} edges in METIS format, "
            f'but holds {seen:,} and {arcs // 2:,}. For an edge list pass format="delimited"'
        )


def _numbers(words: pa.Array) -> pa.Array:
    """Converts words to integers, or to floats if any has a point."""
    return words.cast(pa.float64() if pc.any(pc.match_substring(words, ".")).as_py() else pa.int64())
