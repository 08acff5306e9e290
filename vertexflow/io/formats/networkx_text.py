"""Reads the formats that NetworkX parses as they are: GML, and its own edge lists with a dict on each line."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vertexflow.io.formats.documents import document_source, filled_lines
from vertexflow.io.inputs.text import decode_text
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions, RowSource

if TYPE_CHECKING:
    import networkx as nx


def edgelist_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads one file as `nx.write_edgelist` writes it."""
    return document_source(files[0], "networkx", _parse_edgelist, options)


def _parse_edgelist(data: bytes, file: File, directed: bool | None) -> "nx.Graph":
    import networkx as nx

    lines = [line for line in filled_lines(data, file) if line[0] != "#"]
    return nx.parse_edgelist(lines, comments=None, create_using=nx.MultiDiGraph)


def gml_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads one GML file. The labels are the ids if each node has one of its own."""
    return document_source(files[0], "gml", _parse_gml, options)


def _parse_gml(data: bytes, file: File, directed: bool | None) -> "nx.Graph":
    import networkx as nx

    # Published files repeat edges without declaring a multigraph.
    text = re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", decode_text(data, file, 0), count=1)
    graph = nx.parse_gml(text.encode("ascii", "xmlcharrefreplace").decode(), label=None)
    labels = dict(graph.nodes(data="label"))
    usable = None not in labels.values() and len(set(labels.values())) == len(labels)
    return nx.relabel_nodes(graph, labels) if usable else graph
