"""Formats with a line for each vertex and its neighbours: METIS, adjacency lists and Giraph JSON."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.columns import TEXT, Roles, first_true, ids_from_text
from vertexflow.io.frames import to_array
from vertexflow.io.paths import File, FileRows
from vertexflow.io.source import EdgeOptions, RowSource, join_vertices
from vertexflow.io.text import blocks, decode

# The edges and the vertices of each block of a file.
_Parser = Callable[[File], Iterator[tuple[pa.Table, pa.Table]]]


def adjacency_source(files: Sequence[File], format: str, options: EdgeOptions) -> RowSource:
    parse: _Parser = _giraph if format == "giraph" else _adjlist
    weights, columns = ["weight"] * (format == "giraph"), ["value"] * (format == "giraph")
    if format == "metis":
        counts = _metis_counts(files[0])
        parse, weights, columns = partial(_metis, counts), ["weight"] * counts.weighted, counts.columns
    return RowSource(
        name=files[0].path,
        directed=format != "metis" if options.directed is None else options.directed,
        edge_rows=FileRows([_Edges(file, parse, ["source", "target", *weights]) for file in files]),
        vertex_rows=FileRows([_Vertices(files[0], files, parse, ["id", *columns], complete=format == "metis")]),
    )


@dataclass(frozen=True)
class _Edges:
    file: File
    parse: _Parser
    names: list[str]

    def empty(self) -> pa.Table:
        return pa.table(dict.fromkeys(self.names, pa.array([], pa.int64())))

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        if start <= self.file.size // 2 < stop:
            yield from (edges for edges, _ in self.parse(self.file))


@dataclass(frozen=True)
class _Vertices:
    """One worker lists them all, since a neighbour need not have a line of its own in any file."""

    file: File
    files: Sequence[File]
    parse: _Parser
    names: list[str]
    complete: bool

    def empty(self) -> pa.Table:
        return pa.table(dict.fromkeys(self.names, pa.array([], pa.int64())))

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


def _lines(file: File, comment: str) -> Iterator[tuple[np.ndarray, pa.Array]]:
    """Each block's lines that are not comments, trimmed, with their numbers."""
    first = 1
    for offset, block in blocks(file, 0, file.size):
        text = decode(block, file, offset).replace("\r\n", "\n").replace("\r", "\n")
        lines = pc.ascii_trim_whitespace(pa.array(text.split("\n")[:-1], TEXT))
        kept = np.flatnonzero(pc.invert(pc.starts_with(lines, comment)))
        yield first + kept, lines.take(kept)
        first += len(lines)


def _words(lines: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The words, the line of each, and its place in that line."""
    lists = pc.ascii_split_whitespace(lines)
    words, line = lists.flatten(), np.asarray(pc.list_parent_indices(lists))
    place = np.arange(len(words)) - np.asarray(lists.offsets)[line]
    real = np.flatnonzero(pc.binary_length(words))
    return words.take(real), line[real], place[real]


def _adjlist(file: File) -> Iterator[tuple[pa.Table, pa.Table]]:
    for _, lines in _lines(file, "#"):
        # Also written as `1: 2, 3  # a note`.
        words, _, place = _words(
            pc.ascii_trim_whitespace(pc.replace_substring_regex(lines, r":(\s|$)|,|\s#(\s.*)?$", " "))
        )
        ids, others = ids_from_text(pa.chunked_array([words])), np.flatnonzero(place)
        edges = pa.table({"source": ids.take(others - place[others]), "target": ids.take(others)})
        yield edges, pa.table({"id": ids.filter(place == 0)})


def _giraph(file: File) -> Iterator[tuple[pa.Table, pa.Table]]:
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
    table = pa.table(
        {name: to_array([row[i] for row in rows], f"{name} of {file.path}") for i, name in enumerate(names)}
    )
    return Roles({name: i for i, name in enumerate(names)}, len(names) - 1).apply(table, lambda row: file.path)


@dataclass(frozen=True)
class _MetisCounts:
    vertices: int
    edges: int
    columns: list[str]  # the numbers that come before a vertex's neighbours
    weighted: bool


def _metis_counts(file: File) -> _MetisCounts:
    head = file.head().decode("utf-8-sig", "replace")
    match = re.match(
        r"(?:\s*+%[^\r\n]*+)*+\s*(\d+)[ \t]+(\d+)(?:[ \t]+([01]{1,3})(?:[ \t]+(\d{1,3}))?)?[ \t]*(?![^\r\n])", head
    )
    if not match:
        raise InputError(f'{file.path} has no METIS line of counts. For an edge list pass format="delimited"')
    sizes, weights, weighted = (digit == "1" for digit in (match[3] or "").zfill(3))
    count = int(match[4] or 1) * weights
    columns = ["size"] * sizes + (["weight"] if count == 1 else [f"weight{i + 1}" for i in range(count)])
    return _MetisCounts(int(match[1]), int(match[2]), columns, weighted)


def _metis(counts: _MetisCounts, file: File) -> Iterator[tuple[pa.Table, pa.Table]]:
    seen, arcs, loops, started = 0, 0, 0, False
    lead, step = len(counts.columns), 1 + counts.weighted
    for numbers, lines in _lines(file, "%"):
        if not started:
            skip = first_true(pc.not_equal(lines, "")) + 1
            numbers, lines, started = numbers[skip:], lines[skip:], True
        words, line, place = _words(lines)
        rows = min(len(lines), counts.vertices - seen)
        lengths = np.bincount(line, minlength=len(lines))
        wrong = (lengths < lead) | ((lengths - lead) % step != 0)
        wrong[rows:] = lengths[rows:] > 0
        is_target = (place >= lead) & ((place - lead) % step == 0)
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
        columns = {name: _numbers(words.filter(place == i)) for i, name in enumerate(counts.columns)}
        yield edges, pa.table({"id": np.arange(seen + 1, seen + rows + 1), **columns})
        seen, arcs = seen + rows, arcs + len(edges)
        loops += int(np.count_nonzero(pc.equal(edges["source"], edges["target"])))
    if seen != counts.vertices or 2 * counts.edges not in (arcs, arcs + loops):
        raise InputError(
            f"{file.path} announces {counts.vertices:,} vertices and {counts.edges:,} edges in METIS format, "
            f'but holds {seen:,} and {arcs // 2:,}. For an edge list pass format="delimited"'
        )


def _numbers(words: pa.Array) -> pa.Array:
    return words.cast(pa.float64() if pc.any(pc.match_substring(words, ".")).as_py() else pa.int64())
