"""Lists the file formats that `vf.read` takes. A new one needs its reader and an entry in `FORMATS`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from vertexflow.io.formats.columnar import ArrowReader, ParquetReader
from vertexflow.io.formats.dimacs import dimacs_source
from vertexflow.io.formats.edge_lists import delimited_readers
from vertexflow.io.formats.json_graphs import json_source
from vertexflow.io.formats.json_lines import JsonLinesReader
from vertexflow.io.formats.matrix_market import matrix_market_source
from vertexflow.io.formats.neighbor_lists import adjlist_source, giraph_source, metis_source
from vertexflow.io.formats.networkx_text import edgelist_source, gml_source
from vertexflow.io.formats.pajek import pajek_source
from vertexflow.io.formats.tabular import TableRequest
from vertexflow.io.formats.xml_graphs import gexf_source, graphml_source
from vertexflow.io.paths import File, Reader
from vertexflow.io.roles.advice import spell_path, with_advice
from vertexflow.io.source import EdgeOptions, RowSource


@dataclass(frozen=True, kw_only=True, eq=False)
class Format:
    """How the files of one format are recognised."""

    name: str  # for `format=` and for messages
    aliases: tuple[str, ...] = ()
    signature: bytes | None = None  # a pattern for the start of a file, which beats any suffix
    suffixes: tuple[str, ...] = ()  # only those that settle it, unlike .txt, .json and .net
    is_binary: bool = False

    def matches(self, head: bytes) -> bool:
        """Tells whether a file starts with this format's signature."""
        return self.signature is not None and re.match(self.signature, head) is not None


@dataclass(frozen=True, kw_only=True, eq=False)
class TableFormat(Format):
    """A format with a row for each edge or vertex, whose columns may be in any order."""

    open: Callable[[TableRequest], Sequence[Reader]]  # may raise a `Doubt`

    def readers(self, request: TableRequest) -> Sequence[Reader]:
        """Returns a reader for each file. Where the files can be read in several ways, the error gives the calls."""
        return with_advice(
            lambda tried: self.open(replace(request, options=tried)), request.options, "read", spell_path(request.files)
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class GraphFormat(Format):
    """A format that itself says what the vertices and the edges are."""

    read: Callable[[Sequence[File], EdgeOptions], RowSource]  # leaves `vertices=` to its caller
    takes_many_files: bool = False
    column_options: tuple[str, ...] = ()  # those of `source`, `target`, `weight` and `columns` that apply


_GIRAPH_SIGNATURE = rb"\s*\[[^\[\r\n]+,\s*\[\s*[\[\]]"

DELIMITED = TableFormat(
    name="delimited",
    aliases=("csv", "tsv", "edgelist", "snap", "konect"),
    suffixes=(".csv", ".tsv", ".e", ".v"),
    open=delimited_readers,
)
JSON_LINES = TableFormat(
    name="jsonl", signature=rb'\s*\{\s*"', suffixes=(".jsonl", ".ndjson"), open=JsonLinesReader.open_all
)
JSON_VALUE = GraphFormat(
    name="json",
    signature=rb'(?!%b)\s*\[\s*(\{\s*"|\[\s*("|[-+.\deE]+\s*,)|\]\s*\Z|(-?\d+|"[^"]*")\s*,)' % _GIRAPH_SIGNATURE,
    read=json_source,
    takes_many_files=True,
    column_options=("source", "target", "weight", "columns"),
)
NETWORKX = GraphFormat(
    name="networkx",
    signature=rb"(?:\s*+#[^\r\n]*+)*+\s*\S+ \S+ \{('|\})",
    read=edgelist_source,
    column_options=("weight",),
)

# A file has the first format whose signature it matches.
FORMATS: Sequence[TableFormat | GraphFormat] = (
    DELIMITED,
    TableFormat(
        name="parquet",
        signature=rb"PAR1[\x00-\x1f]",
        suffixes=(".parquet", ".pq"),
        is_binary=True,
        open=ParquetReader.open_all,
    ),
    TableFormat(
        name="arrow",
        aliases=("feather",),
        signature=rb"ARROW1\0|\xff\xff\xff\xff",
        suffixes=(".arrow", ".arrows", ".feather", ".ipc"),
        is_binary=True,
        open=ArrowReader.open_all,
    ),
    JSON_LINES,
    JSON_VALUE,
    GraphFormat(name="mtx", signature=rb"(?i)\s*%+MatrixMarket", read=matrix_market_source),
    GraphFormat(name="metis", suffixes=(".graph", ".metis"), read=metis_source),
    GraphFormat(
        name="dimacs",
        signature=rb"(?:\s*+c\b[^\r\n]*+)*+\s*p +[a-z]+ +\d+ +\d+\s",
        suffixes=(".gr", ".dimacs", ".col"),
        read=dimacs_source,
    ),
    GraphFormat(name="adjlist", suffixes=(".adjlist", ".adj"), read=adjlist_source, takes_many_files=True),
    GraphFormat(name="giraph", signature=_GIRAPH_SIGNATURE, read=giraph_source, takes_many_files=True),
    GraphFormat(
        name="graphml",
        signature=rb"(?s)\s*(?=<).*?<graphml\b",
        suffixes=(".graphml",),
        read=graphml_source,
        column_options=("weight",),
    ),
    GraphFormat(
        name="gml",
        signature=rb"(?:\s*+(?:#|Creator|Version)[^\r\n]*+)*+\s*graph\s*\[",
        suffixes=(".gml",),
        read=gml_source,
        column_options=("weight",),
    ),
    GraphFormat(
        name="gexf",
        signature=rb"(?s)\s*(?=<).*?<gexf\b",
        suffixes=(".gexf",),
        read=gexf_source,
        column_options=("weight",),
    ),
    GraphFormat(
        name="pajek",
        signature=rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*\*(network|vertices)\b",
        suffixes=(".paj",),
        read=pajek_source,
        column_options=("weight",),
    ),
    NETWORKX,
)
