"""Opens delimited files, and heeds what the edge lists of KONECT, SNAP, Neo4j and Graphalytics say of their graph."""

import re
from collections.abc import Sequence
from dataclasses import replace

from vertexflow.io.delimited.column_types import with_types
from vertexflow.io.delimited.dialect import Dialect, with_folder_cells
from vertexflow.io.delimited.reader import DelimitedReader
from vertexflow.io.delimited.sniffing import apply_header_file, sniff_all
from vertexflow.io.formats.konect import KONECT_HEADING, as_konect
from vertexflow.io.formats.tabular import TableRequest
from vertexflow.io.metadata import GraphKind
from vertexflow.io.paths import HEAD_BYTES, File
from vertexflow.io.roles.samples import Sample, sample_text


def delimited_readers(request: TableRequest) -> Sequence[DelimitedReader]:
    """Returns a reader for each file that has rows. They agree on the columns, their roles and their types."""
    files, options = apply_header_file(request.files, request.options)
    request = replace(request, files=files, options=options)
    dialects = sniff_all(files, options, request.vertices, request.header_hint)
    dialects = list(map(with_folder_cells, dialects, files))
    request.check_names([dialect.names for dialect in dialects])
    names = dialects[0].names
    roles = request.roles(names, _text_sample(files, dialects))
    readers = [
        DelimitedReader(file, dialect, roles.among(names, dialect.names), types={})
        for file, dialect in zip(files, dialects, strict=True)
    ]
    if not request.vertices:
        readers = [as_konect(reader, options) for reader in readers]
    return with_types(readers, options)


def _text_sample(files: Sequence[File], dialects: Sequence[Dialect]) -> Sample | None:
    """Samples the heads of the files. Returns None for KONECT and Graphalytics, in which the ends come first."""
    first = dialects[0]
    if KONECT_HEADING.match(first.preamble) or files[0].suffix == ".e":
        return None
    rows = [row for dialect in dialects if dialect.names == first.names for row in dialect.sample]
    are_all = sum(file.size for file in files) <= HEAD_BYTES and not any(file.codec for file in files)
    return Sample(first.shown_names or first.names, lambda: sample_text(rows, are_all))


def declared_kind(reader: DelimitedReader, kind: GraphKind) -> GraphKind:
    """Returns `kind` with what the file declares: in KONECT's or SNAP's first comment, or by Neo4j's id spaces."""
    dialect = reader.dialect
    if konect := KONECT_HEADING.match(dialect.preamble):
        kind = kind._replace(directed=konect["format"] == "asym", bipartite=konect["format"] == "bip")
    if re.match(r"#\s*Undirected graph", dialect.preamble):
        kind = kind._replace(directed=False)
    spaces = [re.findall(r"(?i):(?:START|END)_ID\((.*)\)", dialect.names[end]) for end in reader.roles.ids]
    if all(spaces) and spaces[0] != spaces[1]:
        kind = kind._replace(bipartite=True)
    return kind


def graphalytics_directed(edges: File, default: bool) -> bool:
    """Tells whether a graph is directed by the `.properties` file that LDBC Graphalytics keeps beside its edges."""
    if properties := edges.sibling(".properties"):
        return not re.search(rb"(?im)^[^#\n]*\.directed\s*=\s*false", properties.head())
    return default
