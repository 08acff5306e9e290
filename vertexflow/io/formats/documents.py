"""Reads documents: files that the driver parses whole into a NetworkX graph."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.columns import ids_from_text
from vertexflow.io.inputs.text import decode_text, whole_file
from vertexflow.io.memory.objects import networkx_source
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions, RowSource
from vertexflow.io.values import TEXT

if TYPE_CHECKING:
    import networkx as nx

# Builds a graph from a file's bytes. The last argument is the user's `directed=`.
DocumentParser = Callable[[bytes, File, bool | None], "nx.Graph"]


def document_source(file: File, format: str, parse: DocumentParser, options: EdgeOptions) -> RowSource:
    """Parses a file into a source. If all its ids spell integers, they become integers."""
    import networkx as nx

    data = whole_file(file, format)
    try:
        graph = parse(data, file, options.directed)
    except InputError:
        raise
    except Exception as error:  # these parsers fail in many ways, few of them documented
        raise InputError(f"{file.path} is not valid {format}: {error or type(error).__name__}") from None
    if all(isinstance(node, str) for node in graph):
        ids = ids_from_text(pa.chunked_array([list(graph)], TEXT))
        if ids.type != TEXT:
            graph = nx.relabel_nodes(graph, dict(zip(graph, ids.to_pylist(), strict=True)))
    return replace(networkx_source(graph, options), name=file.path)


def filled_lines(data: bytes, file: File) -> list[str]:
    """Returns the lines of a document that are not blank, trimmed."""
    return [line.strip() for line in re.split(r"[\r\n]+", decode_text(data, file, 0)) if line.strip()]
