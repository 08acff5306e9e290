"""A graph from files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vertexflow.errors import InputError
from vertexflow.io.adjacency import adjacency_source
from vertexflow.io.columnar import Columnar
from vertexflow.io.coordinates import dimacs_source, matrix_market_source
from vertexflow.io.delimited import Delimited
from vertexflow.io.documents import document_source
from vertexflow.io.formats import detect
from vertexflow.io.gephi import with_gephi_types
from vertexflow.io.inputs import find_inputs
from vertexflow.io.json_graphs import json_source
from vertexflow.io.matrix_files import matrix_source
from vertexflow.io.metadata import recorded_kind
from vertexflow.io.paths import File, FileRows
from vertexflow.io.source import EdgeOptions, RowSource, Source
from vertexflow.io.tabular import TABULAR, tabular_readers
from vertexflow.io.vertices import vertex_rows

_TEXT_OPTIONS = ("header", "separator", "decimal", "comment")


def file_source(path: Any, options: EdgeOptions) -> Source:
    """Reads a file, a folder, a glob, a URI, or a list of those."""
    files = find_inputs(path, options.encoding)
    format = detect(files, options.format)
    if format == "delimited" and (matrix := matrix_source(files, options)):
        return matrix
    if format in TABULAR:
        return _edge_list(files, format, options)
    if len(files) > 1 and format not in ("adjlist", "giraph", "json"):
        raise InputError(f"A {format} file holds a whole graph, but there are {len(files)}: {files[0].path} and more")
    unused = [*_TEXT_OPTIONS] if format == "json" else ["source", "target", "columns", *_TEXT_OPTIONS]
    if format in ("mtx", "dimacs", "metis", "adjlist", "giraph"):
        unused.append("weight")
    for name in unused:
        if getattr(options, name) not in (None, name):
            raise InputError(f"{files[0].path} is {format}, to which {name}= does not apply")
    if format in ("metis", "adjlist", "giraph"):
        source = replace(adjacency_source(files, format, options), untyped=format == "adjlist")
    elif format == "mtx":
        source = matrix_market_source(files[0], options)
    elif format == "dimacs":
        source = dimacs_source(files[0], options)
    elif format == "json":
        source = json_source(files, options)
    else:
        source = document_source(files[0], format, options)
    if options.bipartite and not source.bipartite:
        raise InputError(f"{files[0].path} is {format}, which has one id space, so bipartite= does not apply")
    if options.vertices is not None:
        source = replace(source, vertex_rows=vertex_rows(options.vertices, source.bipartite, given=options))
    return source


def _edge_list(files: Sequence[File], format: str, options: EdgeOptions) -> Source:
    readers = tabular_readers(files, format, options)
    first = readers[0]
    kind = recorded_kind([reader.schema for reader in readers if isinstance(reader, Columnar)], options, files[0].path)
    directed, bipartite, vertices, header = kind.directed, kind.bipartite, options.vertices, None
    if isinstance(first, Delimited):
        dialect, header = first.dialect, first.dialect.header is not None
        if konect := re.match(r"%\s*(sym|asym|bip)\b", dialect.preamble):
            directed, bipartite = konect[1] == "asym", konect[1] == "bip"
        if re.match(r"#\s*Undirected graph", dialect.preamble):
            directed = False
        spaces = [re.findall(r"(?i):(?:START|END)_ID\((.*)\)", dialect.names[i]) for i in first.roles.ids]
        bipartite = bipartite or (all(spaces) and spaces[0] != spaces[1])
    if len(files) == 1 and files[0].suffix == ".e":  # LDBC Graphalytics
        if vertices is None and not options.bipartite:
            vertices = files[0].sibling(".v")
        if properties := files[0].sibling(".properties"):
            directed = not re.search(rb"(?im)^[^#\n]*\.directed\s*=\s*false", properties.head())
    bipartite = bipartite if options.bipartite is None else options.bipartite
    edges, told = with_gephi_types(readers, options.directed) if format == "delimited" else (readers, options.directed)
    return RowSource(
        name=files[0].path + (f" and {len(files) - 1} more" if len(files) > 1 else ""),
        directed=directed if told is None else told,
        bipartite=bipartite,
        untyped=format == "delimited",
        source_side=kind.source_side,
        edge_rows=FileRows(edges),
        vertex_rows=None if vertices is None else vertex_rows(vertices, bipartite, header, options),
    )
