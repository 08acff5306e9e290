"""Formats that are parsed whole, on the driver: GraphML, GEXF, GML, Pajek and NetworkX's edge lists."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.columns import TEXT, ids_from_text
from vertexflow.io.objects import networkx_source
from vertexflow.io.pajek import parse_pajek
from vertexflow.io.parts import is_decoded
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions, RowSource
from vertexflow.io.text import decode
from vertexflow.io.xml_graphs import parse_gexf, parse_graphml

if TYPE_CHECKING:
    import networkx as nx

DOCUMENT_BYTES = 256 << 20


def whole_file(file: File, format: str) -> bytes:
    """Reads a file into the driver's memory, unless it is too large for that."""
    with file.open() as stream:
        data = b"" if file.size > DOCUMENT_BYTES else stream.read(DOCUMENT_BYTES + 1)
    if max(file.size, len(data)) > DOCUMENT_BYTES:
        raise InputError(
            f"{file.path} is over {DOCUMENT_BYTES >> 20} MB, the limit for {format}. Save it as an edge list"
        )
    return bytes(data)


def document_source(file: File, format: str, options: EdgeOptions) -> RowSource:
    """Parses a file, in which ids that all spell integers are integers."""
    import networkx as nx

    data = whole_file(file, format)
    try:
        graph = _parse(data, file, format, options.directed)
    except InputError:
        raise
    except Exception as error:  # these parsers fail in many ways, few of them documented
        raise InputError(f"{file.path} is not valid {format}: {error or type(error).__name__}") from None
    if all(isinstance(node, str) for node in graph):
        ids = ids_from_text(pa.chunked_array([list(graph)], TEXT))
        if ids.type != TEXT:
            graph = nx.relabel_nodes(graph, dict(zip(graph, ids.to_pylist(), strict=True)))
    return replace(networkx_source(graph, options), name=file.path)


def _parse(data: bytes, file: File, format: str, directed: bool | None) -> "nx.Graph":
    import networkx as nx

    if format in ("graphml", "gexf"):
        # XML names its own encoding, which no longer holds once it has been decoded.
        document = decode(data, file, 0) if is_decoded(file) else data
        return (parse_graphml if format == "graphml" else parse_gexf)(document).to_networkx(directed, file.path)
    text = decode(data, file, 0)
    if format == "gml":
        return _parse_gml(text)
    lines = [line.strip() for line in re.split(r"[\r\n]+", text) if line.strip()]
    if format == "pajek":
        return parse_pajek(lines).to_networkx(directed, file.path)
    return nx.parse_edgelist([line for line in lines if line[0] != "#"], comments=None, create_using=nx.MultiDiGraph)


def _parse_gml(text: str) -> "nx.Graph":
    import networkx as nx

    # Published files repeat edges without declaring a multigraph.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
    graph = nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)
    labels = dict(graph.nodes(data="label"))
    usable = None not in labels.values() and len(set(labels.values())) == len(labels)
    return nx.relabel_nodes(graph, labels) if usable else graph
