"""Reads files that hold one JSON value: an array of edges, or a node-link graph as NetworkX and D3 write it."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vertexflow.errors import InputError
from vertexflow.io.inputs.parts import folder_values
from vertexflow.io.inputs.text import decode_text, whole_file
from vertexflow.io.memory.edges import edges_source
from vertexflow.io.memory.objects import networkx_source
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions, RowSource, UnfitOption


def json_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads one node-link graph, or the arrays of edges in any number of files."""
    rows: list[object] = []
    for file in files:
        try:
            value = json.loads(decode_text(whole_file(file, "json"), file, 0))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{file.path} is not valid JSON: {error}") from None
        edges = value.get("edges", value.get("links")) if isinstance(value, dict) else value
        if not isinstance(edges, list) or not all(isinstance(edge, list | dict) for edge in edges):
            raise InputError(f'{file.path} must hold an array of edges, or an object with one as "edges" or "links"')
        if folder_values(file):
            raise InputError(f"{file.path} has columns in its folders' names, which need JSON lines, CSV or Parquet")
        if isinstance(value, dict) and value.keys() & {"nodes", "vertices", "directed"}:
            if len(files) > 1:
                raise InputError(f"{file.path} holds a whole graph, so it can't be read with other files")
            return _node_link_source(value, edges, file, options)
        rows += [edge if isinstance(edge, dict) else tuple(edge) for edge in edges]
    try:
        source = edges_source(rows, replace(options, vertices=None))
    except InputError as error:
        raise type(error)(f"{files[0].path}: {error}") from None
    return replace(source, name=files[0].path)


def _node_link_source(data: dict[str, Any], edges: list[Any], file: File, options: EdgeOptions) -> RowSource:
    """Has NetworkX build the graph, and refuses nodes that it would merge or make up."""
    import networkx as nx

    source, target = options.source or "source", options.target or "target"
    if not all(isinstance(edge, dict) and source in edge and target in edge for edge in edges):
        raise UnfitOption(
            f"{file.path}: each edge needs {source!r} and {target!r}. Name others with source= and target="
        )
    nodes = data.get("nodes", data.get("vertices"))
    # NetworkX would merge edges with the same ends and key, so they go without keys into a multigraph.
    if data.get("multigraph"):
        edges = [{name: value for name, value in edge.items() if name != "key"} for edge in edges]
    edges = [{"key_" if name == "key" else name: value for name, value in edge.items()} for edge in edges]
    directed = bool(data.get("directed", options.directed))
    try:
        listed = [node if isinstance(node, dict) else {"id": node} for node in nodes or ()]
        content = {"nodes": listed, "edges": edges, "directed": directed, "multigraph": True}
        graph = nx.node_link_graph(content, source=source, target=target, key=None, edges="edges")
    except (TypeError, ValueError) as error:
        raise InputError(f"{file.path} is not a valid node-link graph: {error}") from None
    if nodes is not None and len(nx.node_link_graph(content | {"edges": []}, edges="edges")) < len(listed):
        raise InputError(f"{file.path}: two nodes have the same id")
    if nodes is not None and len(graph) > len(listed):
        unlisted = list(graph)[len(listed)]
        raise InputError(f'{file.path}: an edge has the end {unlisted!r}, which is the "id" of no node')
    return replace(networkx_source(graph, options), name=file.path)
