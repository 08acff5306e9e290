"""Readers, writers and converters."""

from vertexflow.io.blocks import Blocks
from vertexflow.io.files import file_source
from vertexflow.io.objects import hyperedge_source, networkx_source
from vertexflow.io.output import Output, csv_text
from vertexflow.io.source import EdgeOptions, Share, Source
from vertexflow.io.tables import table_source

__all__ = [
    "Blocks",
    "EdgeOptions",
    "Output",
    "Share",
    "Source",
    "csv_text",
    "file_source",
    "hyperedge_source",
    "networkx_source",
    "table_source",
]
