"""Makes a source from files. This is the work of `vf.read`."""

from collections.abc import Sequence

from vertexflow.errors import InputError
from vertexflow.io.delimited.reader import DelimitedReader
from vertexflow.io.formats.detection import detect, with_encoding
from vertexflow.io.formats.edge_lists import declared_kind, graphalytics_directed
from vertexflow.io.formats.gephi import with_gephi_types
from vertexflow.io.formats.matrix_files import matrix_source
from vertexflow.io.formats.registry import DELIMITED, GraphFormat, TableFormat
from vertexflow.io.formats.tabular import TableRequest
from vertexflow.io.formats.typed import TypedReader
from vertexflow.io.inputs.search import find_parts
from vertexflow.io.metadata import has_types, recorded_kind
from vertexflow.io.paths import File, FileRows
from vertexflow.io.source import EdgeOptions, RowSource, Source, UnfitOption
from vertexflow.io.typed import SOURCE_TYPE, TARGET_TYPE
from vertexflow.io.vertices import vertex_rows, with_vertices
from vertexflow.model.facts import TYPE

# The options that say how a table is laid out, in the order in which a format that is no table refuses them.
_TABLE_OPTIONS = ("source", "target", "columns", "header", "separator", "decimal", "comment", "weight")


def file_source(path: object, options: EdgeOptions) -> Source:
    """Reads a file, a folder, a glob, a URI, or a list of those."""
    files = with_encoding(find_parts(path), options.encoding)
    format = detect(files, options.format)
    if format is DELIMITED and (matrix := matrix_source(files, options)):
        return with_vertices(matrix, options)
    if isinstance(format, TableFormat):
        return _edge_list_source(files, format, options)
    return _graph_source(files, format, options)


def _graph_source(files: Sequence[File], format: GraphFormat, options: EdgeOptions) -> RowSource:
    """Reads files that describe a graph in their own way, and refuses the options that don't apply to them."""
    path = files[0].path
    if len(files) > 1 and not format.takes_many_files:
        raise InputError(f"A {format.name} file holds a whole graph, but there are {len(files)}: {path} and more")
    for name in _TABLE_OPTIONS:
        # `weight="weight"` and the like only repeat what holds anyway.
        if name not in format.column_options and getattr(options, name) not in (None, name):
            raise UnfitOption(f"{path} is {format.name}, to which {name}= does not apply")
    source = format.read(files, options)
    if options.bipartite and not source.bipartite:
        raise InputError(f"{path} is {format.name}, which has one id space, so it can't be bipartite or join two types")
    return with_vertices(source, options)


def _edge_list_source(files: Sequence[File], format: TableFormat, options: EdgeOptions) -> RowSource:
    """Reads files with a row for each edge. The options beat whatever the files say about their graph."""
    readers = format.readers(TableRequest(files, options))
    schemas = [reader.schema for reader in readers if isinstance(reader, TypedReader)]
    kind = recorded_kind(schemas, options, files[0].path)
    has_header = None
    if isinstance(first := readers[0], DelimitedReader):
        kind = declared_kind(first, kind)
        has_header = first.dialect.header is not None
        if options.bipartite is None and list(first.roles.positions)[2:5] == [SOURCE_TYPE, TARGET_TYPE, TYPE]:
            raise has_types(files[0].path)  # as `write` has put its columns
    vertices = options.vertices
    if len(files) == 1 and files[0].suffix == ".e":  # LDBC Graphalytics
        if vertices is None and not options.bipartite:
            vertices = files[0].sibling(".v")
        kind = kind._replace(directed=graphalytics_directed(files[0], kind.directed))
    directed = options.directed
    if format is DELIMITED:
        readers, directed = with_gephi_types(readers, directed)
    bipartite = kind.bipartite if options.bipartite is None else options.bipartite
    return RowSource(
        renamed=first.roles.renamed if isinstance(first, DelimitedReader | TypedReader) else {},
        name=files[0].path + (f" and {len(files) - 1} more" if len(files) > 1 else ""),
        directed=kind.directed if directed is None else directed,
        bipartite=bipartite,
        untyped=format is DELIMITED,
        source_side=kind.source_side,
        edge_rows=FileRows(readers),
        vertex_rows=None if vertices is None else vertex_rows(vertices, bipartite, has_header, options),
    )
