"""Readers, writers and converters."""

from vertexflow.io.files import file_source
from vertexflow.io.objects import hyperedge_source, networkx_source
from vertexflow.io.output import Output, csv_text
from vertexflow.io.source import EdgeOptions, Share, Source
from vertexflow.io.tables import table_source
from vertexflow.io.vertices import vertex_table

__all__ = [
    "EdgeOptions",
    "Output",
    "Share",
    "Source",
    "csv_text",
    "file_source",
    "hyperedge_source",
    "networkx_source",
    "table_source",
    "vertex_table",
]
