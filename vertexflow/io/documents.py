"""Formats that NetworkX parses, on the driver: GraphML, GEXF, GML, Pajek and its own edge lists."""

import io
import re
from dataclasses import replace
from typing import Any

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.columns import TEXT, ids_from_text
from vertexflow.io.objects import networkx_source
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions, RowSource
from vertexflow.io.text import decode

DOCUMENT_BYTES = 256 << 20


def document_source(file: File, format: str, options: EdgeOptions) -> RowSource:
    import networkx as nx

    with file.open() as stream:
        data = b"" if file.size > DOCUMENT_BYTES else stream.read(DOCUMENT_BYTES + 1)
    if max(file.size, len(data)) > DOCUMENT_BYTES:
        raise InputError(
            f"{file.path} is over {DOCUMENT_BYTES >> 20} MB, the limit for {format}. Save it as an edge list"
        )
    try:
        graph = _parse(data, file, format)
    except InputError:
        raise
    except Exception as error:  # these parsers fail in many ways, few of them documented
        raise InputError(f"{file.path} is not valid {format}: {error or type(error).__name__}") from None
    if all(isinstance(node, str) for node in graph):
        ids = ids_from_text(pa.chunked_array([list(graph)], TEXT))
        if ids.type != TEXT:
            graph = nx.relabel_nodes(graph, dict(zip(graph, ids.to_pylist(), strict=True)))
    if format in ("graphml", "gexf"):
        for _, _, attributes in graph.edges(data=True):
            attributes.pop("id", None)  # XML's name for the element, which would pass for an edge column
    return replace(networkx_source(graph, options), name=file.path)


def _parse(data: bytes, file: File, format: str) -> Any:
    import networkx as nx

    if format == "graphml":
        graph = nx.read_graphml(io.BytesIO(data))
        nodes, edges = graph.nodes.values(), graph.edges.values()
        for rows, defaults in (nodes, graph.graph["node_default"]), (edges, graph.graph["edge_default"]):
            for attributes in rows:
                attributes.update(defaults | attributes)
        return graph
    if format == "gexf":
        # NetworkX knows the namespace of version 1.2, and the later one differs in nothing that is read here.
        data = re.sub(
            rb'(xmlns(?::viz)?=")http://(?:www\.)?gexf\.net/1\.[23](?:draft)?', rb"\1http://www.gexf.net/1.2draft", data
        )
        graph = nx.read_gexf(io.BytesIO(data))
        if any("weight" in attributes for attributes in graph.edges.values()):
            for attributes in graph.edges.values():
                attributes.setdefault("weight", 1.0)  # the format's default, which Gephi leaves out
        return graph
    text = decode(data, file, 0)
    lines = [line.strip() for line in re.split(r"[\r\n]+", text) if line.strip()]
    if format == "gml":
        # Published files repeat edges without declaring a multigraph.
        text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", text, count=1)
        text = text.encode("ascii", "xmlcharrefreplace").decode()
        graph = nx.parse_gml(text, label=None)
        labels = dict(graph.nodes(data="label"))
        usable = None not in labels.values() and len(set(labels.values())) == len(labels)
        return nx.relabel_nodes(graph, labels) if usable else graph
    if format == "pajek":
        return _pajek([line for line in lines if not line.startswith("%")])
    return nx.parse_edgelist([line for line in lines if line[0] != "#"], comments=None, create_using=nx.MultiDiGraph)


def _pajek(lines: list[str]) -> Any:
    """NetworkX reads only the first list of edges, so each is handed to it on its own."""
    import networkx as nx

    starts = [i for i, line in enumerate(lines) if line.startswith("*")]
    sections = [lines[a:b] for a, b in zip(starts, [*starts[1:], len(lines)], strict=True)]
    vertices = next((s for s in sections if s[0].lower().startswith("*vertices")), None)
    if vertices is None or (count := int(vertices[0].split()[1])) > 10_000_000:
        raise ValueError("it needs a *Vertices line, with at most 10 million")
    named = {line.split()[0]: line for line in vertices[1:] if len(line.split()) > 1}
    vertices = [f"*vertices {count}", *(named.get(str(i), f"{i} {i}") for i in range(1, count + 1))]
    nodes, parts = nx.parse_pajek(vertices), []
    if len(nodes) != count:
        raise ValueError("two vertices have the same label")
    for section in sections:
        kind = section[0].split()[0].lower()
        if kind not in ("*network", "*vertices", "*arcs", "*edges"):
            raise ValueError(f"{kind} is not supported; only *Arcs and *Edges are")
        if kind in ("*arcs", "*edges") and section[1:]:
            parts.append(nx.parse_pajek(vertices + section))
            if len(parts[-1]) != count or parts[-1].number_of_edges() != len(section) - 1:
                raise ValueError(f"a line under {kind} does not join two of the {count} vertices")
    graph = nx.MultiDiGraph() if any(part.is_directed() for part in parts) else nx.MultiGraph()
    graph.add_nodes_from((node, {k: v for k, v in data.items() if k != "id"}) for node, data in nodes.nodes.items())
    for part in parts:
        graph.add_edges_from((part.to_directed() if graph.is_directed() else part).edges(data=True))
    return graph
