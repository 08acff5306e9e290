"""Telling a file's format from its name and its head."""

import codecs
import json
import re
from collections.abc import Sequence

from vertexflow.errors import InputError
from vertexflow.io.paths import HEAD_BYTES, File
from vertexflow.io.text import check_text

# Suffixes that don't settle it, such as .txt, .json and .net, are left to the content.
_SUFFIXES = {
    "delimited": (".csv", ".tsv", ".e", ".v"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "jsonl": (".jsonl", ".ndjson"),
    "json": (),
    "mtx": (),
    "metis": (".graph", ".metis"),
    "dimacs": (".gr", ".dimacs", ".col"),
    "adjlist": (".adjlist", ".adj"),
    "giraph": (),
    "graphml": (".graphml",),
    "gml": (".gml",),
    "gexf": (".gexf",),
    "pajek": (".paj",),
    "networkx": (),
}
_SIGNATURES = {
    "parquet": rb"PAR1[\x00-\x1f]",
    "arrow": rb"ARROW1\0|\xff\xff\xff\xff",
    "mtx": rb"(?i)\s*%+MatrixMarket",
    "graphml": rb"(?s)\s*(?=<).*?<graphml\b",
    "gexf": rb"(?s)\s*(?=<).*?<gexf\b",
    "giraph": rb"\s*\[[^\[\r\n]+,\s*\[\s*[\[\]]",
    "json": rb'\s*\[\s*(\{\s*"|\[\s*("|[-+.\deE]+\s*,)|\]\s*\Z|(-?\d+|"[^"]*")\s*,)',
    "jsonl": rb'\s*\{\s*"',
    "dimacs": rb"(?:\s*+c\b[^\r\n]*+)*+\s*p +[a-z]+ +\d+ +\d+\s",
    "pajek": rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*\*(network|vertices)\b",
    "gml": rb"(?:\s*+(?:#|Creator|Version)[^\r\n]*+)*+\s*graph\s*\[",
    "networkx": rb"(?:\s*+#[^\r\n]*+)*+\s*\S+ \S+ \{('|\})",
}
_ALIASES = dict.fromkeys(("csv", "tsv", "edgelist", "snap", "konect"), "delimited") | {"feather": "arrow"}
_BINARY = ("parquet", "arrow")
_SIGNATURE_BYTES = 8  # enough to tell those two

# Formats that can't be read, and that would otherwise pass for an edge list or get an error about its columns.
_RDF_TERM = rb"(<[^>\s]*>|_:\S+)"
_UNREAD = {
    "DOT": rb"(?is)(?:\s*+(?:(?://|#)[^\r\n]*+|/\*.*?\*/))*+\s*(strict\s+)?(di)?graph\b\s*(\w+|\"[^\"]*\")?\s*\{",
    "N-Triples": rb"(?:\s*+#[^\r\n]*+)*+\s*%b\s*%b\s*[<_\"][^\r\n]*\.[ \t]*(#|[\r\n]|\Z)" % (_RDF_TERM, _RDF_TERM),
    "Turtle": rb"(?:\s*+#[^\r\n]*+)*+\s*(@prefix|@base|PREFIX|BASE)\s+(\S*:\s*)?<",
    "TNTP": rb"(?:\s*+~[^\r\n]*+)*+\s*<(NUMBER OF \w+|FIRST THRU NODE|TOTAL OD FLOW|END OF METADATA)>",
    "HTML or XML": rb"(?i)\s*(<[?!]|<html|<\S+\s+xmlns)",
    "GDF": rb"(?i)\s*nodedef>",
    "UCINET DL": rb"(?i)\s*dl[\s,]+nr?\s*=",
    "LEDA": rb"(?:\s*+#[^\r\n]*+)*+\s*LEDA\.GRAPH",
    "graph6": rb">>(graph|sparse|digraph)6<<",
    "Avro": rb"Obj\x01",
    "ORC": rb"ORC[\x00-\x08\x0a\x11]",
    "a ZIP archive or a workbook": rb"PK\x03\x04",
}
_UNREAD_SUFFIXES = {".dot": "DOT", ".gv": "DOT", ".nt": "N-Triples", ".tntp": "TNTP", ".tgf": "TGF"}


def detect(files: Sequence[File], given: str | None) -> str:
    if given is not None:
        name = _ALIASES.get(str(given).lower(), str(given).lower())
        if name not in _SUFFIXES:
            raise InputError(f"format={given!r} is not one of {', '.join(_SUFFIXES)}")
        return name
    # Parts with one suffix are taken to be alike, which spares a remote folder a request for each.
    formats = {_detect(file): file for file in {file.suffix: file for file in files}.values()}
    if len(formats) > 1:
        found = " and ".join(f"{file.path} is {name}" for name, file in formats.items())
        raise InputError(f"The files must have one format, but {found}. Choose among them with a glob")
    return next(iter(formats))


def is_binary(file: File) -> bool:
    """Tells whether a file is Parquet or Arrow, and so has no encoding."""
    head = file.head(_SIGNATURE_BYTES)
    return any(re.match(_SIGNATURES[name], head) for name in _BINARY)


def _detect(file: File) -> str:
    head = file.head().removeprefix(codecs.BOM_UTF8)
    if not head.strip():
        raise InputError(f"{file.path} is empty")
    by_content = (name for name, signature in _SIGNATURES.items() if re.match(signature, head))
    by_name = (name for name, suffixes in _SUFFIXES.items() if file.suffix in suffixes)
    name = next(by_content, None) or next(by_name, "delimited")
    if name in ("delimited", "networkx"):
        _refuse_unread(file, head)
    if name not in _BINARY:
        check_text(head, file)
    return "json" if name == "jsonl" and _is_one_json_graph(file, head) else name


def _refuse_unread(file: File, head: bytes) -> None:
    by_content = (name for name, signature in _UNREAD.items() if re.match(signature, head))
    if name := next(by_content, _UNREAD_SUFFIXES.get(file.suffix)):
        raise InputError(f"{file.path} holds {name}, which can't be read. Convert it to an edge list or to GraphML")


def _is_one_json_graph(file: File, head: bytes) -> bool:
    """Tells a JSON object that fills the file from the first of many lines that each hold an edge."""
    if file.suffix in _SUFFIXES["jsonl"]:
        return False
    first, *rest = head.strip().splitlines()
    try:
        fields = json.loads(first)
    except (ValueError, RecursionError):
        return True
    is_alone = not rest and len(head) < HEAD_BYTES and isinstance(fields, dict)
    return is_alone and any(isinstance(fields.get(name), list) for name in ("nodes", "edges", "links"))
