"""Reads GraphML and GEXF.

NetworkX parses their values, but it drops nested graphs and defaults, and refuses edges of both directions. It is
therefore given one flat, directed graph whose edges are numbered, and the rest is applied to what it returns.
"""

import io
from collections import Counter
from collections.abc import Callable, Sequence
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

from vertexflow.io.formats.documents import DocumentParser, document_source
from vertexflow.io.formats.mixed import MixedEdge, MixedGraph
from vertexflow.io.inputs.parts import is_transcoded
from vertexflow.io.inputs.text import decode_text
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions, RowSource

_GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"
_GEXF = "{http://www.gexf.net/1.2draft}"  # the other versions differ in nothing that is read here
_GRAPHML_DIRECTED = {"true": True, "1": True, "directed": True, "false": False, "0": False, "undirected": False}
_GEXF_DIRECTED = {"directed": True, "undirected": False, "mutual": False, "mixed": None}


def graphml_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads one GraphML file."""
    return document_source(files[0], "graphml", _for_documents(_parse_graphml), options)


def gexf_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads one GEXF file."""
    return document_source(files[0], "gexf", _for_documents(_parse_gexf), options)


def _for_documents(parse: Callable[[str | bytes], MixedGraph]) -> DocumentParser:
    """Adapts a parser of XML to `document_source`."""

    def parse_file(data: bytes, file: File, directed: bool | None) -> object:
        # XML names its own encoding, which no longer holds once it has been transcoded.
        document = decode_text(data, file, 0) if is_transcoded(file) else data
        return parse(document).to_networkx(directed, file.path)

    return parse_file


def _parse_graphml(document: str | bytes) -> MixedGraph:
    """Parses a document. The vertices of a nested graph get the id of the one that holds them as `parent`."""
    import networkx as nx

    root = fromstring(document)
    for element in root.iter():
        element.tag = element.tag if element.tag.startswith("{") else _GRAPHML + element.tag
    top = _only_graph(root, _GRAPHML)
    for name in "hyperedge", "locator":
        if root.find(f".//{_GRAPHML}{name}") is not None:
            raise ValueError(f"a {name} is not supported")
    nodes = list(root.iter(f"{_GRAPHML}node"))
    edges, directions = [], []
    parents: dict[str | None, str | None] = {}
    for graph in root.iter(f"{_GRAPHML}graph"):
        default = graph.get("edgedefault", top.get("edgedefault", "undirected"))
        for edge in graph.findall(f"{_GRAPHML}edge"):
            edges.append(edge)
            directions.append(_GRAPHML_DIRECTED[edge.attrib.pop("directed", default).lower()])
    for node in nodes:
        node.attrib.pop("yfiles.foldertype", None)
        parents |= {inner.get("id"): node.get("id") for inner in node.findall(f"{_GRAPHML}graph/{_GRAPHML}node")}
    _number(nodes, edges)
    _fill_graphml_defaults(root, {"node": nodes, "edge": edges})
    directed = top.get("edgedefault") == "directed"
    for element in (*nodes, *edges):
        element[:] = element.findall(f"{_GRAPHML}data")
    top[:] = [*nodes, *edges]
    top.attrib = {"edgedefault": "directed"}
    flat = nx.read_graphml(io.BytesIO(tostring(root)), force_multigraph=True)
    for id, parent in parents.items():
        flat.nodes[id].setdefault("parent", parent)
    listed = [MixedEdge(a, b, data, directions[number]) for a, b, number, data in flat.edges(keys=True, data=True)]
    return MixedGraph(flat.nodes, listed, directed)


def _fill_graphml_defaults(root: Element, elements: dict[str, list[Element]]) -> None:
    """Writes each key's default into the nodes and edges that have no value under its name."""
    keys = root.findall(f"{_GRAPHML}key")
    names = {key.get("id"): key.attrib.setdefault("attr.name", key.attrib["id"]) for key in keys}
    for key in keys:
        key.attrib.setdefault("attr.type", "string")
        default = key.find(f"{_GRAPHML}default")
        del key[:]
        if default is None or not default.text or len(default):
            continue
        for domain in elements.keys() if key.get("for", "all") == "all" else elements.keys() & {key.get("for")}:
            for element in elements[domain]:
                if key.get("attr.name") not in (names.get(d.get("key")) for d in element.findall(f"{_GRAPHML}data")):
                    SubElement(element, f"{_GRAPHML}data", key=key.attrib["id"]).text = default.text.strip()


def _parse_gexf(document: str | bytes) -> MixedGraph:
    """Parses a document. A nested vertex gets the id of the one that holds it as `pid`."""
    import networkx as nx

    root = fromstring(document)
    for element in root.iter():
        namespace, _, name = element.tag.rpartition("}")
        element.tag = _GEXF.replace("}", "/viz}" if namespace.endswith("/viz") else "}") + name
    top = _only_graph(root, _GEXF)
    default = top.get("defaultedgetype", "undirected")
    nodes, edges = list(root.iter(f"{_GEXF}node")), list(root.iter(f"{_GEXF}edge"))
    kinds = [edge.attrib.pop("type", default).lower() for edge in edges]
    _number(nodes, edges)
    outer_nodes = top.findall(f"{_GEXF}nodes/{_GEXF}node")
    top[:] = top.findall(f"{_GEXF}attributes")
    top.set("defaultedgetype", "directed")
    SubElement(top, f"{_GEXF}nodes").extend(outer_nodes)
    SubElement(top, f"{_GEXF}edges").extend(edges)
    flat = nx.read_gexf(io.BytesIO(tostring(root)))
    listed = []
    for source, target, data in flat.edges(data=True):
        kind = kinds[int(data.pop("id"))]
        listed.append(MixedEdge(source, target, flat.graph["edge_default"] | data, _GEXF_DIRECTED[kind]))
    vertices = {id: flat.graph.get("node_default", {}) | data for id, data in flat.nodes.items()}
    return MixedGraph(vertices, listed, default == "directed").with_default_weights()


def _only_graph(root: Element, namespace: str) -> Element:
    """Returns the one top-level graph of a document, and refuses any other number."""
    graphs = root.findall(f"{namespace}graph")
    if len(graphs) != 1:
        raise ValueError(f"it holds {len(graphs)} graphs, and must hold one. Give each a file of its own")
    return graphs[0]


def _number(nodes: Sequence[Element], edges: Sequence[Element]) -> None:
    """Gives each edge its position as its id, since NetworkX would merge edges, or nodes, that share one."""
    for id, count in Counter(node.attrib["id"] for node in nodes).items():
        if count > 1:
            raise ValueError(f"{count} nodes have the id {id!r}. If they are different ones, rename them")
    for number, edge in enumerate(edges):
        edge.attrib |= {"id": str(number), "source": edge.attrib["source"], "target": edge.attrib["target"]}
